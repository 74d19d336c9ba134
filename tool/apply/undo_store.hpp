// The journals of an environment, as a stack: .torchguard-repair/1, /2 and so on. It is in the environment,
// so that old files can be kept as hard links, and so that it goes along when the environment is copied or
// moved. If only the user's own packages can be changed, it is beside those.
#pragma once

#include "base/files.hpp"
#include "tool/apply/journal.hpp"

namespace torchguard::tool {

class UndoStore {
 public:
  // Locks the environment. Throws BadInput if another process holds the lock for longer than the wait.
  UndoStore(const std::string& python, int seconds_to_wait);
  UndoStore(const UndoStore&) = delete;
  UndoStore& operator=(const UndoStore&) = delete;
  ~UndoStore();

  const std::string& directory() const { return directory_; }

  // The journal of these edits, on top of the others. Throws BadInput, with nothing changed.
  Journal begin(const Edits& edits, const std::string& project) const;

  // Whether the latest was stopped halfway, and an undo would make the environment whole.
  bool was_cut_short() const;

  struct Undone {
    size_t files = 0;
    Strings packages;  // such as "ops 1.1 -> 1.0"
    Strings notes;
    bool has_more = false;
  };
  // Takes back the latest, if there is one. Throws BadInput, with nothing changed.
  std::optional<Undone> undo() const;

 private:
  struct LatestJournal {
    Journal journal;            // with the paths of this environment
    Strings left_out{};         // paths that belong to the environment which this one is a copy of
    Strings unverified{};       // files whose new content was never written down
    bool is_converted = false;  // from the legacy format
    bool is_done = false;
    Strings edited{};  // outside the environment, since the work was cut short
  };

  Strings journal_directories() const;
  std::optional<LatestJournal> latest() const;
  std::string objection_to_undo(const LatestJournal& latest) const;

  std::string python_;
  std::string directory_;
  base::Descriptor lock_;
};

}  // namespace torchguard::tool
