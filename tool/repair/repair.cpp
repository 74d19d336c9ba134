#include "tool/repair/repair.hpp"

#include <poll.h>
#include <unistd.h>
#include <array>
#include "tool/cure/cure_policy.hpp"
#include "tool/repair/outcome.hpp"
#include "tool/repair/search.hpp"
#include "tool/repair/targets.hpp"
#include "tool/repair/transaction.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

bool is_agreed(const Plan& plan) {
  std::string text;
  for (const std::string& each : plan_lines(plan)) text += line("{}", each);
  if (!plan.settings().empty())
    text += "The settings go into the environment's policy, and the guard is enabled there.\n";
  base::write_quietly(STDERR_FILENO, text + "Apply it? [y/N] ");
  // Signals are held here, so the wait looks for them.
  for (pollfd input{STDIN_FILENO, POLLIN}; poll(&input, 1, 100) == 0;) check_for_interruption();
  std::array<char, 64> answer{};
  return read(STDIN_FILENO, answer.data(), answer.size() - 1) > 0 &&
         base::includes(Strings{"y", "yes"}, base::lower_case(base::trim(answer.data())));
}

// Why a plan is not to be applied now, or "".
std::string reason_to_wait(const RepairOptions& options, const TrialSetup& setup, const Plan& plan,
                           bool& was_shown) {
  if (!can_be_saved({plan.settings()}, setup)) return "only you can set that variable";
  if (options.dry_run) return "this is a dry run";
  if (options.yes) return "";
  was_shown = isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0;
  return !was_shown        ? "there is no terminal to ask on, so it takes --yes"
         : is_agreed(plan) ? ""
                           : "you declined";
}

// What was named, and the errors that a scan finds in it or, with nothing named, anywhere.
void search_for(const RepairOptions& options, const TrialSetup& setup, const World& world, Search& search) {
  if (!options.arguments.empty()) search.treat(setup);
  if (!setup.command.empty() || !search.plan().failing.empty()) return;
  Strings names = options.arguments;
  for (std::string& name : names) name = name.substr(0, name.find('.'));
  for (const TrialSetup& target : targets_for(search.scan(names).faults, world, setup)) {
    if (!search.treat(target))
      search.plan().notes.push_back("a scan reports an error, but this works: " + target.subject());
  }
}

int undo_repair(const Transaction& transaction) {
  const size_t count = transaction.undo();
  tell(count == 0 ? "there is no repair to undo; nothing has changed"
                  : "the last repair is undone: " + base::count_of(count, "file") + " as before");
  return 0;
}

}  // namespace

int repair(const RepairOptions& options) {
  if (options.yes && options.dry_run) throw BadInput("give --yes or --dry-run, not both");
  if (options.undo && (options.dry_run || !options.arguments.empty()))
    throw BadInput("--undo takes only --python");
  TrialSetup setup = setup_for(options);
  if (setup.python.empty()) setup.launcher = setup.python = named_python(options.python);
  if (const std::string objection = objection_to_python(setup.python); !objection.empty())
    throw BadInput(setup.python + " " + objection);
  continue_supervised();
  constexpr int kSecondsToCleanUp = 20;  // for one that has just been stopped
  const Transaction transaction(setup.python, options.undo ? kSecondsToCleanUp : 0);
  if (options.undo) return undo_repair(transaction);
  if (transaction.was_cut_short())
    throw BadInput("an earlier repair was cut short; first run: " +
                   base::shell_words({"torchguard", "repair", "--undo", "--python", setup.python}));

  const policy::Policy policy = usable_policy({}, prefix_of(setup.python));
  const World world = world_of_a_start(setup.python, policy);
  std::optional<Search> search(std::in_place, world, policy);
  RepairOutcome outcome{setup.python};
  bool is_refused = false;
  try {
    search_for(options, setup, world, search.value());
    search->clear_progress();
    if (!search->plan().steps.empty()) {
      const std::string objection = options.dry_run ? "" : transaction.objection_to(search->plan());
      is_refused = !objection.empty();
      outcome.why_not =
          is_refused ? objection : reason_to_wait(options, setup, search->plan(), outcome.was_shown);
    }
  } catch (const std::exception& error) {
    throw BadInput(error.what() + std::string("; nothing has changed"));
  }
  if (!search->plan().steps.empty() && outcome.why_not.empty()) {
    const Transaction::Result result = transaction.apply(search->plan());
    outcome.was_applied = result.failure.empty();
    outcome.why_not = "the plan did not hold, and was taken back (" + result.failure + ")";
    outcome.savings = result.savings;
  }
  const Plan plan = search->plan();
  search.reset();
  print_report(report_of(plan, outcome),
               options.format);  // with signals still held, so that it is always said
  return is_refused ? 2 : plan.failing.empty() && (plan.steps.empty() || outcome.was_applied) ? 0 : 1;
}

}  // namespace torchguard::tool
