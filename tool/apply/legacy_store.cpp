#include "tool/apply/legacy_store.hpp"

#include <fmt/format.h>

#include <set>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/conda.hpp"
#include "installs/site.hpp"
#include "tool/apply/later_installs.hpp"

namespace torchguard::tool {
namespace {

using RecordedStates = std::map<std::string, std::string>;

Strings read_fields(const std::string& file) {
  const std::optional<std::string> text = base::read_file(file, SIZE_MAX);
  if (!text) throw BadInput("cannot read " + file + ": " + base::error_text(errno));
  return base::split(*text, base::kNul);
}

RecordedStates read_states(const std::string& file) {
  const Strings fields = read_fields(file);
  RecordedStates states;
  for (size_t i = 0; i + 1 < fields.size(); i += 2) states[fields[i]] = fields[i + 1];
  return states;
}

// What follows a "|" in a state does not survive a copy.
bool has_state(const std::string& path, const std::string& recorded) {
  const auto status = base::link_status(path);
  if (!status) return recorded.empty();
  if (S_ISDIR(status->st_mode)) return recorded == "directory";
  if (S_ISLNK(status->st_mode)) return recorded == "link " + base::hex(base::link_target(path));
  return recorded.starts_with(fmt::format("{} {}|", status->st_size, status->st_mtim.tv_sec));
}

// The store does not say where the environment was, so that is inferred from its paths.
std::string home_among(const Strings& paths, const std::string& present) {
  if (std::ranges::any_of(paths, [&](const std::string& path) { return base::is_within(path, present); }))
    return present;
  for (const char* part : {"/local/lib/python3", "/lib/python3", "/lib64/python3", "/conda-meta"}) {
    for (const std::string& path : paths) {
      if (const size_t at = path.rfind(part); at != std::string::npos) return path.substr(0, at);
    }
  }
  return present;
}

// The absolute paths of a package's record and of the files that it lists.
Strings files_of_record(const std::string& record) {
  const std::optional<installs::Package> conda = installs::conda_package_of(record);
  if (!conda)
    return installs::recorded_paths({.home = base::directory_name(record), .metadata = record}) +
           files_below(record);
  Strings files = installs::read_conda_record(*conda).files + files_below(record);
  for (std::string& file : files) file = base::join_path(conda->home, file);
  return files;
}

// The records that are new or changed, with the files that they list and the directories above those.
std::set<std::string> files_of_new_packages(const std::string& python, const Strings& earlier_records) {
  std::set<std::string> files;
  for (const std::string& record : record_paths(python)) {
    if (base::includes(earlier_records, base::base_name(record))) continue;
    for (const std::string& path : files_of_record(record)) {
      const Strings above = base::ancestors(path);
      files.insert(path);
      files.insert(above.begin(), above.end());
    }
  }
  return files;
}

// It stands for a file whose content is not known, and equals no real one.
const PathState kUnknownFile{PathState::Kind::file, "unknown"};

PathState state_of_recorded(const std::string& recorded, const Strings& places) {
  if (recorded.empty()) return {};
  if (recorded == "directory") return {PathState::Kind::directory};
  const auto place =
      std::ranges::find_if(places, [&](const std::string& path) { return has_state(path, recorded); });
  return place == places.end() ? kUnknownFile : PathState::of(*place);
}

// A repair that was cut short has no list `after`, so anything in its trees may be its work.
void add_files_of_trees(const Strings& trees, std::set<std::string>& paths) {
  for (const std::string& tree : trees) {
    for (const std::string& top : base::expand_glob(tree)) {
      for (const std::string& file : files_below(top)) paths.insert({file, base::directory_name(file)});
    }
  }
}

// The names of the records that are older than the store.
Strings records_older_than(const std::string& store, const std::string& python) {
  const auto begun = base::status(store + "/before");
  Strings names;
  for (const std::string& record : record_paths(python)) {
    const auto status = base::status(base::is_directory(record) ? record + "/RECORD" : record);
    if (!status || !begun || status->st_mtime < begun->st_mtime) names.push_back(base::base_name(record));
  }
  return names;
}

}  // namespace

std::optional<LegacyStore> LegacyStore::read(const std::string& directory, const std::string& home) {
  if (!base::exists(directory + "/before")) return std::nullopt;
  const RecordedStates before = read_states(directory + "/before");
  const Strings listed = read_fields(directory + "/paths");
  LegacyStore store{.journal = {directory}, .is_finished = base::exists(directory + "/after")};
  RecordedStates after;
  if (store.is_finished) after = read_states(directory + "/after");
  Strings paths;
  for (const auto& [path, state] : before) paths.push_back(path);  // these first, for their numbers
  std::set<std::string> more(listed.begin(), listed.end());
  const std::set<std::string> is_listed = more;
  for (const auto& [path, state] : after) more.insert(path);
  if (!store.is_finished) add_files_of_trees(read_fields(directory + "/trees"), more);
  std::ranges::copy_if(more, std::back_inserter(paths),
                       [&](const std::string& path) { return !before.contains(path); });
  store.journal.home = home_among(paths, home);
  for (const std::string& path : paths) {
    if (path.ends_with("/uv.lock")) store.journal.project = base::directory_name(path);
    store.journal.entries.push_back(
        {.path = path, .is_cache = is_compiled_form(path), .number = store.recorded.size()});
    store.recorded.emplace_back(base::value_of(before, path), base::value_of(after, path));
    store.is_listed.push_back(is_listed.contains(path) || base::matches_any({"*/[+_]torchguard[-_]*"}, path));
  }
  std::ranges::sort(store.journal.entries, {}, &JournalEntry::path);
  return store;
}

Strings LegacyStore::complete(const std::string& python) {
  journal.earlier_records = records_older_than(journal.directory, python);
  const std::set<std::string> installed = files_of_new_packages(python, journal.earlier_records);
  Strings unverified;
  std::vector<JournalEntry> entries;
  for (JournalEntry& entry : journal.entries) {
    const auto& [before, after] = recorded[entry.number];
    const bool is_unchanged = is_finished ? before == after : has_state(entry.path, before);
    const bool is_unrelated = before.empty() && !is_listed[entry.number] && !installed.contains(entry.path);
    if (is_unchanged || is_unrelated || base::contains(entry.path, "/.torchguard-repair")) continue;
    entry.before = state_of_recorded(before, {journal.kept_file(entry), entry.path});
    entry.after = is_finished ? state_of_recorded(after, {entry.path}) : PathState::of(entry.path);
    if (!is_finished && entry.after.is_file_or_link() && !entry.is_cache) unverified.push_back(entry.path);
    entries.push_back(entry);
  }
  journal.entries = std::move(entries);
  return unverified;
}

}  // namespace torchguard::tool
