#include "installs/versions.hpp"

#include <tuple>

namespace torchguard::installs {
namespace {

class VersionText {
 public:
  explicit VersionText(std::string_view text) : text_(base::lower_case(base::trim(text))), rest_(text_) {}

  bool take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  // The number after `lead`; nothing is taken unless both are there.
  std::optional<int64_t> number(std::string_view lead = "") {
    if (!rest_.starts_with(lead)) return std::nullopt;
    const size_t end = std::min(rest_.find_first_not_of("0123456789", lead.size()), rest_.size());
    const auto value = base::parse_integer(rest_.substr(lead.size(), end - lead.size()));
    if (value) rest_.remove_prefix(end);
    return value;
  }

  // The number of a part such as ".post1", "-rc.2" or "dev".
  std::optional<int64_t> part(std::initializer_list<std::string_view> spellings) {
    const std::string_view start = rest_;
    take_separator();
    if (std::none_of(spellings.begin(), spellings.end(), [&](std::string_view word) { return take(word); })) {
      rest_ = start;
      return std::nullopt;
    }
    for (const char* lead : {"", ".", "-", "_"}) {
      if (const auto value = number(lead)) return value;
    }
    return 0;
  }

  std::string_view rest() const { return rest_; }

 private:
  void take_separator() {
    if (rest_.find_first_of(".-_") == 0) rest_.remove_prefix(1);
  }

  std::string text_;
  std::string_view rest_;
};

Version without_local(Version version) {
  version.local.clear();
  return version;
}

// "<2" leaves out the pre-releases of 2, of which this is the first.
Version lowest_excluded(Version bound) {
  if (!bound.pre && !bound.dev) bound.dev = 0;
  return bound;
}

// ">2" leaves out the post-releases of 2.
bool is_post_release_of(Version version, const Version& bound) {
  if (!version.post || bound.post) return false;
  version.post = version.dev = std::nullopt;
  return compare(without_local(version), bound) == 0;
}

bool begins_with(Version version, const Version& start, size_t parts) {
  version.release.resize(std::max(version.release.size(), parts));
  return version.epoch == start.epoch &&
         std::equal(start.release.begin(), start.release.begin() + static_cast<ptrdiff_t>(parts),
                    version.release.begin());
}

std::optional<bool> meets(std::string_view text, const std::string& clause) {
  const size_t end = std::min(clause.find_first_not_of("<>=!~"), clause.size());
  const std::string operation = clause.substr(0, end);
  std::string operand = base::trim(clause.substr(end));
  if (operation == "===") return base::lower_case(std::string(text)) == base::lower_case(operand);
  const bool is_prefix = operand.ends_with(".*");
  if (is_prefix) operand.resize(operand.size() - 2);
  const auto have = Version::parse(text);
  const auto want = Version::parse(operand);
  if (!have || !want) return std::nullopt;
  const int order = compare(want->local.empty() ? without_local(*have) : *have, *want);
  if (operation == "==" || operation == "!=") {
    const bool matches = is_prefix ? begins_with(*have, *want, want->release.size()) : order == 0;
    return matches == (operation == "==");
  }
  if (operation == "~=") return order >= 0 && begins_with(*have, *want, want->release.size() - 1);
  if (operation == "<=") return order <= 0;
  if (operation == ">=") return order >= 0;
  if (operation == "<") return compare(*have, lowest_excluded(*want)) < 0;
  if (operation == ">") return order > 0 && !is_post_release_of(*have, *want);
  return std::nullopt;
}

std::optional<std::pair<char, int64_t>> take_pre_release(VersionText& reader) {
  if (const auto alpha = reader.part({"alpha", "a"})) return std::pair('a', *alpha);
  if (const auto beta = reader.part({"beta", "b"})) return std::pair('b', *beta);
  if (const auto candidate = reader.part({"preview", "pre", "rc", "c"})) return std::pair('r', *candidate);
  return std::nullopt;
}

// Reads what follows the "+". False if it is not well formed.
bool parse_local_part(std::string_view text, Version& version) {
  for (const std::string& part : base::split(text, ".-_")) {
    if (part.empty() || part.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") != std::string::npos)
      return false;
    if (const auto value = base::parse_integer(part)) {
      version.local.emplace_back(*value);
    } else {
      version.local.emplace_back(part);
    }
  }
  return !text.empty();
}

// Orders the versions of one release: 1.dev0 < 1a1 < 1rc1 < 1 and 1.post0.
std::pair<char, int64_t> stage_of(const Version& version) {
  if (version.pre) return *version.pre;
  if (version.dev && !version.post) return {'0', 0};
  return {'z', 0};
}

auto sort_key(Version version) {
  while (!version.release.empty() && version.release.back() == 0) version.release.pop_back();
  return std::tuple(version.epoch, version.release, stage_of(version), version.post.value_or(-1),
                    version.dev.value_or(INT64_MAX), version.local);
}

}  // namespace

std::optional<Version> Version::parse(std::string_view text) {
  VersionText reader(text);
  reader.take("v");
  Version version;
  std::optional<int64_t> number = reader.number();
  if (number && reader.take("!")) {
    version.epoch = *number;
    number = reader.number();
  }
  for (; number; number = reader.number(".")) version.release.push_back(*number);
  version.pre = take_pre_release(reader);
  version.post = reader.number("-");
  if (!version.post) version.post = reader.part({"post", "rev", "r"});
  version.dev = reader.part({"dev"});
  if (version.release.empty()) return std::nullopt;
  if (reader.rest().empty()) return version;
  if (!reader.take("+") || !parse_local_part(reader.rest(), version)) return std::nullopt;
  return version;
}

int compare(const Version& a, const Version& b) {
  const auto first = sort_key(a), second = sort_key(b);
  if (first < second) return -1;
  if (second < first) return 1;
  return 0;
}

std::optional<bool> satisfies(std::string_view version, std::string_view specifier) {
  bool all = true;
  for (const std::string& clause : base::split(specifier, ",")) {
    const std::string trimmed = base::trim(clause);
    if (trimmed.empty()) continue;
    const std::optional<bool> met = meets(version, trimmed);
    if (!met) return std::nullopt;
    all = all && *met;
  }
  return all;
}

// If any version meets the specifier, then so does one at or just above a bound, so only those are tried.
bool can_be_met(std::string_view specifier) {
  base::Strings candidates = {"0"};
  for (const std::string& clause : base::split(specifier, ",")) {
    const std::string bound = base::replace_all(
        clause.substr(std::min(clause.find_first_not_of("<>=!~ "), clause.size())), ".*", "");
    candidates.push_back(bound);
    const std::optional<Version> version = Version::parse(bound);
    if (!version) continue;
    std::string start = std::to_string(version->epoch) + "!";
    for (const int64_t number : version->release) {
      if (number < INT64_MAX) candidates.push_back(start + std::to_string(number + 1));
      start += std::to_string(number) + ".";
    }
    candidates.push_back(start + "0.0.1");
  }
  return std::ranges::any_of(
      candidates, [&](const std::string& version) { return satisfies(version, specifier) == true; });
}

}  // namespace torchguard::installs
