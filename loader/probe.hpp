// How the loader would treat one candidate path.
#pragma once

#include "base/files.hpp"
#include "loader/elf_info.hpp"
#include "loader/steps.hpp"

namespace torchguard::loader {

// What is wrong with a file, where that decides the repair.
enum class Defect { other, link_loop, lfs_pointer, page_size, linker_input };

struct Probe {
  Verdict verdict = Verdict::absent;
  Defect defect = Defect::other;
  int error = 0;       // errno of the attempt to open it
  std::string detail;  // completes "the file ..."
  base::FileId file;
  uint64_t size = 0;
  ElfInfo elf;

  bool accepted() const { return verdict == Verdict::usable || verdict == Verdict::truncated; }
  bool fatal() const { return verdict == Verdict::not_elf || verdict == Verdict::unloadable; }
};

// Reads headers only; never maps the file or runs its code.
Probe probe_file(const std::string& path, unsigned machine = kHostMachine);

// The part of probe_file that judges the contents.
Probe probe_contents(ByteSource& source, uint64_t size, unsigned machine = kHostMachine);

}  // namespace torchguard::loader
