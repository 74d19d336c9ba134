#include "installs/conda_versions.hpp"

#include <algorithm>

#include "base/paths.hpp"
#include "base/text.hpp"

namespace torchguard::installs {
namespace {

// A run of digits or of letters. A part that is absent counts as the number 0.
struct CondaRun {
  enum class Kind { dev, word, number, post };  // in ascending order

  Kind kind = Kind::number;
  size_t digits = 0;   // numbers can be of any length, so they are compared as text
  std::string text{};  // without leading zeros

  auto operator<=>(const CondaRun&) const = default;  // NOLINT(modernize-use-nullptr): clang 14 misreads this
};
using CondaPart = std::vector<CondaRun>;  // what lies between two dots
using CondaParts = std::vector<CondaPart>;

struct CondaVersion {
  CondaParts release;  // the epoch first
  CondaParts local;
};

CondaRun run_of(std::string_view text, bool is_number) {
  if (text == "dev") return {CondaRun::Kind::dev};
  if (text == "post") return {CondaRun::Kind::post};
  if (!is_number) return {CondaRun::Kind::word, 0, std::string(text)};
  text.remove_prefix(std::min(text.find_first_not_of('0'), text.size()));
  return {CondaRun::Kind::number, text.size(), std::string(text)};
}

CondaPart runs_of(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  CondaPart runs;
  while (!text.empty()) {
    const bool is_number = base::contains(kDigits, text.substr(0, 1));
    const size_t end = is_number ? text.find_first_not_of(kDigits) : text.find_first_of(kDigits);
    if (runs.empty() && !is_number) runs.emplace_back();  // 1.a is 1.0a
    runs.push_back(run_of(text.substr(0, end), is_number));
    text.remove_prefix(std::min(end, text.size()));
  }
  return runs;
}

// Says whether the text is well formed. A last "_" is a word, as in the 1.1.1_ that comes before 1.1.1a.
bool add_parts(const std::string& text, CondaParts& parts) {
  const bool has_last_word = text.ends_with('_');
  std::string_view body = text;
  if (has_last_word) body.remove_suffix(1);
  base::Strings words = base::split(body, "._");
  if (words.empty() || base::includes(words, "")) return false;
  if (has_last_word) words.back() += '_';
  for (const std::string& word : words) parts.push_back(runs_of(word));
  return true;
}

std::optional<CondaVersion> parse_conda_version(std::string_view given) {
  std::string text = base::lower_case(base::trim(given));
  if (!base::contains(text, "_")) text = base::replace_all(text, "-", "_");
  if (text.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz._+!") != std::string::npos)
    return std::nullopt;

  // [EPOCH!]RELEASE[+LOCAL]
  const base::Strings around_epoch = base::split(text, "!");
  if (around_epoch.empty() || around_epoch.size() > 2) return std::nullopt;
  const std::string epoch = around_epoch.size() == 2 ? around_epoch[0] : "0";
  if (!base::parse_integer(epoch)) return std::nullopt;
  const base::Strings halves = base::split(around_epoch.back(), "+");
  if (halves.empty() || halves.size() > 2) return std::nullopt;

  CondaVersion version{{runs_of(epoch)}};
  if (!add_parts(halves[0], version.release)) return std::nullopt;
  if (halves.size() == 2 && !add_parts(halves[1], version.local)) return std::nullopt;
  return version;
}

template <class Item>
Item item_or_zero(const std::vector<Item>& items, size_t index) {
  return index < items.size() ? items[index] : Item();
}

int compare_parts(const CondaParts& a, const CondaParts& b) {
  for (size_t i = 0; i < std::max(a.size(), b.size()); ++i) {
    const CondaPart left = item_or_zero(a, i), right = item_or_zero(b, i);
    for (size_t j = 0; j < std::max(left.size(), right.size()); ++j) {
      const CondaRun one = item_or_zero(left, j), other = item_or_zero(right, j);
      if (one < other) return -1;
      if (other < one) return 1;
    }
  }
  return 0;
}

int compare_conda(const CondaVersion& a, const CondaVersion& b) {
  const int order = compare_parts(a.release, b.release);
  if (order != 0) return order;
  return compare_parts(a.local, b.local);
}

// The last run of `start` may be the start of a word, but not of a number.
bool parts_begin_with(CondaParts parts, const CondaParts& start) {
  parts.resize(start.size());
  parts.back().resize(start.back().size());
  CondaRun& last = parts.back().back();
  if (last.kind == CondaRun::Kind::word) last.text = last.text.substr(0, start.back().back().text.size());
  return compare_parts(parts, start) == 0;
}

bool conda_begins_with(const CondaVersion& version, const CondaVersion& start) {
  if (start.local.empty()) return parts_begin_with(version.release, start.release);
  return compare_parts(version.release, start.release) == 0 && parts_begin_with(version.local, start.local);
}

std::optional<bool> relation_holds(const CondaVersion& have, const std::string& operation, CondaVersion want,
                                   bool has_star) {
  const int order = compare_conda(have, want);
  if (operation == "=" || (operation.empty() && has_star)) return conda_begins_with(have, want);
  if (operation.empty() || operation == "==") return order == 0;
  if (operation == "!=" && has_star) return !conda_begins_with(have, want);
  if (operation == "!=") return order != 0;
  if (operation == "<") return order < 0;
  if (operation == "<=") return order <= 0;
  if (operation == ">") return order > 0;
  if (operation == ">=") return order >= 0;
  if (operation != "~=" || has_star) return std::nullopt;
  want.release.pop_back();
  return order >= 0 && parts_begin_with(have.release, want.release);
}

std::optional<bool> meets_conda_clause(std::string_view version, const std::string& clause) {
  const size_t start = std::min(clause.find_first_not_of("<>=!~"), clause.size());
  const size_t end = std::max(clause.find_last_not_of(".*") + 1, start);
  const std::string operand = clause.substr(start, end - start);
  if (start == 0 && (clause == "*" || base::contains(operand, "*")))
    return base::glob_match(clause, std::string(version));
  const auto have = parse_conda_version(version), want = parse_conda_version(operand);
  if (!have || !want) return std::nullopt;
  return relation_holds(*have, clause.substr(0, start), *want, clause.ends_with('*'));
}

std::optional<bool> meets_conda_choices(std::string_view version, std::string_view& rest, int depth);

// A term is one clause, or a constraint in parentheses. Takes its text off the front of `rest`.
std::optional<bool> meets_conda_term(std::string_view version, std::string_view& rest, int depth) {
  constexpr int kDeepest = 16;
  if (rest.starts_with('(') && depth < kDeepest) {
    rest.remove_prefix(1);
    const std::optional<bool> met = meets_conda_choices(version, rest, depth + 1);
    if (!rest.starts_with(')')) return std::nullopt;
    rest.remove_prefix(1);
    return met;
  }
  const std::string_view clause = rest.substr(0, rest.find_first_of(",|)"));
  rest.remove_prefix(clause.size());
  return meets_conda_clause(version, base::trim(clause));
}

// Terms are joined by "," (and) and by "|" (or), which binds less tightly. Takes their text off the front of
// `rest`.
std::optional<bool> meets_conda_choices(std::string_view version, std::string_view& rest, int depth) {
  bool meets_any_choice = false;
  bool meets_this_choice = true;
  for (;; rest.remove_prefix(1)) {
    const std::optional<bool> met = meets_conda_term(version, rest, depth);
    if (!met) return std::nullopt;
    meets_this_choice = meets_this_choice && *met;
    if (rest.starts_with(',')) continue;
    meets_any_choice = meets_any_choice || meets_this_choice;
    if (!rest.starts_with('|')) return meets_any_choice;
    meets_this_choice = true;
  }
}

}  // namespace

std::optional<bool> meets_conda_constraint(std::string_view version, std::string_view constraint) {
  const std::optional<bool> met = meets_conda_choices(version, constraint, 0);
  if (!constraint.empty()) return std::nullopt;  // some of it could not be read
  return met;
}

}  // namespace torchguard::installs
