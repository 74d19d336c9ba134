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

// What one process had under one library name.
struct Build {
  static constexpr int kUnordered = INT_MAX;

  std::string name;
  std::vector<BuildIdentity> ids;  // of each file under that name; none if it was not found
  std::string path;                // without links, if it was loaded
  std::string as_found;            // the path that the search gave
  trace::Step found_by{};
  bool only_tried = false;                  // it was part of a failed load that the process survived
  int order = kUnordered;                   // of loading
  const CondaEnvironment* conda = nullptr;  // the environment of its process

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

  Strings culprits;         // the names of the libraries that its findings blame
  bool cut_short = false;   // it failed or was stopped, so it may lack a library only for that reason
  bool is_log_cut = false;  // its log is incomplete, which also makes it `cut_short`

  const std::vector<const Build*>& all() const { return sorted_; }
  const Build* find(const std::string& name) const;
  // Whether this process got past the point at which `other` loaded `library`.
  bool has_passed(const Build& library, const Builds& other) const;

  void add_worker(const Builds& worker);

 private:
  void add(Build build);
  void add_failed_loads(const trace::Log& log, const CondaEnvironment* conda);
  void add_files_of(const trace::Log& log, const trace::Load& load, bool mattered,
                    const CondaEnvironment* conda);
  void note_if_blamed(const trace::Log& log, const std::string& name, const std::string& path);

  std::vector<const Build*> sorted_;  // by name
  std::string last_;                  // the name of the last library that it loaded
};

// "libc10.so"; for a module whose file name others share, "torchvision/_C.so".
std::string portable_name(const std::string& requested, const std::string& path);

}  // namespace torchguard::tool
