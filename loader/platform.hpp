// The parts of the search that are built into one ld.so or depend on the CPU.
//
// Vendors backport features and move directories, so these are read from the strings in the loader
// itself instead of being derived from its version.
#pragma once

#include <string>
#include <string_view>

#include "base/text.hpp"
#include "loader/elf_info.hpp"

namespace torchguard::loader {

struct Platform {
  base::Strings default_directories;  // each ends in '/'
  base::Strings subdirectories;       // tried before each directory; each ends in '/'
  std::string lib_token;
  std::string platform_token;
  std::string version;  // "2.36"; empty for a loader too old to state it
  bool not_a_directory_ends_list = true;
  bool has_tls_tunables = false;
  unsigned machine = kHostMachine;
  std::string cache_path = "/etc/ld.so.cache";
};

// `loader_image` holds the data of ld.so, or its whole file; the CPU is the one we run on.
Platform probe_platform(std::string_view loader_image);

// The same for a loader of any architecture. Another one's CPU is taken to have no optional feature.
Platform probe_platform(std::string_view loader_image, unsigned machine);

}  // namespace torchguard::loader
