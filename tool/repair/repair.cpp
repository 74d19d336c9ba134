#include "tool/repair/repair.hpp"

#include <poll.h>
#include <unistd.h>

#include <array>

#include "tool/fix_search/search.hpp"
#include "tool/fix_search/transaction.hpp"
#include "tool/repair/outcome.hpp"
#include "tool/repair/stale_pins.hpp"
#include "tool/repair/targets.hpp"
#include "tool/staging/real_stage.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

bool has_terminal() { return isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0; }

bool user_agrees(const Lines& lines, const std::string& question) {
  clear_progress();
  base::write_quietly(STDERR_FILENO,
                      trace::render(lines, error_terminal()) + base::printable(question) + " [y/N] ");
  // Signals are held here, so the wait looks for them.
  for (pollfd input{STDIN_FILENO, POLLIN}; poll(&input, 1, 100) == 0;) check_for_interruption();
  std::array<char, 64> answer{};
  return read(STDIN_FILENO, answer.data(), answer.size() - 1) > 0 &&
         base::includes(Strings{"y", "yes"}, base::lower_case(base::trim(answer.data())));
}

int undo_repair(const RepairOptions& options) {
  // A repair that has just been stopped may have many files to put back.
  constexpr int kSecondsToCleanUp = 120;
  const std::string python = named_python(options.python);
  continue_supervised();
  const std::optional<UndoStore::Undone> undone = UndoStore(python, kSecondsToCleanUp).undo();
  if (!undone) {
    tell("there is no repair to undo in " + prefix_of(python) + "; nothing has changed");
    return 0;
  }
  tell("the latest repair of " + prefix_of(python) + " is undone: " + base::count_of(undone->files, "file") +
       " as before");
  for (const std::string& text : undone->packages) tell("  " + text);
  for (const std::string& note : undone->notes) tell("note: " + note);
  if (undone->has_more) tell("another --undo takes back the one before");
  return 0;
}

class Repair {
 public:
  Repair(const RepairOptions& options, const TrialSetup& setup)
      : options_(options),
        setup_(setup),
        store_(setup.python, 0),
        stage_(setup.python, std::bind_front(&Repair::allows, this)),
        outcome_{setup.python, python_line(options, setup)} {
    if (store_.was_cut_short())
      throw BadInput("an earlier repair was cut short; first run: " +
                     base::shell_words({"torchguard", "repair", "--undo", "--python", setup.python}));
  }

  // What was named, and the errors that a scan finds in it or, with nothing named, anywhere.
  void search(const std::optional<FirstRun>& of_command) {
    if (of_command) {
      outcome_.subject = base::shell_words(setup_.shown_command());
      outcome_.has_stand_in = of_command->has_stand_in();
      if (!of_command->trial.ok)
        plan_ = find_plan(stage_, setup_, of_command->trial, {Allowed::installs, may_repeat(*of_command)});
    } else {
      if (!options_.arguments.empty()) {
        outcome_.subject = setup_.subject();
        plan_for(setup_);
      }
      plan_for_scan_errors();
    }
    for (const Fault& fault : stage_.scan(plan_.steps, under(plan_, setup_)).faults) {
      if (fault.is_error() && find_fault(plan_.remaining, fault) == nullptr)
        outcome_.scan_errors.push_back(fault);
    }
    if (plan_.steps.empty()) return;
    if (!outcome_.subject.empty() && !outcome_.scan_errors.empty())
      plan_.notes.push_back("a scan has " + base::count_of(outcome_.scan_errors.size(), "other error") +
                            ", which `torchguard repair` with nothing named takes on");
    if (plan_.why_not_saved.empty()) add_writes(plan_, setup_.python);
    plan_.notes = plan_.notes + stale_pins(plan_, {base::current_directory(),
                                                   base::directory_name(prefix_of(setup_.python))});
  }

  void decide() {
    if (!plan_.steps.empty()) outcome_.why_not = reason_to_wait();
    outcome_.changed_meanwhile = stage_.changed_in_original();
    if (plan_.steps.empty() || !outcome_.why_not.empty()) return;
    const auto bears_on_it = [&](const std::string& path) {
      return plan_.edits.contains(path) || is_dist_info(path) || base::contains(path, "/conda-meta/");
    };
    if (std::ranges::any_of(outcome_.changed_meanwhile, bears_on_it))
      outcome_.why_not = "the plan may no longer fit, so run this again";
  }

  int finish() {
    if (!plan_.steps.empty() && outcome_.why_not.empty()) {
      for (const PlanStep& step : plan_.steps) {
        if (!step.packages.empty()) tell("installing " + step.label());
      }
      const ApplyResult applied = apply_plan(plan_, &store_);
      outcome_.was_applied = applied.failure.empty();
      if (!outcome_.was_applied)
        outcome_.why_not = "the plan did not hold, and was taken back (" + applied.failure + ")";
    }
    // Signals are still held, so that it is always said.
    print_report(report_of(plan_, outcome_), options_.format);
    return outcome_.exit_status(plan_);
  }

 private:
  // --yes does not answer this: whoever gave it has not seen the name.
  bool allows(const std::string& name, const std::string& doubt) {
    const auto is_it = [&](const std::string& allowed) { return installs::normal_name(allowed) == name; };
    const auto [answer, is_new] = answers_.try_emplace(name, std::ranges::any_of(options_.allowed, is_it));
    if (!is_new || answer->second || !has_terminal()) return answer->second;
    return answer->second = user_agrees(prose({name + ": " + doubt + "."}),
                                        "Fetch your installer's " + name + " and run its code?");
  }

  bool may_repeat(const FirstRun& first) const {
    if (!first.repeats_a_command() || options_.yes || !may_be_tried(first.target, first.trial)) return true;
    return has_terminal() &&
           user_agrees(prose({"Only the command itself shows the fault: " + first.target.subject()}),
                       "Run it again for each candidate, with all that it writes?");
  }

  // Returns false if it works as it is.
  bool plan_for(const TrialSetup& target) {
    stage_.show("running: " + target.subject());
    const Trial trial = stage_.run(plan_.steps, under(plan_, target));
    if (!trial.ok) {
      plan_ = find_plan(stage_, target, trial, {Allowed::installs}, plan_);
    } else if (!plan_.steps.empty()) {
      plan_.fixed.push_back(target);
    }
    return !trial.ok;
  }

  void plan_for_scan_errors() {
    if (!plan_.failing.empty()) return;
    Strings names = options_.arguments;
    for (std::string& name : names) name = name.substr(0, name.find('.'));
    const TrialSetup now = under(plan_, setup_);
    const Scanned scanned =
        names.empty() ? stage_.scan(plan_.steps, now) : stage_.scan(plan_.steps, now, names);
    for (const TrialSetup& target : targets_for(scanned.faults, stage_.world(), setup_)) {
      if (!plan_for(target) && plan_.steps.empty())
        plan_.notes.push_back("a scan reports an error, but this works: " + target.subject());
    }
  }

  // Why the plan is not to be applied now, or "".
  std::string reason_to_wait() {
    if (!plan_.why_not_saved.empty() && plan_.is_tried)
      return "only you can make that change, since " + plan_.why_not_saved;
    if (!plan_.why_not_saved.empty()) return plan_.why_not_saved;
    for (const PlanStep& step : plan_.steps) {
      if (!step.only_by_hand.empty()) return step.only_by_hand;
    }
    if (options_.dry_run) {
      outcome_.how_to_apply = "without --dry-run";
      return "this is a dry run";
    }
    if (std::string objection = objection_to_applying(plan_, store_); !objection.empty()) {
      outcome_.is_refused = true;
      return objection;
    }
    if (options_.yes) return "";
    if (!has_terminal()) {
      outcome_.how_to_apply = "with --yes";
      return "there is no terminal to ask on, so it takes --yes";
    }
    return user_accepts_plan() ? "" : "you declined";
  }

  bool user_accepts_plan() {
    outcome_.was_shown = true;
    Lines lines = {{"python: ", outcome_.python_line}};
    trace::append(lines, plan_lines(plan_));
    lines.push_back({"", "You can take it back afterwards: torchguard repair --undo"});
    return user_agrees(lines,
                       setup_.command.empty() ? "Apply it?" : "Apply it, and run the command to check it?");
  }

  const RepairOptions& options_;
  const TrialSetup setup_;
  const UndoStore store_;
  RealStage stage_;
  FixPlan plan_;
  RepairOutcome outcome_;
  std::map<std::string, bool> answers_;
};

}  // namespace

int repair(const RepairOptions& options) {
  if (options.yes && options.dry_run) throw BadInput("give --yes or --dry-run, not both");
  if (options.undo && (options.dry_run || !options.arguments.empty()))
    throw BadInput("--undo takes only --python");
  if (options.undo) return undo_repair(options);
  TrialSetup setup = setup_for(options);
  continue_supervised();
  // Only its run may tell which environment a command uses.
  std::optional<FirstRun> of_command;
  if (!setup.command.empty()) {
    show_progress("running: " + setup.subject());
    setup = of_command.emplace(run_first(options, setup, {})).target;
  }
  if (setup.python.empty()) setup.launcher = setup.python = named_python(options.python);
  if (const std::string objection = objection_to_python(setup.python); !objection.empty())
    throw BadInput(setup.python + " " + objection);
  Repair work(options, setup);
  try {
    work.search(of_command);
    work.decide();
  } catch (const std::exception& error) {
    throw BadInput(error.what() + std::string("; nothing was applied"));
  }
  return work.finish();
}

}  // namespace torchguard::tool
