// The objects of one link map, and the order in which each looks for a symbol.
//
// The global scope is the program, its preloads and their dependencies, then whatever was opened with
// RTLD_GLOBAL. A group is a dlopened object with its dependencies, breadth first. An object that came
// after the start searches the global scope, the group that loaded it, and then later groups that
// contain it. RTLD_DEEPBIND puts the first group ahead of the global scope.
//
// The shim, the simulation and the reading of logs all keep their scopes here.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "loader/object.hpp"

namespace torchguard::loader {

class Namespace {
 public:
  using Test = std::function<bool(const ObjectPtr&)>;

  void add(const ObjectPtr& object);
  void add_name(const std::string& name, const ObjectPtr& object) { names_.emplace(name, object); }
  void remove(const ObjectPtr& object);

  // An object has come with the program.
  void started_with(const ObjectPtr& object);
  // An object has come with a dlopen of `root`, which may still be running.
  static void came_with(const ObjectPtr& object, const ObjectPtr& root, int flags);
  // A dlopen has returned `root`.
  void opened(const ObjectPtr& root, int flags);

  // By path, SONAME or a name that it was asked for under; never by base name.
  ObjectPtr find(const std::string& name) const;
  ObjectPtr find(base::FileId file) const;
  const std::vector<ObjectPtr>& objects() const { return objects_; }  // in load order
  const std::vector<ObjectPtr>& global_scope() const { return global_; }

  // `root` and its dependencies, breadth first. It ends where `is_last` says.
  std::vector<ObjectPtr> closure(const ObjectPtr& root, const Test& is_last = {}) const;

  // The first object to pass the test: for a reference from `user`, for RTLD_NEXT, and for a handle.
  ObjectPtr first_in_scope(const Object& user, const Test& test) const;
  ObjectPtr first_after(const ObjectPtr& user, const Test& test) const;
  ObjectPtr first_below(const ObjectPtr& root, const Test& test) const;
  // Every object that a reference from `user` can reach, in order.
  std::vector<ObjectPtr> scope_of(const Object& user) const;

 private:
  std::unordered_map<std::string, ObjectPtr> names_;
  std::map<base::FileId, ObjectPtr> files_;
  std::vector<ObjectPtr> objects_;
  std::vector<ObjectPtr> global_;
};

}  // namespace torchguard::loader
