// The processes behind many logs: which rank each belongs to, and which of them are alike.
//
// Each log is first read as an outline. Processes with one fingerprint are of one *kind*, and only the first
// log of each kind is then parsed and diagnosed. A job of a thousand ranks usually has a handful of kinds.
#pragma once

#include <functional>

#include "tool/logs/job/attempts.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// "rank 3", or "ranks 0-3, 7".
std::string rank_numbers(const std::vector<int>& sorted);
std::string ranks_on(const std::vector<int>& sorted, const Strings& hosts);
// " in step 1", or "" for an attempt that is alone.
std::string in_attempt(const JobAttempt& attempt);

class Roster {
 public:
  // Whether the command must tell processes apart by the path of one of their `own_libraries`, which the
  // fingerprint leaves out (trace/fingerprint.hpp).
  using PathMatters = std::function<bool(const Participant&, const std::string& path)>;
  static bool every_path(const Participant& /*process*/, const std::string& /*path*/) { return true; }

  Roster(std::vector<Participant> participants, const PathMatters& matters);
  explicit Roster(const Strings& paths, trace::Depth depth = trace::Depth::events,
                  const PathMatters& matters = {});

  Strings unreadable;
  std::vector<Participant> processes;
  std::vector<std::vector<size_t>> kinds;                 // the processes of each
  std::vector<JobAttempt> attempts;                       // oldest first
  std::shared_ptr<Disk> disk = std::make_shared<Disk>();  // which several rosters may share

  // The attempt that the verdict is about. It has no ranks if the logs are of no job.
  const JobAttempt& main() const;
  const Participant& leader_of(int rank) const { return processes[main().ranks.at(rank).leader]; }
  EndingKind outcome_of(int rank) const { return main().ranks.at(rank).ending.outcome(); }
  // How a process ended. For the leader of a rank, this is how the rank ended.
  const Ending& ending_of(size_t process) const;

  // The hosts of these ranks, each once.
  Strings hosts_of(const std::vector<int>& some) const { return hosts_of(some, main()); }
  Strings hosts_of(const std::vector<int>& some, const JobAttempt& attempt) const;
  // "ranks 0-3, 7 on node01, node02".
  std::string ranks_text(const std::vector<int>& sorted) const { return ranks_on(sorted, hosts_of(sorted)); }
  // The same for the processes of these kinds, with their attempts and with those that have no rank.
  std::string names_of(const std::vector<size_t>& some_kinds) const;
  // A sentence if the logs are of several of the scheduler's jobs, and otherwise "".
  std::string mixed_jobs_note() const;

  // Calls `visit` from several threads. Any notes that it leaves in the log are printed.
  void for_each_kind(const std::function<void(size_t kind, Process&, trace::Log&)>& visit);

 private:
  void classify(const PathMatters& matters);
  void mark_presumed_stops();
  void find_kinds(const PathMatters& matters);

  size_t main_ = 0;
};

}  // namespace torchguard::tool
