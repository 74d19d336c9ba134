// The logs of a job's ranks say nearly the same, and parsing is most of the cost of reading them. A
// fingerprint is a hash of a log's text without what differs between like processes: pid, rank, host, times
// and the ids of threads. Bindings are left out too, since no diagnosis reads them. Whatever else differs,
// however slightly, makes another one.
//
// But ranks have their own working directories and caches, and load what they compile from there. So the
// working directory is left out, and so is the directory of an *own library*: one that is opened by its full
// path, lies in no package, and brings no other file. Its name and its build still count.
#pragma once

#include "trace/records.hpp"

namespace torchguard::trace {

class Fingerprint {
 public:
  void add(std::string_view bytes) { add(std::hash<std::string_view>()(bytes)); }
  void add(uint64_t number);
  void add(ProcessRecord process);
  void add(Exit exit);
  // A record that may have a `thread` and a `time`.
  void add_event(std::string_view record);

  void add_open(std::string_view record);
  void add_object(std::string_view record);

  uint64_t value() const { return value_; }
  const Strings& own_libraries() const { return own_libraries_; }

 private:
  std::string without_own_directory(std::string_view record) const;

  Strings own_libraries_;
  bool awaits_own_object_ = false;
  uint64_t value_ = 0;
  std::map<std::string, size_t> threads_;  // numbered as they appear
};

}  // namespace torchguard::trace
