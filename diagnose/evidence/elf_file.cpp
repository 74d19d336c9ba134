#include "diagnose/evidence/elf_file.hpp"

#include <gelf.h>

#include "base/sys.hpp"
#include "loader/symbols.hpp"

namespace torchguard::diagnose {

ElfFile::ElfFile(const std::string& path) : file_(base::sys::open(path.c_str(), O_RDONLY | O_NONBLOCK)) {
  static const bool ready = elf_version(EV_CURRENT) != EV_NONE;
  if (ready && file_) elf_ = elf_begin(file_.get(), ELF_C_READ_MMAP, nullptr);
  if (elf_ != nullptr) elf_cntl(elf_, ELF_C_FDREAD);  // thousands of files may be open at once
  file_ = base::Descriptor();
}

ElfFile::~ElfFile() { elf_end(elf_); }

template <class Visit>
void ElfFile::for_each_section(uint32_t type, const Visit& visit) const {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != type) continue;
    if (Elf_Data* data = elf_getdata(section, nullptr)) visit(header, data);
  }
}

const std::vector<ElfFile::Export>& ElfFile::exports() {
  if (exports_) return *exports_;
  std::vector<Export>& found = exports_.emplace();
  for_each_section(SHT_DYNSYM, [&](const GElf_Shdr& header, Elf_Data* data) {
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const int binding = GELF_ST_BIND(symbol.st_info);
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS || binding == STB_LOCAL) continue;
      if (const char* name = elf_strptr(elf_, header.sh_link, symbol.st_name))
        found.push_back({name, binding != STB_GLOBAL});
    }
  });
  return found;
}

base::Strings ElfFile::defined_versions() const {
  base::Strings versions;
  for_each_section(SHT_GNU_verdef, [&](const GElf_Shdr& header, Elf_Data* data) {
    GElf_Verdef definition;
    for (uint32_t offset = 0;
         versions.size() < 1000 && gelf_getverdef(data, static_cast<int>(offset), &definition) != nullptr;) {
      GElf_Verdaux name;
      const bool named =
          gelf_getverdaux(data, static_cast<int>(offset + definition.vd_aux), &name) != nullptr;
      const char* text = named ? elf_strptr(elf_, header.sh_link, name.vda_name) : nullptr;
      versions.emplace_back(text != nullptr ? text : "");
      if (definition.vd_next == 0) break;
      offset += definition.vd_next;
    }
  });
  return versions;
}

ElfFile::TlsUse ElfFile::tls_use() const {
  TlsUse use;
  for_each_section(SHT_RELA, [&](const GElf_Shdr& header, Elf_Data* data) {
    Elf_Scn* table = elf_getscn(elf_, header.sh_link);
    GElf_Shdr table_header;
    if (table == nullptr || gelf_getshdr(table, &table_header) == nullptr) return;
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(data, i, &relocation) != nullptr; ++i) {
      const loader::RelocationKind kind = loader::relocation_kind(relocation);
      use.descriptors = use.descriptors || kind == loader::RelocationKind::tls_descriptor;
      GElf_Sym symbol;
      const int index = static_cast<int>(GELF_R_SYM(relocation.r_info));
      if (kind != loader::RelocationKind::tls_static ||
          gelf_getsym(elf_getdata(table, nullptr), index, &symbol) == nullptr)
        continue;
      if (index == 0 || symbol.st_shndx != SHN_UNDEF) {
        use.own_static = true;
      } else if (const char* name = elf_strptr(elf_, table_header.sh_link, symbol.st_name)) {
        use.foreign_static.emplace_back(name);
      }
    }
  });
  return use;
}

}  // namespace torchguard::diagnose
