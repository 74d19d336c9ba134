#include "tool/apply/journal.hpp"
#include "tool/common/terminal.hpp"
#include "tool/diagnose/logged_faults.hpp"
#include "tool/logs/commands.hpp"
#include "tool/logs/lock/lock_review.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/process/select.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

// What one kind of process adds to a lock.
struct Contribution {
  Lock libraries;
  std::string objection;  // why its log cannot be used; "" if it can
  std::string error;      // the first error of its run; "" if there is none
};

Contribution contribution_of(Process& process, const policy::Policy& policy, const std::string& project) {
  const trace::Log& log = process.log;
  Contribution own;
  if (!log.damage.empty()) own.objection = log.path + " is incomplete: " + log.damage;
  if (!log.lacks_parent.empty()) own.objection = log.lacks_parent;
  ExaminationOptions how;
  if (!policy.file.empty()) how.ignores = &policy.ignores;
  const Faults faults = faults_of(process, how);
  if (has_error(faults)) own.error = trace::headline(finding_of(faults[0]));
  for (const LibraryOrigin& origin : origins_in(process, project)) {
    if (trace::ignore_for(policy.ignores, Code::lock_mismatch, shown(origin.object->path)) != nullptr)
      continue;
    if (origin.is_unknown)
      own.objection = "the package of " + origin.object->path + " is not known, since that file is not here";
    own.libraries.insert(origin.library);
  }
  return own;
}

// None if there is no lock or a damaged one, which is simply replaced.
std::optional<Lock> earlier_lock(const std::string& path) {
  try {
    return read_lock(path);
  } catch (const NewerLock&) {
    throw;
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

void warn_of_gaps(const Roster& roster, const Lock& lock) {
  Strings unnamed;
  for (const LockedLibrary& library : lock) {
    if (library.from == kFromElsewhere) unnamed.push_back(library.name);
  }
  if (!unnamed.empty())
    tell("note: the lock cannot name the directory of " + base::list_some(unnamed) +
         ", which is particular to this machine; pin it with a rule of the policy");
  if (!roster.main().missing_ranks.empty())
    tell("note: " + rank_numbers(roster.main().missing_ranks) + " left no log here");
  const auto ended_early = [](const Participant& process) {
    return process.leads && process.ending.is_early();
  };
  const bool has_failed =
      roster.processes[0].ending.is_early() || std::ranges::any_of(roster.processes, ended_early);
  if (has_failed)
    tell("note: the run did not finish, so the lock may lack libraries that it would have loaded later");
}

}  // namespace

bool write_lock(const LockOptions& options) {
  refuse_distrusted_policy(options.policy);
  const policy::Policy policy = usable_policy(options.policy);
  const std::string path = lock_path(options.policy);
  const std::optional<Lock> earlier = earlier_lock(path);
  const Strings logs = select_logs(options.logs);
  if (options.logs.empty()) tell("locking the latest run that left a log: " + logs.front());
  Roster roster(logs, trace::Depth::events,
                [](const Participant&, const std::string& file) { return !is_generated_code(file); });
  std::vector<Contribution> contributions(roster.kinds.size());
  roster.for_each_kind([&](size_t kind, Process& process, trace::Log&) {
    contributions[kind] = contribution_of(process, policy, base::directory_name(path));
  });
  if (!roster.unreadable.empty()) throw BadInput("no lock was written: " + roster.unreadable[0]);
  Lock lock;
  for (Contribution& one : contributions) {
    if (!one.objection.empty()) throw BadInput("no lock was written: " + one.objection);
    if (!one.error.empty()) {
      tell("a lock needs a good run, and this one has " + one.error);
      return false;
    }
    lock.merge(one.libraries);
  }
  warn_of_gaps(roster, lock);
  const std::string text = lock_text(lock);
  const bool is_new = base::read_file(path) != text;
  Edits edits;
  add_text(edits, path, text);
  if (is_new) apply_edits(edits, [] {});
  if (earlier) {
    for (const std::string& change : review_lines(compare_locks(*earlier, lock)))
      print_entries(line("{}", change));
  }
  const char* verb = is_new ? "wrote" : "kept";
  print_entries(line("{} {}: {}", verb, path, base::count_of(lock.size(), "library", "libraries")));
  return true;
}

}  // namespace torchguard::tool
