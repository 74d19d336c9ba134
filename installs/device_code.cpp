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
// A unit without kernels has about 2 KB of machine code, and one with the smallest kernel about 3 KB.
constexpr uint64_t kLargestEmptyCode = 2560;
constexpr uint64_t kLargestSearchedCode = 16 << 10;
constexpr size_t kMostEntries = 1 << 20;

template <class Value>
Value value_at(std::string_view bytes, size_t offset) {
  Value value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

bool is_unit_header(std::string_view header) {
  return header.size() >= kUnitHeader && value_at<uint32_t>(header, 0) == kUnitMagic &&
         value_at<uint16_t>(header, 4) == 1 && value_at<uint16_t>(header, 6) == kUnitHeader;
}

// The fields that are understood in the header of a unit's entry.
struct FatbinEntryHeader {
  explicit FatbinEntryHeader(std::string_view bytes)
      : kind(value_at<uint16_t>(bytes, 0)),
        size(value_at<uint32_t>(bytes, 4)),
        body_size(value_at<uint64_t>(bytes, 8)),
        ptx(value_at<uint16_t>(bytes, 26), value_at<uint16_t>(bytes, 24)),
        target(value_at<uint32_t>(bytes, 28)),
        flags(value_at<uint64_t>(bytes, 40)),
        unpacked_size(value_at<uint64_t>(bytes, 56)) {}

  // `room` is the number of bytes that are left in the unit.
  bool is_valid(uint64_t room) const {
    if (kind != kPtx && kind != kMachineCode) return false;
    return size >= kLeastEntryHeader && size <= room && body_size <= room - size && target <= 999;
  }

  GpuEntry entry() const {
    GpuEntry result{
        .is_ptx = kind == kPtx, .target = static_cast<int>(target), .is_zstd = (flags & kZstd) != 0};
    if ((flags & kSuffixA) != 0) {
      result.suffix = 'a';
    } else if ((flags & kSuffixF) != 0) {
      result.suffix = 'f';
    }
    if (result.is_ptx) result.ptx = ptx;
    return result;
  }

  uint16_t kind;
  uint64_t size;
  uint64_t body_size;
  TwoPartVersion ptx;
  uint32_t target;
  uint64_t flags;
  uint64_t unpacked_size;
};

class FatbinReader {
 public:
  FatbinReader(const ReadBytes& read, DeviceCode& code) : read_(read), code_(code) {}

  // False if the section is not in the known format.
  bool read_section(uint64_t at, uint64_t size) {
    if (size > UINT64_MAX - at) return false;
    const uint64_t end = at + size;
    while (at < end) {
      const std::string header = read_(at, std::min<uint64_t>(kPaddingStep, end - at));
      const size_t padding = std::min(header.find_first_not_of('\0'), header.size());
      if (header.empty() || ++entries_ > kMostEntries) return false;
      at += padding;
      if (padding > 0) continue;
      const auto body = value_at<uint64_t>(header, 8);
      if (!is_unit_header(header) || body > end - at - kUnitHeader) return false;
      if (!read_unit(at + kUnitHeader, body)) return false;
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
      const std::string bytes = read_(at, kLeastEntryHeader);
      const FatbinEntryHeader header(bytes);
      if (bytes.size() < kLeastEntryHeader || !header.is_valid(left) || ++entries_ > kMostEntries)
        return false;
      unit.push_back(header.entry());
      has_kernel = has_kernel || holds_a_kernel(header, at + header.size);
      at += header.size + header.body_size;
      left -= header.size + header.body_size;
    }
    if (has_kernel) {
      code_.units.push_back(std::move(unit));
    } else {
      ++code_.placeholders;
    }
    return true;
  }

  bool holds_a_kernel(const FatbinEntryHeader& header, uint64_t body_at) const {
    if (header.kind == kPtx) return true;
    if ((header.flags & (kLz4 | kZstd)) != 0) return header.unpacked_size > kLargestEmptyCode;
    return header.body_size > kLargestSearchedCode ||
           base::contains(read_(body_at, header.body_size), ".text.");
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

// PTX without a suffix can be compiled for any later GPU.
bool is_portable(const GpuEntry& entry) { return entry.is_ptx && entry.suffix == 0; }

// Whether code for another target can serve this GPU. All but portable PTX is limited to its major version.
bool is_forward_compatible(const GpuEntry& entry, int gpu) {
  if (entry.target > gpu) return false;
  if (is_portable(entry)) return true;
  return entry.suffix != 'a' && entry.target / 10 == gpu / 10;
}

}  // namespace

std::string GpuEntry::name() const {
  std::string text = is_ptx ? "compute_" : "sm_";
  text += std::to_string(target);
  if (suffix != 0) text += suffix;
  return text;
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
    if (name == ".nv_fatbin" && !reader.read_section(one.sh_offset, one.sh_size)) return {.is_known = false};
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
  if (!is_exact && !is_forward_compatible(entry, gpu)) return GpuFit::none;
  if ((entry.is_zstd && driver.lacks_zstd()) || (entry.is_ptx && driver.is_too_old_for_ptx(entry.ptx)))
    return GpuFit::needs_newer_driver;
  if (is_exact || is_portable(entry)) return GpuFit::runs;
  const auto& tegra = device_tables().tegra;
  if (base::includes(tegra, gpu) || base::includes(tegra, entry.target)) return GpuFit::unsure;
  return GpuFit::runs;
}

GpuFit fit_of(const GpuUnit& unit, int gpu, const Driver& driver) {
  GpuFit best = GpuFit::none;
  for (const GpuEntry& entry : unit) best = std::max(best, fit_of(entry, gpu, driver));
  return best;
}

}  // namespace torchguard::installs
