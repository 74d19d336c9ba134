#include "tool/process/takeovers.hpp"

#include "tool/common/demangle.hpp"

namespace torchguard::tool {
namespace {

using SymbolDefinition = LinkMap::SymbolDefinition;

bool is_writable(const SymbolDefinition& definition) {
  const Elf64_Sym& symbol = *definition.symbol;
  if (ELF64_ST_TYPE(symbol.st_info) == STT_TLS) return true;
  bool writable = false;
  for (const Elf64_Phdr& segment : definition.library->file->image().segments()) {
    if (symbol.st_value - segment.p_vaddr >= segment.p_memsz) continue;
    if (segment.p_type == PT_GNU_RELRO) return false;
    writable = writable || (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0);
  }
  return writable;
}

// An object with a constructor starts as zeros, and its library registers a destructor for it.
bool may_be_constructed(const SymbolDefinition& definition) {
  const loader::LibraryFile& file = *definition.library->file;
  const Elf64_Sym& symbol = *definition.symbol;
  return ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && file.image().bytes(symbol.st_value, 1).empty() &&
         file.refers_to("__cxa_atexit");
}

bool has_binding(const Elf64_Sym& symbol, int binding) { return ELF64_ST_BIND(symbol.st_info) == binding; }

// The indexes of the symbols that a file's relocations name, once each, without those that cannot be taken
// over.
std::vector<size_t> interposable_references(const loader::LibraryFile& file) {
  const loader::Relocations relocations(file.image());
  std::vector<size_t> indexes;
  std::vector<bool> seen;
  for (size_t i = 0; i < relocations.size(); ++i) {
    const size_t index = ELF64_R_SYM(relocations[i].r_info);
    const Elf64_Sym* symbol = file.symbols().at(index);
    if (index == 0 || symbol == nullptr) continue;
    if (index >= seen.size()) seen.resize(index + 1);
    if (seen[index]) continue;
    seen[index] = true;
    const bool is_defined = symbol->st_shndx != SHN_UNDEF;
    if (has_binding(*symbol, STB_LOCAL) || ELF64_ST_VISIBILITY(symbol->st_other) != STV_DEFAULT ||
        (is_defined && has_binding(*symbol, STB_WEAK)))
      continue;
    indexes.push_back(index);
  }
  return indexes;
}

// The compiler makes a symbol unique for every static of an inline function or template, and merging them
// is what it is for. It matters only for state that is shared across loads, and for std:: only in a runtime.
bool is_ordinary_merge(std::string_view name, const SymbolDefinition& bound, const SymbolDefinition& own) {
  if (name.starts_with("_ZTI") || name.starts_with("_ZTS") || name.starts_with("_ZGV"))
    return true;  // type data, guards
  if (!has_binding(*own.symbol, STB_GNU_UNIQUE)) return false;
  return !is_writable(own) || (bound.library->load != nullptr && bound.library->load == own.library->load) ||
         (demangle(name).starts_with("std::") &&
          !own.library->file->defines(loader::SymbolName("__cxa_throw")));
}

Takeover::Kind takeover_kind_of(const SymbolDefinition& definition) {
  if (!is_writable(definition)) return Takeover::Kind::code;
  if (has_binding(*definition.symbol, STB_GNU_UNIQUE)) return Takeover::Kind::unique;
  return Takeover::Kind::variable;
}

class TakeoverSearch {
 public:
  explicit TakeoverSearch(LinkMap& map) : map_(map) {}

  void add_references_of(const LinkMap::LoadedLibrary& user) {
    const loader::SymbolTable& table = user.file->symbols();
    for (const size_t index : interposable_references(*user.file)) {
      const char* text = table.string(table.at(index)->st_name);
      const loader::SymbolName name(text, table.version_of(index));
      SymbolDefinition bound = LinkMap::first_definition(*user.scope, name);
      if (bound.library == nullptr) continue;
      if (has_binding(*bound.symbol, STB_GNU_UNIQUE)) bound = unique_.try_emplace(text, bound).first->second;
      if (bound.library != &user) add(user, text, bound, LinkMap::first_definition(map_.closure(user), name));
    }
    user.file->release_pages();
  }

  std::vector<Takeover> found;

 private:
  // `bound` is the definition that the reference went to, and `own` the first among the user's dependencies.
  void add(const LinkMap::LoadedLibrary& user, std::string_view name, const SymbolDefinition& bound,
           const SymbolDefinition& own) {
    // The linker's own marks, such as _end, have no type or no size.
    if (own.library == nullptr || own.library == bound.library || has_binding(*own.symbol, STB_WEAK) ||
        own.symbol->st_size == 0 || is_ordinary_merge(name, bound, own))
      return;
    // A program holds copies of its libraries' variables.
    if (bound.library->role == trace::Role::program && ELF64_ST_TYPE(own.symbol->st_info) == STT_OBJECT)
      return;
    const auto [entry, is_new] = pairs_.try_emplace({bound.library, own.library}, found.size());
    if (is_new) found.push_back({bound.library, own.library});
    Takeover& takeover = found[entry->second];
    base::add_once(takeover.users, &user);
    const Takeover::Kind kind = takeover_kind_of(own);
    takeover.symbols[name] = kind;
    if (kind == Takeover::Kind::variable && &user == own.library && may_be_constructed(own) &&
        may_be_constructed(bound))
      takeover.constructed_twice.emplace_back(name);
  }

  LinkMap& map_;
  std::unordered_map<std::string_view, SymbolDefinition> unique_;
  std::map<std::pair<const void*, const void*>, size_t> pairs_;
};

}  // namespace

Strings Takeover::symbols_of(Kind kind) const {
  Strings names;
  for (const auto& [name, its_kind] : symbols) {
    if (its_kind == kind) names.emplace_back(name);
  }
  return names;
}

std::vector<Takeover> takeovers_in(LinkMap& map) {
  TakeoverSearch search(map);
  for (const LinkMap::LoadedLibrary* user : map.libraries()) search.add_references_of(*user);
  std::ranges::stable_sort(
      search.found, [](const Takeover& a, const Takeover& b) { return a.symbols.size() > b.symbols.size(); });
  return std::move(search.found);
}

}  // namespace torchguard::tool
