#include "tool/logs/job/attempts.hpp"

#include <fmt/format.h>

#include <set>

namespace torchguard::tool {
namespace {

constexpr std::string_view kSlurmRank = "SLURM_PROCID";

// A process with its rank. Nested launchers each give it one; `place` is the one that counts.
struct RankedProcess {
  size_t index;
  const Participant* process;
  trace::Rank place;
};
using LaunchedProcesses = std::vector<RankedProcess>;  // oldest first

// The variable that gives the ranks of a step. A launcher has no rank, or only that of an outer launcher. So
// the variable that counts is the one with the most ranks, and in a tie the innermost launcher's. One that
// gave several different ranks is preferred, because Slurm sets its full size even for a batch script that
// is its only task and starts torchrun.
std::string variable_of_step(const std::vector<Participant>& processes, const std::vector<size_t>& step) {
  std::map<std::string, std::pair<std::set<int>, size_t>> given;
  for (const size_t index : step) {
    for (const trace::Rank& rank : processes[index].ranks) {
      auto& [numbers, size] = given[rank.from];
      numbers.insert(rank.rank);
      size = std::max({size, numbers.size(), static_cast<size_t>(std::max(rank.world_size, 0))});
    }
  }
  const auto weight = [&](const auto& variables) {
    const auto& [numbers, size] = given[variables.first];
    return std::pair(numbers.size() > 1, size);
  };
  return std::ranges::max_element(trace::kRankVariables, {}, weight)->first;
}

// Whether `outer` is the launcher of `inner`. A script or `run` may stand between the two and leave no log,
// so it also counts as evidence that `inner` started while `outer` was running.
bool has_launched(const RankedProcess& outer, const RankedProcess& inner) {
  const Participant &first = *outer.process, &second = *inner.process;
  const bool is_child = second.parent == first.pid && second.run == first.run;
  if (is_child && inner.place.world_size != outer.place.world_size && inner.place.world_size > 1) return true;
  if (!inner.place.local_rank || outer.place.local_rank) return false;
  return is_child || (!first.run.empty() && second.run == first.run) ||
         second.started < first.started + first.lasted;
}

auto world_of(const RankedProcess& one) {
  return std::pair(one.place.world_size, one.place.local_rank.has_value());
}

// Whether `other` is the launcher itself, or something that it or its `run` started with the same variables.
bool goes_with(const RankedProcess& other, const RankedProcess& launcher) {
  const Participant &process = *other.process, &own = *launcher.process;
  const bool is_related =
      &process == &own || process.parent == own.pid || (!own.run.empty() && process.run == own.run);
  return is_related && other.place.rank == launcher.place.rank && world_of(other) == world_of(launcher);
}

// Whether a later process of the same host is a worker that `outer` launched. `with_local_rank` has the rank
// and world size of each process that has a local rank.
bool is_launcher(LaunchedProcesses::const_iterator outer, const LaunchedProcesses& of_host,
                 const std::set<std::pair<int, int>>& with_local_rank) {
  if (outer->process->forked || !outer->process->rendezvous.empty()) return false;
  const trace::Rank& place = outer->place;
  // A script that starts its peers itself, as Lightning does, goes on as the first rank.
  const bool is_replaced = with_local_rank.contains({place.rank, place.world_size});
  return std::any_of(outer + 1, of_host.end(), [&](const RankedProcess& inner) {
    return has_launched(*outer, inner) && (is_replaced || inner.place.world_size != place.world_size);
  });
}

// Takes launchers out of a step, since they are no ranks. Kubeflow, for one, gives each pod a RANK, and the
// launcher there gives its workers new ones.
void drop_launchers(LaunchedProcesses& step) {
  std::map<std::string_view, LaunchedProcesses> by_host;
  std::set<std::pair<int, int>> with_local_rank;
  for (const RankedProcess& one : step) {
    by_host[one.process->host].push_back(one);
    if (one.place.local_rank) with_local_rank.emplace(one.place.rank, one.place.world_size);
  }
  std::set<size_t> dropped;
  for (const auto& entry : by_host) {
    const LaunchedProcesses& some = entry.second;
    if (std::ranges::count(some, world_of(some[0]), world_of) == std::ssize(some)) continue;
    for (auto outer = some.begin(); outer != some.end(); ++outer) {
      if (!is_launcher(outer, some, with_local_rank)) continue;
      for (const RankedProcess& other : some) {
        if (goes_with(other, *outer)) dropped.insert(other.index);
      }
    }
  }
  std::erase_if(step, [&](const RankedProcess& one) { return dropped.contains(one.index); });
}

// mpirun, or an srun for each node, spreads one launch over several steps.
bool is_rest_of(const LaunchedProcesses& part, const LaunchedProcesses& launch,
                const std::set<int>& its_ranks) {
  const RankedProcess &own = part[0], &other = launch[0];
  return own.place.from == other.place.from && own.place.from != kSlurmRank &&
         own.place.world_size == other.place.world_size &&
         own.process->rendezvous == other.process->rendezvous &&
         std::ranges::none_of(part,
                              [&](const RankedProcess& one) { return its_ranks.contains(one.place.rank); });
}

std::vector<LaunchedProcesses> joined(std::vector<LaunchedProcesses> parts) {
  std::ranges::sort(parts, {}, [](const LaunchedProcesses& part) { return part[0].index; });
  std::vector<LaunchedProcesses> launches;
  std::set<int> ranks;  // of the last launch
  for (const LaunchedProcesses& part : parts) {
    if (launches.empty() || !is_rest_of(part, launches.back(), ranks)) {
      launches.emplace_back();
      ranks.clear();
    }
    for (const RankedProcess& one : part) {
      launches.back().push_back(one);
      ranks.insert(one.place.rank);
    }
  }
  for (LaunchedProcesses& launch : launches) std::ranges::sort(launch, {}, &RankedProcess::index);
  return launches;
}

std::vector<LaunchedProcesses> launches_of(const std::vector<Participant>& processes) {
  std::map<std::pair<std::string, std::string>, std::vector<size_t>> steps;
  std::set<std::string_view> jobs_with_steps;
  for (size_t index = 0; index < processes.size(); ++index) {
    const Participant& process = processes[index];
    steps[{process.job, process.step}].push_back(index);
    if (!process.step.empty()) jobs_with_steps.insert(process.job);
  }
  std::vector<LaunchedProcesses> parts;
  for (const auto& [key, indices] : steps) {
    const std::string variable = variable_of_step(processes, indices);
    const bool is_batch_script = key.second.empty() && jobs_with_steps.contains(key.first);
    if (is_batch_script && variable == kSlurmRank) continue;
    LaunchedProcesses step;
    for (const size_t index : indices) {
      const std::vector<trace::Rank>& places = processes[index].ranks;
      const auto place = std::ranges::find(places, variable, &trace::Rank::from);
      if (place != places.end()) step.push_back({index, &processes[index], *place});
    }
    drop_launchers(step);
    std::map<std::string_view, LaunchedProcesses> by_rendezvous;
    for (const RankedProcess& one : step) by_rendezvous[one.process->rendezvous].push_back(one);
    for (auto& [rendezvous, launch] : by_rendezvous) parts.push_back(std::move(launch));
  }
  return joined(std::move(parts));
}

// Takes the processes of the last attempt out of a launch.
LaunchedProcesses take_last_attempt(LaunchedProcesses& launch) {
  const auto generation = [](const RankedProcess& one) {
    return std::pair(one.process->restarts, one.place.world_size);
  };
  std::map<std::string_view, const RankedProcess*> latest;  // by host
  std::map<int, const RankedProcess*> by_pid;
  for (const RankedProcess& one : launch) {
    // A helper process may be given a small world of its own, which says nothing about its host's attempt.
    const auto parent = by_pid.find(one.process->parent);
    const bool is_helper = parent != by_pid.end() && parent->second->process->host == one.process->host &&
                           one.place.world_size < parent->second->place.world_size;
    if (is_helper) continue;
    latest[one.process->host] = &one;
    by_pid[one.process->pid] = &one;
  }
  const auto recency = [](const auto& entry) {
    return std::pair(entry.second->process->restarts, entry.second->index);
  };
  const int size = std::ranges::max_element(latest, {}, recency)->second->place.world_size;
  const auto is_current = [&](const RankedProcess& one) {
    return one.place.world_size == size && generation(one) == generation(*latest.at(one.process->host));
  };
  std::map<int, int> most_restarts;  // by rank, which a restart can move to another host
  for (const RankedProcess& one : launch) {
    if (is_current(one))
      most_restarts[one.place.rank] = std::max(most_restarts[one.place.rank], one.process->restarts);
  }
  LaunchedProcesses last, earlier;
  for (const RankedProcess& one : launch) {
    if (is_current(one) && one.process->restarts == most_restarts.at(one.place.rank)) {
      last.push_back(one);
    } else {
      earlier.push_back(one);
    }
  }
  launch = std::move(earlier);
  return last;
}

// How a later process with the same rank relates to the rank's leader. Workers inherit their rank's
// variables, so the rank alone does not tell.
enum class Succession {
  none,          // a worker, or a command that only tidies up
  continues,     // the leader after an exec, or the command of a leader that is a shell and so loads nothing
  starts_again,  // the shell's next command, or the rank started again
};

Succession succession(const Participant& next, const Participant& leader) {
  const bool is_same_run = next.host == leader.host && next.run == leader.run;
  if (is_same_run && (next.pid == leader.pid || (leader.loads == 0 && !next.forked)))
    return Succession::continues;
  if ((next.forked && !leader.forked) || (is_same_run && next.parent == leader.pid)) return Succession::none;
  // One that finishes after fewer loads is only tidying up, and must not hide how the work ended.
  if (next.ending.outcome() == EndingKind::finished && next.loads < leader.loads) return Succession::none;
  const bool is_later = leader.lasted != 0 && next.started > leader.started + leader.lasted;
  if (!is_same_run || next.parent == leader.parent || is_later) return Succession::starts_again;
  return Succession::none;
}

// `run` sees only how its own command ended, which may be a shell.
Ending ending_of(const RankInAttempt& rank, const std::vector<Participant>& processes) {
  const Participant& leader = processes[rank.leader];
  if (leader.ending.is_early()) return leader.ending;
  for (const size_t index : rank.processes) {
    const Participant& outer = processes[index];
    if (index < rank.leader && outer.loads == 0 && outer.run == leader.run && outer.ending.is_early())
      return {outer.ending.status, outer.ending.signal, leader.ending.loading};
  }
  return leader.ending;
}

void add_to_rank(RankInAttempt& rank, size_t index, std::vector<Participant>& processes) {
  Participant& process = processes[index];
  if (rank.processes.empty()) {
    process.leads = true;
  } else if (const Succession how = succession(process, processes[rank.leader]); how != Succession::none) {
    if (how == Succession::starts_again)
      rank.predecessors.push_back({rank.leader, ending_of(rank, processes)});
    if (processes[rank.leader].loads == 0) processes[rank.leader].leads = false;
    process.leads = true;
  }
  if (process.leads) rank.leader = index;
  rank.processes.push_back(index);
}

JobAttempt attempt_of(const LaunchedProcesses& members, size_t number, std::vector<Participant>& processes) {
  constexpr int kLargestJob = 1 << 20;
  const Participant& first = *members[0].process;
  JobAttempt attempt{.job = first.job, .step = first.step, .rendezvous = first.rendezvous};
  int size = 0;
  for (const RankedProcess& one : members) {
    size = std::max({size, one.place.world_size, one.place.rank});
    attempt.restarts = std::max(attempt.restarts, one.process->restarts);
    processes[one.index].rank = one.place.rank;
    processes[one.index].attempt = number;
    add_to_rank(attempt.ranks[one.place.rank], one.index, processes);
  }
  for (auto& [place, rank] : attempt.ranks) rank.ending = ending_of(rank, processes);
  for (int rank = 0; rank < std::min(size, kLargestJob); ++rank) {
    if (!attempt.ranks.contains(rank)) attempt.missing_ranks.push_back(rank);
  }
  return attempt;
}

std::string step_name(const std::string& step) { return step.empty() ? "the batch script" : "step " + step; }

std::string job_name(const std::string& job) { return job.empty() ? "a run outside any job" : "job " + job; }

// A name has only the parts that tell the attempt from the others.
void give_names(std::vector<JobAttempt>& attempts) {
  std::map<std::string, std::map<std::string, std::vector<JobAttempt*>>> jobs;
  for (JobAttempt& attempt : attempts) jobs[attempt.job][attempt.step].push_back(&attempt);
  for (const auto& [job, steps] : jobs) {
    for (const auto& [step, some] : steps) {
      for (size_t i = 0; i < some.size(); ++i) {
        Strings parts;
        if (some.size() > 1) parts.push_back(fmt::format("attempt {}", i + 1));
        if (steps.size() > 1) parts.push_back(step_name(step));
        if (jobs.size() > 1) parts.push_back(job_name(job));
        some[i]->name = base::join(parts, " of ");
      }
    }
  }
}

}  // namespace

EndingKind JobAttempt::outcome() const {
  EndingKind gravest = missing_ranks.empty() ? EndingKind::finished : EndingKind::unknown;
  for (const auto& [number, rank] : ranks) gravest = std::min(gravest, rank.ending.outcome());
  return gravest;
}

std::vector<JobAttempt> find_attempts(std::vector<Participant>& processes) {
  std::vector<JobAttempt> attempts;
  for (LaunchedProcesses& launch : launches_of(processes)) {
    std::vector<LaunchedProcesses> newest_first;
    while (!launch.empty()) newest_first.push_back(take_last_attempt(launch));
    for (auto members = newest_first.rbegin(); members != newest_first.rend(); ++members)
      attempts.push_back(attempt_of(*members, attempts.size(), processes));
  }
  std::set<std::pair<std::string_view, std::string_view>> later_steps;
  for (auto attempt = attempts.rbegin(); attempt != attempts.rend(); ++attempt)
    attempt->is_superseded = !later_steps.emplace(attempt->job, attempt->step).second;
  give_names(attempts);
  return attempts;
}

size_t main_attempt(const std::vector<JobAttempt>& attempts) {
  const auto weight = [&](const JobAttempt& one) {
    return std::tuple(one.job != attempts.back().job, one.is_superseded, one.outcome(),
                      SIZE_MAX - one.size());
  };
  // Of equals, the last.
  return attempts.rend() - std::ranges::min_element(attempts.rbegin(), attempts.rend(), {}, weight) - 1;
}

}  // namespace torchguard::tool
