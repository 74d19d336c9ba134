// A copy of an environment's files, each at the path of its original behind a scratch directory.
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

  // The same in the copy. A path that is not in the environment stays as it is.
  std::string into(const std::string& path) const;
  // And back, for any text.
  std::string out_of(const std::string& text) const { return base::replace_all(text, top_, ""); }
  const std::string& top() const { return top_; }
  // The copy of the user's own base directory, if the interpreter uses one.
  std::string user_base() const { return user_base_.empty() ? "" : into(user_base_); }

  // Edits of paths in the copy, as edits of the original.
  Edits out_of(const Edits& edits) const;
  // Makes edits of the original in the copy. Those of other paths are left out.
  void put(const Edits& edits);
  // Makes it the copy that it was, whatever has been written since.
  void reset();

  // For ChildSpec::before_exec. `more` are protected too.
  std::function<void()> protection(const Strings& more = {}) const;
  // The paths of the original that are no longer as they were copied, but for Python's compiled files.
  Strings changed_in_original() const;

 private:
  struct Stamp {
    static Stamp of(const std::string& path);

    uint64_t inode = 0;  // 0 if nothing is there
    int64_t size = 0;
    int64_t modified = 0;
    bool is_directory = false;
    bool operator==(const Stamp&) const = default;
  };
  struct Copied {
    Stamp original;
    Stamp copy;
  };

  void choose_directories(const std::string& python);
  bool is_copied(const std::string& path) const;
  bool is_in_a_root(const std::string& path) const;
  void mirror_root(const std::string& root);
  void mirror(const std::string& path);
  void mirror_link(const std::string& path);
  void copy_file(const std::string& source, const std::string& path) const;
  void detach(const std::string& path) const;
  void remove_what_was_written(const std::string& directory);

  std::string top_;
  std::string interpreter_;  // its real path
  std::string prefix_;       // the same
  std::string user_base_;
  std::vector<std::pair<std::string, std::string>> names_;  // of each root, and its real path
  Strings sites_;
  Strings copied_;  // the directories whose files are copied; all else is linked
  bool is_protected_ = false;
  std::map<std::string, Copied> paths_;  // by the original's
};

}  // namespace torchguard::tool
