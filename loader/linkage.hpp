// Whether files would link with each other: the symbols and versions that one needs and others offer.
#pragma once

#include "base/files.hpp"
#include "base/text.hpp"
#include "loader/symbols.hpp"

namespace torchguard::loader {

struct Import {
  const char* name;
  const char* version;  // null when any will do
  bool weak;
  bool lazy;  // only called through the PLT, so RTLD_LAZY does not check it

  SymbolName key() const { return SymbolName(name, version); }
};

// A library's symbols, read from its file. A file that cannot be read has none.
class LibraryFile {
 public:
  explicit LibraryFile(const std::string& path);

  const Image& image() const { return image_; }
  const SymbolTable& symbols() const { return symbols_; }
  bool readable() const { return !image_.dynamic().empty(); }
  bool defines(const SymbolName& name) const { return symbols_.find(name) != nullptr; }

  // The undefined symbols that its relocations name, once each.
  std::vector<Import> imports() const;

  // Those of them that must be defined, and that none of `scope` defines.
  std::vector<Import> unresolved(const std::vector<const LibraryFile*>& scope, bool lazy_too) const;

  // The versions that it requires of the library `name` and that `provider` lacks.
  base::Strings missing_versions(const std::string& name, const LibraryFile& provider) const;

  // Whether it takes from `good`, under `name`, a symbol or version that `other` lacks.
  bool needs_more_than(const LibraryFile& other, const LibraryFile& good, const std::string& name) const;

 private:
  base::MappedFile file_;
  MemorySource source_;
  Image image_;
  SymbolTable symbols_;
};

}  // namespace torchguard::loader
