#include "tool/apply/undo_store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "tool/apply/later_installs.hpp"
#include "tool/apply/legacy_store.hpp"
#include "tool/apply/new_files.hpp"
#include "tool/common/terminal.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

constexpr const char* kStoreName = "/.torchguard-repair";

std::string store_for(const std::string& python) {
  const installs::Interpreter interpreter = interpreter_at(python);
  std::string own = base::real_path(interpreter.prefix) + kStoreName;
  if (base::exists(own) || can_write(own) || interpreter.user_site.empty()) return own;
  return base::real_path(base::directory_name(interpreter.user_site)) + kStoreName;
}

// Where the journal's project is, if it was moved or copied along with the environment that is at `home`. It
// was if the environment is at the same place in a directory that has one of the project's files.
std::optional<std::string> moved_project(const std::string& home, const Journal& journal) {
  if (journal.project.empty() || !base::is_within(journal.home, journal.project)) return std::nullopt;
  const std::string place = journal.home.substr(journal.project.size());
  if (!home.ends_with(place)) return std::nullopt;
  const std::string project = home.substr(0, home.size() - place.size());
  const auto is_there_too = [&](const JournalEntry& entry) {
    return base::directory_name(entry.path) == journal.project &&
           base::exists(project + "/" + base::base_name(entry.path));
  };
  if (std::ranges::none_of(journal.entries, is_there_too)) return std::nullopt;
  return project;
}

// Gives a journal the paths of the environment at `home`, which may have been moved or copied. In a copy, the
// paths that did not come along belong to the original. They are taken out of the journal, and returned.
Strings move_to(const std::string& home, Journal& journal) {
  if (home == journal.home) return {};
  const bool is_copy = base::exists(journal.home + kStoreName);
  const std::optional<std::string> project = moved_project(home, journal);
  Strings left_out;
  std::vector<JournalEntry> entries;
  for (JournalEntry& entry : journal.entries) {
    if (base::is_within(entry.path, journal.home)) {
      entry.path = home + entry.path.substr(journal.home.size());
    } else if (project && base::is_within(entry.path, journal.project)) {
      entry.path = *project + entry.path.substr(journal.project.size());
    } else if (is_copy) {
      left_out.push_back(entry.path);
      continue;
    }
    entries.push_back(entry);
  }
  std::ranges::sort(entries, {}, &JournalEntry::path);
  journal.entries = std::move(entries);
  journal.home = home;
  return left_out;
}

// A repair or an undo that was cut short may have left half a release. A later edit of a file outside the
// environment, such as a manifest, must not block the undo of that. Such files are left alone, and returned.
Strings keep_edits_outside(Journal& journal) {
  if (journal.is_done()) return {};
  Strings edited = journal.changed_since();
  std::erase_if(edited, [&](const std::string& path) { return base::is_within(path, journal.home); });
  for (JournalEntry& entry : journal.entries) {
    if (base::includes(edited, entry.path)) entry.before = entry.after = PathState::of(entry.path);
  }
  return edited;
}

// A journal is written with real paths. A directory that has become a link since may be another
// environment's.
std::string path_behind_a_link(const Journal& journal) {
  base::KnownLinks known;
  for (const JournalEntry& entry : journal.entries) {
    const std::string directory = base::directory_name(entry.path);
    if (base::real_path(directory, &known) != directory) return entry.path;
  }
  return "";
}

// Whoever wrote a journal chose its paths. So root follows another user's only into that user's directories.
std::string path_beyond_its_writer(const Journal& journal) {
  const auto writer = base::link_status(journal.directory);
  if (geteuid() != 0 || !writer || writer->st_uid == 0) return "";
  for (const JournalEntry& entry : journal.entries) {
    const auto parent = base::status(nearest_existing(base::directory_name(entry.path)));
    if (!base::is_within(entry.path, journal.home) && (!parent || parent->st_uid != writer->st_uid))
      return entry.path;
  }
  return "";
}

std::string unwritable_directory(const Journal& journal) {
  for (const JournalEntry& entry : journal.entries) {
    if (std::string directory = unwritable_directory_of(entry.path); !directory.empty()) return directory;
  }
  return can_write(journal.directory) ? "" : journal.directory;
}

// Keeps each file below `directory`, at its own path, unless an earlier undo has done so.
void keep_copies(const Strings& paths, const std::string& directory) {
  for (const std::string& path : paths) {
    make_directory(base::directory_name(directory + path));
    if (!base::link_status(directory + path)) link_or_copy(path, directory + path);
  }
}

}  // namespace

UndoStore::UndoStore(const std::string& python, int seconds_to_wait)
    : python_(python),
      directory_(store_for(python)),
      lock_(base::open_for_reading(base::directory_name(python), O_DIRECTORY)) {
  for (int tenths = 0; flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tenths) {
    if (tenths == 10 * seconds_to_wait)
      throw BadInput("another repair is at work on " + prefix_of(python) + "; this one has changed nothing");
    if (tenths == 0) tell("waiting for another repair to end");
    check_for_interruption();
    usleep(100'000);
  }
}

UndoStore::~UndoStore() { rmdir(directory_.c_str()); }

// The latest first.
Strings UndoStore::journal_directories() const {
  Strings names = base::list_directory(directory_);
  std::erase_if(names, [](const std::string& name) { return !base::parse_integer(name); });
  std::ranges::sort(names, std::greater(), [](const std::string& name) { return base::parse_integer(name); });
  names = names + kLegacyStoreNames;
  for (std::string& name : names) name = directory_ + "/" + name;
  std::erase_if(names, [](const std::string& path) { return !base::is_directory(path); });
  return names;
}

std::optional<UndoStore::LatestJournal> UndoStore::latest() const {
  const std::string home = base::directory_name(directory_);
  for (const std::string& directory : journal_directories()) {
    if (std::optional<Journal> journal = Journal::read(directory)) {
      const Strings left_out = move_to(home, *journal);
      const Strings edited = keep_edits_outside(*journal);
      return LatestJournal{
          .journal = *journal, .left_out = left_out, .is_done = journal->is_done(), .edited = edited};
    }
    if (std::optional<LegacyStore> legacy = LegacyStore::read(directory, home)) {
      const Strings left_out = move_to(home, legacy->journal);
      const Strings unverified = legacy->complete(python_);
      return LatestJournal{.journal = legacy->journal,
                           .left_out = left_out,
                           .unverified = unverified,
                           .is_converted = true,
                           .is_done = legacy->is_finished};
    }
  }
  return std::nullopt;
}

Journal UndoStore::begin(const Edits& edits, const std::string& project) const {
  int64_t number = 0;
  for (const std::string& directory : journal_directories()) {
    const std::optional<int64_t> own = base::parse_integer(base::base_name(directory));
    if (own && !base::exists(directory + "/journal")) {
      Journal{directory}.discard();  // it was stopped before it changed anything
    } else {
      number = std::max(number, own.value_or(0));
    }
  }
  Journal journal{directory_ + "/" + std::to_string(number + 1), base::directory_name(directory_), project,
                  installed_records(python_)};
  try {
    journal.begin(edits);
  } catch (const BadInput&) {
    journal.discard();
    throw;
  }
  return journal;
}

std::string UndoStore::objection_to_undo(const LatestJournal& latest) const {
  const Journal& journal = latest.journal;
  if (journal.entries.empty() && !latest.left_out.empty())
    return "its files are shared with the environment that this one is a copy of: " +
           base::list_some(latest.left_out);
  if (const std::string path = path_behind_a_link(journal); !path.empty())
    return path + " is now behind a symbolic link, so it may be another environment's";
  if (const std::string path = path_beyond_its_writer(journal); !path.empty())
    return path +
           " is outside the environment, and not of the user who made the repair; undo it as that user";
  if (const Strings paths = journal.changed_since(); !paths.empty())
    return "files of the repair have changed since: " + base::list_some(paths);
  if (const Strings paths = journal.lost_files(); !paths.empty())
    return "the kept copies of these files are gone or have changed: " + base::list_some(paths);
  if (const std::string directory = unwritable_directory(journal); !directory.empty())
    return directory + " cannot be written";
  return objection_of_later_installs(journal, python_);
}

bool UndoStore::was_cut_short() const {
  const std::optional<LatestJournal> found = latest();
  if (!found || found->is_done) return false;
  return !found->journal.has_changed_nothing() && objection_to_undo(*found).empty();
}

std::optional<UndoStore::Undone> UndoStore::undo() const {
  const std::optional<LatestJournal> found = latest();
  if (!found) return std::nullopt;
  const Journal& journal = found->journal;
  if (const std::string objection = objection_to_undo(*found); !objection.empty())
    throw BadInput("nothing was undone, because " + objection +
                   ". To give up this undo and reach the one before, delete " + journal.directory);
  Undone undone{.packages = undone_packages(journal)};
  if (!found->left_out.empty())
    undone.notes.push_back("this environment is a copy, so these stay as the original has them: " +
                           base::list_some(found->left_out));
  if (!found->edited.empty())
    undone.notes.push_back("these were edited after the work was cut short, and stay as they are: " +
                           base::list_some(found->edited));
  if (!found->unverified.empty()) {
    const std::string aside = directory_ + "/set-aside";
    keep_copies(found->unverified, aside);
    undone.notes.push_back(
        "that repair was cut short, so the files that this replaced may hold later edits; they are in " +
        aside);
  }
  if (found->is_converted) journal.write();
  undone.files = journal.take_back();
  undone.has_more = !journal_directories().empty();
  return undone;
}

}  // namespace torchguard::tool
