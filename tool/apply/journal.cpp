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

// The directories that the new files need, and those that held nothing but files which go.
void add_directories(std::map<std::string, JournalEntry>& entries) {
  std::set<std::string> needed;
  std::set<std::string, std::greater<>> emptied;
  for (const auto& [path, entry] : entries) {
    const Strings above = base::ancestors(path);
    entry.after.kind == Kind::absent ? emptied.insert(above.begin(), above.end())
                                     : needed.insert(above.begin(), above.end());
  }
  for (const std::string& directory : needed) {
    const PathState now = PathState::of(directory);
    if (now.is_directory()) continue;
    if (now.kind != Kind::absent && (now.kind != Kind::file || !entries.contains(directory)))
      throw BadInput("cannot write in " + directory + ", which is no directory");
    entries[directory] = {directory, now, {Kind::directory}};
  }
  for (const std::string& directory : emptied) {
    const auto goes = [&](const std::string& name) {
      const auto entry = entries.find(directory + "/" + name);
      return name == "__pycache__" || (entry != entries.end() && entry->second.after.kind == Kind::absent);
    };
    const auto status = base::link_status(directory);
    if (needed.contains(directory) || !status || !S_ISDIR(status->st_mode) ||
        !std::ranges::all_of(base::list_directory(directory), goes))
      continue;
    JournalEntry& entry =
        entries.try_emplace(directory, JournalEntry{directory, {Kind::directory}}).first->second;
    std::tie(entry.mode, entry.owner, entry.group) =
        std::tuple(status->st_mode & ALLPERMS, status->st_uid, status->st_gid);
  }
}

std::string draft_name(const JournalEntry& entry) {
  return fmt::format("/.torchguard-draft-{}", entry.number);
}

// In the nearest directory that is there, so that a new one appears only with its files. A journal that was
// killed, and never undone, may have left a draft under the same name.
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
struct Move {
  const JournalEntry* entry;
  PathState from;
  PathState to;
  std::string draft;
};

void clear_place(const Move& move) {
  const std::string& path = move.entry->path;
  if (move.from.is_directory()) return remove_if_empty(path);
  if (unlink(path.c_str()) != 0 && errno != ENOENT)
    throw BadInput("cannot remove " + path + ": " + base::error_text(errno));
}

void fill_place(const Move& move) {
  const JournalEntry& entry = *move.entry;
  if (move.to.is_file_or_link()) {
    make_directory(base::directory_name(entry.path));
    return rename_file(move.draft, entry.path);
  }
  make_directory(entry.path);
  if (entry.mode == 0) return;
  if (chown(entry.path.c_str(), entry.owner, entry.group) != 0)
    std::ignore = chown(entry.path.c_str(), -1, entry.group);
  chmod(entry.path.c_str(), entry.mode);
}

// A package's record goes last and comes first. So an installer that runs after a kill finds one release,
// whose record lists all files that are there.
void carry_out(const std::vector<Move>& moves) {
  for (const Move& move : moves) remove_compiled_forms(move.entry->path);
  for (const bool records : {false, true}) {
    for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
      const bool is_replaced = move->from.is_file_or_link() && move->to.is_file_or_link();
      if (is_record(move->entry->path) == records && move->from.kind != Kind::absent && !is_replaced)
        clear_place(*move);
    }
  }
  std::set<std::string> directories;
  for (const bool records : {true, false}) {
    for (const Move& move : moves) {
      if (is_record(move.entry->path) == records && move.to.kind != Kind::absent) fill_place(move);
      directories.insert(base::directory_name(move.entry->path));
    }
  }
  std::ranges::for_each(directories, flush);
}

// Where a file takes the place of a directory, or the reverse, there is nothing for a moment.
bool is_on_its_way(const JournalEntry& entry, const PathState& now) {
  return now == entry.before || now == entry.after ||
         (now.kind == Kind::absent && (entry.before.is_directory() || entry.after.is_directory()));
}

// A directory of ours in which the user has put files stays, unless a file must have its place.
bool holds_others(const Entries& entries, const JournalEntry& entry) {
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
  if (!status) return {errno == ENOENT || errno == ENOTDIR ? Kind::absent : Kind::other};
  if (S_ISDIR(status->st_mode)) return {Kind::directory};
  if (S_ISLNK(status->st_mode)) return {Kind::link, base::link_target(path)};
  if (!S_ISREG(status->st_mode) || access(path.c_str(), R_OK) != 0) return {Kind::other};
  return {Kind::file, installs::digest_of(path)};
}

std::string Journal::kept_file(const JournalEntry& entry) const {
  return fmt::format("{}/files/{}", directory, entry.number);
}

void Journal::begin(const Edits& edits) {
  std::map<std::string, JournalEntry> by_path;
  for (const auto& [path, edit] : edits) {
    check_for_interruption();
    const JournalEntry entry{path, PathState::of(path), state_after(edit),
                             edit.is_cache || is_compiled_form(path)};
    if (entry.before.kind == Kind::other)
      throw BadInput("cannot keep " + path + ", which is no file that can be read");
    if (edit.based_on && base::read_file(path).value_or("") != *edit.based_on)
      throw BadInput(path + " was edited after the plan was made");
    // A file of a new release is new even with the same content, or a purge of old files would take it.
    if (entry.before != entry.after || edit.kind == Edit::Kind::copy) by_path[path] = entry;
  }
  add_directories(by_path);
  make_directory(directory + "/files");
  for (auto& [path, entry] : by_path) {
    if (entry.before.is_directory() && (entry.mode == 0 || entry.after.kind == Kind::link))
      throw BadInput("cannot write " + path + ", which is a directory");
    entry.number = entries.size();
    entries.push_back(entry);
    if (entry.before.is_file_or_link()) make_twin(path, kept_file(entry));
  }
  flush(directory + "/files");
  write();
}

void Journal::write() const {
  Strings fields = {kFormat, home, project, base::join(neighbours, "/")};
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
  std::vector<Move> moves;
  for (const JournalEntry& entry : entries) moves.push_back({&entry, entry.before, entry.after});
  // A file that is younger than its record looks as if it had been changed.
  for (const bool records : {false, true}) {
    for (Move& move : moves) {
      const JournalEntry& entry = *move.entry;
      if (!entry.after.is_file_or_link() || is_record(entry.path) != records) continue;
      check_for_interruption();
      move.draft = free_draft_for(entry);
      make_draft(move.draft, entry.path, edits.at(entry.path));
    }
  }
  for (const Move& move : moves) flush(move.draft);
  carry_out(moves);
  make_draft(directory + "/done", directory + "/done", {Edit::Kind::text});
}

bool Journal::is_done() const { return base::exists(directory + "/done"); }

Strings Journal::changed_since() const {
  Strings paths;
  for (const JournalEntry& entry : entries) {
    if (!entry.is_cache && (!is_on_its_way(entry, PathState::of(entry.path)) || holds_others(entries, entry)))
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

bool Journal::is_void() const {
  return std::ranges::all_of(entries, [](const JournalEntry& entry) {
    return is_compiled_form(entry.path) || PathState::of(entry.path) == entry.before;
  });
}

size_t Journal::take_back() const {
  if (!is_done()) remove_drafts(entries);
  std::vector<Move> moves;
  for (const JournalEntry& entry : entries) {
    Move move{&entry, PathState::of(entry.path), entry.before};
    // An undo that was killed may have made a directory, and not yet given it its owner and mode.
    if (entry.mode != 0 && move.from.is_directory() && !is_done()) move.from = {};
    const bool is_made_anew =
        entry.is_cache && move.from.kind != Kind::absent && !is_compiled_form(entry.path);
    const bool is_lost = entry.before.is_file_or_link() && !base::link_status(kept_file(entry));
    // The old file has its time and its owner too.
    const bool was_rewritten = entry.before == entry.after &&
                               !base::same_file(kept_file(entry), entry.path) &&
                               PathState::of(kept_file(entry)) == entry.before;
    if ((move.from != move.to || was_rewritten) && !is_made_anew && !is_lost) moves.push_back(move);
  }
  const bool was_done = unlink((directory + "/done").c_str()) == 0;
  try {
    for (Move& move : moves) {
      if (move.to.is_file_or_link())
        make_twin(kept_file(*move.entry), move.draft = free_draft_for(*move.entry));
    }
  } catch (const BadInput&) {
    remove_drafts(entries);
    if (was_done) make_draft(directory + "/done", directory + "/done", {Edit::Kind::text});
    throw;
  }
  carry_out(moves);
  discard();
  return std::ranges::count_if(moves, [](const Move& move) {
    return !is_compiled_form(move.entry->path) && (move.from.is_file_or_link() || move.to.is_file_or_link());
  });
}

void Journal::discard() const {
  if (!is_done()) remove_drafts(entries);
  // A store of the first format is known by its list `before`.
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
