// Whether files would link with each other: the symbols and versions that one needs and others offer.
#pragma once

#include <memory>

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

struct Export {
  std::string_view name;
  const Elf64_Sym* symbol;

  bool weak() const { return ELF64_ST_BIND(symbol->st_info) != STB_GLOBAL; }
};

// One request for room in static TLS.
struct TlsReference {
  const char* symbol;  // null for a variable that only this library can see
  bool mandatory;      // initial-exec, as against a descriptor, which takes room only if there is some
};

// A library's symbols, read through its dynamic section as the loader reads them. A file that cannot be read
// has none.
class LibraryFile {
 public:
  explicit LibraryFile(const std::string& path);

  const Image& image() const { return image_; }
  const SymbolTable& symbols() const { return symbols_; }
  bool readable() const { return !image_.dynamic().empty(); }
  // Its e_machine, or 0.
  unsigned machine() const;
  bool binds_now() const {
    return (image_.value(DT_FLAGS) & DF_BIND_NOW) != 0 || (image_.value(DT_FLAGS_1) & DF_1_NOW) != 0;
  }
  bool defines(const SymbolName& name) const { return symbols_.find(name) != nullptr; }

  // The undefined symbols that its relocations name, once each.
  std::vector<Import> imports() const;

  std::vector<Export> exports() const;
  bool refers_to(std::string_view symbol) const;
  // The first string in its constant data that starts so, or "".
  std::string constant_starting(std::string_view start) const;
  void release_pages() const { file_.release_pages(); }
  const std::vector<TlsReference>& tls_references() const;

  // The versions that it requires of the library `name` and that `provider` lacks.
  base::Strings missing_versions(const std::string& name, const LibraryFile& provider) const;

  // Whether it takes from `good`, under `name`, a symbol or version that `other` lacks.
  bool needs_more_than(const LibraryFile& other, const LibraryFile& good, const std::string& name) const;

 private:
  base::MappedFile file_;
  MemorySource source_;
  Image image_;
  SymbolTable symbols_;
  mutable std::optional<std::vector<TlsReference>> tls_references_;
};

// Maps each file once.
class LibraryFiles {
 public:
  // Relative paths start at `directory`.
  explicit LibraryFiles(std::string directory = "") : directory_(std::move(directory)) {}

  const LibraryFile& at(const std::string& path);
  // Unmaps the files that nobody has asked for since the last call.
  void drop_unused();

 private:
  struct Entry {
    std::unique_ptr<LibraryFile> file;
    bool used = false;
  };

  std::string directory_;
  std::map<std::string, Entry> files_;
};

}  // namespace torchguard::loader
