#include "tool/fix_search/transaction.hpp"

#include "tool/common/terminal.hpp"
#include "tool/launch/child.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/world/guard_environment.hpp"

namespace torchguard::tool {
namespace {

// The reason that is saved with the lines of a policy. It has no paths, as the file may be checked in.
std::string reason_for(const Faults& found) {
  Strings faults;
  for (const Fault& fault : found) {
    if (!fault.is_note() && fault.code != Code::crash_in_load)
      base::add_once(faults, base::name_of(fault.code) + " of " + base::base_name(fault.culprit));
  }
  const std::string what = faults.empty() ? "a crash" : base::list_some(faults);
  return "tried by torchguard doctor, and found to fix " + what;
}

void run_link_scripts(const FixPlan& plan) {
  for (const PlanStep& step : plan.steps) {
    for (const RunCommand& script : step.link_scripts) {
      const Captured done = capture({script.words.at(0), script.words, environment()});
      if (!done.ending.succeeded()) throw BadInput(script.words.back() + " failed: " + done.cause());
    }
  }
}

// A team's file is applied by `torchguard run`, which trusts it more when it is named.
Trial try_with_team_file(TrialSetup target, const std::string& file, ApplyResult& applied) {
  target.policy_file.clear();
  if (base::same_file(find_policy({}).file, file)) {
    if (Trial trial = run_as_the_user_would(target, true); trial.ok) return trial;
  }
  applied.must_be_named = true;
  target.policy_file = file;
  return run_as_the_user_would(target, true);
}

ApplyResult try_applied_plan(const FixPlan& plan) {
  ApplyResult applied;
  if (plan.hook) check_hook(*plan.hook);
  const bool has_team_file = !plan.saved.file.empty() && !plan.hook;
  for (const TrialSetup& target : plan.fixed) {
    show_progress("trying it in the real environment: " + target.subject());
    const Trial trial = has_team_file ? try_with_team_file(target, plan.saved.file, applied)
                                      : run_as_the_user_would(target, false);
    if (!trial.ok) return {target.subject() + " still fails: " + trial.last_error()};
  }
  return applied;
}

// Without a store, the journal is in `scratch`, and serves only to roll back.
Journal begin_journal(const FixPlan& plan, const UndoStore* store, const Scratch& scratch) {
  if (store == nullptr) {
    Journal journal{scratch / "journal"};
    journal.begin(plan.edits);
    return journal;
  }
  for (const PlanStep& step : plan.steps) {
    if (!step.project.empty()) return store->begin(plan.edits, step.project);
  }
  return store->begin(plan.edits, "");
}

// Someone may have edited the policy during the trial. Then only our lines are taken out of it.
void roll_back(Journal journal, const SavedFix& saved) {
  Edits lines_out;
  for (const std::string& path : journal.changed_since()) {
    if (!saved.edits.contains(path)) throw BadInput(path + " was changed meanwhile");
    if (const std::optional<std::string> text = base::read_file(path))
      add_text(lines_out, path, without_edits(*text, saved.hunks));
    std::erase_if(journal.entries, [&](const JournalEntry& entry) { return entry.path == path; });
  }
  journal.take_back();
  if (!lines_out.empty()) apply_edits(lines_out, [] {});
}

}  // namespace

void add_writes(FixPlan& plan, const std::string& python, const std::string& team_file) {
  for (const PlanStep& step : plan.steps) add_edits(plan.edits, step.edits);
  if (plan.held.empty()) return;
  plan.saved = plan_saving(plan.held, reason_for(plan.faults), python, team_file);
  add_edits(plan.edits, plan.saved.edits);
  if (!team_file.empty()) return;
  plan.hook = plan_hook(python);
  add_edits(plan.edits, plan.hook->edits);
}

std::string objection_to_applying(const FixPlan& plan, const UndoStore& store) {
  const std::string home = base::directory_name(store.directory());
  for (const PlanStep& step : plan.steps) {
    for (const Install& install : step.fix.all<Install>()) {
      if (install.installer.is_externally_managed) return "this Python is externally managed";
    }
  }
  std::string last_directory;
  for (const auto& [path, edit] : plan.edits) {
    if (edit.kind == Edit::Kind::text && !can_write(path)) return path + " cannot be written";
    const std::string directory = base::directory_name(path);
    if (std::exchange(last_directory, directory) == directory) continue;
    if (const std::string unwritable = unwritable_directory_of(path); !unwritable.empty())
      return unwritable + " cannot be written";
  }
  return can_write(store.directory()) ? "" : home + " cannot be written";
}

ApplyResult apply_plan(const FixPlan& plan, const UndoStore* store) {
  const Scratch scratch;
  std::optional<Journal> journal;
  ApplyResult applied;
  try {
    journal = begin_journal(plan, store, scratch);
    journal->apply(plan.edits);
    run_link_scripts(plan);
    applied = try_applied_plan(plan);
    check_for_interruption();
    if (applied.failure.empty()) {
      if (journal->entries.empty()) journal->discard();
      return applied;
    }
  } catch (const std::exception& error) {
    applied = {error.what()};
  }
  try {
    if (journal) roll_back(*journal, plan.saved);
  } catch (const std::exception& error) {
    std::string complaint = applied.failure + "; it could not be taken back (" + error.what() + ")";
    if (store != nullptr) complaint += ", so run `torchguard repair --undo`";
    throw BadInput(complaint);
  }
  return applied;
}

}  // namespace torchguard::tool
