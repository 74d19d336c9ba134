#include "tool/apply/snapshot.hpp"

#include <fmt/format.h>
#include <unistd.h>
#include <filesystem>
#include <fstream>
#include <map>
#include "base/files.hpp"
#include "base/paths.hpp"

namespace torchguard::tool {
namespace {

namespace fs = std::filesystem;

// A copy of the whole environment, as in an image, keeps the part of a state that is before the "|".
using States = std::map<std::string, std::string>;
constexpr const char* kDirectory = "directory";

std::string state_of(const std::string& path) {
  const auto status = base::link_status(path);
  if (!status) return "";
  if (S_ISDIR(status->st_mode)) return kDirectory;
  if (S_ISLNK(status->st_mode)) return "link " + base::hex(base::link_target(path));
  return fmt::format("{} {}|{} {}", status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                     status->st_ino);
}

std::string lasting_part(const std::string& state) { return state.substr(0, state.find('|')); }

States states_in(const Footprint& footprint, const std::string& snapshot) {
  States states;
  Strings pending;
  for (const std::string& tree : footprint.trees) pending = pending + base::expand_glob(tree);
  while (!pending.empty()) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    if (path == base::directory_name(snapshot) || (states[path] = state_of(path)) != kDirectory) continue;
    for (const std::string& name : base::list_directory(path)) pending.push_back(path + "/" + name);
  }
  for (const std::string& path : footprint.paths + footprint.edited) states[path] = state_of(path);
  std::erase_if(states, [](const auto& entry) { return entry.second.empty(); });
  return states;
}

Strings changed_between(const States& before, const States& after) {
  States both = before;
  both.insert(after.begin(), after.end());
  Strings paths;
  for (const auto& [path, state] : both) {
    if (base::value_of(before, path) != base::value_of(after, path)) paths.push_back(path);
  }
  return paths;
}

// It is whole on the disk before it has its name.
void write_fields(const std::string& file, const Strings& fields) {
  const std::string draft = file + ".new";
  if (!(std::ofstream(draft) << base::join(fields, base::kNul) << std::flush))
    throw BadInput("cannot write " + draft + ": " + base::error_text(errno));
  fsync(base::open_for_reading(draft).get());
  fs::rename(draft, file);
}

Strings read_fields(const std::string& file) {
  const std::optional<std::string> text = base::read_file(file, SIZE_MAX);
  if (!text) throw BadInput("cannot read " + file + ": " + base::error_text(errno));
  return base::split(*text, base::kNul);
}

void write_states(const std::string& file, const States& states) {
  Strings fields;
  for (const auto& [path, state] : states) fields.insert(fields.end(), {path, state});
  write_fields(file, fields);
}

States read_states(const std::string& file) {
  const Strings fields = read_fields(file);
  States states;
  for (size_t i = 0; i + 1 < fields.size(); i += 2) states[fields[i]] = fields[i + 1];
  return states;
}

// Each kept file is named for its place in the first list.
std::map<std::string, std::string> kept_files(const States& before, const std::string& snapshot) {
  std::map<std::string, std::string> kept;
  for (const auto& [path, state] : before)
    kept.emplace(path, fmt::format("{}/files/{}", snapshot, kept.size()));
  return kept;
}

States states_now(const std::string& snapshot) {
  return states_in({read_fields(snapshot + "/paths"), read_fields(snapshot + "/trees")}, snapshot);
}

void copy_with_times(const std::string& from, const std::string& to) {
  fs::copy_file(from, to);
  fs::last_write_time(to, fs::last_write_time(from));
}

}  // namespace

void Footprint::add(const Footprint& more) {
  *this = {paths + more.paths, trees + more.trees, edited + more.edited};
}

void link_or_copy(const std::string& from, const std::string& to) {
  if (fs::is_symlink(from)) return fs::copy_symlink(from, to);
  if (link(from.c_str(), to.c_str()) != 0) copy_with_times(from, to);
}

void remove_if_unused(const std::string& directory) {
  if (fs::is_symlink(directory)) return;
  if (base::list_directory(directory) == Strings{"__pycache__"}) fs::remove_all(directory + "/__pycache__");
  rmdir(directory.c_str());
}

bool Snapshot::exists() const { return base::exists(directory_ + "/before"); }

void Snapshot::take(const Footprint& footprint) const {
  discard();
  fs::create_directories(directory_ + "/files");
  States before = states_in(footprint, directory_);
  for (const auto& [path, kept] : kept_files(before, directory_)) {
    if (before[path] == kDirectory) continue;
    base::includes(footprint.edited, path) ? copy_with_times(path, kept) : link_or_copy(path, kept);
    before[path] = state_of(path);  // on an overlay, a link makes it another file
  }
  write_fields(directory_ + "/paths", footprint.paths + footprint.edited);
  write_fields(directory_ + "/trees", footprint.trees);
  write_states(directory_ + "/before", before);
}

void Snapshot::seal() const {
  const States before = read_states(directory_ + "/before"), after = states_now(directory_);
  write_states(directory_ + "/after", after);
  for (const auto& [path, kept] : kept_files(before, directory_)) {
    if (before.at(path) == base::value_of(after, path)) fs::remove(kept);
  }
}

Strings Snapshot::collisions() const {
  if (!base::exists(directory_ + "/after")) return {};
  const States after = read_states(directory_ + "/after");
  Strings paths = changed_between(read_states(directory_ + "/before"), after);
  std::erase_if(paths, [&](const std::string& path) {
    return base::contains(path, "/__pycache__") || state_of(path) == kDirectory ||
           lasting_part(state_of(path)) == lasting_part(base::value_of(after, path));
  });
  return paths;
}

size_t Snapshot::restore() const {
  const States before = read_states(directory_ + "/before");
  if (base::exists(directory_ + "/after")) fs::rename(directory_ + "/after", directory_ + "/undoing");
  const bool was_sealed = base::exists(directory_ + "/undoing");
  const Strings changed =
      changed_between(before, was_sealed ? read_states(directory_ + "/undoing") : states_now(directory_));
  for (auto path = changed.rbegin(); path != changed.rend(); ++path) {
    if (state_of(*path) == kDirectory) {
      if (base::value_of(before, *path) != kDirectory) remove_if_unused(*path);
    } else if (base::link_status(*path)) {
      fs::remove(*path);
    }
  }
  const auto kept = kept_files(before, directory_);
  for (const std::string& path : changed) {
    if (!before.contains(path)) continue;
    fs::create_directories(before.at(path) == kDirectory ? path : base::directory_name(path));
    if (before.at(path) != kDirectory) link_or_copy(kept.at(path), path);
  }
  discard();
  return changed.size();
}

void Snapshot::discard() const {
  fs::remove(directory_ + "/before");
  fs::remove_all(directory_);
}

}  // namespace torchguard::tool
