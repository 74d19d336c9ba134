// How the loader would treat one candidate path.
#pragma once

#include "base/files.hpp"
#include "loader/elf_info.hpp"

namespace torchguard::loader {

enum class Verdict {
  usable,
  truncated,  // accepted, and then the process dies of SIGBUS
  // The search goes on:
  absent,
  dangling,
  unreadable,
  wrong_class,
  wrong_machine,
  forbidden,  // by the caller's filter
  // The rest of this directory list is dropped:
  cannot_open,
  // The load fails:
  not_elf,
  unloadable,
};

// The name used in logs, such as "wrong-machine".
std::string verdict_name(Verdict verdict);

struct Probe {
  Verdict verdict = Verdict::absent;
  int error = 0;       // errno of the attempt to open it
  std::string detail;  // completes "the file ..."
  base::FileId file;
  uint64_t size = 0;
  ElfInfo elf;

  bool accepted() const { return verdict == Verdict::usable || verdict == Verdict::truncated; }
  bool fatal() const { return verdict == Verdict::not_elf || verdict == Verdict::unloadable; }
};

// Reads headers only; never maps the file or runs its code.
Probe probe_file(const std::string& path);

// The part of probe_file that judges the contents.
Probe probe_contents(ByteSource& source, uint64_t size);

}  // namespace torchguard::loader
