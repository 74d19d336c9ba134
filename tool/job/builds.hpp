// A process's libraries under names that mean the same in another run or on another node.
#pragma once

#include "tool/launch/basics.hpp"
#include "trace/log.hpp"

namespace torchguard::tool {

struct Build {
  std::string id;  // the build ID, or the size for a file without one; "" if it was not found
  std::string path;
  trace::Step found_by{};
  TORCHGUARD_FIELDS(id, path, found_by)
};

struct Builds {
  std::map<std::string, Build> libraries;
  Strings culprits;        // of its findings, by name
  bool cut_short = false;  // it failed, so what it lacks says nothing

  void merge(const Builds& other);
};

// "libc10.so"; for a module whose file name others share, "torchvision/_C.so".
std::string portable_name(const std::string& requested, const std::string& path);

// Includes what a failed load would have mapped.
Builds builds_of(const trace::Log& log);

// In the order of how likely each is to be the cause.
enum class DifferenceKind { changed, provider, variable, added, removed };
TORCHGUARD_NAMES(DifferenceKind, "changed", "provider", "variable", "added", "removed")

struct Difference {
  DifferenceKind kind{};
  std::string summary;
  std::string library;
  std::vector<int> odd_ranks;
  Strings hosts;
  std::string variable;
  std::string before;  // for a job: what the majority has
  std::string after;
  Strings symbols;
  std::string package;  // whose change of version explains it
  TORCHGUARD_FIELDS(kind, summary, library, odd_ranks, hosts, variable, before, after, symbols, package)
};

struct PackageChange {
  std::string name;
  std::string before;  // "" if it was not installed
  std::string after;
  size_t libraries = 0;
  TORCHGUARD_FIELDS(name, before, after, libraries)
};

struct RankGroup {
  std::vector<int> ranks;
  TORCHGUARD_FIELDS(ranks)
};

struct Comparison {
  std::string summary;
  std::vector<Difference> differences;  // the likeliest cause first
  std::vector<RankGroup> groups;        // the largest first
  std::vector<int> missing_ranks;
  Strings notes;
  std::vector<PackageChange> packages;
  TORCHGUARD_FIELDS(summary, differences, groups, missing_ranks, notes, packages)
};

std::string build_text(const Build& build);

Comparison compare_runs(const trace::Log& before, const trace::Log& after);
Comparison compare_ranks(const Strings& logs);

}  // namespace torchguard::tool
