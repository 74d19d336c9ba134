#include "loader/elf_info.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace torchguard::loader {
namespace {

std::string dynamic_string(const Image& image, uint64_t offset) {
  for (const uint64_t size : {256, 1 << 12, 1 << 18}) {
    const std::string_view bytes = image.table(DT_STRTAB, size, offset);
    const size_t end = bytes.find('\0');
    if (end != std::string_view::npos) return std::string(bytes.substr(0, end));
  }
  return "";
}

std::string read_build_id(const Image& image, const Elf64_Phdr& segment) {
  const uint64_t alignment = segment.p_align == 8 ? 8 : 4;
  const auto aligned = [&](uint64_t size) { return (size + alignment - 1) & ~(alignment - 1); };
  std::string_view notes = image.bytes(segment.p_vaddr, std::min<uint64_t>(segment.p_filesz, 1 << 12));
  while (!view_as<Elf64_Nhdr>(notes).empty()) {
    const Elf64_Nhdr& note = view_as<Elf64_Nhdr>(notes)[0];
    const uint64_t description = aligned(sizeof note + note.n_namesz);
    if (description + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && notes.substr(sizeof note, 3) == "GNU") {
      return base::hex(notes.substr(description, note.n_descsz));
    }
    notes.remove_prefix(std::min<uint64_t>(aligned(description + note.n_descsz), notes.size()));
  }
  return "";
}

}  // namespace

ElfInfo read_elf_info(const Image& image) {
  constexpr size_t kMostNeeded = 8192;
  ElfInfo info;
  for (const Elf64_Phdr& segment : image.segments()) {
    if (segment.p_type == PT_NOTE && info.build_id.empty()) info.build_id = read_build_id(image, segment);
    if (segment.p_type == PT_GNU_STACK) info.executable_stack = (segment.p_flags & PF_X) != 0;
    if (segment.p_type == PT_TLS) {
      info.tls_size = segment.p_memsz;
      info.tls_alignment = segment.p_align;
    }
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_filesz > 0)
      info.file_extent = std::max(info.file_extent, segment.p_offset + segment.p_filesz);
    info.memory_extent = std::max(info.memory_extent, segment.p_vaddr + segment.p_memsz);
  }
  for (const Elf64_Dyn& entry : image.dynamic()) {
    const uint64_t value = entry.d_un.d_val;
    if (entry.d_tag == DT_NEEDED && info.needed.size() < kMostNeeded) {
      info.needed.push_back(dynamic_string(image, value));
    }
    if (entry.d_tag == DT_SONAME) info.soname = dynamic_string(image, value);
    if (entry.d_tag == DT_RPATH) info.rpath = dynamic_string(image, value);
    if (entry.d_tag == DT_RUNPATH) info.runpath = dynamic_string(image, value);
  }
  const uint64_t flags = image.value(DT_FLAGS_1);
  info.no_default_directories = (flags & DF_1_NODEFLIB) != 0;
  info.stays_loaded = (flags & DF_1_NODELETE) != 0;
  info.has_constructors = image.value(DT_INIT_ARRAYSZ) != sizeof(Elf64_Addr);
  if (info.runpath) info.rpath.reset();
  return info;
}

std::string sample_of(const Image& image) {
  constexpr uint64_t kSampled = 32 << 10;
  uint64_t hash = 0;
  const auto mix = [&](uint64_t word) { hash = std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 29); };
  for (const Elf64_Phdr& segment : image.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0 || segment.p_offset >= kSampled) continue;
    std::string_view bytes =
        image.bytes(segment.p_vaddr, std::min(segment.p_filesz, kSampled - segment.p_offset));
    for (std::array<uint64_t, 8> words{}; bytes.size() >= sizeof words; bytes.remove_prefix(sizeof words)) {
      std::memcpy(words.data(), bytes.data(), sizeof words);
#pragma GCC unroll 8
      for (const uint64_t word : words) mix(word);
    }
    for (const unsigned char byte : bytes) mix(byte);
  }
  return base::hex({reinterpret_cast<const char*>(&hash), sizeof hash});
}

std::string read_interpreter(const Image& image) {
  const Elf64_Phdr* segment = image.segment(PT_INTERP);
  if (segment == nullptr) return "";
  const std::string_view text = image.bytes(segment->p_vaddr, std::min<uint64_t>(segment->p_filesz, 4096));
  return std::string(text.substr(0, text.find('\0')));
}

std::string machine_name(unsigned machine) {
  switch (machine) {
    case EM_X86_64: return "x86_64";
    case EM_AARCH64: return "aarch64";
    case EM_386: return "i386";
    case EM_ARM: return "32-bit Arm";
    case EM_PPC64: return "ppc64";
    case EM_S390: return "s390x";
    case 243: return "riscv";
    case 258: return "loongarch";
    default: return "machine " + std::to_string(machine);
  }
}

}  // namespace torchguard::loader
