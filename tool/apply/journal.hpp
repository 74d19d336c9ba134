// The one way in which files of the user's are changed, and changed back.
//
// Before anything is written, a journal lists each path that will change, with what is there and what will
// be, and keeps the old files. Then each new file is made beside its place, and only when all are on the disk
// do they get their names. So after a kill at any point, each path holds its old or its new content. An undo
// goes by that content alone, and can itself be killed and run again.
//
// It is a directory:
//
//   journal     the list; until it is there, nothing else has changed
//   files/N     the old files, as hard links where that is allowed
//   done        all edits were made, and no undo has begun
#pragma once

#include <sys/types.h>

#include <functional>

#include "tool/apply/edits.hpp"

namespace torchguard::tool {

// What is at a path.
struct PathState {
  enum class Kind : char { absent = '-', directory = 'd', file = 'f', link = 'l', other = '?' };

  static PathState of(const std::string& path);

  Kind kind = Kind::absent;
  std::string content{};  // a file's digest, or a link's target

  bool is_directory() const { return kind == Kind::directory; }
  bool is_file_or_link() const { return kind == Kind::file || kind == Kind::link; }
  bool operator==(const PathState&) const = default;
};

struct JournalEntry {
  std::string path;
  PathState before;
  PathState after;
  bool is_cache = false;
  size_t number = 0;  // of its kept file
  // Of a directory that is removed.
  mode_t mode = 0;
  uid_t owner = 0;
  gid_t group = 0;
};

struct Journal {
  std::string directory;
  std::string home;                   // the environment, as it was named then
  std::string project;                // the project whose files it changes too, or ""
  Strings earlier_records;            // the names of the records of the packages that were installed then
  std::vector<JournalEntry> entries;  // by path

  // All of these throw BadInput if a file cannot be read or written.

  // Fills in the entries, keeps the old files, and writes the list. Nothing else is changed.
  void begin(const Edits& edits);
  void write() const;
  // Nothing if the directory has no list.
  static std::optional<Journal> read(const std::string& directory);

  // `edits` must be the ones that it began with.
  void apply(const Edits& edits) const;
  bool is_done() const;

  // The paths that hold neither their old nor their new content.
  Strings changed_since() const;
  // Those whose kept file is needed, and is gone or has changed.
  Strings lost_files() const;
  // Whether every path is as it was before.
  bool has_changed_nothing() const;

  // Undoes the edits and discards the journal. The caller must first see that changed_since() and
  // lost_files() are empty. Returns how many files it changed.
  size_t take_back() const;
  void discard() const;

  std::string kept_file(const JournalEntry& entry) const;
};

// Makes edits that will not be undone later, all or none. If `check` throws, they are taken back.
void apply_edits(const Edits& edits, const std::function<void()>& check);

}  // namespace torchguard::tool
