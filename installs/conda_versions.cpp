#include "installs/conda_versions.hpp"

#include <algorithm>
#include <utility>

#include "base/paths.hpp"
#include "base/text.hpp"

namespace torchguard::installs {
namespace {

// A run of digits or of letters. A part that is absent counts as the number 0.
struct CondaRun {
  enum class Rank { dev, word, number, post };

  Rank rank = Rank::number;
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
  using Rank = CondaRun::Rank;
  if (text == "dev") return {Rank::dev};
  if (text == "post") return {Rank::post};
  if (!is_number) return {Rank::word, 0, std::string(text)};
  text.remove_prefix(std::min(text.find_first_not_of('0'), text.size()));
  return {Rank::number, text.size(), std::string(text)};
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
  base::Strings words = base::split(text.substr(0, text.size() - (has_last_word ? 1 : 0)), "._");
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
  const base::Strings epoch = base::split(text, "!");
  if (epoch.empty() || epoch.size() > 2 || (epoch.size() == 2 && !base::parse_integer(epoch[0])))
    return std::nullopt;
  const base::Strings halves = base::split(epoch.back(), "+");
  CondaVersion version{{runs_of(epoch.size() == 2 ? epoch[0] : "0")}};
  if (halves.empty() || halves.size() > 2 || !add_parts(halves[0], version.release) ||
      (halves.size() == 2 && !add_parts(halves[1], version.local)))
    return std::nullopt;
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
      if (one != other) return one < other ? -1 : 1;
    }
  }
  return 0;
}

int compare_conda(const CondaVersion& a, const CondaVersion& b) {
  const int order = compare_parts(a.release, b.release);
  return order != 0 ? order : compare_parts(a.local, b.local);
}

// The last run of `start` may be the start of a word, but not of a number.
bool parts_begin_with(CondaParts parts, const CondaParts& start) {
  parts.resize(start.size());
  parts.back().resize(start.back().size());
  CondaRun& last = parts.back().back();
  if (last.rank == CondaRun::Rank::word) last.text = last.text.substr(0, start.back().back().text.size());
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
  if (operation == "!=") return has_star ? !conda_begins_with(have, want) : order != 0;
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

// "|" binds less tightly than ",". Takes its text off the front of `rest`.
std::optional<bool> meets_conda_choices(std::string_view version, std::string_view& rest, int depth) {
  constexpr int kDeepest = 16;
  bool any = false;
  for (bool all = true;; rest.remove_prefix(1)) {
    std::optional<bool> met;
    if (rest.starts_with('(') && depth < kDeepest) {
      rest.remove_prefix(1);
      met = meets_conda_choices(version, rest, depth + 1);
      if (!rest.starts_with(')')) return std::nullopt;
      rest.remove_prefix(1);
    } else {
      const std::string_view clause = rest.substr(0, rest.find_first_of(",|)"));
      met = meets_conda_clause(version, base::trim(clause));
      rest.remove_prefix(clause.size());
    }
    if (!met) return std::nullopt;
    all = all && *met;
    if (rest.starts_with(',')) continue;
    any = std::exchange(all, true) || any;
    if (!rest.starts_with('|')) return any;
  }
}

}  // namespace

std::optional<bool> meets_conda_constraint(std::string_view version, std::string_view constraint) {
  const std::optional<bool> met = meets_conda_choices(version, constraint, 0);
  return constraint.empty() ? met : std::nullopt;
}

}  // namespace torchguard::installs
