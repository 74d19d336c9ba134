// A job as a grid: a box for each host, and in it a square for each rank.
#include <fmt/format.h>

#include "tool/logs/summary.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kGroupColours = 5;  // in report.html; the smaller groups share the last

std::string square(const std::string& classes, const std::string& mark, const std::string& attributes = "") {
  return fmt::format(R"(<span class="rank {}"{}>{}</span>)", classes, attributes, mark);
}

std::string group_classes(size_t group) {
  return group == 0 ? "" : fmt::format(" odd group{}", std::min(group, kGroupColours));
}

// Each group also has a letter, for readers who cannot tell the colours apart.
std::string group_mark(size_t group) {
  if (group == 0) return "";
  if (group >= kGroupColours) return "+";
  return {static_cast<char>('A' + group)};
}

std::string rank_mark(EndingKind outcome, size_t group) {
  if (outcome == EndingKind::failed && group == 0) return "×";
  return group_mark(group);
}

std::string group_legend(const Comparison& builds, size_t group) {
  if (group == kGroupColours && builds.groups.size() > group + 1)
    return base::count_of(builds.groups.size() - group, "smaller group");
  const RankGroup& own = builds.groups[group];
  Strings libraries;
  for (const size_t index : own.differences) libraries.push_back(builds.differences[index].library);
  if (libraries.empty()) return rank_numbers(own.ranks) + ": the usual build of each library";
  return rank_numbers(own.ranks) + ": differing in " + base::list_some(libraries);
}

std::string legend_html(const JobVerdict& job, const Comparison& builds, const Redact& redact) {
  std::string out = "<ul id=\"legend\">";
  const auto add = [&](const std::string& sample, const std::string& text, const char* kind = "") {
    out += fmt::format("<li class=\"{}\">{}{}</li>", kind, sample, markup_text(redact(text)));
  };
  const auto add_outcome = [&](const char* name, const char* mark, const std::vector<int>& ranks) {
    if (!ranks.empty()) add(square(name, mark), fmt::format("{} {}", ranks.size(), name));
  };
  add_outcome("failed", "×", job.failed);
  add_outcome("stopped", "", job.stopped);
  add_outcome("unknown", "", job.unknown);
  add_outcome("finished", "", job.finished);
  if (!job.missing_ranks.empty())
    add(square("missing", ""), fmt::format("{} with no log", job.missing_ranks.size()));
  for (size_t group = 1; group < builds.groups.size() && group <= kGroupColours; ++group)
    add(square(group_classes(group), group_mark(group)), group_legend(builds, group), "group");
  return out + "</ul>\n";
}

}  // namespace

std::string grid_html(const Roster& roster, const JobVerdict& job, const Comparison& builds,
                      const Redact& redact) {
  constexpr size_t kMostMissing = 4096;
  std::map<int, size_t> group_of;
  for (size_t group = 0; group < builds.groups.size(); ++group) {
    for (const int rank : builds.groups[group].ranks) group_of[rank] = group;
  }
  std::vector<std::pair<std::string, std::string>> boxes;  // a host and its squares, in order of first rank
  std::map<std::string_view, size_t> box_of;
  const auto about = [&](int rank, const std::string& text) {
    return fmt::format(R"( data-rank="{0}" title="rank {0}: {1}")", rank, markup_text(redact(text)));
  };
  for (const auto& [number, rank] : roster.main().ranks) {
    const Participant& leader = roster.leader_of(number);
    const auto [box, fresh] = box_of.try_emplace(leader.host, boxes.size());
    if (fresh) boxes.emplace_back(redact(leader.host), "");
    const EndingKind outcome = rank.ending.outcome();
    const size_t group = group_of[number];
    boxes[box->second].second +=
        square(base::name_of(outcome) + group_classes(group), rank_mark(outcome, group),
               about(number, base::name_of(outcome) + ", " + rank.ending.text()));
  }
  if (!job.missing_ranks.empty()) boxes.emplace_back("no log", "");
  for (size_t i = 0; i < std::min(job.missing_ranks.size(), kMostMissing); ++i)
    boxes.back().second += square("missing", "", about(job.missing_ranks[i], "no log"));

  std::string out = legend_html(job, builds, redact) + "<div id=\"grid\">\n";
  for (const auto& [host, squares] : boxes)
    out += "<div class=\"host\">" + markup_text(host) + "<div>" + squares + "</div></div>\n";
  return out + "</div>\n";
}

}  // namespace torchguard::tool
