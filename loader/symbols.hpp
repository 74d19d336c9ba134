// An object's dynamic symbols, searched through its hash table by the loader's rules.
// Nothing here allocates or calls the C library, so it can find libc's own functions.
#pragma once

#include <functional>

#include "loader/image.hpp"

namespace torchguard::loader {

class SymbolName {
 public:
  // Without a version, a relocation takes a symbol's oldest definition and dlsym its default one.
  enum class Unversioned { oldest, newest };

  explicit SymbolName(const char* text, const char* version = nullptr,
                      Unversioned unversioned = Unversioned::oldest);

 private:
  friend class SymbolTable;
  const char* text_;
  const char* version_;
  Unversioned unversioned_;
  uint32_t gnu_hash_ = 5381;
};

struct VersionNeed {
  const char* file = nullptr;
  const char* version = nullptr;
  uint16_t index = 0;
  bool weak = false;
};

class SymbolTable {
 public:
  SymbolTable() = default;
  explicit SymbolTable(const Image& image);

  // ELF does not record the table's length, so this is the end of its segment.
  size_t limit() const { return symbols_.size(); }
  // One past the last symbol that the hash table leads to.
  size_t count() const;

  // Null when out of range.
  const Elf64_Sym* at(size_t index) const { return index < symbols_.size() ? &symbols_[index] : nullptr; }

  // "" when out of range.
  const char* string(uint64_t offset) const { return offset < strings_.size() ? &strings_[offset] : ""; }

  // Where a program takes the address of a library's function, its PLT entry stands for that function in
  // every reference but a call.
  const Elf64_Sym* find(const SymbolName& name, bool plt_entries_too = false) const;

  // The version that a reference through this symbol asks for, or null.
  const char* version_of(size_t index) const;

  bool has_versions() const { return !definitions_.empty(); }
  bool defines_version(const char* version) const;
  void for_each_version(const std::function<void(const char*)>& visit) const;

  template <class Visit>
  void for_each_version_need(const Visit& visit) const {
    walk(needs_, &Elf64_Verneed::vn_next, [&](const Elf64_Verneed& file, std::string_view rest) {
      walk(after(rest, file.vn_aux), &Elf64_Vernaux::vna_next, [&](const Elf64_Vernaux& need, auto) {
        visit(VersionNeed{string(file.vn_file), string(need.vna_name), need.vna_other,
                          (need.vna_flags & VER_FLG_WEAK) != 0});
      });
    });
  }

 private:
  static std::string_view after(std::string_view bytes, uint64_t offset) {
    return offset <= bytes.size() ? bytes.substr(offset) : std::string_view();
  }

  // Version records are linked by forward offsets.
  template <class Record, class Visit>
  static void walk(std::string_view bytes, uint32_t Record::*next, const Visit& visit) {
    for (int left = 1024; left > 0 && !view_as<Record>(bytes).empty(); --left) {
      const Record& record = view_as<Record>(bytes)[0];
      visit(record, bytes);
      if (record.*next == 0) return;
      bytes = after(bytes, record.*next);
    }
  }

  template <class Visit>
  void for_each_version_definition(const Visit& visit) const;
  template <class Visit>
  void for_each_in_bucket(const SymbolName& name, const Visit& visit) const;
  template <class Visit>
  void for_each_in_gnu_bucket(const SymbolName& name, const Visit& visit) const;
  template <class Visit>
  void for_each_in_sysv_bucket(const SymbolName& name, const Visit& visit) const;

  std::span<const Elf64_Sym> symbols_;
  std::string_view strings_;
  std::span<const uint32_t> gnu_hash_;
  std::span<const uint32_t> sysv_hash_;
  std::span<const uint16_t> versions_;
  std::string_view definitions_;
  std::string_view needs_;
};

// What a relocation that names a symbol asks of the loader, on x86_64 and aarch64.
enum class RelocationKind { other, address, call, copy, tls_module, tls_offset, tls_static, tls_descriptor };

inline RelocationKind relocation_kind(const Elf64_Rela& relocation) {
  // The two architectures' numbers do not overlap. Old <elf.h> lacks names for aarch64's TLS types.
  switch (ELF64_R_TYPE(relocation.r_info)) {
    case R_X86_64_64:
    case R_X86_64_GLOB_DAT:
    case 257:                                   // R_AARCH64_ABS64
    case 1025: return RelocationKind::address;  // R_AARCH64_GLOB_DAT
    case R_X86_64_JUMP_SLOT:
    case 1026: return RelocationKind::call;
    case R_X86_64_COPY:
    case 1024: return RelocationKind::copy;
    case R_X86_64_DTPMOD64:
    case 1028: return RelocationKind::tls_module;
    case R_X86_64_DTPOFF64:
    case 1029: return RelocationKind::tls_offset;
    case R_X86_64_TPOFF64:
    case 1030: return RelocationKind::tls_static;
    case R_X86_64_TLSDESC:
    case 1031: return RelocationKind::tls_descriptor;
    default: return RelocationKind::other;
  }
}

struct Relocations {
  // Without the leading run of relative relocations, which name no symbol.
  explicit Relocations(const Image& image);

  size_t size() const { return data.size() + calls.size(); }
  const Elf64_Rela& operator[](size_t i) const { return i < data.size() ? data[i] : calls[i - data.size()]; }

  std::span<const Elf64_Rela> data;
  std::span<const Elf64_Rela> calls;
};

}  // namespace torchguard::loader
