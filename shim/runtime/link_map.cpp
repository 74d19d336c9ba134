#include "shim/runtime/link_map.hpp"

#include <sys/auxv.h>

#include <linux/futex.h>
#include <atomic>
#include <cerrno>

#include "base/sys.hpp"

namespace torchguard::shim {
namespace {

struct Resolved {
  Functions next{};
  Functions glibc{};
  const link_map* own = nullptr;
  bool first = true;
};

constinit Resolved g_resolved;
constinit std::atomic<bool> g_is_resolved = false;

loader::Image image_with(const link_map& map, std::span<const Elf64_Phdr> segments) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_DYNAMIC &&
        map.l_addr + segment.p_vaddr == reinterpret_cast<uintptr_t>(map.l_ld)) {
      return {segments, map.l_addr};
    }
  }
  return {};
}

// Nearly every library starts with its headers and its symbol tables, which saves asking the kernel.
bool has_table_in_first_page(const link_map& map) {
  for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
    const bool is_table = entry->d_tag == DT_GNU_HASH || entry->d_tag == DT_HASH || entry->d_tag == DT_SYMTAB;
    if (is_table && entry->d_un.d_ptr - map.l_addr < 4096) return true;
  }
  return false;
}

loader::Image image_at(const link_map& map, const void* start) {
  const bool is_mapped = reinterpret_cast<uintptr_t>(start) == map.l_addr && has_table_in_first_page(map);
  if (start == nullptr || !(is_mapped || is_readable(start))) return {};
  const auto* header = static_cast<const Elf64_Ehdr*>(start);
  if (*static_cast<const uint32_t*>(start) != 0x464c457f || header->e_phnum == 0) return {};
  const auto* segments =
      reinterpret_cast<const Elf64_Phdr*>(static_cast<const char*>(start) + header->e_phoff);
  const bool in_first_page = header->e_phoff + header->e_phnum * sizeof *segments <= 4096;
  if (!in_first_page && !(is_readable(segments) && is_readable(segments + header->e_phnum - 1))) return {};
  return image_with(map, {segments, header->e_phnum});
}

const void* address_of(const char* symbol, const link_map& map, const loader::SymbolTable& symbols) {
  const Elf64_Sym* found =
      symbols.find(loader::SymbolName(symbol, nullptr, loader::SymbolName::Unversioned::newest));
  return found == nullptr ? nullptr : reinterpret_cast<const void*>(map.l_addr + found->st_value);
}

void take_missing(const link_map& map, const loader::SymbolTable& symbols, Functions& functions) {
  const auto take = [&]<class Function>(Function& function, const char* name) {
    if (function == nullptr)
      function = reinterpret_cast<Function>(const_cast<void*>(address_of(name, map, symbols)));
  };
  take(functions.dlopen, "dlopen");
  take(functions.dlmopen, "dlmopen");
  take(functions.dlsym, "dlsym");
  take(functions.dlvsym, "dlvsym");
  take(functions.dlclose, "dlclose");
  take(functions.dlerror, "dlerror");
}

// dlsym(RTLD_NEXT) cannot do this: we hook it. Threads that race here store the same values.
const Resolved& resolved() {
  if (g_is_resolved.load(std::memory_order_acquire)) return g_resolved;
  Resolved found;
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    const loader::SymbolTable symbols(image_of(*map));
    const auto defines = [&](const char* name) { return address_of(name, *map, symbols) != nullptr; };
    if (found.own != nullptr) take_missing(*map, symbols, found.next);
    if (map->l_ld == _DYNAMIC) found.own = map;
    if (found.own == nullptr && defines("torchguard_locked")) found.first = false;
    // libc from 2.34 on, libdl before; wrappers define neither of these.
    if (defines("gnu_get_libc_version") || defines("_dlfcn_hook")) {
      take_missing(*map, symbols, found.glibc);
      if (found.glibc.dlopen != nullptr && found.own == nullptr)
        found.next = found.glibc;  // we were not preloaded
    }
    if (found.own != nullptr && found.glibc.dlopen != nullptr) break;
  }
  if (found.glibc.dlopen == nullptr) found.glibc = found.next;
  g_resolved = found;
  g_is_resolved.store(true, std::memory_order_release);
  return g_resolved;
}

}  // namespace

const Functions& next_functions() { return resolved().next; }
const Functions& glibc_functions() { return resolved().glibc; }

const link_map* own_link_map() { return resolved().own; }
bool is_first_guard() { return resolved().first && resolved().own != nullptr; }

const r_debug& debug_state() {
  // A program that refers to _r_debug gets a copy of it. Old loaders go on with the copy and new ones
  // with the original, which DT_DEBUG points to. The one that is left behind stays at RT_ADD.
  for (const Elf64_Dyn* entry = _r_debug.r_map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    const auto* original = reinterpret_cast<const r_debug*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_DEBUG && original != nullptr && original->r_state == r_debug::RT_CONSISTENT)
      return *original;
  }
  return _r_debug;
}

// dl_iterate_phdr would give the headers too, but it takes a lock that a forked child can inherit held.
loader::Image image_of(const link_map& map) {
  if (map.l_ld == nullptr) return {};
  loader::Image image;
  if (&map == _r_debug.r_map) {
    image = image_with(map, {reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)});
  }
  if (image.segments().empty()) image = image_at(map, reinterpret_cast<const void*>(map.l_addr));
  Dl_info info{};
  if (image.segments().empty() && dladdr(map.l_ld, &info) != 0) image = image_at(map, info.dli_fbase);
  return image;
}

const void* address_in(const link_map& map, const char* symbol) {
  return address_of(symbol, map, loader::SymbolTable(image_of(map)));
}

bool is_readable(const void* address) {
  // The kernel reads the word to compare it. Every sandbox allows this call, and it never waits.
  constexpr int kUnlikely = 0x7e57ab1e;
  const int saved = errno;
  const uintptr_t word = reinterpret_cast<uintptr_t>(address) & ~uintptr_t{7};
  const timespec at_once{};
  const bool readable =
      word != 0 &&
      (syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, kUnlikely, &at_once) == 0 || errno != EFAULT);
  errno = saved;
  return readable;
}

}  // namespace torchguard::shim
