#include "tool/staging/mirror.hpp"

#include <elf.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/files.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/staging/read_only.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargeFile = 1 << 20;
constexpr int64_t kHugeLibrary = 64 << 20;

bool is_within_any(const std::string& path, const Strings& directories) {
  return std::ranges::any_of(directories,
                             [&](const std::string& directory) { return base::is_within(path, directory); });
}

bool holds_any(const std::string& path, const Strings& directories) {
  return std::ranges::any_of(directories,
                             [&](const std::string& directory) { return base::is_within(directory, path); });
}

// A base environment of conda also holds the cache and the other environments.
bool is_of_conda_environment(const std::string& name) {
  return name != "pkgs" && name != "envs" && !name.starts_with('.');
}

bool is_of_a_venv(const std::string& name) {
  return base::includes(Strings{"bin", "etc", "include", "lib", "lib64", "share"}, name);
}

}  // namespace

Mirror::Stamp Mirror::Stamp::of(const std::string& path) {
  const auto status = base::link_status(path);
  if (!status) return {};
  if (S_ISDIR(status->st_mode)) return {.inode = 1, .is_directory = true};
  return {status->st_ino, status->st_size, status->st_mtim.tv_sec * 1'000'000'000 + status->st_mtim.tv_nsec};
}

Mirror::Mirror(std::string top, const std::string& python)
    : top_(std::move(top)), interpreter_(base::real_path(python)) {
  choose_directories(python);
  is_protected_ = !is_within_any(top_, copied_) && can_make_read_only(copied_);
  mirror_root(prefix_);
  if (!user_base_.empty()) mirror_root(base::real_path(user_base_));
}

// Adds those of the `sites` that are in it too.
void Mirror::add_root(const std::string& root, const Strings& sites) {
  const std::string real = base::real_path(root);
  roots_.push_back({root, real});
  roots_.push_back({real, real});
  for (const std::string& site : sites) {
    if (!base::is_within(site, root)) continue;
    base::add_once(sites_, real + site.substr(root.size()));
    base::add_once(sites_, base::real_path(site));
  }
}

void Mirror::choose_directories(const std::string& python) {
  const installs::Interpreter interpreter = interpreter_at(python);
  prefix_ = base::real_path(interpreter.prefix);
  add_root(interpreter.prefix, interpreter.site_directories());
  if (base::is_directory(interpreter.user_site)) {
    user_base_ = base::normal_path(interpreter.user_site + "/../../..");
    add_root(user_base_, interpreter.site_directories());
  }
  const bool is_conda = base::is_directory(prefix_ + "/conda-meta");
  const bool is_venv = base::exists(prefix_ + "/pyvenv.cfg");
  for (const std::string& name : base::list_directory(prefix_)) {
    const bool is_its = (is_conda && is_of_conda_environment(name)) || (is_venv && is_of_a_venv(name));
    if (is_its && Stamp::of(prefix_ + "/" + name).is_directory) copied_.push_back(prefix_ + "/" + name);
  }
  for (const std::string& site : sites_) {
    if (!is_within_any(site, copied_)) copied_.push_back(site);
  }
}

bool Mirror::is_copied(const std::string& path) const {
  return is_within_any(path, copied_) && !base::is_within(path, top_);
}

bool Mirror::is_in_a_root(const std::string& path) const {
  return std::ranges::any_of(roots_,
                             [&](const MirroredTree& root) { return base::is_within(path, root.real); });
}

std::string Mirror::into(const std::string& path) const {
  if (base::is_within(path, top_)) return path;
  for (const auto& [name, real] : roots_) {
    if (base::is_within(path, name)) return top_ + real + path.substr(name.size());
  }
  return path;
}

void Mirror::mirror_root(const std::string& root) {
  if (paths_.contains(root)) return;
  detach(root);
  fs::create_directories(top_ + base::directory_name(root));
  fs::remove(top_ + root);  // a link, if it lies in another root
  mirror(root);
}

void Mirror::mirror(const std::string& path) {
  const Stamp original = Stamp::of(path);
  const std::string copy = top_ + path;
  if (original.inode == 0 || Stamp::of(copy).inode != 0) return;
  const bool is_root = std::ranges::count(roots_, path, &MirroredTree::real) > 0;
  const bool is_entered = original.is_directory && (is_root || is_copied(path) || holds_any(path, copied_) ||
                                                    path == prefix_ + "/bin");
  if (is_entered) {
    check_for_interruption();
    fs::create_directory(copy);
  } else if (original.is_directory) {
    fs::create_symlink(path, copy);
  } else if (!base::link_target(path).empty()) {
    mirror_link(path);
  } else {
    copy_file(path, path);
  }
  // After a reset, the original is still compared with what was first copied.
  paths_.try_emplace(path, StampPair{original}).first->second.copy = Stamp::of(copy);
  if (!is_entered) return;
  for (const std::string& name : base::list_directory(path)) mirror(base::join_path(path, name));
}

void Mirror::mirror_link(const std::string& path) {
  const std::string target = base::link_target(path), real = base::real_path(path), copy = top_ + path;
  const bool is_of_packages = is_within_any(path, sites_) || holds_any(path, sites_);
  if (!target.starts_with('/') &&
      is_in_a_root(base::normal_path(base::directory_name(path) + "/" + target))) {
    fs::create_symlink(target, copy);
    return;
  }
  // A package or a site that lies elsewhere is a part of the environment all the same.
  if (is_of_packages && base::is_directory(real) && !is_in_a_root(real) && !base::is_within(top_, real) &&
      !base::is_within(path, real)) {
    roots_.push_back({real, real});
    copied_.push_back(real);
    base::add_once(sites_, real);
    mirror_root(real);
  }
  if (is_in_a_root(real)) {
    fs::create_symlink(top_ + real, copy);
  } else if (is_of_packages && !base::is_directory(real)) {
    copy_file(real, path);
  } else {
    fs::create_symlink(path, copy);
  }
}

// A console script names its interpreter, so its copy must name the copy's. Returns whether it was one.
bool Mirror::copy_script(const std::string& source, const std::string& path) const {
  if (!base::directory_name(path).ends_with("/bin")) return false;
  const std::string start = base::read_file(source, 512).value_or("");
  if (!start.starts_with("#!")) return false;
  const std::string copy = top_ + path;
  for (const MirroredTree& root : roots_) {
    const std::string python = root.name + "/bin/python";
    if (!base::contains(start, python)) continue;
    const std::string text = base::replace_all(base::read_file(source).value_or(""), python, into(python));
    if (!(std::ofstream(copy) << text << std::flush))
      throw BadInput("cannot write " + copy + ": " + base::error_text(errno));
    fs::permissions(copy, fs::status(source).permissions());
    return true;
  }
  return false;
}

// A write could go through a link to an unprotected file, so of those only the largest libraries are linked.
bool Mirror::is_too_large_to_copy(const std::string& source, const std::string& path, int64_t size) const {
  const bool is_safe_to_link = is_protected_ && source == path;
  if (is_safe_to_link) return size > kLargeFile;
  return size > kHugeLibrary && base::read_file(source, SELFMAG) == ELFMAG;
}

// Puts `source`, or a link to it, in the copy at the place of the original's `path`.
void Mirror::copy_file(const std::string& source, const std::string& path) const {
  const std::string copy = top_ + path;
  const auto status = base::status(source);
  if (!status || !S_ISREG(status->st_mode) || access(source.c_str(), R_OK) != 0) {
    fs::create_symlink(source, copy);
    return;
  }
  if (copy_script(source, path)) return;
  // A file that was fetched lies in our own scratch directory, so a hard link to it is safe.
  const bool is_fetched = base::is_within(source, base::directory_name(top_));
  const bool is_wanted = is_fetched || is_copied(path) || base::directory_name(path) == prefix_;
  const bool is_too_large = is_too_large_to_copy(source, path, status->st_size);
  // Python finds its prefix from its real path, so it cannot be a symbolic link.
  const bool is_interpreter = path == interpreter_;
  if (is_fetched && is_too_large) {
    fs::create_hard_link(source, copy);
  } else if (!is_interpreter && (!is_wanted || is_too_large)) {
    fs::create_symlink(source, copy);
  } else {
    fs::copy_file(source, copy);
    fs::last_write_time(copy, fs::last_write_time(source));  // or its compiled form would be stale
  }
}

// Nothing may be written through a link to one of the original's directories. So each such link above this
// path becomes a real directory, with a link for each of its entries.
void Mirror::detach(const std::string& path) const {
  const Strings above = base::ancestors(path);
  for (auto directory = above.rbegin(); directory != above.rend(); ++directory) {
    const std::string copy = top_ + *directory;
    if (base::link_target(copy).empty() || base::is_within(base::real_path(copy), top_)) continue;
    fs::remove(copy);
    fs::create_directory(copy);
    for (const std::string& name : base::list_directory(*directory))
      fs::create_symlink(base::join_path(*directory, name), copy + "/" + name);
  }
}

Edits Mirror::out_of(const Edits& edits) const {
  Edits original;
  base::KnownLinks known;
  for (const auto& [path, edit] : edits) {
    const std::string real =
        out_of(base::real_path(base::directory_name(path), &known)) + "/" + base::base_name(path);
    if (edit.kind != Edit::Kind::remove || !original.contains(real)) original[real] = edit;
  }
  return original;
}

void Mirror::clear_path(const std::string& path) const {
  detach(path);
  remove_compiled_forms(top_ + path);
  unlink((top_ + path).c_str());
}

void Mirror::remove_emptied_directories(const std::string& path) const {
  for (const std::string& directory : base::ancestors(path)) {
    if (base::exists(top_ + directory) && !holds_any(directory, copied_)) remove_if_empty(top_ + directory);
    if (base::exists(top_ + directory)) break;
  }
}

void Mirror::make_path(const std::string& path, const Edit& edit) const {
  fs::create_directories(top_ + base::directory_name(path));
  if (edit.kind == Edit::Kind::copy) copy_file(edit.value, path);
  if (edit.kind == Edit::Kind::link) fs::create_symlink(into(edit.value), top_ + path);
  if (edit.kind == Edit::Kind::text) std::ofstream(top_ + path) << edit.value;
}

void Mirror::put(const Edits& edits) {
  for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit) {
    const std::string& path = edit->first;
    if (!is_in_a_root(path)) continue;
    clear_path(path);
    if (edit->second.kind == Edit::Kind::remove) remove_emptied_directories(path);
  }
  for (const auto& [path, edit] : edits) {
    if (is_in_a_root(path) && edit.kind != Edit::Kind::remove) make_path(path, edit);
  }
}

void Mirror::remove_what_was_written(const std::string& directory) {
  for (const std::string& name : base::list_directory(top_ + directory)) {
    const std::string path = base::join_path(directory, name);
    const auto known = paths_.find(path);
    const Stamp now = Stamp::of(top_ + path);
    if (name == "__pycache__" && now.is_directory) continue;  // its files go with their sources
    if (known == paths_.end() || known->second.copy != now) {
      remove_compiled_forms(top_ + path);
      fs::remove_all(top_ + path);
    } else if (now.is_directory) {
      remove_what_was_written(path);
    }
  }
}

void Mirror::reset() {
  for (const MirroredTree& root : roots_) remove_what_was_written(root.real);
  Strings missing;
  for (const auto& [path, copied] : paths_) {
    if (!base::contains(path, "/__pycache__") && Stamp::of(top_ + path).inode == 0) missing.push_back(path);
  }
  for (const std::string& path : missing) mirror(path);
}

std::function<void()> Mirror::protection(const Strings& more) const {
  if (!is_protected_) return {};
  return [directories = copied_ + more] {
    if (!make_read_only(directories)) _exit(126);
  };
}

Strings Mirror::changed_in_original() const {
  Strings changed;
  for (const auto& [path, copied] : paths_) {
    if (!is_copied(path) || base::contains(path, "/__pycache__")) continue;
    if (Stamp::of(path) != copied.original) changed.push_back(path);
    if (!copied.original.is_directory) continue;
    for (const std::string& name : base::list_directory(path)) {
      if (name != "__pycache__" && !paths_.contains(path + "/" + name)) changed.push_back(path + "/" + name);
    }
  }
  return changed;
}

}  // namespace torchguard::tool
