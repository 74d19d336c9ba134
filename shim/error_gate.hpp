// Keeps dlerror from waiting on a constructor.
//
// After a deferred load, the dlerror hook is the first to learn how it ended, and wants the loader's lock
// to log that. glibc's dlerror takes no lock, so a host may call it while a constructor on another thread
// holds the lock and waits for this thread. The hook therefore takes the lock only while no other load or
// close is under way, and new ones wait until it is done. Otherwise it leaves the error for the next hook.
#pragma once

#include <functional>

#include "trace/records.hpp"

namespace torchguard::shim {

// Around each hooked call that can run constructors or destructors.
void begin_loader_call();
void end_loader_call();
// How many deferred loads may still be running.
void set_deferred_loads(size_t count);

// If true, leave_error_gate() must follow.
bool enter_error_gate();
void leave_error_gate();
void reset_error_gate();  // in a fork child

void postpone_error(trace::EventId load, const char* error);
void take_postponed_errors(const std::function<void(trace::EventId, const char*)>& visit);

}  // namespace torchguard::shim
