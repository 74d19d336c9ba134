// A process's libraries under names that mean the same in another run or on another node.
#pragma once

#include <climits>

#include "tool/common/basics.hpp"
#include "trace/log.hpp"

namespace torchguard::tool {

// What tells one build of a file from another.
struct BuildIdentity {
  std::string build_id;
  int64_t size = 0;  // with the sample, it stands in for a build ID
  std::string sample;
  bool is_damaged = false;

  static BuildIdentity of(const trace::Object& object);
  static BuildIdentity of(const trace::Planned& entry);

  // Logs of earlier releases have no sample, and so only a size to go by.
  bool matches(const BuildIdentity& other) const;
  // The build ID, or "size N, sample S".
  std::string text() const;
  auto key() const { return std::tie(build_id, size, sample, is_damaged); }
  bool operator<(const BuildIdentity& other) const { return key() < other.key(); }
};

// The conda environment of a process, as its log lists it.
struct CondaEnvironment {
  std::string prefix;
  base::Environment versions;
};

struct Build {
  static constexpr int kUnordered = INT_MAX;

  std::string name;
  std::vector<BuildIdentity> ids;  // of each file under that name; none if it was not found
  std::string path;                // without links, if it was loaded
  std::string as_found;            // the path that the search gave
  trace::Step found_by{};
  bool only_tried = false;                  // by a load that failed, and that the process did without
  int order = kUnordered;                   // of loading
  const CondaEnvironment* conda = nullptr;  // that holds it

  // Whether each file here is one of the other's.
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

  Strings culprits;         // of its findings, by name
  bool cut_short = false;   // it failed or was stopped, so it may lack a library only for that reason
  bool is_log_cut = false;  // which has the same effect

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
