#include "shim/observe/bindings.hpp"

#include <sys/auxv.h>

#include <array>
#include <cstring>

#include "shim/observe/symbol_lookup.hpp"

namespace torchguard::shim {
namespace {

using loader::RelocationKind;

class Scan {
 public:
  Scan(LoadedObjects& objects, Mapped& user, trace::BindingDetail detail, LogWriter& log)
      : objects_(objects), user_(user), detail_(detail), log_(log), relocations_(user.image) {
    if (const Elf64_Phdr* relro = user.image.segment(PT_GNU_RELRO)) {
      relro_start_ = relro->p_vaddr;
      relro_size_ = relro->p_memsz;
    }
    // The third word of the GOT is the lazy resolver, and stays 0 when everything was bound at once.
    const auto got = loader::view_as<uintptr_t>(user.image.table(DT_PLTGOT, 3 * sizeof(uintptr_t)));
    lazy_ = got.size() == 3 && got[2] != 0;
  }

  void run() {
    if (std::exchange(user_.scanned, true)) {
      for (const uint32_t index : std::exchange(user_.unbound, {})) visit(relocations_[index], index);
    } else {
      for (const Elf64_Rela& relocation : relocations_.data) {
        const size_t symbol = ELF64_R_SYM(relocation.r_info);
        if (symbol >= counted_.size() || counted_[symbol] == kNoMark)
          visit(relocation, &relocation - relocations_.data.data());
      }
      size_t index = relocations_.data.size();
      for (const Elf64_Rela& relocation : relocations_.calls) visit(relocation, index++);
    }
    if (own_count_ > 0) group_of(user_).count += own_count_;
    for (auto& [provider, group] : groups_) write(group);
  }

 private:
  // A store through a plain char would make the compiler reload every member, and a vector of any other type
  // is cleared byte by byte.
  using Mark = char8_t;
  static constexpr Mark kNoMark = 0;

  // The bindings to one provider that are not yet written.
  struct Group {
    trace::ObjectId provider = 0;
    uint64_t count = 0;  // those that go without a name
    std::vector<const Elf64_Sym*> symbols;
  };

  static constexpr size_t kNamesPerRecord = 400;
  static constexpr size_t kRecent = 64;

  // This runs for hundreds of thousands of slots, most of them repeats or bound within their own object.
  __attribute__((always_inline)) void visit(const Elf64_Rela& relocation, size_t index) {
    const size_t symbol = ELF64_R_SYM(relocation.r_info);
    const RelocationKind kind = loader::relocation_kind(relocation);
    if (symbol == 0 || kind == RelocationKind::other) return;
    if (symbol >= counted_.size()) {
      if (symbol >= symbol_limit_) return;
      counted_.resize(std::min(symbol + symbol / 2 + 64, symbol_limit_));
    }
    // References of one kind to one symbol all bind alike; calls can differ from addresses.
    if (kind != RelocationKind::call && counted_[symbol] != kNoMark) return;

    uintptr_t slot = 0;
    if (kind != RelocationKind::copy)
      std::memcpy(&slot, reinterpret_cast<const void*>(user_.bias + relocation.r_offset), sizeof slot);
    if (kind == RelocationKind::call && is_unbound(slot, symbol)) {
      if (counted_[symbol] == kNoMark) user_.unbound.push_back(static_cast<uint32_t>(index));
      return;
    }
    const bool is_own = is_constant(relocation, kind) && is_inside(slot - relocation.r_addend);
    const Mapped* provider = is_own ? &user_ : provider_of(relocation, kind, slot, symbol);
    if (provider == nullptr) return;
    const Mark mark = is_own ? own_mark_ : mark_of(*provider);
    if (std::exchange(counted_[symbol], mark) == mark) return;
    if (provider == &user_ && detail_ != trace::BindingDetail::all) {
      ++own_count_;
    } else {
      record(*provider, symbol);
    }
  }

  static Mark mark_of(const Mapped& provider) { return static_cast<Mark>(provider.id() % 255 + 1); }

  bool is_inside(uintptr_t address) const { return address >= user_.begin && address <= user_.end; }

  // Whether the slot still holds the address that the loader put there. A variable may not.
  bool is_constant(const Elf64_Rela& relocation, RelocationKind kind) const {
    return kind == RelocationKind::call ||
           (kind == RelocationKind::address && relocation.r_offset - relro_start_ < relro_size_);
  }

  // An unbound slot points back into the object's own PLT.
  bool is_unbound(uintptr_t slot, size_t symbol) const {
    if (!lazy_ || slot < user_.begin || slot >= user_.end) return false;
    const Elf64_Sym& own = *user_.symbols.at(symbol);
    if (own.st_shndx == SHN_UNDEF) return true;
    if (ELF64_ST_TYPE(own.st_info) != STT_GNU_IFUNC) return slot != user_.bias + own.st_value;
    const std::string_view code = user_.image.bytes(slot - user_.bias, 8);
    if constexpr (loader::kHostMachine == EM_X86_64) {
      return code.starts_with('\x68') || code.starts_with("\xf3\x0f\x1e\xfa\x68");  // [endbr64] push
    }
    return base::contains(code, "\xf0\x7b\xbf\xa9");  // [bti c] stp x16, x30, [sp, #-16]!
  }

  __attribute__((always_inline)) const Mapped* provider_of(const Elf64_Rela& relocation, RelocationKind kind,
                                                           uintptr_t slot, size_t symbol) {
    if (kind == RelocationKind::tls_module) return objects_.with_tls_module(slot);
    if (kind != RelocationKind::address && kind != RelocationKind::call) {
      return look_up(symbol, kind == RelocationKind::copy ? &user_ : nullptr);
    }
    const uintptr_t address = slot - relocation.r_addend;
    const bool is_variable = !is_constant(relocation, kind);
    if (address == 0 && !is_variable) return nullptr;  // an undefined weak symbol
    const Mapped* holder = containing(address);
    if (holder == nullptr || holder->begin == vdso_) return look_up(symbol);
    if (!is_variable) return holder;
    const Elf64_Sym* definition =
        holder == &user_ ? user_.symbols.at(symbol) : holder->symbols.find(name_of(symbol), true);
    const bool intact = definition != nullptr && holder->bias + definition->st_value == address;
    return intact ? holder : look_up(symbol);
  }

  const Mapped* containing(uintptr_t address) {
    if (is_inside(address)) return &user_;
    const Mapped*& recent = recent_holders_[(address >> 18) % kRecent];
    if (recent == nullptr || address < recent->begin || address > recent->end) recent = objects_.at(address);
    return recent;
  }

  loader::SymbolName name_of(size_t symbol) const {
    return loader::SymbolName(user_.symbols.string(user_.symbols.at(symbol)->st_name),
                              user_.symbols.version_of(symbol));
  }

  const Mapped* look_up(size_t symbol, const Mapped* skip = nullptr) {
    return default_provider(objects_, user_, name_of(symbol), skip);
  }

  Group& group_of(const Mapped& provider) {
    Group*& recent = recent_groups_[static_cast<size_t>(provider.id()) % kRecent];
    if (recent == nullptr || recent->provider != provider.id()) {
      recent = &groups_[provider.id()];
      recent->provider = provider.id();
    }
    return *recent;
  }

  // Symbols and names are far apart and cold, so each is fetched well before it is read.
  __attribute__((always_inline)) void record(const Mapped& provider, size_t symbol) {
    Group& group = group_of(provider);
    if (detail_ == trace::BindingDetail::libraries) {
      ++group.count;
      return;
    }
    __builtin_prefetch(group.symbols.emplace_back(user_.symbols.at(symbol)));
    if (group.symbols.size() == kNamesPerRecord) write(group);
  }

  void write(Group& group) {
    line_.symbols.clear();
    for (const Elf64_Sym* entry : group.symbols) {
      if (ELF64_ST_BIND(entry->st_info) == STB_LOCAL) continue;
      __builtin_prefetch(line_.symbols.emplace_back(user_.symbols.string(entry->st_name)));
      __builtin_prefetch(line_.symbols.back() + 64);
    }
    line_.from = user_.id();
    line_.to = group.provider;
    line_.count = std::exchange(group.count, 0) + line_.symbols.size();
    if (line_.count > 0) log_.write_bulk(line_);
    group.symbols.clear();
  }

  LoadedObjects& objects_;
  Mapped& user_;
  trace::BindingDetail detail_;
  LogWriter& log_;
  loader::Relocations relocations_;
  const uintptr_t vdso_ = getauxval(AT_SYSINFO_EHDR);
  const size_t symbol_limit_ = user_.symbols.limit();
  const Mark own_mark_ = mark_of(user_);
  int64_t own_count_ = 0;
  uint64_t relro_start_ = 0;
  uint64_t relro_size_ = 0;
  bool lazy_ = false;
  std::u8string counted_;  // by symbol: a mark of the provider that it was counted with
  trace::BindingsOf<const char*> line_;
  std::map<trace::ObjectId, Group> groups_;
  std::array<Group*, kRecent> recent_groups_{};          // by provider
  std::array<const Mapped*, kRecent> recent_holders_{};  // by address
};

}  // namespace

void log_bindings(LoadedObjects& objects, Mapped& user, trace::BindingDetail detail, LogWriter& log) {
  if (!user.object || user.record.role == trace::Role::guard || (user.scanned && user.unbound.empty()))
    return;
  Scan(objects, user, detail, log).run();
}

}  // namespace torchguard::shim
