// Packages ship one library in several builds, for each CUDA, FFmpeg or CPU, and use whichever loads.
//
// Two files are such variants if their paths differ only in numbers and in the catalogue's words for builds,
// and one of these holds:
//
// clang-format off
//   The condition                                        An example
//   ---------------------------------------------------  ---------------------------------------------------
//   Those words differ, or the versions of Python do     libq_cuda118.so and libq_cpu.so
//   They need different releases of one library          libcore6.so needs libav.so.60, libcore7.so needs .61
//   The number in a name is a release that it needs      libcore7.so needs libav.so.7, unlike libcore6.so
//   They are one library, in two versions or places      libq.so.9.1 and libq.so.9
//   One of them is absent, so they cannot be compared
// clang-format on
//
// Other numbered files are unrelated, such as libconv2d.so and libconv3d.so, or those that a JIT writes.
#pragma once

#include "tool/common/basics.hpp"

namespace torchguard::tool {

struct Variant {
  std::string path;
  Strings needed;
  bool is_absent = false;
};

// The same for all the variants of a file.
std::string variant_family(const std::string& path);

bool are_variants(const Variant& a, const Variant& b);

}  // namespace torchguard::tool
