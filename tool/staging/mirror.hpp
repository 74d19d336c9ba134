// A copy of an environment's files, each at the path of its original below a scratch directory, `top`.
//
// A write in the copy must not reach the original. So directories are real, and files are copied. Only large
// files are symbolic links, since a CUDA stack has gigabytes of them. Where the kernel allows it, the
// original is read-only to whatever runs in the copy, which covers those links and any absolute path. Where
// it does not, all is copied but the very largest libraries.
#pragma once

#include <functional>

#include "tool/apply/edits.hpp"

namespace torchguard::tool {

class Mirror {
 public:
  // `top` is an empty directory. Throws if it has no room.
  Mirror(std::string top, const std::string& python);

  // The path in the copy for a path of the original. A path that is not in the environment stays as it is.
  std::string into(const std::string& path) const;
  // Turns each path of the copy in a text back into the original's.
  std::string out_of(const std::string& text) const { return base::replace_all(text, top_, ""); }
  const std::string& top() const { return top_; }
  // The copy of the user's own base directory, if the interpreter uses one.
  std::string user_base() const { return user_base_.empty() ? "" : into(user_base_); }

  // Edits of paths in the copy, as edits of the original.
  Edits out_of(const Edits& edits) const;
  // Makes edits of the original in the copy. Those of other paths are left out.
  void put(const Edits& edits);
  // Takes back whatever has been written in the copy since it was made.
  void reset();

  // For ChildSpec::before_exec: makes the original read-only, and the directories in `more` too.
  std::function<void()> protection(const Strings& more = {}) const;
  // The paths of the original that are no longer as they were copied, but for Python's compiled files.
  Strings changed_in_original() const;

 private:
  // Enough of a file's status to tell whether it has changed.
  struct Stamp {
    static Stamp of(const std::string& path);

    uint64_t inode = 0;  // 0 if nothing is there
    int64_t size = 0;
    int64_t modified = 0;
    bool is_directory = false;
    bool operator==(const Stamp&) const = default;
  };
  struct StampPair {
    Stamp original;
    Stamp copy;
  };
  // A directory tree that is mirrored. One that is reached through a link has an entry for each spelling.
  struct MirroredTree {
    std::string name;
    std::string real;
  };

  void choose_directories(const std::string& python);
  void add_root(const std::string& root, const Strings& sites);
  bool is_copied(const std::string& path) const;
  bool is_in_a_root(const std::string& path) const;
  void mirror_root(const std::string& root);
  void mirror(const std::string& path);
  void mirror_link(const std::string& path);
  void copy_file(const std::string& source, const std::string& path) const;
  bool copy_script(const std::string& source, const std::string& path) const;
  bool is_too_large_to_copy(const std::string& source, const std::string& path, int64_t size) const;
  void detach(const std::string& path) const;
  void clear_path(const std::string& path) const;
  void remove_emptied_directories(const std::string& path) const;
  void make_path(const std::string& path, const Edit& edit) const;
  void remove_what_was_written(const std::string& directory);

  std::string top_;
  std::string interpreter_;  // its real path
  std::string prefix_;       // its real path
  std::string user_base_;
  std::vector<MirroredTree> roots_;
  Strings sites_;
  Strings copied_;  // the directories whose files are copied; all else is linked
  bool is_protected_ = false;
  std::map<std::string, StampPair> paths_;  // by the original's
};

}  // namespace torchguard::tool
