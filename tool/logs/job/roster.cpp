#include "tool/logs/job/roster.hpp"

#include <set>
#include <unordered_map>

#include "installs/catalogue.hpp"
#include "tool/common/terminal.hpp"
#include "tool/common/verbose.hpp"
#include "tool/process/select.hpp"
#include "trace/fingerprint.hpp"

namespace torchguard::tool {

Roster::Roster(std::vector<Participant> participants, const PathMatters& matters)
    : processes(std::move(participants)) {
  classify(matters);
}

Roster::Roster(const Strings& paths, trace::Depth depth, const PathMatters& matters)
    : processes(read_participants(paths, depth, unreadable)) {
  classify(matters);
}

void Roster::classify(const PathMatters& matters) {
  attempts = find_attempts(processes);
  if (!attempts.empty()) main_ = main_attempt(attempts);
  for (Participant& process : processes) {
    if (process.rank) {
      process.who =
          fmt::format("rank {} on {}{}", *process.rank, process.host, in_attempt(attempts[process.attempt]));
    } else if (attempts.size() > 1 || main().size() > 1) {
      process.who = fmt::format("process {} on {}", process.pid, process.host);
    }
  }
  mark_presumed_stops();
  find_kinds(matters);
  if (processes.size() > 1)
    reason(fmt::format("{} processes are of {}; each is examined once", processes.size(),
                       base::count_of(kinds.size(), "kind")));
}

const JobAttempt& Roster::main() const {
  static const JobAttempt none;
  return attempts.empty() ? none : attempts[main_];
}

const Ending& Roster::ending_of(size_t process) const {
  const Participant& one = processes[process];
  if (!one.rank) return one.ending;
  const RankInAttempt& rank = attempts[one.attempt].ranks.at(*one.rank);
  return rank.leader == process ? rank.ending : one.ending;
}

// Once a rank has failed, the launcher stops the rest, and a command that is stopped takes its children
// along. Such processes mostly leave no exit record. If the log of one ends in a load, that is no evidence
// against the library.
void Roster::mark_presumed_stops() {
  const auto ending_of_rank = [&](const Participant& process) {
    return attempts[process.attempt].ranks.at(*process.rank).ending;
  };
  std::set<size_t> cut_short;  // attempts
  std::set<std::string_view> stopped_runs;
  for (const Participant& process : processes) {
    if (!process.rank) {
      if (process.ending.outcome() == EndingKind::stopped && process.seen_by_run)
        stopped_runs.insert(process.run);
    } else if (ending_of_rank(process).is_early() || (process.leads && process.ending.is_early())) {
      cut_short.insert(process.attempt);
    }
  }
  for (Participant& process : processes) {
    if (process.ending.outcome() != EndingKind::unknown) continue;
    const bool stopped_by_launcher = process.rank && cut_short.contains(process.attempt) &&
                                     ending_of_rank(process).outcome() != EndingKind::failed;
    process.is_presumed_stopped = stopped_by_launcher || stopped_runs.contains(process.run);
  }
}

void Roster::find_kinds(const PathMatters& matters) {
  std::unordered_map<std::string_view, uint64_t> by_path;
  std::unordered_map<uint64_t, size_t> known;
  for (size_t index = 0; index < processes.size(); ++index) {
    Participant& process = processes[index];
    trace::Fingerprint fingerprint;
    fingerprint.add(process.fingerprint);
    for (const std::string& path : process.own_libraries) {
      // The checks go by where a vendor's library lies.
      if (!installs::family_of(path).libraries.empty() || (matters && matters(process, path)))
        fingerprint.add(path);
    }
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
    process.was_stopped =
        process.was_stopped || processes[kinds[kind][0]].is_presumed_stopped || is_cut_in_a_load(log);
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
  const Strings problems = for_each_log(paths, trace::Depth::events,
                                        [&](size_t index, trace::Log& log) { examine(to_read[index], log); });
  unreadable = unreadable + problems;
}

Strings Roster::hosts_of(const std::vector<int>& some, const JobAttempt& attempt) const {
  Strings hosts;
  std::set<std::string_view> seen;
  for (const int rank : some) {
    if (!attempt.ranks.contains(rank)) continue;
    const std::string& host = processes[attempt.ranks.at(rank).leader].host;
    if (seen.insert(host).second) hosts.push_back(host);
  }
  return hosts;
}

std::string Roster::names_of(const std::vector<size_t>& some_kinds) const {
  std::map<size_t, std::set<int>> by_attempt;
  Strings others;
  for (const size_t kind : some_kinds) {
    for (const size_t index : kinds[kind]) {
      const Participant& process = processes[index];
      if (process.rank) {
        by_attempt[process.attempt].insert(*process.rank);
      } else {
        others.push_back(fmt::format("process {} on {}", process.pid, process.host));
      }
    }
  }
  Strings parts;
  for (const auto& [index, numbers] : by_attempt) {
    const std::vector<int> sorted(numbers.begin(), numbers.end());
    parts.push_back(ranks_on(sorted, hosts_of(sorted, attempts[index])) + in_attempt(attempts[index]));
  }
  constexpr size_t kMostAttempts = 3;
  if (const size_t count = parts.size(); count > kMostAttempts) {
    parts.resize(kMostAttempts);
    parts.push_back("ranks of " + base::count_of(count - kMostAttempts, "more attempt"));
  }
  if (!others.empty()) parts.push_back(base::list_some(others, 2));
  return base::join(parts, "; ");
}

std::string Roster::mixed_jobs_note() const {
  Strings jobs;
  for (const JobAttempt& attempt : attempts) {
    if (!attempt.job.empty()) base::add_once(jobs, attempt.job);
  }
  if (jobs.size() < 2) return "";
  return fmt::format(
      "these logs are of {} jobs ({}), and only the ranks of the last are compared; give each job a "
      "directory",
      jobs.size(), base::list_some(jobs));
}

std::string ranks_on(const std::vector<int>& sorted, const Strings& hosts) {
  constexpr size_t kMostNamed = 4;
  if (hosts.empty()) return rank_numbers(sorted);
  if (hosts.size() > kMostNamed) return rank_numbers(sorted) + " on " + base::count_of(hosts.size(), "host");
  return rank_numbers(sorted) + " on " + base::join(hosts, ", ");
}

std::string in_attempt(const JobAttempt& attempt) {
  return attempt.name.empty() ? "" : " in " + attempt.name;
}

std::string rank_numbers(const std::vector<int>& sorted) {
  const char* noun = sorted.size() == 1 ? "rank " : "ranks ";
  return noun + ranges_text(sorted);
}

}  // namespace torchguard::tool
