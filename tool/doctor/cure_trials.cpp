#include "tool/doctor/cure_trials.hpp"

#include "tool/cure/effect.hpp"
#include "tool/launch/terminal.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kLongestChain = 4;

bool is_a_cause(const Fault& fault) { return fault.code != Code::crash; }
bool is_a_doubted_clash(const Fault& fault) {
  return fault.code == Code::symbol_clash && fault.verdict().tentative;
}

int rank_of(const Cure& cure) {
  return cure.proof == Proof::cured ? 0 : cure.proof == Proof::failed && cure.next_error.empty() ? 2 : 1;
}

}  // namespace

void CureTrials::treat(const Trial& first) {
  const auto has_a_trial = [&](const Fault& fault) {
    return std::ranges::any_of(fault.cures, [&](const Cure& cure) { return setup_.can_try(cure); });
  };
  // A command may fail by chance, or only until its first run has left a file behind.
  is_erratic_ = !setup_.command.empty() && !first.ok && !first.timed_out &&
                std::ranges::any_of(first.faults, has_a_trial) &&
                run({}, "the same again, to see that it fails every time").value_or(Trial()).ok;
  treat(first.faults, first, {});
  if (cure_.empty()) try_other_order(first);

  // Where it crashed is beside the point once the reason is known.
  const bool has_reason = !cure_.empty() && std::ranges::any_of(faults_, [](const Fault& fault) {
    return fault.is_error() && is_a_cause(fault);
  });
  const bool has_clash = std::ranges::count(faults_, Code::symbol_clash, &Fault::code) > 0;
  std::erase_if(faults_, [&](const Fault& fault) {
    return (is_a_doubted_clash(fault) && (has_reason || fault.is_note())) ||
           (has_reason && !is_a_cause(fault) &&
            (fault.cures.empty() || fault.cures[0].proof != Proof::cured));
  });
  for (Fault& fault : faults_) {
    // It only repeats the words of the clash's, which says how the trial went.
    if (has_clash && fault.code == Code::crash_in_load)
      std::erase_if(fault.cures, [](const Cure& cure) { return !cure.was_tried(); });
  }
  std::ranges::stable_sort(faults_, {}, [](const Fault& fault) {
    return std::pair(!fault.is_error(), fault.code == Code::crash_in_load && fault.cures.empty());
  });
}

std::optional<Trial> CureTrials::run(const Cure& cure, const std::string& purpose) {
  if (is_erratic_ || runs_ == most_runs(setup_)) return std::nullopt;
  ++runs_;
  tell(setup_.command.empty() ? "trying: " + purpose : fmt::format("run {}, trying: {}", runs_, purpose));
  return run_trial(setup_.with(cure));
}

void CureTrials::treat(Faults faults, const Trial& trial, const Cures& applied) {
  const auto position = std::ssize(faults_);
  // A switch that avoids a crash is tried last, since it may only hide the cause.
  std::stable_partition(faults.begin(), faults.end(), is_a_cause);
  for (Fault& fault : faults) {
    for (Cure& cure : fault.cures) {
      const bool is_worth_it =
          fault.verdict().tentative || !is_a_cause(fault) ? cure_.empty() : !fault.is_note();
      if (!is_worth_it || !setup_.can_try(cure)) continue;
      try_cure(fault, cure, trial, applied);
      if (fault.is_note()) break;  // its other cures would show the same
    }
    std::ranges::stable_sort(fault.cures, {}, rank_of);
  }
  faults_.insert(faults_.begin() + position, faults.begin(), faults.end());
}

void CureTrials::try_cure(Fault& fault, Cure& cure, const Trial& before, Cures chain) {
  chain.push_back(cure);
  const std::optional<Trial> after = run(whole_of(chain), fix_of(cure).text);
  if (!after || !after->is_valid) return;
  Effect effect = effect_on(fault, before, *after);
  cure.proof = Proof::failed;
  cure.next_error = effect.next_error;
  if (effect.kind == Effect::Kind::cured) {
    cure = whole_of(chain);  // the last of a chain works only with the others
    cure.proof = Proof::cured;
    fault.facts |= when(!before.ok, kProved);
    all_cures_.push_back(chain);
    if (cure_.empty() || (!is_settled() && is_preferred_(chain))) cure_ = chain;
  } else if (effect.kind == Effect::Kind::further) {
    std::erase_if(effect.uncovered,
                  [&](const Fault& other) { return find_fault(faults_, other) != nullptr; });
    const size_t cures_before = all_cures_.size();
    if (!is_settled() && !before.ok && !fault.is_note() && chain.size() < kLongestChain)
      treat(effect.uncovered, *after, chain);
    std::erase_if(faults_, [&](const Fault& other) {
      return all_cures_.size() == cures_before && find_fault(effect.uncovered, other) != nullptr &&
             may_be_of_the_cure(other, whole_of(chain));
    });
    fault.facts |= when(is_a_doubted_clash(fault) && effect.next_error.empty() && cure_.empty(), kDisproved);
  }
}

// Whatever the cause, a module that fails after others may work before them.
void CureTrials::try_other_order(const Trial& first) {
  if (first.ok || first.timed_out || first.imports.size() < 2) return;
  const std::string& last = first.imports.back().module;
  for (const Fault& fault : faults_) {
    for (const Cure& other : fault.cures) {
      if (other.was_tried() && std::ranges::count(other.all<ImportFirst>(), last, &ImportFirst::module) > 0)
        return;
    }
  }
  const Cure cure{{ImportFirst{last, first.imports[0].module}}, "", Proof::cured};
  if (!run(cure, fix_of(cure).text).value_or(Trial()).ok) return;
  cure_ = {cure};
  if (faults_.empty() || faults_[0].is_note())
    faults_.insert(faults_.begin(), {Code::load_failed, kProved,
                                     last + " fails only when it is imported after the others", last});
  faults_[0].cures.insert(faults_[0].cures.begin(), cure);
}

}  // namespace torchguard::tool
