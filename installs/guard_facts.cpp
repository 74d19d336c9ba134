#include "installs/guard_facts.hpp"

#include <atomic>

#include "installs/toml_values.hpp"

namespace torchguard::installs {

// This avoids an ordinary static, which has a destructor, and a lock that could be held when the process
// forks.
const GuardFacts& guard_facts() {
  static constinit std::atomic<const GuardFacts*> known = nullptr;
  if (const GuardFacts* facts = known) return *facts;
  constexpr EmbeddedFile kFiles[] = {
#include "installs/guard_table.inc"
  };
  const toml::table root = parse_embedded(kFiles[0]);
  const TomlValue table = root["guard"];
  const auto* facts = new GuardFacts{texts_of(table["never_moved"]), texts_of(table["torch"]),
                                     texts_of(table["torch_homes"]), texts_of(table["lib_homes"]),
                                     texts_of(table["torch_cores"]), texts_of(table["retried"]),
                                     texts_of(table["retried_for"]), texts_of(table["variables"])};
  if (const GuardFacts* first = nullptr; !known.compare_exchange_strong(first, facts)) delete facts;
  return *known;
}

}  // namespace torchguard::installs
