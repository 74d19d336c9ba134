// Packages ship one library in several builds, for each CUDA, FFmpeg or CPU, and use whichever loads.
//
// Two files are such variants if their paths differ only in numbers and in the catalogue's words for builds,
// and one of these holds:
//
//   those words, or versions of Python, differ                              libq_cuda118.so and libq_cpu.so
//   they need other releases of one library         libcore6.so and libcore7.so, for libavcodec.so.60 and .61
//   its number is that of a release which it needs   libcore7.so, for libav.so.7, and libcore6.so
//   they are one library, in two versions or places libq.so.9.1 and libq.so.9
//   one is not there, so that nothing tells them apart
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
