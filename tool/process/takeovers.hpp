// A takeover is symbol interposition: a reference was bound to another library than the first of its user's
// own dependencies that defines the symbol. Healthy processes have several, so one is never a fault by
// itself.
//
// Definitions that are meant to be merged are left out. A unique symbol has one definition in
// the whole process, whatever the scopes: the first that anyone was bound to.
#pragma once

#include "tool/process/link_map.hpp"

namespace torchguard::tool {

// All the symbols that one library took over from another.
struct Takeover {
  enum class Kind { code, variable, unique };  // constants count as code

  const LinkMap::LoadedLibrary* provider = nullptr;
  const LinkMap::LoadedLibrary* displaced = nullptr;
  LinkMap::Libraries users;
  std::map<std::string_view, Kind> symbols;
  Strings constructed_twice;  // variables that both libraries may construct, and so destroy

  Strings symbols_of(Kind kind) const;
};

// The largest first.
std::vector<Takeover> takeovers_in(LinkMap& map);

}  // namespace torchguard::tool
