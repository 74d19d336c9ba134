#include "tests/support/fake_elf.hpp"
#include "loader/elf_info.hpp"

namespace torchguard::test {

std::string FakeElf::bytes(const std::string& soname) const {
  std::string strings(1, '\0');
  const auto add_string = [&](const std::string& text) {
    strings.append(text).push_back('\0');
    return static_cast<uint32_t>(strings.size() - text.size() - 1);
  };
  std::vector<Elf64_Sym> symbols(1);
  std::vector<Elf64_Rela> relocations;
  for (const std::string& name : defines)
    symbols.push_back({add_string(name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, 8, 0});
  for (const auto& [names, type] : {std::pair{&data, R_X86_64_GLOB_DAT}, {&calls, R_X86_64_JUMP_SLOT}}) {
    for (const std::string& name : *names) {
      relocations.push_back({0, ELF64_R_INFO(symbols.size(), type), 0});
      symbols.push_back({add_string(name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, SHN_UNDEF, 0, 0});
    }
  }
  if (static_tls + optional_tls > 0)
    relocations.push_back(
        {0, static_cast<uint64_t>(static_tls > 0 ? R_X86_64_TPOFF64 : R_X86_64_TLSDESC), 0});
  // One bucket, whose chain leads through every symbol.
  std::vector<uint32_t> hash = {1, static_cast<uint32_t>(symbols.size()),
                                static_cast<uint32_t>(symbols.size() - 1), 0};
  for (uint32_t index = 1; index < symbols.size(); ++index) hash.push_back(index - 1);
  std::vector<Elf64_Dyn> dynamic = {{DT_SONAME, {add_string(soname)}}, {DT_RUNPATH, {add_string("$ORIGIN")}}};
  for (const std::string& name : needed) dynamic.push_back({DT_NEEDED, {add_string(name)}});

  const auto raw = [](const auto& table) {
    return std::string(reinterpret_cast<const char*>(table.data()), table.size() * sizeof table[0]);
  };
  std::string file(sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Phdr), '\0');
  const auto add_table = [&](int64_t tag, const std::string& table) {
    dynamic.push_back({tag, {file.size()}});
    file.append(table).resize((file.size() + 7) & ~size_t{7});
  };
  add_table(DT_SYMTAB, raw(symbols));
  add_table(DT_HASH, raw(hash));
  add_table(DT_RELA, raw(relocations));
  add_table(DT_STRTAB, strings);
  dynamic.insert(dynamic.end(),
                 {{DT_STRSZ, {strings.size()}}, {DT_RELASZ, {raw(relocations).size()}}, {DT_NULL, {0}}});
  const uint64_t at = file.size();
  file += raw(dynamic);

  const std::vector<Elf64_Ehdr> header = {
      {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
       ET_DYN,
       loader::kHostMachine,
       EV_CURRENT,
       0,
       sizeof(Elf64_Ehdr),
       0,
       0,
       sizeof(Elf64_Ehdr),
       sizeof(Elf64_Phdr),
       3,
       0,
       0,
       0}};
  const std::vector<Elf64_Phdr> segments = {
      {PT_LOAD, PF_R, 0, 0, 0, file.size(), file.size(), 4096},
      {PT_DYNAMIC, PF_R, at, at, at, file.size() - at, file.size() - at, 8},
      {PT_TLS, PF_R, 0, 0, 0, 0, static_tls + optional_tls, 8}};
  const std::string start = raw(header) + raw(segments);
  return file.replace(0, start.size(), start);
}

}  // namespace torchguard::test
