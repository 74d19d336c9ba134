// The way from a hook into the guard, which belongs to one process and runs on a stack of its own.
#pragma once

#include "shim/runtime/loader_lock.hpp"

namespace torchguard::shim {

class Guard;

// False when the guard is off or has given up, and for calls that the guard itself makes.
bool is_guarding();
// True once a dlopen, or a start-up library that a rule names, has started the guard.
bool has_started();
// True if it has a log of this very process, and not only of a parent.
bool has_started_here();

// For a fork handler, in the child.
void note_fork();

// A vfork child shares its parent's memory, and has no guard until it loads something itself.
// At `start` there is one only if start_check.hpp says so.
enum class Entry { start, load, other };

// The caller must hold the loader's lock. False if the work did not run to its end.
bool run_in_guard(void (*function)(const void*, Guard&), const void* context, Entry entry);

template <class Work>
bool in_guard(const Work& work, Entry entry = Entry::other) {
  return run_in_guard([](const void* context, Guard& guard) { (*static_cast<const Work*>(context))(guard); },
                      &work, entry);
}

}  // namespace torchguard::shim
