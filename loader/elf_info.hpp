// What the search and the log need to know about an object.
#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"
#include "loader/image.hpp"

namespace torchguard::loader {

struct ElfInfo {
  std::string soname;
  base::Strings needed;
  std::optional<std::string> rpath;  // absent when there is a RUNPATH, which cancels it
  std::optional<std::string> runpath;
  std::string build_id;
  std::string sample;  // see sample_of(); only a probe sets it, and only if there is no build ID
  bool no_default_directories = false;
  bool stays_loaded = false;
  bool has_constructors = true;  // besides the one that the compiler always adds
  bool executable_stack = false;
  uint64_t tls_size = 0;
  uint64_t tls_alignment = 0;
  uint64_t file_extent = 0;    // where the last loadable byte lies in the file
  uint64_t memory_extent = 0;  // the address space that it takes
};

ElfInfo read_elf_info(const Image& image);

// Stands in for a build ID: a hash of the read-only bytes among the file's first 32 KB. A probe reads those
// anyway, and they are the same once it is loaded. They hold the size of each segment, and all the code of a
// small library. Logs store the hash, so it must never change.
std::string sample_of(const Image& image);

// The program interpreter that an executable names, or "".
std::string read_interpreter(const Image& image);

// "x86_64", "aarch64", and so on, from e_machine.
std::string machine_name(unsigned machine);

#if defined(__x86_64__)
inline constexpr unsigned kHostMachine = EM_X86_64;
#elif defined(__aarch64__)
inline constexpr unsigned kHostMachine = EM_AARCH64;
#else
#error "torchguard supports x86_64 and aarch64"
#endif

}  // namespace torchguard::loader
