// What sets one process apart from the others of its job.
#pragma once

#include <memory>

#include "tool/common/basics.hpp"
#include "tool/process/ending.hpp"
#include "trace/reader.hpp"

namespace torchguard::tool {

struct Participant {
  std::string path;
  std::string who;
  std::string host;
  std::string job;
  std::string step;
  std::string rendezvous;
  int restarts = 0;
  std::string run;
  std::string prefix;
  int pid = 0;
  int parent = 0;
  bool forked = false;
  int64_t started = 0;
  trace::Time lasted = 0;  // 0 if that is not known
  bool seen_by_run = false;
  size_t loads = 0;
  trace::Time load_microseconds = 0;
  Ending ending;
  std::vector<trace::Rank> ranks;  // by each launcher's variables
  std::optional<int> own_rank;     // the rank that the log itself gives
  uint64_t fingerprint = 0;
  Strings own_libraries;              // libraries whose directories the fingerprint leaves out
  std::string parent_path;            // the parent's log, if this log only continues it
  std::shared_ptr<trace::Log> whole;  // the whole log, if it is not to be read again

  // Worked out by the roster.
  size_t kind = 0;          // an index into Roster::kinds
  std::optional<int> rank;  // in its attempt; a launcher has none
  size_t attempt = 0;
  bool leads = false;  // it is or was its rank's own process, and no worker
  bool is_presumed_stopped = false;
};

// Oldest first. At `Depth::bindings`, which no fingerprint covers, each process is a kind of its own.
std::vector<Participant> read_participants(const Strings& paths, trace::Depth depth, Strings& unreadable);

}  // namespace torchguard::tool
