// The summary is the first of these that holds:
//   a rank failed                        that rank, its host, and its first error or else how it ended
//   a rank vanished, and has an error    the same
//   some finding is an error             that, after what is known of the ranks
//   ranks have different builds          that, likewise
//   otherwise                            what is known of the ranks, and any warning
// If a rank of another job, step or attempt failed, the summary goes on to say so.
#include "tool/logs/job/job_verdict.hpp"

#include <set>

#include "tool/common/terminal.hpp"
#include "tool/logs/summary.hpp"

namespace torchguard::tool {
namespace {

// That of the rank's own process, or else of a worker or a predecessor.
std::string first_error(const Roster& roster, const RankInAttempt& rank, const std::vector<Faults>& by_kind) {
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
std::vector<RankEnding> endings_of(const Roster& roster, const Attempt& attempt,
                                   const std::vector<Faults>& by_kind) {
  std::map<std::pair<std::string, std::string>, RankEnding> alike;
  for (const auto& [number, rank] : attempt.ranks) {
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
    ending.hosts = roster.hosts_of(ending.ranks, attempt);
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

std::string state_of_ranks(const AttemptVerdict& job, const std::string& where) {
  const std::string doubt = "the logs cannot tell whether a rank failed" + where + ", since ";
  if (!job.missing_ranks.empty()) return doubt + rank_numbers(job.missing_ranks) + " left no log";
  if (!job.unknown.empty()) return doubt + "no exit is recorded for " + rank_numbers(job.unknown);
  if (!job.stopped.empty())
    return "no rank failed" + where + ", but " + rank_numbers(job.stopped) +
           (job.stopped.size() == 1 ? " was" : " were") + " stopped";
  if (job.size == 1) return "the only rank finished" + where;
  return fmt::format("all {} ranks finished{}", job.size, where);
}

std::string state_of_loads(const std::vector<Reported>& findings, const Comparison& builds,
                           size_t incomplete_logs) {
  const bool has_other_build =
      !builds.differences.empty() && builds.differences[0].kind == DifferenceKind::changed;
  if (has_other_build && !has_error(findings)) return builds.differences[0].summary;
  if (findings.empty() || findings[0].is_note())
    return incomplete_logs == 0 ? "no load went wrong" : doubt_about(incomplete_logs);
  return findings[0].summary +
         (findings[0].ranks.empty() ? "" : " (" + rank_numbers(findings[0].ranks) + ")");
}

std::string ending_text(const RankEnding& ending, const Attempt& attempt) {
  return ranks_on(ending.ranks, ending.hosts) + (ending.outcome == Outcome::failed ? " failed" : "") +
         in_attempt(attempt) + ": " + reason_of(ending);
}

bool has_origin(const AttemptVerdict& verdict) {
  return verdict.endings[0].outcome == Outcome::failed || !verdict.endings[0].cause.empty();
}

AttemptVerdict verdict_on_attempt(const Roster& roster, const Attempt& attempt,
                                  const std::vector<Faults>& by_kind) {
  AttemptVerdict verdict{.id = attempt.job,
                         .step = attempt.step,
                         .restarts = attempt.restarts,
                         .size = attempt.size(),
                         .missing_ranks = attempt.missing_ranks,
                         .endings = endings_of(roster, attempt, by_kind)};
  const std::array lists = {&verdict.failed, &verdict.unknown, &verdict.stopped, &verdict.finished};
  for (const auto& [number, rank] : attempt.ranks)
    lists.at(static_cast<size_t>(rank.ending.outcome()))->push_back(number);
  const RankEnding& first = verdict.endings[0];
  verdict.summary = state_of_ranks(verdict, in_attempt(attempt));
  if (has_origin(verdict)) verdict.summary = ending_text(first, attempt);
  return verdict;
}

// The ranks that did not finish and were started again, with no variable to tell that, as attempts of their
// own.
std::vector<Attempt> first_tries(const Attempt& attempt) {
  std::vector<Attempt> tries;
  for (const auto& [number, rank] : attempt.ranks) {
    for (size_t i = 0; i < rank.predecessors.size(); ++i) {
      if (i == tries.size()) {
        tries.push_back({"an earlier attempt" + (attempt.name.empty() ? "" : " before " + attempt.name),
                         attempt.job, attempt.step});
      }
      const auto& [process, ending] = rank.predecessors[i];
      if (ending.outcome() != Outcome::finished) tries[i].ranks[number] = {process, ending, {process}};
    }
  }
  std::erase_if(tries, [](const Attempt& one) { return one.ranks.empty(); });
  return tries;
}

// Each way in which a rank failed gets a line. Of the rest, a few are enough.
void add_other_attempts(const Roster& roster, const std::vector<Faults>& by_kind, JobVerdict& job) {
  constexpr size_t kMostHarmless = 4;
  size_t harmless = 0;
  Strings failures;
  const auto add = [&](const Attempt& attempt) {
    const AttemptVerdict& other = job.others.emplace_back(verdict_on_attempt(roster, attempt, by_kind));
    if (other.failed.empty() && (other.finished.size() < other.size || ++harmless <= kMostHarmless))
      job.rows.push_back({"also", other.summary});
    if (other.failed.empty()) return;
    failures.push_back(rank_numbers(other.failed) + " failed" + in_attempt(attempt));
    for (const RankEnding& ending : other.endings) {
      if (ending.outcome == Outcome::failed) job.rows.push_back({"also", ending_text(ending, attempt)});
    }
  };
  for (const Attempt& attempt : roster.attempts) {
    std::ranges::for_each(first_tries(attempt), add);
    if (&attempt != &roster.main()) add(attempt);
  }
  if (harmless > kMostHarmless)
    job.rows.push_back({"also", fmt::format("in {} more, all ranks finished", harmless - kMostHarmless)});
  if (!failures.empty())
    job.summary += (job.failed.empty() ? ", but " : "; and ") + base::list_some(failures, 2);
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
    if (roster.main().ranks.size() > 1 || roster.attempts.size() > 1)
      finding.where = roster.names_of(kinds_with[key_of(faults[i])]);
  }
  return findings;
}

JobVerdict job_verdict(const Roster& roster, const std::vector<Faults>& by_kind,
                       const std::vector<Reported>& findings, const Comparison& builds,
                       size_t incomplete_logs) {
  JobVerdict job{verdict_on_attempt(roster, roster.main(), by_kind)};
  add_rows(roster, job, has_origin(job) ? 1 : 0);
  add_other_attempts(roster, by_kind, job);
  if (!has_origin(job)) job.summary += "; " + state_of_loads(findings, builds, incomplete_logs);
  if (roster.main().ranks.size() > 1) {
    const size_t more = builds.differences.size();
    job.rows.push_back(
        {"builds",
         builds.summary + (more > 1 ? fmt::format("; `torchguard diff` has {} more", more - 1) : "")});
  }
  return job;
}

}  // namespace torchguard::tool
