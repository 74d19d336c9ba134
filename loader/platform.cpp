#include "loader/platform.hpp"

#include <sys/auxv.h>

#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace torchguard::loader {
namespace {

size_t find_in(std::string_view image, std::string_view text, size_t from = 0) {
  if (from >= image.size()) return std::string_view::npos;
  const void* found = memmem(image.data() + from, image.size() - from, text.data(), text.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - image.data();
}

bool mentions(std::string_view image, std::string_view text) {
  return find_in(image, text) != std::string_view::npos;
}

bool is_library_directory(std::string_view text) {
  return text.starts_with('/') && text.ends_with('/') && base::contains(text, "/lib") &&
         base::printable(text) == text && !base::contains(text, " ");
}

// The loader keeps them as consecutive strings, each with a trailing slash.
base::Strings find_default_directories(std::string_view image) {
  for (size_t at = 0; (at = find_in(image, "/lib", at)) != std::string_view::npos; ++at) {
    size_t start = at;
    while (start > 0 && image[start - 1] > ' ' && image[start - 1] < 0x7f) --start;
    base::Strings directories;
    for (start = image.find('/', start); start < image.size();) {
      const std::string_view text = image.substr(start, image.find('\0', start) - start);
      if (!is_library_directory(text)) break;
      directories.emplace_back(text);
      start += text.size() + 1;
    }
    if (!directories.empty()) return directories;
  }
  return {"/lib64/", "/usr/lib64/"};
}

struct Cpu {
  std::string platform;
  base::Strings levels;        // glibc-hwcaps names, best first
  base::Strings capabilities;  // legacy names, in the order in which they nest
};

#if defined(__x86_64__)
void add_cpu_features(Cpu& cpu, std::string_view image) {
  const auto all = [](unsigned word, std::initializer_list<int> bits) {
    return std::all_of(bits.begin(), bits.end(), [&](int bit) { return (word >> bit & 1) != 0; });
  };
  unsigned unused = 0;
  unsigned vendor = 0;
  unsigned highest = 0;
  unsigned basic = 0;
  unsigned structured = 0;
  unsigned extended = 0;
  unsigned enabled = 0;
  __cpuid(0, highest, vendor, unused, unused);
  __cpuid(1, unused, unused, basic, unused);
  __cpuid(0x80000001, unused, unused, extended, unused);
  if (highest >= 7) __cpuid_count(7, 0, unused, structured, unused, unused);
  if (all(basic, {27})) asm("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));

  const bool v2 = all(basic, {0, 9, 13, 19, 20, 23}) && all(extended, {0});
  const bool v3 = v2 && all(basic, {12, 22, 28, 29}) && all(structured, {3, 5, 8}) && all(extended, {5}) &&
                  all(enabled, {1, 2});
  const bool v4 = v3 && all(structured, {16, 17, 28, 30, 31}) && all(enabled, {5, 6, 7});
  if (v4) cpu.levels.emplace_back("x86-64-v4");
  if (v3) cpu.levels.emplace_back("x86-64-v3");
  if (v2) cpu.levels.emplace_back("x86-64-v2");

  if (!mentions(image, "haswell")) return;
  const bool intel = vendor == signature_INTEL_ebx;
  if (intel && v3) cpu.platform = all(structured, {26, 27, 28}) ? "xeon_phi" : "haswell";
  if (intel && v4) cpu.capabilities.emplace_back("avx512_1");
  cpu.capabilities.emplace_back("x86_64");
}
#else
void add_cpu_features(Cpu& cpu, std::string_view image) {
  constexpr unsigned long kAtomics = 1 << 8;
  if ((getauxval(AT_HWCAP) & kAtomics) != 0 && mentions(image, "atomics")) {
    cpu.capabilities.emplace_back("atomics");
  }
}
#endif

// Every ordered subset of tls/PLATFORM/CAPABILITIES, counting down in binary.
void add_legacy_subdirectories(const Cpu& cpu, base::Strings& subdirectories) {
  base::Strings parts = {"tls"};
  if (!cpu.platform.empty()) parts.push_back(cpu.platform);
  parts.insert(parts.end(), cpu.capabilities.begin(), cpu.capabilities.end());
  for (size_t subset = (size_t{1} << parts.size()) - 1; subset > 0; --subset) {
    std::string path;
    for (size_t i = 0; i < parts.size(); ++i) {
      if ((subset >> (parts.size() - 1 - i) & 1) != 0) path += parts[i] + "/";
    }
    base::add_once(subdirectories, path);
  }
}

// Loaders that can print their version hold it as text; 0 for older ones.
int64_t minor_version(std::string_view image) {
  constexpr std::string_view kLead = "release version 2.";
  const size_t at = find_in(image, kLead);
  if (at == std::string_view::npos) return 0;
  return base::parse_integer(image.substr(at + kLead.size(), 2)).value_or(0);
}

Platform platform_with(const Cpu& cpu, std::string_view loader_image) {
  Platform platform;
  platform.default_directories = find_default_directories(loader_image);
  const std::string& first = platform.default_directories.front();
  const size_t lib = first.find("/lib") + 1;
  platform.lib_token = first.substr(lib, first.size() - lib - 1);
  const int64_t minor = minor_version(loader_image);
  if (minor != 0) platform.version = "2." + std::to_string(minor);
  platform.not_a_directory_ends_list = minor <= 38;
  platform.has_tls_tunables = mentions(loader_image, "optional_static_tls");

  platform.platform_token = cpu.platform;
  const bool has_levels = mentions(loader_image, "glibc-hwcaps");
  if (has_levels) {
    for (const std::string& level : cpu.levels)
      platform.subdirectories.push_back("glibc-hwcaps/" + level + "/");
  }
  if (!has_levels || mentions(loader_image, "Legacy HWCAP")) {
    add_legacy_subdirectories(cpu, platform.subdirectories);
  }
  return platform;
}

}  // namespace

Platform probe_platform(std::string_view loader_image) {
  Cpu cpu;
  if (const auto* name = reinterpret_cast<const char*>(getauxval(AT_PLATFORM))) cpu.platform = name;
  add_cpu_features(cpu, loader_image);
  return platform_with(cpu, loader_image);
}

Platform probe_platform(std::string_view loader_image, unsigned machine) {
  if (machine == kHostMachine) return probe_platform(loader_image);
  Platform platform = platform_with({machine_name(machine)}, loader_image);
  platform.machine = machine;
  return platform;
}

}  // namespace torchguard::loader
