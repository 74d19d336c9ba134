#include "tool/fix_search/search.hpp"

#include <fmt/format.h>

#include "installs/catalogue.hpp"
#include "tool/fix_search/checked_chain.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kMostSettingsInAChain = 4;
constexpr size_t kMostStepsInAChain = 8;
constexpr size_t kMostReleases = 20;
constexpr uint64_t kMostBytes = 3ULL << 30;
constexpr size_t kMostAlikeFailures = 3;

bool is_a_cause(const Fault& fault) { return fault.code != Code::crash; }
bool is_a_suspected_clash(const Fault& fault) {
  return fault.code == Code::symbol_clash && fault.verdict().tentative;
}

// The fixes that worked come first, and those that changed nothing come last.
int rank_of(const Fix& fix) {
  if (fix.trial == TrialResult::worked) return 0;
  if (fix.trial == TrialResult::failed && fix.next_error.empty()) return 2;
  return 1;
}

// A vendor's switch, or a change of a package that is not at fault, such as going back to NumPy 1.
bool is_last_resort(const Fault& fault, const Fix& fix) {
  const auto is_set = [&](const installs::Switch& known) { return fix.sets(known.variable); };
  if (std::ranges::any_of(installs::catalogue().switches, is_set)) return true;
  const std::vector<Install> installs = fix.all<Install>();
  return installs.size() == 1 && fault.is_incompatible && !fault.other_releases.empty() &&
         std::ranges::count(fault.other_releases, installs[0].requirements.at(0).name,
                            &installs::PackageId::name) == 0;
}

bool blames(const Fault& fault, const PlanStep& step) {
  return std::ranges::any_of(fault.other_releases,
                             [&](const installs::PackageId& id) { return step.changes(id.name); });
}

// An error of the trial that is in a package which the step has changed, or null.
const Fault* error_blaming(const PlanStep& step, const Trial& trial) {
  for (const Fault& fault : trial.faults) {
    if (fault.is_error() && blames(fault, step)) return &fault;
  }
  return nullptr;
}

// Adds the faults that a step has left as they were, since one of them may be what stops the run after it.
void add_lasting_faults(const Trial& before, const Trial& after, Faults& faults) {
  for (const Fault& fault : after.faults) {
    if (!fault.is_note() && find_fault(faults, fault) == nullptr &&
        find_fault(before.faults, fault) != nullptr)
      faults.push_back(fault);
  }
}

// A version without its local part, such as "+cu126".
std::string public_part(const std::string& version) { return version.substr(0, version.find('+')); }

// What became of one fix.
struct FixAttempt {
  enum class Kind {
    rejected,   // the next may do better
    exhausted,  // no earlier release will
    taken,      // it ends its fault, whatever came after
  };

  Kind kind = Kind::rejected;
  PlanStep step{};
  std::string unexplained_failure{};  // how it failed, if nothing says that this was its own doing
};

class FixSearch {
 public:
  FixSearch(Stage& stage, SearchLimits limits, FixPlan plan, const TrialSetup& target, const Trial& first)
      : stage_(stage),
        limits_(limits),
        plan_(std::move(plan)),
        target_(target),
        start_{plan_.steps, under(plan_, target), first} {}

  FixPlan run() {
    check_that_it_fails_every_time();
    fix_faults(start_.trial.faults, start_);
    if (!best_) try_other_order();
    const bool is_wholly_fixed = best_.has_value();
    if (!is_wholly_fixed && furthest_) consider(*furthest_);
    if (best_ && may_install() && !best_->harm.empty()) best_.reset();
    if (best_) adopt(*best_);
    if (!start_.trial.ok && !(best_ && is_wholly_fixed)) note_what_remains();
    tidy_faults();
    add_faults(plan_.faults, faults_);
    return plan_;
  }

 private:
  bool may_install() const { return limits_.allowed == Allowed::installs; }
  bool has_flawless_chain() const { return best_ && best_->rank() == 0; }
  // Only `repair` stops early. `doctor` goes on, to say of each fix whether it works.
  bool may_stop() const { return may_install() && has_flawless_chain(); }
  // The steps that this search has added.
  PlanSteps chain_of(const SearchState& at) const {
    return {at.steps.begin() + std::ssize(start_.steps), at.steps.end()};
  }

  bool is_changed(const SearchState& at, const std::string& package) const {
    return std::ranges::any_of(chain_of(at), [&](const PlanStep& step) { return step.changes(package); });
  }

  bool may_try(const SearchState& at, const Fix& fix) const {
    if (!fix.changes_files()) return at.target.can_try(fix) && !plan_.is_flaky && runs_ < most_runs(target_);
    const auto is_again = [&](const Install& install) {
      return is_changed(at, install.requirements.at(0).name);
    };
    return may_install() && !plan_.is_flaky && plan_.obstacle.empty() &&
           std::ranges::none_of(fix.all<Install>(), is_again);
  }

  void reject(const std::string& candidate, const std::string& reason) {
    if (std::ranges::count(plan_.rejected, candidate, &Rejection::candidate) == 0)
      plan_.rejected.push_back({candidate, reason});
  }

  // A command may fail by chance, or only until its first run has left a file behind.
  void check_that_it_fails_every_time() {
    const auto has_a_trial = [&](const Fault& fault) {
      return (may_install() && fault.has_install()) ||
             std::ranges::any_of(fault.fixes, [&](const Fix& fix) { return may_try(start_, fix); });
    };
    const Trial& first = start_.trial;
    if (target_.command.empty() || first.ok || first.timed_out || !limits_.may_run ||
        std::ranges::none_of(first.faults, has_a_trial))
      return;
    show_trial("the same again, to see that it fails every time");
    plan_.is_flaky = stage_.run(start_.steps, start_.target).ok;
  }

  void show_trial(const std::string& purpose) {
    ++runs_;
    if (target_.command.empty()) {
      stage_.show("trying: " + purpose);
    } else {
      stage_.show(fmt::format("run {}, trying: {}", runs_, purpose));
    }
  }

  // Tries the fixes of these faults, and records the faults ahead of any that the trials uncover.
  void fix_faults(Faults faults, const SearchState& at) {
    const auto place = std::ssize(faults_);
    // A switch that avoids a crash is tried last, since it may only hide the cause.
    std::stable_partition(faults.begin(), faults.end(), is_a_cause);
    bool is_taken = false;
    for (Fault& fault : faults) {
      if (!is_taken) is_taken = fix_fault(fault, at) && may_install() && !best_;
      std::ranges::stable_sort(fault.fixes, {}, rank_of);
    }
    faults_.insert(faults_.begin() + place, faults.begin(), faults.end());
  }

  // Returns whether an install has ended the fault. No other install is then tried for it, since whatever
  // fails next would fail with that one too.
  bool fix_fault(Fault& fault, const SearchState& at) {
    if (!may_install()) return try_fixes(fault, at, [](const Fix&) { return true; });
    const auto is_usual = [&](const Fix& fix) { return !is_last_resort(fault, fix); };
    if (try_fixes(fault, at, is_usual)) return true;
    // A variable that works shows that the right files are there already.
    const bool has_working_variable =
        best_ && best_->harm.empty() && best_->end.target.fix.all<ImportFirst>().empty();
    if (fault.is_note() || has_working_variable) return false;
    const auto is_fixed_by_release = [&](const installs::PackageId& id) {
      return !is_changed(at, id.name) && try_releases(fault, at, id);
    };
    if (std::ranges::any_of(fault.other_releases, is_fixed_by_release)) return true;
    // If the fault is in a release that this chain has installed, the next release is tried in its place.
    if (std::ranges::any_of(chain_of(at), [&](const PlanStep& step) { return blames(fault, step); }))
      return false;
    return try_torch(fault, at) || try_fixes(fault, at, std::not_fn(is_usual));
  }

  // A mere suspicion, or a crash, is worth a trial only while no fix is known.
  bool is_worth_a_trial(const Fault& fault) const {
    if (fault.verdict().tentative || !is_a_cause(fault)) return !best_;
    return !fault.is_note();
  }

  bool try_fixes(Fault& fault, const SearchState& at, const std::function<bool(const Fix&)>& is_selected) {
    for (Fix& fix : fault.fixes) {
      if (!is_worth_a_trial(fault) || may_stop() || !is_selected(fix) || !may_try(at, fix)) continue;
      if (try_fix(fault, fix, at).kind == FixAttempt::Kind::taken) return true;
      if (fault.is_note()) break;  // its other fixes would show the same
    }
    return false;
  }

  FixAttempt try_fix(Fault& fault, Fix& fix, const SearchState& at) {
    const std::vector<Install> installs = fix.all<Install>();
    const std::string wanted =
        installs.empty() ? record_of(fix).text : installs.back().requirements.at(0).text();
    try {
      if (fix.changes_files()) {
        stage_.prepare_for_installs();
        stage_.show(fmt::format("candidate {}, {}: fetching", plan_.tried + 1, wanted));
      } else {
        show_trial(record_of(fix).words);
      }
      const PlanStep step = step_for(stage_, at, fix);
      if (!step.is_setting()) return try_install(fault, step, at);
      try_setting(fault, fix, step, at);
      return {FixAttempt::Kind::rejected};  // even if it worked, the next setting may be a better one
    } catch (const NotAllowed& refusal) {
      base::add_once(plan_.not_allowed, refusal.package);
      reject(refusal.package, refusal.what());
    } catch (const Rejected& rejected) {
      return note_rejection(rejected, wanted);
    } catch (const InstallerFailed& failure) {
      plan_.obstacle = failure.what();
    }
    return {FixAttempt::Kind::exhausted};
  }

  FixAttempt note_rejection(const Rejected& rejected, const std::string& wanted) {
    const bool was_fetched = !rejected.step.packages.empty();
    if (!was_fetched) {
      reject(wanted, rejected.what());
      return {FixAttempt::Kind::exhausted};
    }
    ++plan_.tried;
    reject(rejected.step.label(), rejected.what());
    if (rejected.rules_out_earlier_releases) return {FixAttempt::Kind::exhausted};
    return {FixAttempt::Kind::rejected, rejected.step};
  }

  // Records in `fix` and `fault` how the trial went.
  void try_setting(Fault& fault, Fix& fix, const PlanStep& step, const SearchState& at) {
    const SearchState next = try_step(stage_, at, step, limits_.may_run);
    if (!next.trial.is_valid) return;
    ++plan_.tried;
    const Effect effect = effect_on(fault, at.trial, next.trial);
    const Fix whole = settings_among(chain_of(next));
    fix.trial = next.is_tried ? TrialResult::failed : TrialResult::not_tried;
    fix.next_error = effect.next_error;
    if (effect.kind == Effect::Kind::fixed) {
      const std::string harm = consider(next);
      fix = whole;  // the last of a chain works only with the others
      fix.trial = next.is_tried ? TrialResult::worked : TrialResult::not_tried;
      if (!harm.empty()) fix.remark = "it would break " + harm;
      fault.facts |= when(!at.trial.ok && next.is_tried, kFixWorked);
      return;
    }
    if (!fix_uncovered_faults(fault, effect, at, next)) {
      reject(step.label(), next.trial.last_error());
      forget_faults_caused_by(whole, effect.uncovered);
    }
    const bool is_as_before = effect.kind == Effect::Kind::further && effect.next_error.empty();
    fault.facts |= when(is_a_suspected_clash(fault) && is_as_before && !best_, kFixDidNotHelp);
  }

  // The user does not have the faults that rejected settings brought in, so those are not reported.
  void forget_faults_caused_by(const Fix& settings, const Faults& uncovered) {
    std::erase_if(faults_, [&](const Fault& fault) {
      return find_fault(uncovered, fault) != nullptr && find_fault(start_.trial.faults, fault) == nullptr &&
             may_be_caused_by(fault, settings);
    });
  }

  FixAttempt try_install(Fault& fault, const PlanStep& step, const SearchState& at) {
    if (std::ranges::count(plan_.rejected, step.label(), &Rejection::candidate) > 0)
      return {FixAttempt::Kind::rejected, step};
    ++plan_.tried;
    stage_.show(step.label() + ": running");
    const SearchState next = try_step(stage_, at, step, limits_.may_run);
    const Effect effect = effect_on(fault, at.trial, next.trial);
    if (effect.kind == Effect::Kind::fixed) {
      consider(next);
      return {FixAttempt::Kind::taken, step};
    }
    const Faults known = faults_;
    if (fix_uncovered_faults(fault, effect, at, next)) return {FixAttempt::Kind::taken, step};
    const Fault* own_error = error_blaming(step, next.trial);
    if (own_error != nullptr || effect.kind == Effect::Kind::none) {
      faults_ = known;  // drops those of a release that the user never had
      const Fault& reason = own_error != nullptr ? *own_error : fault;
      reject(step.label(), "it fails when it runs: " + reason.summary);
      return {FixAttempt::Kind::rejected, step};
    }
    if (next.trial.imports_passed() > at.trial.imports_passed()) return {FixAttempt::Kind::taken, step};
    if (has_error(effect.uncovered)) {
      reject(step.label(), "it fixes one fault, and the next has no fix: " + effect.uncovered[0].summary);
      return {FixAttempt::Kind::taken, step};
    }
    faults_ = known;
    reject(step.label(), "it fails when it runs: " + next.trial.last_error());
    return {FixAttempt::Kind::rejected, step, next.trial.last_error()};
  }

  void note_if_furthest(const SearchState& state) {
    const Trial& furthest = furthest_ ? furthest_->trial : start_.trial;
    if (state.trial.imports_passed() > furthest.imports_passed() &&
        state.target.fix.all<ImportFirst>().empty())
      furthest_ = state;
  }

  // Goes on with the faults that a step has uncovered. Returns whether that led to a chain that works.
  bool fix_uncovered_faults(const Fault& fault, Effect effect, const SearchState& at,
                            const SearchState& next) {
    if (effect.kind != Effect::Kind::further || at.trial.ok || fault.is_note()) return false;
    if (may_install()) note_if_furthest(next);
    // What is known already has had its trials, unless an install has come between.
    if (next.steps.back().is_setting())
      std::erase_if(effect.uncovered,
                    [&](const Fault& other) { return find_fault(faults_, other) != nullptr; });
    if (may_install()) add_lasting_faults(at.trial, next.trial, effect.uncovered);
    const size_t longest_chain = may_install() ? kMostStepsInAChain : kMostSettingsInAChain;
    const int before = fixes_found_;
    if (!has_flawless_chain() && chain_of(next).size() < longest_chain) fix_faults(effect.uncovered, next);
    return fixes_found_ > before;
  }

  // Tries the newest release that meets the specifier.
  FixAttempt try_release(Fault& fault, const SearchState& at, const std::string& package,
                         const std::string& specifier) {
    return make_and_try_fix(fault, at, package + specifier, [&] {
      Fix fix = stage_.release_of(at.steps, package, specifier);
      // A release that imports without the missing library may only miss it later.
      std::get<Install>(fix.changes.at(0)).needs_native_code = fault.code == Code::missing_library;
      return fix;
    });
  }

  // No list of releases is asked for: the next is the newest below the last.
  bool try_releases(Fault& fault, const SearchState& at, const installs::PackageId& package) {
    std::string below;
    uint64_t bytes = 0;
    Strings failures;
    for (size_t count = 0; count < kMostReleases && bytes <= kMostBytes; ++count) {
      std::string specifier = "!=" + public_part(package.version);
      if (!below.empty()) specifier = "<" + below + "," + specifier;
      const FixAttempt attempt = try_release(fault, at, package.name, specifier);
      if (attempt.kind != FixAttempt::Kind::rejected) return attempt.kind == FixAttempt::Kind::taken;
      below = public_part(attempt.step.packages.at(0).after);
      bytes += attempt.step.bytes;
      if (attempt.unexplained_failure.empty()) continue;
      failures.push_back(attempt.unexplained_failure);
      if (static_cast<size_t>(std::ranges::count(failures, attempt.unexplained_failure)) < kMostAlikeFailures)
        continue;
      reject(
          package.name + "<" + below,
          fmt::format("not tried: {} releases failed alike, and not by their own files", kMostAlikeFailures));
      return false;
    }
    reject(package.name + "<" + below,
           fmt::format("not tried: the limit is {} releases or {} GB", kMostReleases, kMostBytes >> 30));
    return false;
  }

  bool try_torch(Fault& fault, const SearchState& at) {
    if (fault.other_releases.empty()) return false;
    const auto make = [&] { return stage_.torch_for(at.steps, fault.other_releases[0].name); };
    return make_and_try_fix(fault, at, "torch", make).kind == FixAttempt::Kind::taken;
  }

  FixAttempt make_and_try_fix(Fault& fault, const SearchState& at, const std::string& name,
                              const std::function<Fix()>& make) {
    try {
      Fix fix = make();
      if (!fix.empty() && !may_stop() && may_try(at, fix)) return try_fix(fault, fix, at);
    } catch (const Rejected& rejected) {
      reject(name, rejected.what());
    }
    return {FixAttempt::Kind::exhausted};
  }

  bool was_tried_first(const std::string& module) const {
    for (const Fault& fault : faults_) {
      for (const Fix& fix : fault.fixes) {
        if (fix.was_tried() && std::ranges::count(fix.all<ImportFirst>(), module, &ImportFirst::module) > 0)
          return true;
      }
    }
    return false;
  }

  // Whatever the cause, a module that fails after others may work before them.
  void try_other_order() {
    const Trial& first = start_.trial;
    if (first.ok || first.timed_out || first.imports.size() < 2 ||
        base::contains(first.imports.back().module, "/"))
      return;
    const std::string& last = first.imports.back().module;
    if (was_tried_first(last)) return;
    const Fix fix{{ImportFirst{last, first.imports[0].module}}, "", TrialResult::worked};
    if (!may_try(start_, fix)) return;
    show_trial(record_of(fix).text);
    const SearchState next = try_step(stage_, start_, step_for(stage_, start_, fix), true);
    if (!next.trial.ok) return;
    consider(next);
    if (faults_.empty() || faults_[0].is_note())
      faults_.insert(faults_.begin(), {Code::load_failed, kFixWorked,
                                       last + " fails only when it is imported after the others", last});
    faults_[0].fixes.insert(faults_[0].fixes.begin(), fix);
  }

  // Keeps a chain if it is the best so far. Returns what it would harm.
  std::string consider(SearchState end) {
    ++fixes_found_;
    TrialSetup base = start_.target;
    // A chain that gets only some of the imports to work is checked with those alone.
    if (!end.trial.ok) base.modules.resize(end.trial.imports_passed());
    const bool is_to_be_saved = limits_.allowed != Allowed::settings;
    // Finding the lines of a policy takes two more runs.
    const bool is_out_of_runs = chains_converted_ * 2 + 2 >= kMostRunsToSave;
    if (limits_.allowed == Allowed::policy && best_ && (has_flawless_chain() || is_out_of_runs)) return "";
    if (end.target.fix.sets("LD_LIBRARY_PATH")) ++chains_converted_;
    CheckedChain chain = check_chain(stage_, base, std::move(end), start_.steps.size(), is_to_be_saved);
    if (!chain.why_not_saved.empty()) reject(chain.end.steps.back().label(), chain.why_not_saved);
    std::string harm = chain.harm;
    if (!best_ || chain.rank() < best_->rank()) best_ = std::move(chain);
    return harm;
  }

  void adopt(const CheckedChain& chain) {
    plan_.steps = chain.end.steps;
    plan_.fixed.push_back(target_);
    if (!chain.end.trial.ok) plan_.fixed.back().modules.resize(chain.end.trial.imports_passed());
    plan_.is_tried = plan_.is_tried && chain.end.is_tried;
    plan_.held.add(chain.held);
    plan_.in_force = plan_.in_force.followed_by(chain.in_force);
    if (plan_.why_not_saved.empty()) plan_.why_not_saved = chain.why_not_saved;
    plan_.harm = chain.harm;
  }

  void note_what_remains() {
    const Trial& last = best_ ? best_->end.trial : start_.trial;
    for (const Fault& fault : last.faults) {
      const Fault* with_trials = find_fault(faults_, fault);
      if (!fault.is_note()) add_fault(plan_.remaining, with_trials != nullptr ? *with_trials : fault);
    }
    const std::string subject =
        last.imports.empty() ? target_.subject() : "import " + last.imports.back().module;
    plan_.failing.push_back(subject + ": " + last.last_error());
  }

  // Where it crashed is beside the point once the reason is known.
  void tidy_faults() {
    const bool has_reason = best_ && std::ranges::any_of(faults_, [](const Fault& fault) {
                              return fault.is_error() && is_a_cause(fault);
                            });
    const bool has_clash = std::ranges::count(faults_, Code::symbol_clash, &Fault::code) > 0;
    std::erase_if(faults_, [&](const Fault& fault) {
      if (is_a_suspected_clash(fault)) return has_reason || fault.is_note();
      return has_reason && !is_a_cause(fault) &&
             (fault.fixes.empty() || fault.fixes[0].trial != TrialResult::worked);
    });
    for (Fault& fault : faults_) {
      // An untried fix of the crash only repeats the fix of the clash, which also says how its trial went.
      if (has_clash && fault.code == Code::crash_in_load)
        std::erase_if(fault.fixes, [](const Fix& fix) { return !fix.was_tried(); });
    }
    std::ranges::stable_sort(faults_, {}, [](const Fault& fault) {
      return std::pair(!fault.is_error(), fault.code == Code::crash_in_load && fault.fixes.empty());
    });
  }

  Stage& stage_;
  SearchLimits limits_;
  FixPlan plan_;
  const TrialSetup& target_;
  const SearchState start_;
  Faults faults_;  // of this target
  std::optional<CheckedChain> best_;
  std::optional<SearchState> furthest_;  // where the most imports work, though not all
  int fixes_found_ = 0;
  int chains_converted_ = 0;
  int runs_ = 1;
};

}  // namespace

int most_runs(const TrialSetup& target) { return target.command.empty() ? 17 : 10; }

FixPlan find_plan(Stage& stage, const TrialSetup& target, const Trial& first, SearchLimits limits,
                  FixPlan plan) {
  return FixSearch(stage, limits, std::move(plan), target, first).run();
}

TrialSetup under(const FixPlan& plan, const TrialSetup& target) {
  TrialSetup setup = target.with(plan.in_force);
  setup.is_enforced = setup.is_enforced || !plan.held.empty();
  return setup;
}

}  // namespace torchguard::tool
