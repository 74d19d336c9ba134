// One failed load, with the questions that every diagnosis asks about it.
#pragma once

#include "loader/error_text.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {

// A library that takes part in a load, newly or because it was loaded before.
struct Member {
  std::string name;
  std::string path;  // empty when it was not found
  trace::Step found_by{};
  const trace::Planned* planned = nullptr;
  const trace::Object* loaded = nullptr;
  int needed_by = -1;  // an index into the members
};

class FailedLoad {
 public:
  // With the error that the log has, or with one that a simulation found.
  FailedLoad(Process& process, const trace::Load& load);
  FailedLoad(Process& process, const trace::Load& load, loader::LoadError error);

  Process& process;
  const trace::Log& log;
  const trace::Load& load;
  const loader::LoadError error;
  std::vector<Member> members;  // breadth first, the root first

  // By name or path; null if it is no member.
  const Member* member(const std::string& name_or_path) const;

  // The path of the object that glibc's message names.
  std::string blamed() const;

  // The paths in which its symbols are looked up, in order.
  const Strings& scope() const;
  // The objects of the global scope before it.
  std::vector<const trace::Object*> global_scope() const;

  // The members that `path` depends on, directly or not.
  std::vector<const Member*> dependencies_of(const std::string& path) const;

  // The path of the member that needs `member`, or of the caller of dlopen.
  const std::string& user_of(const Member& member) const {
    return member.needed_by >= 0 ? members[member.needed_by].path : log.object(load.open.caller).path;
  }
  // The same object, as the simulation models it.
  loader::ObjectPtr requester_of(const Member& member) const;

  // Loadable copies of a member, other than itself, on the search path of anything that needs it.
  Strings hidden_copies(const Member& member) const;

  // The members that were not found.
  std::vector<const Member*> missing() const;

  // "found through LD_LIBRARY_PATH", or "loaded first, through RPATH, for libfoo.so".
  std::string how_it_came(const Member& member) const;

 private:
  void add_dependencies_of_loaded_members();
  // In both, `index` is that of a member, or -1 for the caller of dlopen.
  bool is_needed_by(const Member& member, int index) const;
  loader::ObjectPtr model_of(int index) const;

  mutable std::map<int, loader::ObjectPtr> models_;
  mutable std::optional<Strings> scope_;
};

// "a <- b <- c", shortened in the middle.
std::string chain_text(const Strings& paths);

// The path without "..", where that is the same file.
std::string shown(const std::string& path);

}  // namespace torchguard::tool
