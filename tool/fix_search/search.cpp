#include "tool/fix_search/search.hpp"

#include <fmt/format.h>

#include "installs/catalogue.hpp"
#include "tool/fix_search/keeping.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kMostSettingsInAChain = 4;
constexpr size_t kMostStepsInAChain = 8;
constexpr size_t kMostReleases = 20;
constexpr uint64_t kMostBytes = 3ULL << 30;
constexpr size_t kMostAlikeFailures = 3;

bool is_a_cause(const Fault& fault) { return fault.code != Code::crash; }
bool is_a_doubted_clash(const Fault& fault) {
  return fault.code == Code::symbol_clash && fault.verdict().tentative;
}

int rank_of(const Fix& fix) {
  if (fix.trial == TrialResult::worked) return 0;
  return fix.trial == TrialResult::failed && fix.next_error.empty() ? 2 : 1;
}

// A vendor's switch, or a change of a package that is not at fault, such as going back to NumPy 1.
bool is_last_resort(const Fault& fault, const Fix& fix) {
  const auto is_set = [&](const installs::Switch& known) { return fix.sets(known.variable); };
  if (std::ranges::any_of(installs::catalogue().switches, is_set)) return true;
  const std::vector<Install> installs = fix.all<Install>();
  return installs.size() == 1 && fault.is_misfit && !fault.other_releases.empty() &&
         std::ranges::count(fault.other_releases, installs[0].requirements.at(0).name,
                            &installs::PackageId::name) == 0;
}

bool blames(const Fault& fault, const PlanStep& step) {
  return std::ranges::any_of(fault.other_releases,
                             [&](const installs::PackageId& id) { return step.changes(id.name); });
}

std::string public_part(const std::string& version) { return version.substr(0, version.find('+')); }

// What became of one fix.
struct Attempt {
  enum class Result {
    rejected,   // the next may do better
    exhausted,  // no earlier release will
    taken,      // it ends its fault, whatever came after
  };

  Result result = Result::rejected;
  PlanStep step{};
  std::string foreign_failure{};  // how it failed, if nothing says that this was its own doing
};

class Search {
 public:
  Search(Stage& stage, SearchLimits limits, Plan plan, const TrialSetup& target, const Trial& first)
      : stage_(stage),
        limits_(limits),
        plan_(std::move(plan)),
        target_(target),
        start_{plan_.steps, under(plan_, target), first} {}

  Plan run() {
    check_that_it_fails_every_time();
    treat(start_.trial.faults, start_);
    if (!best_) try_other_order();
    const bool is_whole = best_.has_value();
    if (!is_whole && furthest_) consider(*furthest_);
    if (best_ && has_installs() && !best_->harm.empty()) best_.reset();
    if (best_) adopt(*best_);
    if (!start_.trial.ok && !(best_ && is_whole)) note_what_remains();
    tidy_faults();
    add_faults(plan_.faults, faults_);
    return plan_;
  }

 private:
  bool has_installs() const { return limits_.allowed == Allowed::installs; }
  bool is_settled() const { return best_ && best_->rank() == 0; }
  // `doctor` goes on, to say of each fix whether it works.
  bool is_over() const { return has_installs() && is_settled(); }
  PlanSteps chain_of(const Position& at) const {
    return {at.steps.begin() + std::ssize(start_.steps), at.steps.end()};
  }

  bool is_changed(const Position& at, const std::string& package) const {
    return std::ranges::any_of(chain_of(at), [&](const PlanStep& step) { return step.changes(package); });
  }

  bool may_try(const Position& at, const Fix& fix) const {
    if (!fix.changes_files())
      return at.target.can_try(fix) && !plan_.is_erratic && runs_ < most_runs(target_);
    const auto is_again = [&](const Install& install) {
      return is_changed(at, install.requirements.at(0).name);
    };
    return has_installs() && !plan_.is_erratic && plan_.obstacle.empty() &&
           std::ranges::none_of(fix.all<Install>(), is_again);
  }

  void reject(const std::string& candidate, const std::string& reason) {
    if (std::ranges::count(plan_.rejected, candidate, &Rejection::candidate) == 0)
      plan_.rejected.push_back({candidate, reason});
  }

  // A command may fail by chance, or only until its first run has left a file behind.
  void check_that_it_fails_every_time() {
    const auto has_a_trial = [&](const Fault& fault) {
      return (has_installs() && fault.has_install()) ||
             std::ranges::any_of(fault.fixes, [&](const Fix& fix) { return may_try(start_, fix); });
    };
    const Trial& first = start_.trial;
    if (target_.command.empty() || first.ok || first.timed_out || !limits_.may_run ||
        std::ranges::none_of(first.faults, has_a_trial))
      return;
    show_trial("the same again, to see that it fails every time");
    plan_.is_erratic = stage_.run(start_.steps, start_.target).ok;
  }

  void show_trial(const std::string& purpose) {
    ++runs_;
    stage_.show(target_.command.empty() ? "trying: " + purpose
                                        : fmt::format("run {}, trying: {}", runs_, purpose));
  }

  void treat(Faults faults, const Position& at) {
    const auto place = std::ssize(faults_);
    // A switch that avoids a crash is tried last, since it may only hide the cause.
    std::stable_partition(faults.begin(), faults.end(), is_a_cause);
    bool is_taken = false;
    for (Fault& fault : faults) {
      if (!is_taken) is_taken = treat_one(fault, at) && has_installs() && !best_;
      std::ranges::stable_sort(fault.fixes, {}, rank_of);
    }
    faults_.insert(faults_.begin() + place, faults.begin(), faults.end());
  }

  // Returns whether an install has ended it. What comes after that is then the same whichever was taken.
  bool treat_one(Fault& fault, const Position& at) {
    if (!has_installs()) return try_fixes(fault, at, [](const Fix&) { return true; });
    const auto is_usual = [&](const Fix& fix) { return !is_last_resort(fault, fix); };
    if (try_fixes(fault, at, is_usual)) return true;
    // A variable that works shows that the right files are there already.
    if (fault.is_note() || (best_ && best_->harm.empty() && best_->end.target.fix.all<ImportFirst>().empty()))
      return false;
    const auto is_fixed_by_release = [&](const installs::PackageId& id) {
      return !is_changed(at, id.name) && try_releases(fault, at, id);
    };
    if (std::ranges::any_of(fault.other_releases, is_fixed_by_release)) return true;
    // The fault of a candidate is for the next candidate to fix.
    if (std::ranges::any_of(chain_of(at), [&](const PlanStep& step) { return blames(fault, step); }))
      return false;
    return try_torch(fault, at) || try_fixes(fault, at, std::not_fn(is_usual));
  }

  bool try_fixes(Fault& fault, const Position& at, const std::function<bool(const Fix&)>& is_due) {
    for (Fix& fix : fault.fixes) {
      const bool is_worth_it = fault.verdict().tentative || !is_a_cause(fault) ? !best_ : !fault.is_note();
      if (!is_worth_it || is_over() || !is_due(fix) || !may_try(at, fix)) continue;
      if (try_fix(fault, fix, at).result == Attempt::Result::taken) return true;
      if (fault.is_note()) break;  // its other fixes would show the same
    }
    return false;
  }

  Attempt try_fix(Fault& fault, Fix& fix, const Position& at) {
    const std::vector<Install> installs = fix.all<Install>();
    const std::string wanted =
        installs.empty() ? record_of(fix).text : installs.back().requirements.at(0).text();
    try {
      if (fix.changes_files()) stage_.prepare_for_installs();
      fix.changes_files() ? stage_.show(fmt::format("candidate {}, {}: fetching", plan_.tried + 1, wanted))
                          : show_trial(wanted);
      const PlanStep step = step_for(stage_, at, fix);
      if (step.is_setting()) return try_setting(fault, fix, step, at);
      return try_install(fault, step, at);
    } catch (const NotAllowed& refusal) {
      base::add_once(plan_.not_allowed, refusal.package);
      reject(refusal.package, refusal.what());
    } catch (const Rejected& rejected) {
      const bool was_fetched = !rejected.step.packages.empty();
      plan_.tried += was_fetched ? 1 : 0;
      reject(was_fetched ? rejected.step.label() : wanted, rejected.what());
      if (was_fetched && !rejected.ends_the_walk) return {Attempt::Result::rejected, rejected.step};
    } catch (const InstallerFailed& failure) {
      plan_.obstacle = failure.what();
    }
    return {Attempt::Result::exhausted};
  }

  Attempt try_setting(Fault& fault, Fix& fix, const PlanStep& step, const Position& at) {
    const Position next = try_step(stage_, at, step, limits_.may_run);
    if (!next.trial.is_valid) return {};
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
      fault.facts |= when(!at.trial.ok && next.is_tried, kProved);
      return {};
    }
    if (!follow(fault, effect, at, next)) {
      reject(step.label(), next.trial.last_error());
      std::erase_if(faults_, [&](const Fault& other) {
        return find_fault(effect.uncovered, other) != nullptr &&
               find_fault(start_.trial.faults, other) == nullptr && may_be_of_the_fix(other, whole);
      });
    }
    const bool is_as_before = effect.kind == Effect::Kind::further && effect.next_error.empty();
    fault.facts |= when(is_a_doubted_clash(fault) && is_as_before && !best_, kDisproved);
    return {};
  }

  Attempt try_install(Fault& fault, const PlanStep& step, const Position& at) {
    if (std::ranges::count(plan_.rejected, step.label(), &Rejection::candidate) > 0)
      return {Attempt::Result::rejected, step};
    ++plan_.tried;
    stage_.show(step.label() + ": running");
    const Position next = try_step(stage_, at, step, limits_.may_run);
    const Effect effect = effect_on(fault, at.trial, next.trial);
    if (effect.kind == Effect::Kind::fixed) {
      consider(next);
      return {Attempt::Result::taken, step};
    }
    const Faults known = faults_;
    if (follow(fault, effect, at, next)) return {Attempt::Result::taken, step};
    const auto own = std::ranges::find_if(
        next.trial.faults, [&](const Fault& other) { return other.is_error() && blames(other, step); });
    if (own != next.trial.faults.end() || effect.kind == Effect::Kind::none) {
      faults_ = known;  // those of a release that the user never had
      reject(step.label(),
             "it fails when it runs: " + (own != next.trial.faults.end() ? own->summary : fault.summary));
      return {Attempt::Result::rejected, step};
    }
    const bool has_got_on = next.trial.imports_passed() > at.trial.imports_passed();
    if (has_got_on || has_error(effect.uncovered)) {
      if (!has_got_on)
        reject(step.label(), "it fixes one fault, and the next has no fix: " + effect.uncovered[0].summary);
      return {Attempt::Result::taken, step};
    }
    faults_ = known;
    reject(step.label(), "it fails when it runs: " + next.trial.last_error());
    return {Attempt::Result::rejected, step, next.trial.last_error()};
  }

  // Treats the faults that a step has uncovered. Returns whether that led to a fix.
  bool follow(const Fault& fault, Effect effect, const Position& at, const Position& next) {
    if (effect.kind != Effect::Kind::further || at.trial.ok || fault.is_note()) return false;
    const Trial& furthest = furthest_ ? furthest_->trial : start_.trial;
    if (has_installs() && next.trial.imports_passed() > furthest.imports_passed() &&
        next.target.fix.all<ImportFirst>().empty())
      furthest_ = next;
    // What is known already has had its trials, unless an install has come between.
    if (next.steps.back().is_setting())
      std::erase_if(effect.uncovered,
                    [&](const Fault& other) { return find_fault(faults_, other) != nullptr; });
    // A fault that was there from the start may be what stops the run now.
    for (const Fault& other : has_installs() ? next.trial.faults : Faults()) {
      if (!other.is_note() && find_fault(effect.uncovered, other) == nullptr &&
          find_fault(at.trial.faults, other) != nullptr)
        effect.uncovered.push_back(other);
    }
    const int before = fixes_found_;
    if (!is_settled() &&
        chain_of(next).size() < (has_installs() ? kMostStepsInAChain : kMostSettingsInAChain))
      treat(effect.uncovered, next);
    return fixes_found_ > before;
  }

  // No list of releases is asked for: the next is the newest below the last.
  bool try_releases(Fault& fault, const Position& at, const installs::PackageId& package) {
    std::string below;
    uint64_t bytes = 0;
    Strings failures;
    for (size_t count = 0; count < kMostReleases && bytes <= kMostBytes; ++count) {
      const std::string others =
          (below.empty() ? "" : "<" + below + ",") + "!=" + public_part(package.version);
      const Attempt attempt = try_made_fix(fault, at, package.name + others, [&] {
        Fix fix = stage_.release_of(at.steps, package.name, others);
        // One that does without the library at its import may only miss it later.
        std::get<Install>(fix.changes.at(0)).needs_native_code = fault.code == Code::missing_library;
        return fix;
      });
      if (attempt.result != Attempt::Result::rejected) return attempt.result == Attempt::Result::taken;
      below = public_part(attempt.step.packages.at(0).after);
      bytes += attempt.step.bytes;
      if (attempt.foreign_failure.empty()) continue;
      failures.push_back(attempt.foreign_failure);
      if (static_cast<size_t>(std::ranges::count(failures, attempt.foreign_failure)) < kMostAlikeFailures)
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

  bool try_torch(Fault& fault, const Position& at) {
    if (fault.other_releases.empty()) return false;
    const auto make = [&] { return stage_.torch_for(at.steps, fault.other_releases[0].name); };
    return try_made_fix(fault, at, "torch", make).result == Attempt::Result::taken;
  }

  Attempt try_made_fix(Fault& fault, const Position& at, const std::string& name,
                       const std::function<Fix()>& make) {
    try {
      Fix fix = make();
      if (!fix.empty() && !is_over() && may_try(at, fix)) return try_fix(fault, fix, at);
    } catch (const Rejected& rejected) {
      reject(name, rejected.what());
    }
    return {Attempt::Result::exhausted};
  }

  // Whatever the cause, a module that fails after others may work before them.
  void try_other_order() {
    const Trial& first = start_.trial;
    if (first.ok || first.timed_out || first.imports.size() < 2 ||
        base::contains(first.imports.back().module, "/"))
      return;
    const std::string& last = first.imports.back().module;
    for (const Fault& fault : faults_) {
      for (const Fix& other : fault.fixes) {
        if (other.was_tried() && std::ranges::count(other.all<ImportFirst>(), last, &ImportFirst::module) > 0)
          return;
      }
    }
    const Fix fix{{ImportFirst{last, first.imports[0].module}}, "", TrialResult::worked};
    if (!may_try(start_, fix)) return;
    show_trial(record_of(fix).text);
    const Position next = try_step(stage_, start_, step_for(stage_, start_, fix), true);
    if (!next.trial.ok) return;
    consider(next);
    if (faults_.empty() || faults_[0].is_note())
      faults_.insert(faults_.begin(), {Code::load_failed, kProved,
                                       last + " fails only when it is imported after the others", last});
    faults_[0].fixes.insert(faults_[0].fixes.begin(), fix);
  }

  // Keeps a chain if it is the best so far. Returns what it would harm.
  std::string consider(Position end) {
    ++fixes_found_;
    TrialSetup base = start_.target;
    // Of one that gets only some imports to work, those are what it fixes.
    if (!end.trial.ok) base.modules.resize(end.trial.imports_passed());
    const bool is_to_be_kept = limits_.allowed != Allowed::settings;
    // Finding the lines of a policy takes two more runs.
    if (is_to_be_kept && best_ && (is_settled() || chains_converted_ * 2 + 2 >= kMostRunsToKeep) &&
        limits_.allowed == Allowed::policy)
      return "";
    chains_converted_ += static_cast<int>(end.target.fix.sets("LD_LIBRARY_PATH"));
    Keeping keeping = judge_keeping(stage_, base, std::move(end), start_.steps.size(), is_to_be_kept);
    if (!keeping.why_unkept.empty()) reject(keeping.end.steps.back().label(), keeping.why_unkept);
    std::string harm = keeping.harm;
    if (!best_ || keeping.rank() < best_->rank()) best_ = std::move(keeping);
    return harm;
  }

  void adopt(const Keeping& chain) {
    plan_.steps = chain.end.steps;
    plan_.fixed.push_back(target_);
    if (!chain.end.trial.ok) plan_.fixed.back().modules.resize(chain.end.trial.imports_passed());
    plan_.is_tried = plan_.is_tried && chain.end.is_tried;
    plan_.held.add(chain.held);
    plan_.in_force = plan_.in_force.followed_by(chain.in_force);
    if (plan_.why_unkept.empty()) plan_.why_unkept = chain.why_unkept;
    plan_.harm = chain.harm;
  }

  void note_what_remains() {
    const Trial& last = best_ ? best_->end.trial : start_.trial;
    for (const Fault& fault : last.faults) {
      const Fault* treated = find_fault(faults_, fault);
      if (!fault.is_note()) add_fault(plan_.remaining, treated != nullptr ? *treated : fault);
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
      if (is_a_doubted_clash(fault)) return has_reason || fault.is_note();
      return has_reason && !is_a_cause(fault) &&
             (fault.fixes.empty() || fault.fixes[0].trial != TrialResult::worked);
    });
    for (Fault& fault : faults_) {
      // It only repeats the words of the clash's, which says how the trial went.
      if (has_clash && fault.code == Code::crash_in_load)
        std::erase_if(fault.fixes, [](const Fix& fix) { return !fix.was_tried(); });
    }
    std::ranges::stable_sort(faults_, {}, [](const Fault& fault) {
      return std::pair(!fault.is_error(), fault.code == Code::crash_in_load && fault.fixes.empty());
    });
  }

  Stage& stage_;
  SearchLimits limits_;
  Plan plan_;
  const TrialSetup& target_;
  const Position start_;
  Faults faults_;  // of this target
  std::optional<Keeping> best_;
  std::optional<Position> furthest_;  // where the most imports work, though not all
  int fixes_found_ = 0;
  int chains_converted_ = 0;
  int runs_ = 1;
};

}  // namespace

int most_runs(const TrialSetup& target) { return target.command.empty() ? 17 : 10; }

Plan find_plan(Stage& stage, const TrialSetup& target, const Trial& first, SearchLimits limits, Plan plan) {
  return Search(stage, limits, std::move(plan), target, first).run();
}

TrialSetup under(const Plan& plan, const TrialSetup& target) {
  TrialSetup setup = target.with(plan.in_force);
  setup.is_enforced = setup.is_enforced || !plan.held.empty();
  return setup;
}

}  // namespace torchguard::tool
