// A process, gone through event by event: what was loaded at each moment, and in which scope.
// It needs only the log. Other namespaces than the program's are left out.
#pragma once

#include <set>
#include <variant>

#include "tool/process/process.hpp"

namespace torchguard::tool {

class Scopes {
 public:
  static constexpr trace::EventId kEnd = INT64_MAX;

  // Begins with the objects that the process had at its start.
  explicit Scopes(Process& process);

  // Goes on to just before this event.
  void advance_to(trace::EventId event);

  loader::Namespace& space() { return space_; }
  loader::ObjectPtr model(trace::ObjectId id);
  // An empty record for an object that was only predicted.
  const trace::Object& record(const loader::ObjectPtr& object) const;
  bool is_loaded(trace::ObjectId id) const { return loaded_.contains(id); }

  // A load as the shim predicted it.
  loader::Prediction prediction_of(const trace::Load& load);
  // Goes on to the moment when the loader had mapped this load and was about to relocate it.
  loader::Prediction map(const trace::Load& load);

 private:
  bool add(const trace::Object& record);
  void open(trace::ObjectId root, int flags);
  void add_bypassed(trace::ObjectId below);
  void apply(const trace::Close& close);
  void apply(const trace::Load& load);
  void resolve_fresh(const trace::Load& load, const trace::Planned& entry, loader::Resolution& resolution);

  Process& process_;
  const trace::Log& log_;
  loader::Namespace space_;
  Process::Models models_;
  std::unordered_map<const loader::Object*, trace::ObjectId> ids_;
  std::set<trace::ObjectId> loaded_;
  std::map<trace::EventId, std::variant<const trace::Load*, const trace::Close*>> events_;  // still to come
  std::set<trace::ObjectId> bypassed_;                                                      // still to come
};

// Whether two objects were ever loaded at the same time.
bool were_loaded_together(Process& process, const trace::Object& a, const trace::Object& b);

}  // namespace torchguard::tool
