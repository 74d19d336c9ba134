#include "loader/stub_elf.hpp"

#include <elf.h>

#include <cstring>

namespace torchguard::loader {
namespace {

constexpr uint32_t kPropertySegment = 0x6474e553;  // PT_GNU_PROPERTY

struct StubStart {
  Elf64_Ehdr header;
  Elf64_Phdr segments[5];
  // Claims every control-flow protection, so that a stub never switches one off for the process.
  uint32_t property_note[8];
  Elf64_Sym null_symbol;
  uint32_t hash_table[4];
};

}  // namespace

std::string stub_elf(const StubSpec& spec, unsigned machine) {
  std::string strings(1, '\0');
  std::vector<Elf64_Dyn> dynamic;
  const auto add = [&](int64_t tag, uint64_t value) { dynamic.push_back({tag, {value}}); };
  const auto add_string = [&](int64_t tag, const std::string& text) {
    add(tag, strings.size());
    strings.append(text).push_back('\0');
  };
  for (const std::string& name : spec.needed) add_string(DT_NEEDED, name);
  if (!spec.soname.empty()) add_string(DT_SONAME, spec.soname);
  if (spec.rpath) add_string(DT_RPATH, *spec.rpath);
  if (spec.runpath) add_string(DT_RUNPATH, *spec.runpath);
  if (spec.no_default_directories) add(DT_FLAGS_1, DF_1_NODEFLIB);
  strings.resize((strings.size() + 15) & ~size_t{15});
  add(DT_STRTAB, sizeof(StubStart));
  add(DT_STRSZ, strings.size());
  add(DT_SYMTAB, offsetof(StubStart, null_symbol));
  add(DT_SYMENT, sizeof(Elf64_Sym));
  add(DT_HASH, offsetof(StubStart, hash_table));
  add(DT_NULL, 0);

  const uint64_t dynamic_at = sizeof(StubStart) + strings.size();
  const uint64_t dynamic_size = dynamic.size() * sizeof(Elf64_Dyn);
  const auto segment = [](uint32_t type, uint64_t at, uint64_t size, uint64_t alignment) {
    return Elf64_Phdr{type, PF_R | PF_W, at, at, at, size, size, alignment};
  };
  const bool is_x86 = machine == EM_X86_64;
  const StubStart start = {
      {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
       ET_DYN,
       static_cast<Elf64_Half>(machine),
       EV_CURRENT,
       0,
       offsetof(StubStart, segments),
       0,
       0,
       sizeof(Elf64_Ehdr),
       sizeof(Elf64_Phdr),
       5,
       sizeof(Elf64_Shdr),
       0,
       0},
      {segment(PT_LOAD, 0, dynamic_at + dynamic_size, is_x86 ? 4096 : 65536),
       segment(PT_DYNAMIC, dynamic_at, dynamic_size, 8),
       segment(PT_NOTE, offsetof(StubStart, property_note), sizeof start.property_note, 8),
       segment(kPropertySegment, offsetof(StubStart, property_note), sizeof start.property_note, 8),
       segment(PT_GNU_STACK, 0, 0, 16)},
      {4, 16, 5, 0x00554e47, is_x86 ? 0xc0000002 : 0xc0000000, 4, is_x86 ? 3U : 7U, 0},
      {},
      {1, 1, 0, 0}};
  std::string bytes(reinterpret_cast<const char*>(&start), sizeof start);
  return bytes.append(strings).append(reinterpret_cast<const char*>(dynamic.data()), dynamic_size);
}

}  // namespace torchguard::loader
