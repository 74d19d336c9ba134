#include "installs/requirements.hpp"

#include "installs/versions.hpp"

namespace torchguard::installs {
namespace {

constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

// Evaluates an environment marker, such as `python_version < "3.11" and extra == "gpu"`, as it parses it.
class Marker {
 public:
  Marker(std::string_view text, const MarkerFacts& facts, const std::string& extra)
      : rest_(text),
        values_{{"python_version", facts.python.substr(0, facts.python.find('.', 2))},
                {"python_full_version", facts.python},
                {"implementation_version", facts.python},
                {"platform_machine", facts.machine},
                {"platform_release", facts.kernel_release},
                {"platform_version", facts.kernel_version},
                {"sys_platform", "linux"},
                {"platform_system", "Linux"},
                {"os_name", "posix"},
                {"implementation_name", "cpython"},
                {"platform_python_implementation", "CPython"},
                {"extra", normal_name(extra)}} {}

  bool holds() { return any_of(0) && !is_unreadable_ && base::trim(rest_).empty(); }

 private:
  bool take(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!is_unreadable_ && !take(word)) is_unreadable_ = true;
  }

  bool any_of(int depth) {
    bool result = all_of(depth);
    while (take("or")) result = all_of(depth) || result;
    return result;
  }

  bool all_of(int depth) {
    bool result = term(depth);
    while (take("and")) result = term(depth) && result;
    return result;
  }

  bool term(int depth) {
    constexpr int kDeepest = 32;
    if (depth < kDeepest && take("(")) {
      const bool result = any_of(depth + 1);
      expect(")");
      return result;
    }
    variable_.clear();
    std::string left = value();
    const std::string operation = take_operation();
    std::string right = value();
    if (variable_ == "extra") {
      left = normal_name(left);
      right = normal_name(right);
    }
    if (needs_unknown_patch_number(left, right)) is_unreadable_ = true;
    return relates(left, operation, right);
  }

  // If Python is only known to be 3.11, it cannot be compared with 3.11.4.
  bool needs_unknown_patch_number(const std::string& left, const std::string& right) const {
    if (left != values_.at("python_version") || left != values_.at("python_full_version")) return false;
    return right.starts_with(left + ".") && right != left + ".0" && right != left + ".*";
  }

  // Only versions have an order. A kernel's release is seldom a valid version, and then meets no bound.
  bool relates(const std::string& left, const std::string& operation, const std::string& right) const {
    if (operation == "in" || operation == "not") return base::contains(right, left) == (operation == "in");
    const bool is_of_versions = variable_ == "platform_release" ||
                                (variable_.ends_with("_version") && variable_ != "platform_version");
    if (is_of_versions && satisfies("0", operation + right).has_value())
      return satisfies(left, operation + right).value_or(false);
    if (operation == "!=") return left != right;
    return left == right && operation.ends_with('=');
  }

  std::string take_operation() {
    for (const char* operation : {"===", "==", "!=", "~=", "<=", ">=", "<", ">", "in"}) {
      if (take(operation)) return operation;
    }
    expect("not");
    expect("in");
    return "not";
  }

  std::string value() {
    for (const char* quote : {"'", "\""}) {
      if (!take(quote)) continue;
      std::string text(rest_.substr(0, rest_.find(quote)));
      rest_.remove_prefix(text.size());
      expect(quote);
      return text;
    }
    const std::string name(rest_.substr(0, rest_.find_first_not_of(kNameCharacters)));
    rest_.remove_prefix(name.size());
    variable_ = base::replace_all(name, ".", "_");
    std::string known = base::value_of(values_, variable_);
    if (known.empty() && variable_ != "extra") is_unreadable_ = true;
    return known;
  }

  std::string_view rest_;
  base::Environment values_;
  std::string variable_;  // of the present comparison
  bool is_unreadable_ = false;
};

}  // namespace

std::string normal_name(std::string_view name) {
  base::Strings parts = base::split(base::lower_case(base::trim(name)), "-_.");
  std::erase(parts, "");
  return base::join(parts, "-");
}

std::optional<Requirement> Requirement::parse(std::string_view line) {
  Requirement requirement;
  std::string rest = base::trim(line);
  const size_t name_end = std::min(rest.find_first_not_of(kNameCharacters), rest.size());
  requirement.name = normal_name(rest.substr(0, name_end));
  rest = base::trim(rest.substr(name_end));
  if (const size_t close = rest.find(']'); rest.starts_with('[') && close != std::string::npos) {
    for (const std::string& extra : base::split(rest.substr(1, close - 1), ","))
      requirement.extras.push_back(normal_name(extra));
    rest = base::trim(rest.substr(close + 1));
  }
  const bool by_url = rest.starts_with('@');
  const std::string_view separator = by_url ? " ;" : ";";  // a URL may have a semicolon of its own
  const size_t marker = std::min(rest.find(separator), rest.size());
  if (marker < rest.size()) requirement.marker = base::trim(rest.substr(marker + separator.size()));
  if (by_url) {
    requirement.url = base::trim(rest.substr(1, marker - 1));
  } else {
    requirement.specifier = rest.substr(0, marker);
  }
  std::erase_if(requirement.specifier, [](char c) { return c == ' ' || c == '(' || c == ')'; });
  if (requirement.name.empty() || !satisfies("0", requirement.specifier)) return std::nullopt;
  return requirement;
}

std::string Requirement::argument() const {
  if (!url.empty()) return url;
  if (extras.empty()) return name + specifier;
  return name + "[" + base::join(extras, ",") + "]" + specifier;
}

bool Requirement::applies(const MarkerFacts& facts, const std::string& extra) const {
  return marker.empty() || Marker(marker, facts, extra).holds();
}

}  // namespace torchguard::installs
