// Who is which rank. One directory can hold several jobs, a job several steps, and a step several launches,
// each of which torchrun may restart. All of them number their ranks from 0, so a rank is known by its
// attempt and its number.
//
// Clocks differ between nodes, and torchrun counts restarts on each node by itself. So times and counts are
// compared within a host wherever that can be done.
#pragma once

#include "tool/logs/job/participant.hpp"

namespace torchguard::tool {

struct RankInAttempt {
  // A process that did the rank's work until the rank was started again.
  struct Predecessor {
    size_t process = 0;
    Ending ending;
  };

  size_t leader = 0;  // the process that does the work
  Ending ending;      // the leader's, or else that of a script around it which did not finish
  std::vector<size_t> processes;
  std::vector<Predecessor> predecessors;
};

struct JobAttempt {
  std::string name;  // what tells it from the others, such as "step 1"; "" if it is alone
  std::string job;
  std::string step;
  std::string rendezvous;
  int restarts = 0;
  bool is_superseded = false;  // by a restart
  std::map<int, RankInAttempt> ranks;
  std::vector<int> missing_ranks;

  size_t size() const { return ranks.size() + missing_ranks.size(); }
  // The worst outcome among its ranks. A rank without a log counts as unknown.
  EndingKind outcome() const;
};

// Oldest first. Gives each process its rank and attempt.
std::vector<JobAttempt> find_attempts(std::vector<Participant>& processes);

// The attempt that the verdict is about: of the last job's steps, the one that ended worst, then the largest.
size_t main_attempt(const std::vector<JobAttempt>& attempts);

}  // namespace torchguard::tool
