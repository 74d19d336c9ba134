// One process's log, read into memory.
#pragma once

#include "trace/records.hpp"

namespace torchguard::trace {

struct Load {
  Open open;
  std::optional<Result> result;
  std::optional<Crash> crash;

  bool failed() const { return result && !result->error.empty(); }
  bool succeeded() const { return result && result->object != 0; }
  Time duration() const;
  // An empty record while there is no result.
  const Result& outcome() const;
  // What was asked for, as a path where the prediction knows one.
  std::string target() const;
};

struct Log {
  std::string path;
  ProcessRecord process;
  PolicyInUse policy;
  Torch torch;
  std::vector<Packages> packages;
  std::map<ObjectId, Object> objects;
  std::vector<Load> loads;
  std::vector<Lookup> lookups;
  std::vector<Close> closes;
  std::vector<Bindings> bindings;
  std::vector<Decision> decisions;
  std::vector<Finding> findings;
  std::optional<Exit> exit;
  std::optional<Limit> limit;
  Strings notes;             // what could not be read
  std::string damage;        // why records are lost from it, if any are
  bool went_on = false;      // the damage shows that the process wrote more than could be read
  std::string lacks_parent;  // why the log that this one continues could not be read
  uint64_t fingerprint = 0;  // only of an outline
  Strings own_libraries;     // the same: the paths whose directories that leaves out

  // Takes what the brief log of a fork child leaves out.
  void inherit(const Log& parent);

  // An empty record for an id that the log lacks.
  const Object& object(ObjectId id) const;
  const Object* object_at(const std::string& file) const;
  const Load* load(EventId id) const;

  // The objects that are files, without the guard itself, in load order.
  std::vector<const Object*> libraries() const;

  // An object, the one that needed it, and so on up to the program. Safe against a looping log.
  std::vector<const Object*> chain(ObjectId id) const;

  // A sentence if the log does not name the symbols that were bound, and otherwise "".
  std::string lack_of_bindings() const;

  // "rank 5 on node07", or "process 1234 on node07".
  std::string who() const;
};

}  // namespace torchguard::trace
