// A process's libraries under names that mean the same in another run or on another node.
#pragma once

#include <climits>

#include "tool/launch/basics.hpp"
#include "trace/log.hpp"

namespace torchguard::tool {

// The build ID, or for a file without one "size N" and its sample, if the log has that.
std::string build_identity(const std::string& build_id, const std::string& sample, int64_t size);

struct Build {
  static constexpr int kUnordered = INT_MAX;

  std::string name;
  Strings ids;  // of each file under that name; none if it was not found
  std::string path;
  trace::Step found_by{};
  bool only_tried = false;  // by a load that failed, and that the process did without
  int order = kUnordered;   // of loading

  // Whether each file here is one of the other's. Logs of earlier releases have only a size to go by.
  bool is_part_of(const Build& other) const;
  bool is_same(const Build& other) const { return is_part_of(other) && other.is_part_of(*this); }
  // A file that was only tried matters where the other side loaded another in its place.
  bool stands_in_for(const Build& other) const {
    return !ids.empty() && !other.only_tried && !is_same(other);
  }
  std::string text() const;
};

// Ten thousand ranks have nearly the same libraries, so equal builds are kept once, for as long as the tool
// runs.
class Builds {
 public:
  Builds() = default;
  // Includes what a failed load would have mapped.
  explicit Builds(const trace::Log& log);

  Strings culprits;        // of its findings, by name
  bool cut_short = false;  // it failed or was stopped, so it may lack a library only for that reason

  const std::vector<const Build*>& all() const { return sorted_; }
  const Build* find(const std::string& name) const;
  // Whether it got as far as the point at which `other` loaded one of its libraries.
  bool has_passed(const Build& library, const Builds& other) const;

  void add_worker(const Builds& worker);

 private:
  void add(Build build);

  std::vector<const Build*> sorted_;  // by name
  std::string last_;                  // that it loaded
};

// "libc10.so"; for a module whose file name others share, "torchvision/_C.so".
std::string portable_name(const std::string& requested, const std::string& path);

}  // namespace torchguard::tool
