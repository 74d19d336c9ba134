// The summary is the first of these that holds:
//   a rank failed                           that rank, its host, and its first error or else how it ended
//   a rank has an error and no exit record  the same
//   some finding is an error                that, after what is known of the ranks
//   ranks have different builds             that, likewise
//   otherwise                               what is known of the ranks, and any warning
// If a rank of another job, step or attempt failed, the summary goes on to say so.
#include "tool/logs/job/job_verdict.hpp"

#include <set>

#include "tool/common/terminal.hpp"
#include "tool/logs/summary.hpp"

namespace torchguard::tool {
namespace {

// The first error of the rank's own process, or else of a worker or a predecessor; "" if there is none.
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
std::vector<RankEnding> endings_of(const Roster& roster, const JobAttempt& attempt,
                                   const std::vector<Faults>& by_kind) {
  std::map<std::pair<std::string, std::string>, RankEnding> alike;
  for (const auto& [number, rank] : attempt.ranks) {
    const Ending& ending = rank.ending;
    const EndingKind outcome = ending.outcome();
    RankEnding own{.outcome = outcome, .ending = ending.text(), .by_signal = ending.signal != 0};
    if (outcome == EndingKind::failed || outcome == EndingKind::unknown)
      own.cause = first_error(roster, rank, by_kind);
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
  if (!ending.cause.empty()) return ending.cause + " (" + ending.ending + ")";
  if (ending.outcome != EndingKind::failed) return ending.ending;
  const std::string how = ending.by_signal ? "killed by " + ending.ending : ending.ending;
  return how + "; no finding explains that";
}

std::string state_of_ranks(const AttemptVerdict& job, const std::string& where) {
  const std::string doubt = "the logs cannot tell whether a rank failed" + where + ", since ";
  if (!job.missing_ranks.empty()) return doubt + rank_numbers(job.missing_ranks) + " left no log";
  if (!job.unknown.empty()) return doubt + "no exit is recorded for " + rank_numbers(job.unknown);
  if (!job.stopped.empty()) {
    const char* verb = job.stopped.size() == 1 ? " was" : " were";
    return "no rank failed" + where + ", but " + rank_numbers(job.stopped) + verb + " stopped";
  }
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
  const Reported& first = findings[0];
  if (first.ranks.empty()) return first.summary;
  return first.summary + " (" + rank_numbers(first.ranks) + ")";
}

std::string ending_text(const RankEnding& ending, const JobAttempt& attempt) {
  std::string text = ranks_on(ending.ranks, ending.hosts);
  if (ending.outcome == EndingKind::failed) text += " failed";
  return text + in_attempt(attempt) + ": " + reason_of(ending);
}

// Whether the trouble can be put down to some ranks, which are then those of the first ending.
bool blames_ranks(const AttemptVerdict& verdict) {
  return verdict.endings[0].outcome == EndingKind::failed || !verdict.endings[0].cause.empty();
}

AttemptVerdict verdict_on_attempt(const Roster& roster, const JobAttempt& attempt,
                                  const std::vector<Faults>& by_kind) {
  AttemptVerdict verdict{.id = attempt.job,
                         .step = attempt.step,
                         .restarts = attempt.restarts,
                         .size = attempt.size(),
                         .missing_ranks = attempt.missing_ranks,
                         .endings = endings_of(roster, attempt, by_kind)};
  // In the order of the values of EndingKind.
  const std::array lists = {&verdict.failed, &verdict.unknown, &verdict.stopped, &verdict.finished};
  for (const auto& [number, rank] : attempt.ranks)
    lists.at(static_cast<size_t>(rank.ending.outcome()))->push_back(number);
  const RankEnding& first = verdict.endings[0];
  verdict.summary = state_of_ranks(verdict, in_attempt(attempt));
  if (blames_ranks(verdict)) verdict.summary = ending_text(first, attempt);
  return verdict;
}

// Some launchers start a rank again without counting that in a variable. The earlier starts that did not
// finish are made into attempts of their own here.
std::vector<JobAttempt> implicit_attempts(const JobAttempt& attempt) {
  std::string name = "an earlier attempt";
  if (!attempt.name.empty()) name += " before " + attempt.name;
  std::vector<JobAttempt> tries;
  for (const auto& [number, rank] : attempt.ranks) {
    for (size_t i = 0; i < rank.predecessors.size(); ++i) {
      if (i == tries.size()) tries.push_back({name, attempt.job, attempt.step});
      const auto& [process, ending] = rank.predecessors[i];
      if (ending.outcome() != EndingKind::finished) tries[i].ranks[number] = {process, ending, {process}};
    }
  }
  std::erase_if(tries, [](const JobAttempt& one) { return one.ranks.empty(); });
  return tries;
}

void add_failure_rows(const AttemptVerdict& verdict, const JobAttempt& attempt, JobVerdict& job) {
  for (const RankEnding& ending : verdict.endings) {
    if (ending.outcome == EndingKind::failed) job.rows.push_back({"also", ending_text(ending, attempt)});
  }
}

// Each way in which a rank failed gets a row. Of the attempts in which all ranks finished, a few are enough.
void add_other_attempts(const Roster& roster, const std::vector<Faults>& by_kind, JobVerdict& job) {
  constexpr size_t kMostHarmless = 4;
  size_t harmless = 0;
  Strings failures;
  const auto add = [&](const JobAttempt& attempt) {
    const AttemptVerdict& other = job.others.emplace_back(verdict_on_attempt(roster, attempt, by_kind));
    if (!other.failed.empty()) {
      failures.push_back(rank_numbers(other.failed) + " failed" + in_attempt(attempt));
      add_failure_rows(other, attempt, job);
      return;
    }
    const bool is_harmless = other.finished.size() >= other.size;
    if (is_harmless) ++harmless;
    if (!is_harmless || harmless <= kMostHarmless) job.rows.push_back({"also", other.summary});
  };
  for (const JobAttempt& attempt : roster.attempts) {
    std::ranges::for_each(implicit_attempts(attempt), add);
    if (&attempt != &roster.main()) add(attempt);
  }
  if (harmless > kMostHarmless)
    job.rows.push_back({"also", fmt::format("in {} more, all ranks finished", harmless - kMostHarmless)});
  if (failures.empty()) return;
  job.summary += job.failed.empty() ? ", but " : "; and ";
  job.summary += base::list_some(failures, 2);
}

// A row for each of the first few endings with this outcome, and one row for all the rest.
void add_outcome_rows(const Roster& roster, EndingKind outcome, JobVerdict& job) {
  constexpr size_t kMostOfAnOutcome = 3;
  const size_t first = blames_ranks(job) ? 1 : 0;  // the summary has the first ending then
  std::vector<int> rest;
  size_t count = 0;
  for (size_t index = first; index < job.endings.size(); ++index) {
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

void add_rows(const Roster& roster, JobVerdict& job) {
  for (const EndingKind outcome : {EndingKind::failed, EndingKind::stopped, EndingKind::unknown})
    add_outcome_rows(roster, outcome, job);
  if (!job.missing_ranks.empty()) job.rows.push_back({"no log", rank_numbers(job.missing_ranks)});
  if (!job.finished.empty() && job.finished.size() < job.size)
    job.rows.push_back({"finished", rank_numbers(job.finished)});
  const bool is_unexplained = !job.failed.empty() && job.endings[0].cause.empty();
  const size_t suspects = job.failed.size() + job.unknown.size() + job.missing_ranks.size();
  if (is_unexplained && suspects > 1) {
    job.rows.push_back(
        {"order",
         "the logs cannot tell which rank went first; one may have failed because another had gone"});
  }
}

// Lists in the finding the processes of these kinds, and their ranks.
void add_processes(const Roster& roster, const std::vector<size_t>& kinds, Reported& finding) {
  std::vector<size_t> indices;
  for (const size_t kind : kinds)
    indices.insert(indices.end(), roster.kinds[kind].begin(), roster.kinds[kind].end());
  std::ranges::sort(indices);
  std::set<std::string_view> named;
  std::set<int> ranks;
  for (const size_t index : indices) {
    const Participant& process = roster.processes[index];
    if (process.rank) ranks.insert(*process.rank);
    if (named.insert(process.who).second) finding.processes.push_back(process.who);
  }
  finding.ranks.assign(ranks.begin(), ranks.end());
  if (roster.main().ranks.size() > 1 || roster.attempts.size() > 1) finding.where = roster.names_of(kinds);
}

}  // namespace

std::vector<Reported> gathered_findings(const Roster& roster, const std::vector<Faults>& by_kind) {
  // add_fault searches its whole list, and there can be many thousands of faults. So each key has its own
  // list.
  std::vector<Faults> merged;
  std::map<std::pair<Code, std::string_view>, size_t> places;
  std::map<std::tuple<Code, std::string_view, Severity>, std::vector<size_t>> kinds_with;
  const auto key_of = [](const Fault& fault) {
    return std::tuple(fault.key().first, fault.key().second, fault.verdict().severity);
  };
  for (size_t kind = 0; kind < by_kind.size(); ++kind) {
    for (const Fault& fault : by_kind[kind]) {
      const auto [place, fresh] = places.try_emplace(fault.key(), merged.size());
      if (fresh) merged.emplace_back();
      add_fault(merged[place->second], fault);
      kinds_with[key_of(fault)].push_back(kind);
    }
  }
  Faults faults;
  for (Faults& one : merged) faults.push_back(std::move(one[0]));
  sort_by_severity(faults);
  std::vector<Reported> findings = reported(faults);
  for (size_t i = 0; i < faults.size(); ++i)
    add_processes(roster, kinds_with[key_of(faults[i])], findings[i]);
  return findings;
}

JobVerdict job_verdict(const Roster& roster, const std::vector<Faults>& by_kind,
                       const std::vector<Reported>& findings, const Comparison& builds,
                       size_t incomplete_logs) {
  JobVerdict job{verdict_on_attempt(roster, roster.main(), by_kind)};
  add_rows(roster, job);
  add_other_attempts(roster, by_kind, job);
  if (!blames_ranks(job)) job.summary += "; " + state_of_loads(findings, builds, incomplete_logs);
  if (roster.main().ranks.size() > 1) {
    std::string text = builds.summary;
    if (builds.differences.size() > 1)
      text += fmt::format("; `torchguard diff` has {} more", builds.differences.size() - 1);
    job.rows.push_back({"builds", text});
  }
  return job;
}

}  // namespace torchguard::tool
