#include "tool/apply/journal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/files.hpp"
#include "installs/site.hpp"
#include "tool/apply/new_files.hpp"
#include "tool/launch/supervision.hpp"

namespace torchguard::tool {
namespace {

using Kind = PathState::Kind;
using Entries = std::vector<JournalEntry>;

// The list is fields with a NUL after each, since a path can hold any other byte.
constexpr const char* kFormat = "torchguard journal 1";
constexpr size_t kHeaderFields = 4;
constexpr size_t kEntryFields = 8;

std::string stored_form(const PathState& state) { return static_cast<char>(state.kind) + state.content; }

PathState state_from(const std::string& field) {
  return field.empty() ? PathState() : PathState{static_cast<Kind>(field[0]), field.substr(1)};
}

PathState state_after(const Edit& edit) {
  switch (edit.kind) {
    case Edit::Kind::remove: return {};
    case Edit::Kind::copy: return {Kind::file, installs::digest_of(edit.value)};
    case Edit::Kind::text: return {Kind::file, installs::digest_of_text(edit.value)};
    case Edit::Kind::link: return {Kind::link, edit.value};
  }
  return {};
}

using EntriesByPath = std::map<std::string, JournalEntry>;

// Adds an entry for a directory that new files need, unless it is there.
void add_needed_directory(EntriesByPath& entries, const std::string& directory) {
  const PathState now = PathState::of(directory);
  if (now.is_directory()) return;
  const bool is_edited_file = now.kind == Kind::file && entries.contains(directory);
  if (now.kind != Kind::absent && !is_edited_file)
    throw BadInput("cannot write in " + directory + ", which is no directory");
  entries[directory] = {directory, now, {Kind::directory}};
}

// Adds an entry for a directory if all that it holds is removed. An undo needs its mode and its owner.
void add_emptied_directory(EntriesByPath& entries, const std::string& directory) {
  const auto is_removed = [&](const std::string& name) {
    const auto entry = entries.find(directory + "/" + name);
    return name == "__pycache__" || (entry != entries.end() && entry->second.after.kind == Kind::absent);
  };
  const auto status = base::link_status(directory);
  if (!status || !S_ISDIR(status->st_mode)) return;
  if (!std::ranges::all_of(base::list_directory(directory), is_removed)) return;
  JournalEntry& entry =
      entries.try_emplace(directory, JournalEntry{directory, {Kind::directory}}).first->second;
  entry.mode = status->st_mode & ALLPERMS;
  entry.owner = status->st_uid;
  entry.group = status->st_gid;
}

// Adds the directories that the new files need, and those that hold nothing but files which are removed.
void add_directories(EntriesByPath& entries) {
  std::set<std::string> needed;
  std::set<std::string, std::greater<>> above_removals;  // each comes before its parent
  for (const auto& [path, entry] : entries) {
    const Strings above = base::ancestors(path);
    if (entry.after.kind == Kind::absent) {
      above_removals.insert(above.begin(), above.end());
    } else {
      needed.insert(above.begin(), above.end());
    }
  }
  for (const std::string& directory : needed) add_needed_directory(entries, directory);
  for (const std::string& directory : above_removals) {
    if (!needed.contains(directory)) add_emptied_directory(entries, directory);
  }
}

// A draft is a new file under a temporary name.
std::string draft_name(const JournalEntry& entry) {
  return fmt::format("/.torchguard-draft-{}", entry.number);
}

// A draft is made in the nearest directory that exists, so that a new directory appears only with its files.
// A journal that was killed, and never undone, may have left a draft under the same name.
std::string free_draft_for(const JournalEntry& entry) {
  std::string directory = base::directory_name(entry.path);
  while (!base::is_directory(directory)) directory = base::directory_name(directory);
  std::string draft = base::normal_path(directory + draft_name(entry));
  unlink(draft.c_str());
  return draft;
}

void remove_drafts(const Entries& entries) {
  for (const JournalEntry& entry : entries) {
    for (const std::string& directory : base::ancestors(entry.path))
      unlink((directory + draft_name(entry)).c_str());
  }
}

bool is_record(const std::string& path) {
  return base::contains(path, "/conda-meta/") || is_dist_info(path) ||
         is_dist_info(base::directory_name(path));
}

// One path on its way to a state.
struct PathChange {
  const JournalEntry* entry;
  PathState from;
  PathState to;
  std::string draft;
};

void clear_place(const PathChange& change) {
  const std::string& path = change.entry->path;
  if (change.from.is_directory()) {
    remove_if_empty(path);
    return;
  }
  if (unlink(path.c_str()) != 0 && errno != ENOENT)
    throw BadInput("cannot remove " + path + ": " + base::error_text(errno));
}

void fill_place(const PathChange& change) {
  const JournalEntry& entry = *change.entry;
  if (change.to.is_file_or_link()) {
    make_directory(base::directory_name(entry.path));
    rename_file(change.draft, entry.path);
    return;
  }
  make_directory(entry.path);
  if (entry.mode == 0) return;
  if (chown(entry.path.c_str(), entry.owner, entry.group) != 0)
    std::ignore = chown(entry.path.c_str(), -1, entry.group);
  chmod(entry.path.c_str(), entry.mode);
}

// In reverse order, so that a directory is emptied before it is removed. A file that another replaces is left
// to the rename, which is atomic.
void clear_places(const std::vector<PathChange>& changes, bool of_records) {
  for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
    if (is_record(change->entry->path) != of_records || change->from.kind == Kind::absent) continue;
    const bool is_replaced = change->from.is_file_or_link() && change->to.is_file_or_link();
    if (!is_replaced) clear_place(*change);
  }
}

void fill_places(const std::vector<PathChange>& changes, bool of_records) {
  for (const PathChange& change : changes) {
    if (is_record(change.entry->path) == of_records && change.to.kind != Kind::absent) fill_place(change);
  }
}

// A package's record is removed last and written first. So an installer that runs after a kill finds one
// release, whose record lists all files that are there.
void carry_out(const std::vector<PathChange>& changes) {
  for (const PathChange& change : changes) remove_compiled_forms(change.entry->path);
  clear_places(changes, /*of_records=*/false);
  clear_places(changes, /*of_records=*/true);
  fill_places(changes, /*of_records=*/true);
  fill_places(changes, /*of_records=*/false);
  std::set<std::string> directories;
  for (const PathChange& change : changes) directories.insert(base::directory_name(change.entry->path));
  std::ranges::for_each(directories, flush);
}

void mark_as_done(const Journal& journal) {
  const std::string file = journal.directory + "/done";
  make_draft(file, file, {Edit::Kind::text});
}

// What an undo must do to an entry's path, if anything.
std::optional<PathChange> change_to_undo(const Journal& journal, const JournalEntry& entry) {
  const std::string kept = journal.kept_file(entry);
  PathChange change{&entry, PathState::of(entry.path), entry.before};
  // An undo that was killed may have made a directory, and not yet given it its owner and mode.
  if (entry.mode != 0 && change.from.is_directory() && !journal.is_done()) change.from = {};
  const bool is_rebuilt_cache =
      entry.is_cache && change.from.kind != Kind::absent && !is_compiled_form(entry.path);
  const bool is_lost = entry.before.is_file_or_link() && !base::link_status(kept);
  if (is_rebuilt_cache || is_lost) return std::nullopt;
  // A file that was rewritten with the same content is put back too, for the sake of its time and its owner.
  const bool was_rewritten = entry.before == entry.after && !base::same_file(kept, entry.path) &&
                             PathState::of(kept) == entry.before;
  if (change.from == change.to && !was_rewritten) return std::nullopt;
  return change;
}

// Besides its old and its new state, a path is absent for a moment where a file takes the place of a
// directory, or the reverse.
bool is_in_expected_state(const JournalEntry& entry, const PathState& now) {
  return now == entry.before || now == entry.after ||
         (now.kind == Kind::absent && (entry.before.is_directory() || entry.after.is_directory()));
}

// If the user has put files in a directory that the edits made, an undo leaves it. That is a conflict only
// where the undo must put a file in the directory's place.
bool has_foreign_files_in_the_way(const Entries& entries, const JournalEntry& entry) {
  if (!entry.after.is_directory() || !entry.before.is_file_or_link() || !base::is_directory(entry.path))
    return false;
  return std::ranges::any_of(files_below(entry.path), [&](const std::string& file) {
    return !is_compiled_form(file) && !base::contains(file, "/.torchguard-draft-") &&
           !std::ranges::binary_search(entries, file, {}, &JournalEntry::path);
  });
}

}  // namespace

PathState PathState::of(const std::string& path) {
  const auto status = base::link_status(path);
  if (!status && (errno == ENOENT || errno == ENOTDIR)) return {Kind::absent};
  if (!status) return {Kind::other};
  if (S_ISDIR(status->st_mode)) return {Kind::directory};
  if (S_ISLNK(status->st_mode)) return {Kind::link, base::link_target(path)};
  if (!S_ISREG(status->st_mode) || access(path.c_str(), R_OK) != 0) return {Kind::other};
  return {Kind::file, installs::digest_of(path)};
}

std::string Journal::kept_file(const JournalEntry& entry) const {
  return fmt::format("{}/files/{}", directory, entry.number);
}

void Journal::begin(const Edits& edits) {
  EntriesByPath by_path;
  for (const auto& [path, edit] : edits) {
    check_for_interruption();
    const JournalEntry entry{path, PathState::of(path), state_after(edit),
                             edit.is_cache || is_compiled_form(path)};
    if (entry.before.kind == Kind::other)
      throw BadInput("cannot keep " + path + ", which is no file that can be read");
    if (edit.based_on && base::read_file(path).value_or("") != *edit.based_on)
      throw BadInput(path + " was edited after the plan was made");
    // A file of a new release is written even if its content is the same, or a purge by age would delete it.
    if (entry.before != entry.after || edit.kind == Edit::Kind::copy) by_path[path] = entry;
  }
  add_directories(by_path);
  make_directory(directory + "/files");
  for (auto& [path, entry] : by_path) {
    if (entry.before.is_directory() && (entry.mode == 0 || entry.after.kind == Kind::link))
      throw BadInput("cannot write " + path + ", which is a directory");
    entry.number = entries.size();
    entries.push_back(entry);
    if (entry.before.is_file_or_link()) link_or_copy(path, kept_file(entry));
  }
  flush(directory + "/files");
  write();
}

void Journal::write() const {
  Strings fields = {kFormat, home, project, base::join(earlier_records, "/")};
  for (const JournalEntry& entry : entries) {
    fields.insert(fields.end(),
                  {entry.path, stored_form(entry.before), stored_form(entry.after),
                   entry.is_cache ? "cache" : "", std::to_string(entry.number), std::to_string(entry.mode),
                   std::to_string(entry.owner), std::to_string(entry.group)});
  }
  const std::string file = directory + "/journal", draft = file + ".new";
  unlink(draft.c_str());
  make_draft(draft, file, {Edit::Kind::text, base::join(fields + Strings{"end"}, base::kNul)});
  flush(draft);
  rename_file(draft, file);
  flush(directory);
  flush(base::directory_name(directory));
}

std::optional<Journal> Journal::read(const std::string& directory) {
  const std::string file = directory + "/journal";
  const std::optional<std::string> text = base::read_file(file, SIZE_MAX);
  if (!text && errno == ENOENT) return std::nullopt;
  if (!text) throw BadInput("cannot read " + file + ": " + base::error_text(errno));
  const Strings fields = base::split(*text, base::kNul);
  if (fields.size() % kEntryFields != kHeaderFields + 1 || fields[0] != kFormat || fields.back() != "end")
    throw BadInput(file + " is damaged, or was written by a later torchguard");
  Journal journal{directory, fields[1], fields[2], base::split(fields[3], "/")};
  const auto number = [&](size_t i) {
    return static_cast<unsigned>(base::parse_integer(fields[i]).value_or(0));
  };
  for (size_t i = kHeaderFields; i + 1 < fields.size(); i += kEntryFields) {
    journal.entries.push_back({base::normal_path(fields[i]), state_from(fields[i + 1]),
                               state_from(fields[i + 2]), !fields[i + 3].empty(), number(i + 4),
                               number(i + 5), number(i + 6), number(i + 7)});
  }
  return journal;
}

void Journal::apply(const Edits& edits) const {
  std::vector<PathChange> changes;
  for (const JournalEntry& entry : entries) changes.push_back({&entry, entry.before, entry.after});
  // Records are drafted last, since a file that is younger than its record looks as if it had been changed.
  for (const bool records : {false, true}) {
    for (PathChange& change : changes) {
      const JournalEntry& entry = *change.entry;
      if (!entry.after.is_file_or_link() || is_record(entry.path) != records) continue;
      check_for_interruption();
      change.draft = free_draft_for(entry);
      make_draft(change.draft, entry.path, edits.at(entry.path));
    }
  }
  for (const PathChange& change : changes) flush(change.draft);
  carry_out(changes);
  mark_as_done(*this);
}

bool Journal::is_done() const { return base::exists(directory + "/done"); }

Strings Journal::changed_since() const {
  Strings paths;
  for (const JournalEntry& entry : entries) {
    if (!entry.is_cache && (!is_in_expected_state(entry, PathState::of(entry.path)) ||
                            has_foreign_files_in_the_way(entries, entry)))
      paths.push_back(entry.path);
  }
  return paths;
}

Strings Journal::lost_files() const {
  Strings paths;
  for (const JournalEntry& entry : entries) {
    if (!entry.is_cache && entry.before.is_file_or_link() &&
        PathState::of(kept_file(entry)) != entry.before && PathState::of(entry.path) != entry.before)
      paths.push_back(entry.path);
  }
  return paths;
}

bool Journal::has_changed_nothing() const {
  return std::ranges::all_of(entries, [](const JournalEntry& entry) {
    return is_compiled_form(entry.path) || PathState::of(entry.path) == entry.before;
  });
}

size_t Journal::take_back() const {
  if (!is_done()) remove_drafts(entries);
  std::vector<PathChange> changes;
  for (const JournalEntry& entry : entries) {
    if (std::optional<PathChange> change = change_to_undo(*this, entry))
      changes.push_back(std::move(*change));
  }
  const bool was_done = unlink((directory + "/done").c_str()) == 0;
  try {
    for (PathChange& change : changes) {
      if (!change.to.is_file_or_link()) continue;
      change.draft = free_draft_for(*change.entry);
      link_or_copy(kept_file(*change.entry), change.draft);
    }
  } catch (const BadInput&) {
    remove_drafts(entries);
    if (was_done) mark_as_done(*this);
    throw;
  }
  carry_out(changes);
  discard();
  return std::ranges::count_if(changes, [](const PathChange& change) {
    return !is_compiled_form(change.entry->path) &&
           (change.from.is_file_or_link() || change.to.is_file_or_link());
  });
}

void Journal::discard() const {
  if (!is_done()) remove_drafts(entries);
  // The list goes first, so that a half-deleted journal is never read. That of a legacy store is `before`.
  for (const char* list : {"/before", "/journal"}) unlink((directory + list).c_str());
  std::error_code ignored;
  std::filesystem::remove_all(directory, ignored);
}

void apply_edits(const Edits& edits, const std::function<void()>& check) {
  const Scratch scratch;
  Journal journal{scratch / "journal"};
  journal.begin(edits);
  try {
    journal.apply(edits);
    check();
  } catch (const BadInput&) {
    if (journal.changed_since().empty()) journal.take_back();
    throw;
  }
}

}  // namespace torchguard::tool
