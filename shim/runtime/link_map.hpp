// The loader's own list of objects, and glibc's real dl* functions found through it.
// All of this works before any constructor has run, and none of it allocates.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include "loader/symbols.hpp"

namespace torchguard::shim {

struct Functions {
  void* (*dlopen)(const char*, int);
  void* (*dlmopen)(Lmid_t, const char*, int);
  void* (*dlsym)(void*, const char*);
  void* (*dlvsym)(void*, const char*, const char*);
  int (*dlclose)(void*);
  char* (*dlerror)();
};

// What the host would have called without us: glibc's functions, or another preload's.
const Functions& next_functions();

// glibc's own, for calls that the shim makes for itself.
const Functions& glibc_functions();

// False when an earlier preload is another copy of this library.
bool is_first_guard();

const r_debug& debug_state();
const link_map* own_link_map();

// Empty when the object's headers cannot be found.
loader::Image image_of(const link_map& map);

// The address of a symbol that `map` defines, or null.
const void* address_in(const link_map& map, const char* symbol);

bool is_readable(const void* address);

// glibc's record of where the first stack began. The variables that a process starts with lie above it.
extern "C" void* __libc_stack_end;

}  // namespace torchguard::shim
