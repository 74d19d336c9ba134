#include "installs/device_code.hpp"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "base/files.hpp"

namespace torchguard::installs {
namespace {

constexpr uint32_t kUnitMagic = 0xBA55ED50;
constexpr size_t kUnitHeader = 16;
constexpr size_t kLeastEntryHeader = 64;
constexpr uint16_t kPtx = 1, kMachineCode = 2;
constexpr uint64_t kLz4 = 0x2000, kZstd = 0x8000, kSuffixA = 0x100000, kSuffixF = 0x200000;
// An empty unit has about 2 KB of machine code, and the least kernel about 3 KB.
constexpr uint64_t kLargestEmptyCode = 2560;
constexpr uint64_t kLargestSearchedCode = 16 << 10;
constexpr size_t kMostEntries = 1 << 20;

template <class Value>
Value value_at(std::string_view bytes, size_t offset) {
  Value value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

class FatbinReader {
 public:
  FatbinReader(const ReadBytes& read, DeviceCode& code) : read_(read), code_(code) {}

  bool read_section(uint64_t at, uint64_t size) {
    const uint64_t end = at + size;
    while (at < end) {
      const std::string header = read_(at, std::min<uint64_t>(kPaddingStep, end - at));
      const size_t padding = std::min(header.find_first_not_of('\0'), header.size());
      if (header.empty() || ++entries_ > kMostEntries) return false;
      at += padding;
      if (padding > 0) continue;
      const auto body = value_at<uint64_t>(header, 8);
      if (header.size() < kUnitHeader || value_at<uint32_t>(header, 0) != kUnitMagic ||
          value_at<uint16_t>(header, 4) != 1 || value_at<uint16_t>(header, 6) != kUnitHeader ||
          body > end - at - kUnitHeader || !read_unit(at + kUnitHeader, body))
        return false;
      at += kUnitHeader + body;
    }
    return at == end;
  }

 private:
  static constexpr size_t kPaddingStep = 256;

  bool read_unit(uint64_t at, uint64_t left) {
    GpuUnit unit;
    bool has_kernel = false;
    while (left > 0) {
      const std::string header = read_(at, kLeastEntryHeader);
      const auto kind = value_at<uint16_t>(header, 0);
      const uint64_t header_size = value_at<uint32_t>(header, 4);
      const auto body = value_at<uint64_t>(header, 8), flags = value_at<uint64_t>(header, 40);
      const auto target = value_at<uint32_t>(header, 28);
      if (header.size() < kLeastEntryHeader || (kind != kPtx && kind != kMachineCode) ||
          header_size < kLeastEntryHeader || header_size > left || body > left - header_size ||
          target > 999 || ++entries_ > kMostEntries)
        return false;
      GpuEntry& entry = unit.emplace_back(GpuEntry{
          .is_ptx = kind == kPtx, .target = static_cast<int>(target), .is_zstd = (flags & kZstd) != 0});
      if ((flags & (kSuffixA | kSuffixF)) != 0) entry.suffix = (flags & kSuffixA) != 0 ? 'a' : 'f';
      if (entry.is_ptx) entry.ptx = {value_at<uint16_t>(header, 26), value_at<uint16_t>(header, 24)};
      const bool is_packed = (flags & (kLz4 | kZstd)) != 0;
      has_kernel = has_kernel || entry.is_ptx ||
                   (is_packed ? value_at<uint64_t>(header, 56) > kLargestEmptyCode
                              : holds_a_kernel(at + header_size, body));
      at += header_size + body;
      left -= header_size + body;
    }
    if (has_kernel) code_.units.push_back(std::move(unit));
    code_.placeholders += static_cast<size_t>(!has_kernel);
    return true;
  }

  bool holds_a_kernel(uint64_t at, uint64_t size) const {
    return size > kLargestSearchedCode || base::contains(read_(at, size), ".text.");
  }

  const ReadBytes& read_;
  DeviceCode& code_;
  size_t entries_ = 0;
};

bool is_same_gpu(int a, int b) {
  return a == b || std::ranges::any_of(device_tables().same, [&](const auto& names) {
           return base::includes(names, a) && base::includes(names, b);
         });
}

}  // namespace

std::string GpuEntry::name() const {
  return (is_ptx ? "compute_" : "sm_") + std::to_string(target) + std::string(suffix == 0 ? 0 : 1, suffix);
}

base::Strings DeviceCode::targets() const {
  std::set<std::tuple<bool, int, char>> found;
  for (const GpuUnit& unit : units) {
    for (const GpuEntry& entry : unit) found.emplace(entry.is_ptx, entry.target, entry.suffix);
  }
  base::Strings names;
  for (const auto& [is_ptx, target, suffix] : found) names.push_back(GpuEntry{is_ptx, target, suffix}.name());
  return names;
}

DeviceCode read_device_code(const ReadBytes& read) {
  constexpr std::string_view kAscendSection = ".ascend.kernel.";
  constexpr size_t kMostNameBytes = 16 << 20;
  const auto file = value_at<Elf64_Ehdr>(read(0, sizeof(Elf64_Ehdr)), 0);
  if (std::memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64 ||
      file.e_shentsize != sizeof(Elf64_Shdr) || file.e_shstrndx >= file.e_shnum)
    return {.is_known = false};
  const std::string headers = read(file.e_shoff, file.e_shnum * sizeof(Elf64_Shdr));
  const auto section = [&](size_t index) {
    return value_at<Elf64_Shdr>(headers, index * sizeof(Elf64_Shdr));
  };
  const std::string names = read(section(file.e_shstrndx).sh_offset,
                                 std::min<uint64_t>(section(file.e_shstrndx).sh_size, kMostNameBytes));
  if (headers.size() != file.e_shnum * sizeof(Elf64_Shdr) || names.empty()) return {.is_known = false};
  DeviceCode code;
  FatbinReader reader(read, code);
  for (size_t index = 0; index < file.e_shnum; ++index) {
    const Elf64_Shdr one = section(index);
    const std::string_view name = names.c_str() + std::min<size_t>(one.sh_name, names.size());
    if (name == ".nv_fatbin" &&
        (one.sh_size > UINT64_MAX - one.sh_offset || !reader.read_section(one.sh_offset, one.sh_size)))
      return {.is_known = false};
    if (!name.starts_with(kAscendSection)) continue;
    const std::string_view rest = name.substr(kAscendSection.size());
    const std::string soc = soc_named(std::string(rest.substr(0, rest.find('.'))));
    code.is_known = code.is_known && !soc.empty();
    base::add_once(code.socs, soc);
  }
  return code;
}

// A mapping would read ahead through hundreds of megabytes, of which only the headers are wanted.
DeviceCode device_code_of(const std::string& path) {
  const base::Descriptor file = base::open_for_reading(path);
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);
  return read_device_code([&](uint64_t offset, size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(std::max<ssize_t>(pread(file.get(), bytes.data(), size, static_cast<off_t>(offset)), 0));
    return bytes;
  });
}

GpuFit fit_of(const GpuEntry& entry, int gpu, const Driver& driver) {
  const bool is_exact = is_same_gpu(entry.target, gpu);
  const bool is_of_family = entry.target / 10 == gpu / 10 && entry.target <= gpu;
  const bool is_portable = entry.is_ptx && entry.suffix == 0;
  const bool fits = is_exact || (is_portable ? entry.target <= gpu : entry.suffix != 'a' && is_of_family);
  if (!fits) return GpuFit::none;
  if ((entry.is_zstd && driver.lacks_zstd()) || (entry.is_ptx && driver.is_too_old_for_ptx(entry.ptx)))
    return GpuFit::needs_newer_driver;
  const auto& tegra = device_tables().tegra;
  return !is_exact && !is_portable && (base::includes(tegra, gpu) || base::includes(tegra, entry.target))
             ? GpuFit::unsure
             : GpuFit::runs;
}

GpuFit fit_of(const GpuUnit& unit, int gpu, const Driver& driver) {
  GpuFit best = GpuFit::none;
  for (const GpuEntry& entry : unit) best = std::max(best, fit_of(entry, gpu, driver));
  return best;
}

}  // namespace torchguard::installs
