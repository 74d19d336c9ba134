// What a diagnosis asks of a file beyond a symbol lookup, read with libelf.
#pragma once

#include <functional>

#include "base/files.hpp"
#include "base/text.hpp"

struct Elf;

namespace torchguard::diagnose {

// A file that cannot be read, or has no section headers, has no symbols and no relocations.
class ElfFile {
 public:
  explicit ElfFile(const std::string& path);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  struct Export {
    std::string_view name;
    bool weak;
  };

  // The names stay valid as long as this object.
  const std::vector<Export>& exports();

  base::Strings defined_versions() const;

  struct TlsUse {
    bool own_static = false;       // it must have its own TLS in the static area
    bool descriptors = false;      // it takes static space if there is some
    base::Strings foreign_static;  // TLS symbols that it forces into the static area
  };
  TlsUse tls_use() const;

 private:
  template <class Visit>
  void for_each_section(uint32_t type, const Visit& visit) const;

  base::Descriptor file_;
  Elf* elf_ = nullptr;
  std::optional<std::vector<Export>> exports_;
};

}  // namespace torchguard::diagnose
