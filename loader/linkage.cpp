#include "loader/linkage.hpp"

#include <cstring>

#include "base/paths.hpp"

namespace torchguard::loader {

LibraryFile::LibraryFile(const std::string& path)
    : file_(path), source_(file_.bytes()), image_(source_), symbols_(image_) {}

unsigned LibraryFile::machine() const {
  const auto header = view_as<Elf64_Ehdr>(file_.bytes());
  return header.empty() || !file_.bytes().starts_with(ELFMAG) ? 0 : header[0].e_machine;
}

std::vector<Import> LibraryFile::imports() const {
  const bool bind_now = binds_now();
  const Relocations relocations(image_);
  std::vector<Import> result;
  std::vector<bool> seen;
  for (size_t i = 0; i < relocations.size(); ++i) {  // data first, so "lazy" means calls only
    const size_t index = ELF64_R_SYM(relocations[i].r_info);
    const Elf64_Sym* symbol = symbols_.at(index);
    if (index == 0 || symbol == nullptr || symbol->st_shndx != SHN_UNDEF) continue;
    if (index >= seen.size()) seen.resize(index + 1);
    if (seen[index]) continue;
    seen[index] = true;
    result.push_back({symbols_.string(symbol->st_name), symbols_.version_of(index),
                      ELF64_ST_BIND(symbol->st_info) == STB_WEAK,
                      !bind_now && relocation_kind(relocations[i]) == RelocationKind::call});
  }
  return result;
}

std::vector<Export> LibraryFile::exports() const {
  std::vector<Export> result;
  for (size_t index = 1, count = symbols_.count(); index < count; ++index) {
    const Elf64_Sym* symbol = symbols_.at(index);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS ||
        ELF64_ST_BIND(symbol->st_info) == STB_LOCAL)
      continue;
    result.push_back({symbols_.string(symbol->st_name), symbol});
  }
  return result;
}

bool LibraryFile::refers_to(std::string_view symbol) const {
  const std::string_view names = image_.table(DT_STRTAB, image_.value(DT_STRSZ));
  return !names.empty() && memmem(names.data(), names.size(), symbol.data(), symbol.size()) != nullptr;
}

std::string LibraryFile::constant_starting(std::string_view start) const {
  constexpr size_t kPiece = 16 << 20;
  constexpr size_t kLongest = 200;
  // Where code and constants have segments of their own, the code need not be read.
  const auto is_constant = [](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && segment.p_flags == PF_R;
  };
  const bool has_own = std::count_if(image_.segments().begin(), image_.segments().end(), is_constant) > 1;
  for (const Elf64_Phdr& segment : image_.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0 || (has_own && !is_constant(segment)))
      continue;
    for (uint64_t at = 0; at < segment.p_filesz; at += kPiece) {
      const std::string_view bytes = image_.bytes(segment.p_vaddr + at, kPiece + kLongest);
      if (bytes.empty()) break;
      const auto* found =
          static_cast<const char*>(memmem(bytes.data(), bytes.size(), start.data(), start.size()));
      const std::string_view rest = found == nullptr ? "" : bytes.substr(found - bytes.data(), kLongest);
      std::string text(rest.substr(0, rest.find('\0')));
      release_pages();
      if (!text.empty()) return text;
    }
  }
  return "";
}

const std::vector<TlsReference>& LibraryFile::tls_references() const {
  if (tls_references_) return *tls_references_;
  std::vector<TlsReference>& found = tls_references_.emplace();
  const Relocations relocations(image_);
  for (size_t i = 0; i < relocations.size(); ++i) {
    const RelocationKind kind = relocation_kind(relocations[i]);
    if (kind != RelocationKind::tls_static && kind != RelocationKind::tls_descriptor) continue;
    const Elf64_Sym* symbol = symbols_.at(ELF64_R_SYM(relocations[i].r_info));
    if (symbol == nullptr) continue;
    const bool is_private = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    found.push_back(
        {is_private ? nullptr : symbols_.string(symbol->st_name), kind == RelocationKind::tls_static});
  }
  return found;
}

base::Strings LibraryFile::missing_versions(const std::string& name, const LibraryFile& provider) const {
  base::Strings missing;
  if (!provider.symbols_.has_versions()) return missing;
  symbols_.for_each_version_need([&](const VersionNeed& need) {
    if (!need.weak && name == need.file && !provider.symbols_.defines_version(need.version)) {
      missing.emplace_back(need.version);
    }
  });
  return missing;
}

bool LibraryFile::needs_more_than(const LibraryFile& other, const LibraryFile& good,
                                  const std::string& name) const {
  if (missing_versions(name, other).size() > missing_versions(name, good).size()) return true;
  const std::vector<Import> wanted = imports();
  return std::any_of(wanted.begin(), wanted.end(), [&](const Import& import) {
    const SymbolName key = import.key();
    return !import.weak && good.defines(key) && !other.defines(key);
  });
}

const LibraryFile& LibraryFiles::at(const std::string& path) {
  Entry& entry = files_[path];
  if (!entry.file) entry.file = std::make_unique<LibraryFile>(base::join_path(directory_, path));
  entry.used = true;
  return *entry.file;
}

void LibraryFiles::drop_unused() {
  std::erase_if(files_, [](const auto& entry) { return !entry.second.used; });
  for (auto& [path, entry] : files_) entry.used = false;
}

}  // namespace torchguard::loader
