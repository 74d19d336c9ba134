#include "loader/linkage.hpp"

namespace torchguard::loader {

LibraryFile::LibraryFile(const std::string& path)
    : file_(path), source_(file_.bytes()), image_(source_), symbols_(image_) {}

std::vector<Import> LibraryFile::imports() const {
  const bool bind_now =
      (image_.value(DT_FLAGS) & DF_BIND_NOW) != 0 || (image_.value(DT_FLAGS_1) & DF_1_NOW) != 0;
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

std::vector<Import> LibraryFile::unresolved(const std::vector<const LibraryFile*>& scope,
                                            bool lazy_too) const {
  std::vector<Import> missing = imports();
  std::erase_if(missing, [&](const Import& import) {
    const SymbolName key = import.key();
    return import.weak || (import.lazy && !lazy_too) ||
           std::any_of(scope.begin(), scope.end(),
                       [&](const LibraryFile* file) { return file->defines(key); });
  });
  return missing;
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

}  // namespace torchguard::loader
