// What the hooks tell the guard about a call, and what they are told to do. Plain data, since the
// hooks use it without the loader's lock.
#pragma once

#include <dlfcn.h>

#include "shim/known_calls.hpp"
#include "trace/records.hpp"

namespace torchguard::shim {

struct CallSite {
  const void* caller;  // the return address
  const void* frame;   // the stack pointer on entry
};

struct OpenCall {
  const char* name;
  int flags;
  std::optional<Lmid_t> space;  // set for dlmopen
  CallSite site;
};

struct LookupCall {
  void* handle;
  const char* symbol;
  const char* version;
  const void* caller;
};

// A library to open before the one that was asked for, and to close after it.
struct EarlyOpen {
  const char* path;
  int flags;
  void* handle = nullptr;
};

struct OpenSteps {
  enum class Route { jump, call, refuse };

  Route route = Route::jump;
  trace::EventId load = 0;
  const char* text = nullptr;  // the name to open, or the refusal
  EarlyOpen* early_opens = nullptr;
  size_t early_open_count = 0;
  int flags = 0;  // the caller's, unless a rule has changed them
};

struct RedirectStubs;

struct Closing {
  const void* handle = nullptr;
  const void* return_address = nullptr;
  trace::ObjectId caller = 0;
  trace::ObjectId object = 0;
  RedirectStubs* stubs = nullptr;  // to close after the handle; finish_close() frees it
};

// The keys of a dlopen, a dlsym and a dlclose among the known calls.

inline std::string_view text_or_none(const char* text) { return text != nullptr ? text : ""; }

inline uint64_t known_key(const OpenCall& call) {
  return g_known_calls.key(text_or_none(call.name), call.flags, call.site.caller);
}

inline uint64_t known_key(const LookupCall& call, std::optional<void*> result) {
  const uint64_t key =
      g_known_calls.key(std::string_view(call.symbol), call.handle, call.caller, result.value_or(nullptr));
  return call.version == nullptr ? key : g_known_calls.key(key, std::string_view(call.version));
}

inline uint64_t known_key(const void* handle, const void* caller) {
  return g_known_calls.key(handle, caller);
}

}  // namespace torchguard::shim
