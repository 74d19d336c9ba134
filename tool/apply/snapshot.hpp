// Keeps files as they are, so that any installer's work on them can be taken back with no network.
//
// Installers replace files and do not write into them, so a hard link keeps the old one at no cost. A
// snapshot is a directory that goes through these states, and can be restored from each of them after a kill:
//
//   no list     it was not finished, so nothing else has changed yet
//   `before`    the work is under way; whatever differs from this list is its doing
//   `after`     the work is done; only what differs between the two lists is kept
//   `undoing`   that list, while it is being restored
#pragma once

#include "tool/launch/basics.hpp"

namespace torchguard::tool {

// What some work may change.
struct Footprint {
  Strings paths;   // each by itself, also if it is a directory; they need not exist
  Strings trees;   // patterns, with all that is below them
  Strings edited;  // files that are written in place, and so must be copied

  void add(const Footprint& more);
};

class Snapshot {
 public:
  explicit Snapshot(std::string directory) : directory_(std::move(directory)) {}

  bool exists() const;
  // All of these throw if a file cannot be written.
  void take(const Footprint& footprint) const;
  void seal() const;
  // The files that the work changed and that have changed again since it was sealed.
  Strings collisions() const;
  // Leaves all other files alone, and then removes the snapshot. Returns how many it put back or took away.
  size_t restore() const;
  void discard() const;

 private:
  std::string directory_;
};

// Makes a hard link, or across file systems a copy with the same times. A symbolic link is copied as one.
void link_or_copy(const std::string& from, const std::string& to);

// Removes a directory if it holds nothing but Python's compiled files.
void remove_if_unused(const std::string& directory);

}  // namespace torchguard::tool
