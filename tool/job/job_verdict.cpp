// The summary is the first of these that holds:
//   a rank failed                        that rank, its host, and its first error or else how it ended
//   a rank vanished, and has an error    the same
//   some finding is an error             that, after what is known of the ranks
//   ranks have different builds          that, likewise
//   otherwise                            what is known of the ranks, and any warning
#include "tool/job/job_verdict.hpp"

#include <set>

#include "tool/launch/terminal.hpp"

namespace torchguard::tool {
namespace {

// That of the rank's own process, or else of a worker or an earlier attempt.
std::string first_error(const Roster& roster, const Roster::Rank& rank, const std::vector<Faults>& by_kind) {
  std::vector<size_t> order = {rank.leader};
  order.insert(order.end(), rank.processes.rbegin(), rank.processes.rend());
  for (const size_t index : order) {
    const Faults& faults = by_kind[roster.processes[index].kind];
    if (!faults.empty() && faults[0].is_error()) return faults[0].summary;
  }
  return "";
}

// When one rank goes, its peers often exit with an error of their own. So an explained failure comes before a
// signal, that before an exit status, and the few before the many.
std::vector<RankEnding> endings_of(const Roster& roster, const std::vector<Faults>& by_kind) {
  std::map<std::pair<std::string, std::string>, RankEnding> alike;
  for (const auto& [number, rank] : roster.ranks) {
    const Ending& ending = rank.ending;
    const Outcome outcome = ending.outcome();
    RankEnding own{outcome,
                   {},
                   {},
                   ending.text(),
                   outcome <= Outcome::unknown ? first_error(roster, rank, by_kind) : "",
                   ending.signal != 0};
    alike.try_emplace({own.ending, own.cause}, own).first->second.ranks.push_back(number);
  }
  std::vector<RankEnding> endings;
  for (auto& [key, ending] : alike) {
    ending.hosts = roster.hosts_of(ending.ranks);
    endings.push_back(std::move(ending));
  }
  std::ranges::sort(endings, {}, [](const RankEnding& one) {
    return std::tuple(one.outcome, one.cause.empty(), !one.by_signal, one.ranks.size(), one.ranks[0]);
  });
  return endings;
}

std::string reason_of(const RankEnding& ending) {
  if (ending.outcome == Outcome::failed && ending.cause.empty())
    return (ending.by_signal ? "killed by " : "") + ending.ending + "; no finding explains that";
  return ending.cause.empty() ? ending.ending : ending.cause + " (" + ending.ending + ")";
}

std::string state_of_ranks(const JobVerdict& job) {
  if (!job.missing_ranks.empty())
    return "the logs cannot tell whether a rank failed, since " + rank_numbers(job.missing_ranks) +
           " left no log";
  if (!job.unknown.empty())
    return "the logs cannot tell whether a rank failed, since no exit is recorded for " +
           rank_numbers(job.unknown);
  if (!job.stopped.empty())
    return "no rank failed, but " + rank_numbers(job.stopped) + (job.stopped.size() == 1 ? " was" : " were") +
           " stopped";
  return fmt::format("all {} finished", base::count_of(job.size, "rank"));
}

std::string state_of_loads(const std::vector<Reported>& findings, const Comparison& builds) {
  const bool has_other_build =
      !builds.differences.empty() && builds.differences[0].kind == DifferenceKind::changed;
  if (has_other_build && !has_error(findings)) return builds.differences[0].summary;
  if (findings.empty() || findings[0].is_note()) return "no load went wrong";
  return findings[0].summary +
         (findings[0].ranks.empty() ? "" : " (" + rank_numbers(findings[0].ranks) + ")");
}

void add_rows(const Roster& roster, JobVerdict& job, size_t told) {
  constexpr size_t kMostOfAnOutcome = 3;
  for (const Outcome outcome : {Outcome::failed, Outcome::stopped, Outcome::unknown}) {
    std::vector<int> rest;
    size_t count = 0;
    for (size_t index = told; index < job.endings.size(); ++index) {
      const RankEnding& ending = job.endings[index];
      if (ending.outcome != outcome) continue;
      if (++count > kMostOfAnOutcome) {
        rest.insert(rest.end(), ending.ranks.begin(), ending.ranks.end());
      } else {
        job.rows.push_back(
            {base::name_of(outcome), roster.ranks_text(ending.ranks) + ": " + reason_of(ending)});
      }
    }
    std::ranges::sort(rest);
    if (!rest.empty())
      job.rows.push_back({base::name_of(outcome), roster.ranks_text(rest) + ": in other ways"});
  }
  if (!job.missing_ranks.empty()) job.rows.push_back({"no log", rank_numbers(job.missing_ranks)});
  if (!job.finished.empty() && job.finished.size() < job.size)
    job.rows.push_back({"finished", rank_numbers(job.finished)});
  if (!job.failed.empty() && job.endings[0].cause.empty() &&
      job.failed.size() + job.unknown.size() + job.missing_ranks.size() > 1)
    job.rows.push_back(
        {"order",
         "the logs cannot tell which rank went first; one may have failed because another had gone"});
}

}  // namespace

std::vector<Reported> gathered_findings(const Roster& roster, const std::vector<Faults>& by_kind) {
  std::vector<Faults> merged;  // a list of one for each key, since there can be many thousands
  std::map<std::pair<Code, std::string_view>, size_t> places;
  std::map<std::tuple<Code, std::string_view, Severity>, std::vector<size_t>> kinds_with;
  const auto key_of = [](const Fault& fault) {
    return std::tuple(fault.key().first, fault.key().second, fault.verdict().severity);
  };
  for (size_t kind = 0; kind < by_kind.size(); ++kind) {
    for (const Fault& fault : by_kind[kind]) {
      const auto [place, fresh] = places.try_emplace(fault.key(), merged.size());
      add_fault(fresh ? merged.emplace_back() : merged[place->second], fault);
      kinds_with[key_of(fault)].push_back(kind);
    }
  }
  Faults faults;
  for (Faults& one : merged) faults.push_back(std::move(one[0]));
  sort_by_severity(faults);
  std::vector<Reported> findings = reported(faults);
  for (size_t i = 0; i < faults.size(); ++i) {
    std::vector<size_t> indices;
    for (const size_t kind : kinds_with[key_of(faults[i])])
      indices.insert(indices.end(), roster.kinds[kind].begin(), roster.kinds[kind].end());
    std::ranges::sort(indices);
    Reported& finding = findings[i];
    std::set<std::string_view> named;
    std::set<int> ranks;
    for (const size_t index : indices) {
      const Participant& process = roster.processes[index];
      if (process.rank) ranks.insert(*process.rank);
      if (named.insert(process.who).second) finding.processes.push_back(process.who);
    }
    finding.ranks.assign(ranks.begin(), ranks.end());
    if (roster.ranks.size() > 1) finding.where = roster.names_of(kinds_with[key_of(faults[i])]);
  }
  return findings;
}

JobVerdict job_verdict(const Roster& roster, const std::vector<Faults>& by_kind,
                       const std::vector<Reported>& findings, const Comparison& builds) {
  JobVerdict job{.id = roster.leader_of(roster.ranks.begin()->first).job,
                 .size = roster.size(),
                 .missing_ranks = roster.missing_ranks,
                 .endings = endings_of(roster, by_kind)};
  const std::array lists = {&job.failed, &job.unknown, &job.stopped, &job.finished};
  for (const auto& [number, rank] : roster.ranks)
    lists.at(static_cast<size_t>(rank.ending.outcome()))->push_back(number);
  const RankEnding& first = job.endings[0];
  const bool has_origin = first.outcome == Outcome::failed || !first.cause.empty();
  job.summary = has_origin ? roster.ranks_text(first.ranks) + (job.failed.empty() ? ": " : " failed: ") +
                                 reason_of(first)
                           : state_of_ranks(job) + "; " + state_of_loads(findings, builds);
  add_rows(roster, job, has_origin ? 1 : 0);
  if (roster.ranks.size() > 1) {
    const size_t more = builds.differences.size();
    job.rows.push_back(
        {"builds",
         builds.summary + (more > 1 ? fmt::format("; `torchguard diff` has {} more", more - 1) : "")});
  }
  return job;
}

}  // namespace torchguard::tool
