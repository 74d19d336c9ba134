#include "tool/logs/job/attempts.hpp"

#include <fmt/format.h>

#include <set>

namespace torchguard::tool {
namespace {

constexpr std::string_view kSlurmRank = "SLURM_PROCID";

// A process, with the one of its places that counts.
struct Placed {
  size_t index;
  const Participant* process;
  trace::Rank place;
};
using Launch = std::vector<Placed>;  // oldest first

// A launcher has no rank, or only that of an outer launcher. So a step's ranks are those of the launcher
// which gave the most, and then the innermost. Slurm gives its size even to the batch script, which is all
// that there is of its tasks when that starts torchrun.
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

// A script or `run` may stand between the two and leave no log, so the time is evidence too.
bool has_launched(const Placed& outer, const Placed& inner) {
  const Participant &first = *outer.process, &second = *inner.process;
  const bool is_child = second.parent == first.pid && second.run == first.run;
  if (is_child && inner.place.world_size != outer.place.world_size && inner.place.world_size > 1) return true;
  if (!inner.place.local_rank || outer.place.local_rank) return false;
  return is_child || (!first.run.empty() && second.run == first.run) ||
         second.started < first.started + first.lasted;
}

auto world_of(const Placed& one) { return std::pair(one.place.world_size, one.place.local_rank.has_value()); }

// The launcher itself, and what else it or its `run` started with the same variables.
bool goes_with(const Placed& other, const Placed& launcher) {
  const Participant &process = *other.process, &own = *launcher.process;
  const bool is_related =
      &process == &own || process.parent == own.pid || (!own.run.empty() && process.run == own.run);
  return is_related && other.place.rank == launcher.place.rank && world_of(other) == world_of(launcher);
}

// Kubeflow gives each pod a RANK, and the launcher there gives its workers new ones.
void drop_launchers(Launch& step) {
  std::map<std::string_view, Launch> by_host;
  std::set<std::pair<int, int>> with_local_rank;
  for (const Placed& one : step) {
    by_host[one.process->host].push_back(one);
    if (one.place.local_rank) with_local_rank.emplace(one.place.rank, one.place.world_size);
  }
  std::set<size_t> dropped;
  for (const auto& entry : by_host) {
    const Launch& some = entry.second;
    if (std::ranges::count(some, world_of(some[0]), world_of) == std::ssize(some)) continue;
    for (auto outer = some.begin(); outer != some.end(); ++outer) {
      const trace::Rank& place = outer->place;
      if (outer->process->forked || !outer->process->rendezvous.empty()) continue;
      // A script that starts its peers itself, as Lightning does, goes on as the first rank.
      const bool is_replaced = with_local_rank.contains({place.rank, place.world_size});
      const auto is_its_worker = [&](const Placed& inner) {
        return has_launched(*outer, inner) && (is_replaced || inner.place.world_size != place.world_size);
      };
      if (std::none_of(outer + 1, some.end(), is_its_worker)) continue;
      for (const Placed& other : some) {
        if (goes_with(other, *outer)) dropped.insert(other.index);
      }
    }
  }
  std::erase_if(step, [&](const Placed& one) { return dropped.contains(one.index); });
}

// mpirun, or an srun for each node, spreads one launch over several steps.
bool is_rest_of(const Launch& part, const Launch& launch, const std::set<int>& its_ranks) {
  const Placed &own = part[0], &other = launch[0];
  return own.place.from == other.place.from && own.place.from != kSlurmRank &&
         own.place.world_size == other.place.world_size &&
         own.process->rendezvous == other.process->rendezvous &&
         std::ranges::none_of(part, [&](const Placed& one) { return its_ranks.contains(one.place.rank); });
}

std::vector<Launch> joined(std::vector<Launch> parts) {
  std::ranges::sort(parts, {}, [](const Launch& part) { return part[0].index; });
  std::vector<Launch> launches;
  std::set<int> ranks;  // of the last
  for (const Launch& part : parts) {
    if (launches.empty() || !is_rest_of(part, launches.back(), ranks)) {
      launches.emplace_back();
      ranks.clear();
    }
    for (const Placed& one : part) ranks.insert(launches.back().emplace_back(one).place.rank);
  }
  for (Launch& launch : launches) std::ranges::sort(launch, {}, &Placed::index);
  return launches;
}

std::vector<Launch> launches_of(const std::vector<Participant>& processes) {
  std::map<std::pair<std::string, std::string>, std::vector<size_t>> steps;
  std::set<std::string_view> jobs_with_steps;
  for (size_t index = 0; index < processes.size(); ++index) {
    const Participant& process = processes[index];
    steps[{process.job, process.step}].push_back(index);
    if (!process.step.empty()) jobs_with_steps.insert(process.job);
  }
  std::vector<Launch> parts;
  for (const auto& [key, indices] : steps) {
    const std::string variable = variable_of_step(processes, indices);
    const bool is_batch_script = key.second.empty() && jobs_with_steps.contains(key.first);
    if (is_batch_script && variable == kSlurmRank) continue;
    Launch step;
    for (const size_t index : indices) {
      const std::vector<trace::Rank>& places = processes[index].ranks;
      const auto place = std::ranges::find(places, variable, &trace::Rank::from);
      if (place != places.end()) step.push_back({index, &processes[index], *place});
    }
    drop_launchers(step);
    std::map<std::string_view, Launch> by_rendezvous;
    for (const Placed& one : step) by_rendezvous[one.process->rendezvous].push_back(one);
    for (auto& [rendezvous, launch] : by_rendezvous) parts.push_back(std::move(launch));
  }
  return joined(std::move(parts));
}

// Takes the processes of the last attempt out of a launch.
Launch take_last_attempt(Launch& launch) {
  const auto generation = [](const Placed& one) {
    return std::pair(one.process->restarts, one.place.world_size);
  };
  std::map<std::string_view, const Placed*> latest;  // by host
  std::map<int, const Placed*> by_pid;
  for (const Placed& one : launch) {
    // A helper may be given a small world of its own, and it does not speak for its host.
    const auto parent = by_pid.find(one.process->parent);
    const bool is_helper = parent != by_pid.end() && parent->second->process->host == one.process->host &&
                           one.place.world_size < parent->second->place.world_size;
    if (!is_helper) latest[one.process->host] = by_pid[one.process->pid] = &one;
  }
  const auto recency = [](const auto& entry) {
    return std::pair(entry.second->process->restarts, entry.second->index);
  };
  const int size = std::ranges::max_element(latest, {}, recency)->second->place.world_size;
  const auto is_current = [&](const Placed& one) {
    return one.place.world_size == size && generation(one) == generation(*latest.at(one.process->host));
  };
  std::map<int, int> most_restarts;  // by rank, which a restart can move to another host
  for (const Placed& one : launch) {
    if (is_current(one))
      most_restarts[one.place.rank] = std::max(most_restarts[one.place.rank], one.process->restarts);
  }
  Launch last, earlier;
  for (const Placed& one : launch)
    (is_current(one) && one.process->restarts == most_restarts.at(one.place.rank) ? last : earlier)
        .push_back(one);
  launch = std::move(earlier);
  return last;
}

// Workers inherit their rank's variables. A later process takes the lead only if it is no worker: it is the
// same process after an exec, the command of a shell (which loads nothing), that shell's next command, or the
// rank started again. One that finishes after fewer loads is only tidying up, and must not hide how the
// work ended.
enum class Succession { none, continues, starts_again };

Succession succession(const Participant& next, const Participant& leader) {
  const bool is_near = next.host == leader.host && next.run == leader.run;
  if (is_near && (next.pid == leader.pid || (leader.loads == 0 && !next.forked)))
    return Succession::continues;
  if ((next.forked && !leader.forked) || (is_near && next.parent == leader.pid)) return Succession::none;
  if (next.ending.outcome() == Outcome::finished && next.loads < leader.loads) return Succession::none;
  const bool is_later = leader.lasted != 0 && next.started > leader.started + leader.lasted;
  return !is_near || next.parent == leader.parent || is_later ? Succession::starts_again : Succession::none;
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

Attempt attempt_of(const Launch& members, size_t number, std::vector<Participant>& processes) {
  constexpr int kLargestJob = 1 << 20;
  const Participant& first = *members[0].process;
  Attempt attempt{.job = first.job, .step = first.step, .rendezvous = first.rendezvous};
  int size = 0;
  for (const Placed& one : members) {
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

void give_names(std::vector<Attempt>& attempts) {
  std::map<std::string, std::map<std::string, std::vector<Attempt*>>> jobs;
  for (Attempt& attempt : attempts) jobs[attempt.job][attempt.step].push_back(&attempt);
  for (const auto& [job, steps] : jobs) {
    for (const auto& [step, some] : steps) {
      for (size_t i = 0; i < some.size(); ++i) {
        Strings parts;
        if (some.size() > 1) parts.push_back(fmt::format("attempt {}", i + 1));
        if (steps.size() > 1) parts.push_back(step.empty() ? "the batch script" : "step " + step);
        if (jobs.size() > 1) parts.push_back(job.empty() ? "a run outside any job" : "job " + job);
        some[i]->name = base::join(parts, " of ");
      }
    }
  }
}

}  // namespace

Outcome Attempt::outcome() const {
  Outcome gravest = missing_ranks.empty() ? Outcome::finished : Outcome::unknown;
  for (const auto& [number, rank] : ranks) gravest = std::min(gravest, rank.ending.outcome());
  return gravest;
}

std::vector<Attempt> find_attempts(std::vector<Participant>& processes) {
  std::vector<Attempt> attempts;
  for (Launch& launch : launches_of(processes)) {
    std::vector<Launch> newest_first;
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

size_t main_attempt(const std::vector<Attempt>& attempts) {
  const auto weight = [&](const Attempt& one) {
    return std::tuple(one.job != attempts.back().job, one.is_superseded, one.outcome(),
                      SIZE_MAX - one.size());
  };
  // Of equals, the last.
  return attempts.rend() - std::ranges::min_element(attempts.rbegin(), attempts.rend(), {}, weight) - 1;
}

}  // namespace torchguard::tool
