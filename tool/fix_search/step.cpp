#include "tool/fix_search/step.hpp"

#include <set>

#include "base/paths.hpp"

namespace torchguard::tool {
namespace {

// Whether a candidate has an error of its own that no setting can fix. Only another release could, and a
// chain installs each package once.
bool is_beyond_a_setting(const Fault& fault, const TrialSetup& target) {
  return fault.is_error() && base::includes(fault.other_releases, fault.package) &&
         std::ranges::none_of(fault.fixes, [&](const Fix& fix) { return target.can_try(fix); });
}

[[noreturn]] void reject_step(const PlanStep& step, const std::string& reason) {
  Rejected rejected(reason);
  rejected.step = step;
  throw Rejected(rejected);
}

}  // namespace

std::string harm_between(const Scanned& before, const Scanned& after, const PlanStep& step) {
  std::map<std::string, std::string> worse = made_worse(before, after);
  // A package that could not load before is not harmed: its own error was only hidden behind another's.
  std::set<std::string> troubled;
  for (const JudgedFile& file : before.files) {
    if (file.verdict != LoadStatus::loads) troubled.insert(file.package);
  }
  for (const Fault& fault : before.faults) {
    if (fault.is_error()) troubled.insert(fault.package.label());
  }
  for (const Fault& fault : after.faults) {
    const std::string package = fault.package.label();
    if (fault.is_error() && base::includes(before.packages, package) && !troubled.contains(package))
      worse.emplace(package, fault.culprit);
  }
  for (const PackageChange& change : step.packages) worse.erase(change.result().label());
  Strings packages;
  for (const auto& [package, file] : worse) packages.push_back(package + " (" + base::base_name(file) + ")");
  return base::list_some(packages);
}

PlanStep step_for(Stage& stage, const SearchState& at, const Fix& fix) {
  if (!fix.changes_files()) return {{fix.changes, fix.remark}};
  const Scanned before = stage.scan(at.steps, at.target);
  PlanStep step = stage.fetch(at.steps, fix);
  stage.show(step.label() + ": checking its files");
  PlanSteps steps = at.steps;
  steps.push_back(step);
  const Scanned after = stage.scan(steps, at.target);
  // Putting the same torch back is no worse for a driver that was too old already.
  const auto is_known = [&](const Fault& fault) {
    const Fault* old = find_fault(before.faults, fault);
    return old != nullptr && old->package == fault.package;
  };
  for (const Fault& fault : after.faults) {
    if (!step.changes(fault.package.name)) continue;
    const bool newly_stops_device = fault.stops_device && !is_known(fault);
    if (newly_stops_device || is_beyond_a_setting(fault, at.target)) reject_step(step, fault.summary);
  }
  if (const std::string harm = harm_between(before, after, step); !harm.empty())
    reject_step(step, "it would break " + harm);
  return step;
}

SearchState try_step(Stage& stage, const SearchState& at, const PlanStep& step, bool may_run) {
  SearchState next{at.steps, step.is_setting() ? at.target.with(step.fix) : at.target};
  next.steps.push_back(step);
  next.is_tried = at.is_tried && may_run && !step.is_outside_the_copy;
  next.trial = next.is_tried ? stage.run(next.steps, next.target) : Trial{.ok = true};
  return next;
}

}  // namespace torchguard::tool
