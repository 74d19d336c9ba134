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

// So that colour is not all there is to go by.
std::string group_mark(size_t group) {
  return group == 0 ? "" : group < kGroupColours ? std::string(1, static_cast<char>('A' + group)) : "+";
}

std::string legend_html(const JobVerdict& job, const Comparison& builds, const Redact& redact) {
  std::string out = "<ul id=\"legend\">";
  const auto add = [&](const std::string& sample, const std::string& text, const char* kind = "") {
    out += fmt::format("<li class=\"{}\">{}{}</li>", kind, sample, markup_text(redact(text)));
  };
  for (const auto& [name, ranks] : {std::pair("failed", &job.failed),
                                    {"stopped", &job.stopped},
                                    {"unknown", &job.unknown},
                                    {"finished", &job.finished}}) {
    if (!ranks->empty())
      add(square(name, ranks == &job.failed ? "×" : ""), fmt::format("{} {}", ranks->size(), name));
  }
  if (!job.missing_ranks.empty())
    add(square("missing", ""), fmt::format("{} with no log", job.missing_ranks.size()));
  for (size_t group = 1; group < builds.groups.size() && group <= kGroupColours; ++group) {
    const RankGroup& own = builds.groups[group];
    Strings libraries;
    for (const size_t index : own.differences) libraries.push_back(builds.differences[index].library);
    add(square(group_classes(group), group_mark(group)),
        group == kGroupColours && builds.groups.size() > group + 1
            ? base::count_of(builds.groups.size() - group, "smaller group")
            : rank_numbers(own.ranks) + ": " +
                  (libraries.empty() ? "the usual build of each library"
                                     : "differing in " + base::list_some(libraries)),
        "group");
  }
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
  std::vector<std::pair<std::string, std::string>> boxes;  // by their first rank
  std::map<std::string_view, size_t> box_of;
  const auto about = [&](int rank, const std::string& text) {
    return fmt::format(R"( data-rank="{0}" title="rank {0}: {1}")", rank, markup_text(redact(text)));
  };
  for (const auto& [number, rank] : roster.main().ranks) {
    const Participant& leader = roster.leader_of(number);
    const auto [box, fresh] = box_of.try_emplace(leader.host, boxes.size());
    if (fresh) boxes.emplace_back(redact(leader.host), "");
    const Outcome outcome = rank.ending.outcome();
    const size_t group = group_of[number];
    boxes[box->second].second += square(base::name_of(outcome) + group_classes(group),
                                        outcome == Outcome::failed && group == 0 ? "×" : group_mark(group),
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
