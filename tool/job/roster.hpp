// The processes behind many logs: which rank each belongs to, and which of them are alike.
//
// Each log is first read as an outline. Processes with one fingerprint are of one *kind*, and only the first
// log of each kind is then parsed and diagnosed. A job of a thousand ranks usually has a handful of kinds.
#pragma once

#include <functional>

#include "tool/process/process.hpp"
#include "trace/reader.hpp"

namespace torchguard::tool {

// What sets a process apart from the others of its kind.
struct Participant {
  std::string path;
  std::string who;
  std::string host;
  std::string job;
  std::string run;
  int pid = 0;
  int parent = 0;
  bool forked = false;
  int64_t started = 0;
  trace::Time lasted = 0;  // 0 if that is not known
  size_t loads = 0;
  trace::Time load_microseconds = 0;
  Ending ending;
  std::vector<trace::Rank> ranks;  // by each launcher's variables
  std::optional<int> own_rank;     // that of `who`
  uint64_t fingerprint = 0;
  std::string parent_path;            // of the log that a brief one continues
  std::shared_ptr<trace::Log> whole;  // of one that is not read twice

  // Worked out by the roster.
  size_t kind = 0;
  std::optional<int> rank;  // in the job; a launcher has none
  bool leads = false;       // it is or was its rank's own process, and no worker
  bool is_presumed_stopped = false;
};

// Oldest first. At `Depth::bindings`, which no fingerprint covers, each is of a kind of its own.
std::vector<Participant> read_participants(const Strings& paths, trace::Depth depth, Strings& unreadable);

class Roster {
 public:
  struct Rank {
    size_t leader = 0;  // the process that does the work
    Ending ending;      // its, or else that of a script around it which did not finish
    std::vector<size_t> processes;
  };

  explicit Roster(std::vector<Participant> participants);
  explicit Roster(const Strings& paths, trace::Depth depth = trace::Depth::events);

  Strings unreadable;
  std::vector<Participant> processes;
  std::vector<std::vector<size_t>> kinds;  // the processes of each
  std::map<int, Rank> ranks;
  std::vector<int> missing_ranks;
  std::shared_ptr<Disk> disk = std::make_shared<Disk>();  // which several rosters may share

  const Participant& leader_of(int rank) const { return processes[ranks.at(rank).leader]; }
  Outcome outcome_of(int rank) const { return ranks.at(rank).ending.outcome(); }
  size_t size() const { return ranks.size() + missing_ranks.size(); }

  // Those of these ranks, each once.
  Strings hosts_of(const std::vector<int>& some) const;
  // "ranks 0-3, 7 on node01, node02".
  std::string ranks_text(const std::vector<int>& sorted) const;
  // The same for the processes of these kinds, with those that have no rank.
  std::string names_of(const std::vector<size_t>& some_kinds) const;
  // A sentence if the logs are of several of the scheduler's jobs, and otherwise "".
  std::string mixture() const;

  // Calls `visit` from several threads. What it leaves of the log's notes is printed.
  void for_each_kind(const std::function<void(size_t kind, Process&, trace::Log&)>& visit);

 private:
  void sort_out();
  void find_ranks();
  Ending ending_of(const Rank& rank) const;
  void presume_stops();
  void find_kinds();
};

// "rank 3", or "ranks 0-3, 7".
std::string rank_numbers(const std::vector<int>& sorted);

}  // namespace torchguard::tool
