#include "tool/job/roster.hpp"

#include <set>
#include <unordered_map>

#include "tool/launch/reasoning.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/process/select.hpp"
#include "trace/fingerprint.hpp"

namespace torchguard::tool {
namespace {

trace::Time time_in_loads(const trace::Log& log) {
  trace::Time total = 0;
  std::map<int, trace::Time> busy_until;  // by thread, so that nested loads count once
  for (const trace::Load& load : log.loads) {
    if (!load.result || load.open.deferred || load.open.time < busy_until[load.open.thread]) continue;
    total += load.duration();
    busy_until[load.open.thread] = load.result->time;
  }
  return total;
}

Participant participant_of(trace::Log& log, bool is_whole) {
  const trace::Process& process = log.process;
  Participant one{.path = log.path,
                  .who = log.who(),
                  .host = process.host,
                  .job = process.job,
                  .run = process.run,
                  .pid = process.pid,
                  .parent = process.parent,
                  .forked = process.forked,
                  .started = process.started,
                  .lasted = log.exit ? log.exit->time : 0,
                  .loads = log.loads.size(),
                  .load_microseconds = time_in_loads(log),
                  .ending = Ending::of(log),
                  .own_rank = process.rank};
  for (const auto& [variable, rank] : process.ranks) one.ranks.push_back(rank);
  trace::Fingerprint fingerprint;
  fingerprint.add(log.fingerprint);
  fingerprint.add(static_cast<uint64_t>(is_still_running(log)));
  if (is_whole || !log.notes.empty()) fingerprint.add(log.path);
  try {
    if (!process.parent_log.empty()) one.parent_path = trace::parent_log_path(log);
  } catch (const trace::UnreadableLog&) {
    fingerprint.add(log.path);  // reading it in full will say so
  }
  one.fingerprint = fingerprint.value();
  if (is_whole) one.whole = std::make_shared<trace::Log>(std::exchange(log, {}));
  log.notes.clear();
  return one;
}

// A launcher has no rank, or only that of an outer launcher. So the job is that of the launcher which gave
// the most ranks, and then the innermost. Slurm gives its size even to the batch script, which is all that
// there is of its tasks when that starts torchrun.
std::string variable_of_job(const std::vector<Participant>& processes) {
  std::map<std::string, std::pair<std::set<int>, size_t>> given;
  for (const Participant& process : processes) {
    for (const trace::Rank& rank : process.ranks) {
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

// Workers inherit their rank's variables. A later process takes the lead only if it is no worker: it is the
// same process after an exec, the command of a shell (which loads nothing), that shell's next command, or the
// launcher's next attempt. One that finishes after fewer loads is only tidying up, and must not hide how the
// work ended.
bool takes_over(const Participant& next, const Participant& leader) {
  const bool is_near = next.host == leader.host && next.run == leader.run;
  if (is_near && (next.pid == leader.pid || (leader.loads == 0 && !next.forked))) return true;
  if ((next.forked && !leader.forked) || (is_near && next.parent == leader.pid)) return false;
  if (next.ending.outcome() == Outcome::finished && next.loads < leader.loads) return false;
  return !is_near || next.parent == leader.parent ||
         (leader.lasted != 0 && next.started > leader.started + leader.lasted);
}

}  // namespace

std::vector<Participant> read_participants(const Strings& paths, trace::Depth depth, Strings& unreadable) {
  const bool is_whole = paths.size() == 1 || depth == trace::Depth::bindings;  // the one may be a pipe
  std::vector<Participant> processes = map_logs(
      paths, is_whole ? depth : trace::Depth::outline,
      [&](trace::Log& log) { return participant_of(log, is_whole); }, &unreadable);
  std::ranges::stable_sort(processes, {},
                           [](const Participant& one) { return std::tie(one.started, one.host, one.pid); });
  return processes;
}

Roster::Roster(std::vector<Participant> participants) : processes(std::move(participants)) { sort_out(); }

Roster::Roster(const Strings& paths, trace::Depth depth)
    : processes(read_participants(paths, depth, unreadable)) {
  sort_out();
}

void Roster::sort_out() {
  find_ranks();
  presume_stops();
  find_kinds();
  if (processes.size() > 1)
    reason(fmt::format("{} processes are of {}; each is examined once", processes.size(),
                       base::count_of(kinds.size(), "kind")));
}

void Roster::find_ranks() {
  constexpr int kLargestJob = 1 << 20;
  const std::string variable = variable_of_job(processes);
  int size = 0;
  for (size_t index = 0; index < processes.size(); ++index) {
    Participant& process = processes[index];
    const auto given = std::ranges::find(process.ranks, variable, &trace::Rank::from);
    if (given == process.ranks.end()) continue;
    size = std::max({size, given->world_size, given->rank});
    process.rank = given->rank;
    Rank& rank = ranks[given->rank];
    process.leads = rank.processes.empty() || takes_over(process, processes[rank.leader]);
    if (process.leads && !rank.processes.empty() && processes[rank.leader].loads == 0)
      processes[rank.leader].leads = false;
    if (process.leads) rank.leader = index;
    rank.processes.push_back(index);
  }
  for (auto& [number, rank] : ranks) rank.ending = ending_of(rank);
  for (int rank = 0; rank < std::min(size, kLargestJob); ++rank) {
    if (!ranks.contains(rank)) missing_ranks.push_back(rank);
  }
}

// `run` sees only how its own command ended, which may be a shell.
Ending Roster::ending_of(const Rank& rank) const {
  const Participant& leader = processes[rank.leader];
  if (leader.ending.is_early()) return leader.ending;
  for (const size_t index : rank.processes) {
    const Participant& outer = processes[index];
    if (index < rank.leader && outer.loads == 0 && outer.run == leader.run && outer.ending.is_early())
      return {outer.ending.status, outer.ending.signal, leader.ending.loading};
  }
  return leader.ending;
}

// Once a rank has failed, the launcher stops the rest; a command that is stopped takes its children along.
// All that mostly leaves no record. A log that just stops in a load is then no evidence against that library.
void Roster::presume_stops() {
  bool is_job_cut_short = false;
  std::set<std::string_view> stopped_runs;
  for (const Participant& process : processes) {
    if (process.rank) {
      is_job_cut_short |=
          ranks.at(*process.rank).ending.is_early() || (process.leads && process.ending.is_early());
    } else if (process.ending.outcome() == Outcome::stopped && process.lasted == 0) {  // as `run` saw it
      stopped_runs.insert(process.run);
    }
  }
  for (Participant& process : processes) {
    process.is_presumed_stopped =
        process.ending.outcome() == Outcome::unknown &&
        (stopped_runs.contains(process.run) ||
         (is_job_cut_short && process.rank && outcome_of(*process.rank) != Outcome::failed));
  }
}

void Roster::find_kinds() {
  std::unordered_map<std::string_view, uint64_t> by_path;
  std::unordered_map<uint64_t, size_t> known;
  for (size_t index = 0; index < processes.size(); ++index) {
    Participant& process = processes[index];
    trace::Fingerprint fingerprint;
    fingerprint.add(process.fingerprint);
    if (const auto parent = by_path.find(process.parent_path); parent != by_path.end()) {
      fingerprint.add(parent->second);
    } else {
      fingerprint.add(process.parent_path);
    }
    by_path[process.path] = fingerprint.value();
    fingerprint.add(static_cast<uint64_t>(process.is_presumed_stopped));
    process.kind = known.try_emplace(fingerprint.value(), kinds.size()).first->second;
    if (process.kind == kinds.size()) kinds.emplace_back();
    kinds[process.kind].push_back(index);
  }
}

void Roster::for_each_kind(const std::function<void(size_t, Process&, trace::Log&)>& visit) {
  const auto examine = [&](size_t kind, trace::Log& log) {
    Process process(log, disk);
    process.was_stopped = process.was_stopped || processes[kinds[kind][0]].is_presumed_stopped;
    visit(kind, process, log);
  };
  Strings paths;
  std::vector<size_t> to_read;
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    const Participant& first = processes[kinds[kind][0]];
    if (first.whole) {
      examine(kind, *first.whole);
      for (const std::string& note : first.whole->notes) tell("note: " + first.path + ": " + note);
    } else {
      paths.push_back(first.path);
      to_read.push_back(kind);
    }
  }
  if (paths.empty()) return;
  unreadable = unreadable + for_each_log(paths, trace::Depth::events, [&](size_t index, trace::Log& log) {
                 examine(to_read[index], log);
               });
}

Strings Roster::hosts_of(const std::vector<int>& some) const {
  Strings hosts;
  std::set<std::string_view> seen;
  for (const int rank : some) {
    if (ranks.contains(rank) && seen.insert(leader_of(rank).host).second)
      hosts.push_back(leader_of(rank).host);
  }
  return hosts;
}

std::string Roster::ranks_text(const std::vector<int>& sorted) const {
  const Strings hosts = hosts_of(sorted);
  if (hosts.empty()) return rank_numbers(sorted);
  return rank_numbers(sorted) + " on " +
         (hosts.size() > 4 ? base::count_of(hosts.size(), "host") : base::join(hosts, ", "));
}

std::string Roster::names_of(const std::vector<size_t>& some_kinds) const {
  std::set<int> numbers;
  Strings others;
  for (const size_t kind : some_kinds) {
    for (const size_t index : kinds[kind]) {
      const Participant& process = processes[index];
      if (process.rank) numbers.insert(*process.rank);
      if (!process.rank) others.push_back(fmt::format("process {} on {}", process.pid, process.host));
    }
  }
  if (numbers.empty()) return base::list_some(others, 2);
  return ranks_text({numbers.begin(), numbers.end()}) +
         (others.empty() ? "" : "; " + base::list_some(others, 2));
}

std::string Roster::mixture() const {
  std::set<std::string> jobs;
  for (const Participant& process : processes) {
    if (process.rank && !process.job.empty()) jobs.insert(process.job);
  }
  if (jobs.size() < 2) return "";
  return fmt::format("these logs are of {} jobs ({}), which are taken for one; give each job a directory",
                     jobs.size(), base::list_some({jobs.begin(), jobs.end()}));
}

std::string rank_numbers(const std::vector<int>& sorted) {
  return (sorted.size() == 1 ? "rank " : "ranks ") + ranges_text(sorted);
}

}  // namespace torchguard::tool
