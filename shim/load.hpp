// One dlopen or dlmopen, from its hook until its outcome is known.
#pragma once

#include "loader/stub_files.hpp"
#include "shim/calls.hpp"
#include "shim/enforce/enforcer.hpp"

namespace torchguard::shim {

// What was opened ahead of a redirected load. It stays open as long as the host's handle, because the
// load's objects look symbols up through it.
struct RedirectStubs {
  std::unique_ptr<loader::StubFiles> files;
  base::Strings paths;
  std::vector<EarlyOpen> early_opens;
};

struct Load {
  trace::Open open;
  Plan plan;
  CallSite site{};
  uint64_t thread = 0;
  uint64_t key = 0;  // the same for a repeat of this call
  bool written = false;
  bool has_called_in = false;  // its constructors are running, so an error is that of a call of theirs
  bool watching = false;
  trace::EventId outer_watch = 0;
  std::string path;  // what to open in place of the name
  RedirectStubs stubs;

  // Whether a hook at `frame` on the same thread was called from inside this load.
  bool encloses(const void* frame) const;
  // Whether it is right only as long as a redirected library stays loaded.
  bool leans_on_a_redirect(LoadedObjects& objects) const;
  bool may_crash() const;
  // Whether a loaded library answered to the very name, so that it would for any caller.
  bool is_mere_reopening() const;

  // Writes the stubs for plan.redirects. Returns what could not be done, or "".
  std::string write_stubs(const Settings& settings);
};

// Whether the loader would treat this call differently if it came from the shim.
bool depends_on_caller(const OpenCall& call, const Mapped& caller, const Mapped& program);

// The record of a failure, with the state of the process that a diagnosis needs.
trace::Result failure_record(const Load& load, const char* error, LoadedObjects& objects, const Host& host);

}  // namespace torchguard::shim
