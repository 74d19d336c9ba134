#include "shim/observe/static_tls.hpp"

#include <cstring>

#include "shim/observe/symbol_lookup.hpp"

namespace torchguard::shim {
namespace {

const void* startup_symbol(LoadedObjects& objects, const char* name) {
  for (const Mapped& mapped : objects.all()) {
    const void* address = mapped.startup ? address_in(*mapped.map, name) : nullptr;
    if (address != nullptr) return address;
  }
  return nullptr;
}

// From 2.34 on, libc exports the layout of its private structures for debuggers.
bool measure_exactly(LoadedObjects& objects, size_t area_size, trace::StaticTls& result) {
  const auto* field =
      static_cast<const uint32_t*>(startup_symbol(objects, "_thread_db_link_map_l_tls_offset"));
  const auto* thread_size =
      static_cast<const uint32_t*>(startup_symbol(objects, "_thread_db_sizeof_pthread"));
  if (field == nullptr || thread_size == nullptr || area_size == 0) return false;
  constexpr bool kGrowsDown =
      loader::kHostMachine == EM_X86_64;  // and the area includes the thread structure
  uint64_t used = 0;
  for (const Mapped& mapped : objects.all()) {
    if (mapped.record.tls_size == 0) continue;
    ptrdiff_t offset = 0;
    std::memcpy(&offset, reinterpret_cast<const char*>(mapped.map) + field[2],
                sizeof offset);  // {bits, count, offset}
    if (offset <= 0) continue;
    used = std::max<uint64_t>(used, offset + (kGrowsDown ? 0 : mapped.record.tls_size));
    if (!mapped.startup) result.holders.push_back({mapped.id(), mapped.record.tls_size});
  }
  // From 2.41 on, the kernel's rseq area lies among the modules' blocks instead of in the thread structure.
  if (const auto* rseq = static_cast<const ptrdiff_t*>(startup_symbol(objects, "__rseq_offset"))) {
    constexpr ptrdiff_t kRseqSize = 32;
    used = std::max<ptrdiff_t>(used, kGrowsDown ? -*rseq : *rseq + kRseqSize);
  }
  used += kGrowsDown ? *thread_size : 0;
  result.free = area_size - std::min<uint64_t>(used, area_size);
  return true;
}

// The object whose TLS this relocation has put in the static area, if any.
const Mapped* static_owner(LoadedObjects& objects, const Mapped& user, const Elf64_Rela& relocation) {
  const loader::RelocationKind kind = loader::relocation_kind(relocation);
  if (kind == loader::RelocationKind::tls_descriptor) {
    // A descriptor's second word is an offset for static TLS, and a pointer otherwise.
    const intptr_t argument = reinterpret_cast<const intptr_t*>(user.bias + relocation.r_offset)[1];
    if (argument == 0 || std::abs(argument) >= (1 << 20)) return nullptr;
  } else if (kind != loader::RelocationKind::tls_static) {
    return nullptr;
  }
  const Elf64_Sym* symbol = user.symbols.at(ELF64_R_SYM(relocation.r_info));
  if (symbol == nullptr || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL) return &user;
  return default_provider(objects, user, loader::SymbolName(user.symbols.string(symbol->st_name)));
}

void estimate(LoadedObjects& objects, trace::StaticTls& result) {
  constexpr uint64_t kDefaultSurplus = 1664;
  std::set<trace::ObjectId> seen;
  uint64_t used = 0;
  for (const Mapped& user : objects.all()) {
    const loader::Relocations relocations(user.image);
    for (size_t i = 0; user.object && !user.startup && i < relocations.size(); ++i) {
      const Mapped* owner = static_owner(objects, user, relocations[i]);
      if (owner == nullptr || owner->startup || !seen.insert(owner->id()).second) continue;
      result.holders.push_back({owner->id(), owner->record.tls_size});
      used += owner->record.tls_size;
    }
  }
  result.free = kDefaultSurplus - std::min(used, kDefaultSurplus);
}

}  // namespace

trace::StaticTls measure_static_tls(LoadedObjects& objects) {
  trace::StaticTls result;
  size_t area_size = 0;
  if (const void* describe = startup_symbol(objects, "_dl_get_tls_static_info")) {
    reinterpret_cast<void (*)(size_t*, size_t*)>(const_cast<void*>(describe))(&area_size, &result.alignment);
  }
  result.exact = measure_exactly(objects, area_size, result);
  if (!result.exact) estimate(objects, result);
  return result;
}

}  // namespace torchguard::shim
