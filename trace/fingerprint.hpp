// The logs of a job's ranks say nearly the same, and parsing is most of the cost of reading them. A
// fingerprint is a hash of a log's text without what differs between like processes: pid, rank, host, times
// and the ids of threads. Bindings are left out too, since no diagnosis reads them. Whatever else differs,
// however slightly, makes another one.
#pragma once

#include "trace/records.hpp"

namespace torchguard::trace {

class Fingerprint {
 public:
  void add(std::string_view bytes) { add(std::hash<std::string_view>()(bytes)); }
  void add(uint64_t number);
  void add(Process process);
  void add(Exit exit);
  // A record that may have a `thread` and a `time`.
  void add_event(std::string_view record);

  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
  std::map<std::string, size_t> threads_;  // numbered as they appear
};

}  // namespace torchguard::trace
