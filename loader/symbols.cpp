#include "loader/symbols.hpp"

#include <algorithm>

namespace torchguard::loader {
namespace {

constexpr uint16_t kHiddenVersion = 0x8000;

// Not strcmp: a sanitizer's interceptor for it is unusable while that sanitizer calls dlsym.
bool same_text(const char* a, const char* b) {
  while (*a != '\0' && *a == *b) {
    ++a;
    ++b;
  }
  return *a == *b;
}

uint32_t sysv_hash(const char* text) {
  uint32_t hash = 0;
  for (; *text != '\0'; ++text) {
    hash = (hash << 4) + static_cast<unsigned char>(*text);
    hash = (hash ^ ((hash & 0xf0000000) >> 24)) & 0x0fffffff;
  }
  return hash;
}

bool is_definition(const Elf64_Sym& symbol) {
  const unsigned type = ELF64_ST_TYPE(symbol.st_info);
  return symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL && type != STT_SECTION &&
         type != STT_FILE && (symbol.st_value != 0 || type == STT_TLS || symbol.st_shndx == SHN_ABS);
}

}  // namespace

SymbolName::SymbolName(const char* text, const char* version, Unversioned unversioned)
    : text_(text), version_(version), unversioned_(unversioned) {
  for (; *text != '\0'; ++text) gnu_hash_ = gnu_hash_ * 33 + static_cast<unsigned char>(*text);
}

SymbolTable::SymbolTable(const Image& image)
    : symbols_(view_as<Elf64_Sym>(image.table(DT_SYMTAB))),
      strings_(image.table(DT_STRTAB, image.value(DT_STRSZ))),
      gnu_hash_(view_as<uint32_t>(image.table(DT_GNU_HASH))),
      sysv_hash_(view_as<uint32_t>(image.table(DT_HASH))),
      versions_(view_as<uint16_t>(image.table(DT_VERSYM))),
      definitions_(image.table(DT_VERDEF)),
      needs_(image.table(DT_VERNEED)) {
  while (!strings_.empty() && strings_.back() != '\0') strings_.remove_suffix(1);
}

template <class Visit>
void SymbolTable::for_each_version_definition(const Visit& visit) const {
  walk(definitions_, &Elf64_Verdef::vd_next, [&](const Elf64_Verdef& definition, std::string_view rest) {
    const auto names = view_as<Elf64_Verdaux>(after(rest, definition.vd_aux));
    if (!names.empty()) visit(definition, string(names[0].vda_name));
  });
}

template <class Visit>
void SymbolTable::for_each_in_gnu_bucket(const SymbolName& name, const Visit& visit) const {
  const uint64_t bucket_count = gnu_hash_[0];
  const uint64_t first_symbol = gnu_hash_[1];
  const uint64_t buckets = 4 + uint64_t{gnu_hash_[2]} * 2;
  if (bucket_count == 0 || buckets + bucket_count > gnu_hash_.size()) return;
  // Most tables lack the name, which their Bloom filter tells from one word.
  const uint64_t word = 4 + 2 * ((name.gnu_hash_ / 64) & (gnu_hash_[2] - 1));
  const auto has_bit = [&](uint32_t bit) { return (gnu_hash_[word + bit / 32 % 2] >> bit % 32 & 1) != 0; };
  if (gnu_hash_[2] == 0 || !has_bit(name.gnu_hash_) || !has_bit(name.gnu_hash_ >> gnu_hash_[3] % 32)) return;
  uint64_t index = gnu_hash_[buckets + name.gnu_hash_ % bucket_count];
  for (; index != 0 && index >= first_symbol; ++index) {
    const uint64_t chain = buckets + bucket_count + index - first_symbol;
    if (chain >= gnu_hash_.size()) return;
    if ((gnu_hash_[chain] ^ name.gnu_hash_) >> 1 == 0) visit(index);
    if ((gnu_hash_[chain] & 1) != 0) return;
  }
}

template <class Visit>
void SymbolTable::for_each_in_sysv_bucket(const SymbolName& name, const Visit& visit) const {
  const uint64_t chains = 2 + uint64_t{sysv_hash_[0]};
  if (chains == 2 || chains > sysv_hash_.size()) return;
  uint64_t index = sysv_hash_[2 + sysv_hash(name.text_) % sysv_hash_[0]];
  for (size_t left = sysv_hash_.size(); index != 0 && chains + index < sysv_hash_.size() && left > 0;
       --left) {
    visit(index);
    index = sysv_hash_[chains + index];
  }
}

template <class Visit>
void SymbolTable::for_each_in_bucket(const SymbolName& name, const Visit& visit) const {
  if (gnu_hash_.size() >= 4) {
    for_each_in_gnu_bucket(name, visit);
  } else if (sysv_hash_.size() >= 2) {
    for_each_in_sysv_bucket(name, visit);
  }
}

const Elf64_Sym* SymbolTable::find(const SymbolName& name, bool plt_entries_too) const {
  const Elf64_Sym* exact = nullptr;
  const Elf64_Sym* by_default = nullptr;
  for_each_in_bucket(name, [&](size_t index) {
    const Elf64_Sym* symbol = at(index);
    if (exact != nullptr || symbol == nullptr) return;
    if (!is_definition(*symbol) && !(plt_entries_too && symbol->st_value != 0)) return;
    if (!same_text(string(symbol->st_name), name.text_)) return;
    const uint16_t entry = index < versions_.size() ? versions_[index] : 1;
    const bool hidden = (entry & kHiddenVersion) != 0;
    if (name.version_ != nullptr) {
      const char* version = version_of(index);
      if (version == nullptr ? !hidden : same_text(version, name.version_)) exact = symbol;
    } else if ((entry & ~kHiddenVersion) <= (name.unversioned_ == SymbolName::Unversioned::oldest ? 2 : 1)) {
      exact = symbol;
    } else if (!hidden) {
      by_default = symbol;
    }
  });
  return exact != nullptr ? exact : by_default;
}

const char* SymbolTable::version_of(size_t index) const {
  const int wanted = index < versions_.size() ? versions_[index] & ~kHiddenVersion : 0;
  if (wanted < 2) return nullptr;
  const char* result = nullptr;
  for_each_version_definition([&](const Elf64_Verdef& definition, const char* version) {
    if (definition.vd_ndx == wanted) result = version;
  });
  if (result != nullptr) return result;
  for_each_version_need([&](const VersionNeed& need) {
    if ((need.index & ~kHiddenVersion) == wanted) result = need.version;
  });
  return result;
}

bool SymbolTable::defines_version(const char* version) const {
  bool found = false;
  for_each_version_definition(
      [&](const Elf64_Verdef&, const char* name) { found = found || same_text(name, version); });
  return found;
}

void SymbolTable::for_each_version(const std::function<void(const char*)>& visit) const {
  for_each_version_definition([&](const Elf64_Verdef&, const char* name) { visit(name); });
}

size_t SymbolTable::count() const {
  if (gnu_hash_.size() < 4) return sysv_hash_.size() < 2 ? 0 : std::min<size_t>(sysv_hash_[1], limit());
  const uint64_t first_symbol = gnu_hash_[1];
  const uint64_t buckets = 4 + uint64_t{gnu_hash_[2]} * 2;
  const uint64_t chains = buckets + gnu_hash_[0];
  if (chains > gnu_hash_.size()) return 0;
  uint64_t last = 0;
  for (uint64_t i = buckets; i < chains; ++i) last = std::max<uint64_t>(last, gnu_hash_[i]);
  if (last < first_symbol) return std::min(first_symbol, limit());
  while (chains + last - first_symbol < gnu_hash_.size() &&
         (gnu_hash_[chains + last - first_symbol] & 1) == 0)
    ++last;
  return std::min(last + 1, limit());
}

Relocations::Relocations(const Image& image)
    : data(view_as<Elf64_Rela>(image.table(DT_RELA, image.value(DT_RELASZ)))),
      calls(view_as<Elf64_Rela>(image.table(DT_JMPREL, image.value(DT_PLTRELSZ)))) {
  data = data.subspan(std::min<size_t>(image.value(DT_RELACOUNT), data.size()));
}

}  // namespace torchguard::loader
