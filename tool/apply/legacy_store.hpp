// Reads an undo store of the legacy format, which earlier releases wrote, as a journal.
//
// That store is a directory `last`, or `pending` if its repair was cut short. Its lists are fields between
// NULs: `paths` and `trees` say what the repair might change, and `before` and `after` give each path's
// state, by size and time. `after` is called `undoing` once an undo has begun. The old files are in files/,
// each named for its place in `before`.
#pragma once

#include "tool/apply/journal.hpp"

namespace torchguard::tool {

inline const Strings kLegacyStoreNames = {"pending", "last"};  // the later first

struct LegacyStore {
  // Nothing if the directory holds none. `home` holds the store now. Throws BadInput.
  static std::optional<LegacyStore> read(const std::string& directory, const std::string& home);

  // Once the journal has the paths of this environment, gives its entries their states. A file that came into
  // a tree is the repair's only if a package of the repair lists it. Returns the files that the undo will
  // replace without knowing that the repair wrote them.
  Strings complete(const std::string& python);

  Journal journal;
  std::vector<std::pair<std::string, std::string>> recorded;  // the states before and after, by entry number
  std::vector<bool> is_listed;                                // whether `paths` has the entry, by its number
  bool is_finished = false;                                   // it has `after`
};

}  // namespace torchguard::tool
