#include "tool/diagnose/logged_faults.hpp"

#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/devices.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/rebuild.hpp"
#include "tool/diagnose/inferred_failures.hpp"
#include "tool/diagnose/load_facts.hpp"

namespace torchguard::tool {
namespace {

// Whether the process ended inside this load, rather than after an unobserved return from it.
bool ended_in(const trace::Log& log, const trace::Load& load) {
  if (load.result || load.crash) return load.crash.has_value();
  const bool maps_something = !load.open.predicted.empty() && !load.open.predicted[0].path.empty();
  const auto is_inner = [&](const trace::Load& other) {
    return other.open.id > load.open.id &&
           (other.crash || (!other.result && other.open.thread == load.open.thread && !other.open.deferred));
  };
  if (!maps_something || std::ranges::any_of(log.loads, is_inner) || is_still_running(log)) return false;
  return !log.exit || log.exit->failed();
}

// A stack of nothing but the interpreter says only that Python made the call.
bool is_all_interpreter(const trace::Log& log, const std::vector<StackFrame>& stack) {
  return !log.process.interpreter.empty() && std::ranges::all_of(stack, [&](const StackFrame& frame) {
    const std::string name = base::base_name(frame.module);
    return frame.in_guard() || frame.module == log.process.program || installs::is_system_runtime(name) ||
           name.starts_with("libpython") || name.starts_with("_ctypes") || name.starts_with("libffi");
  });
}

// Explanations are the details without a label, and they come last.
void add_before_explanations(const trace::Detail& detail, Fault& fault) {
  fault.details.insert(std::ranges::find(fault.details, "", &trace::Detail::label), detail);
}

void add_stack(const trace::Log& log, const std::vector<StackFrame>& stack, Fault& fault) {
  if (is_all_interpreter(log, stack)) return;
  Strings callers;
  for (const StackFrame& frame : stack) {
    if (frame.in_guard()) continue;
    fault.stack.push_back(frame.text());
    const std::string name = frame.function.empty() ? base::base_name(frame.module) : frame.function;
    if (callers.size() < 4) base::add_once(callers, name);
  }
  if (fault.code == Code::static_tls && !callers.empty())
    add_before_explanations({"stack", base::join(callers, " <- ")}, fault);
}

Fault fault_of_unfinished_load(Process& process, const trace::Load& load) {
  const FailedLoad failure(process, load);
  if (MaybeFault damaged = bad_file(failure)) {
    add_cache_entry(process, *damaged);
    return completed(process, *damaged);
  }
  const auto& exit = process.log.exit;
  if (!load.crash && !load.open.deferred && (!exit || exit->status == 127)) {
    if (MaybeFault stopped = unversioned_provider(failure)) return *stopped;
  }
  Fault fault = crash_in_load(failure);
  if (load.open.deferred) {
    // The guard does not see a deferred load return, so the process may have outlived it.
    fault.facts = exit ? kNonFatal : kHarmless;
    fault.summary += ", or after that with no further loader call";
  } else {
    fault.facts = kFatal;
  }
  return completed(process, fault);
}

// The fault of a load that never ended, after any clash that may be behind it.
Faults death_in_load(Process process, const trace::Load& load, bool has_trials) {
  process.death.load = &load;
  if (load.crash) process.death.signal = load.crash->signal;
  Fault fault = fault_of_unfinished_load(process, load);
  add_stack(process.log, process.death.stack, fault);
  const bool has_exited = process.log.exit && process.log.exit->status;
  Faults faults;
  if (fault.code == Code::crash_in_load && (process.death.is_crash() || has_exited))
    faults = clashes_behind(process);
  if (!faults.empty()) {
    fault.add("conflict", faults[0].summary);
    // A tentative finding is printed without its fixes, so the clash's first fix is shown here.
    if (!has_trials && faults[0].has(kSuspected) && fault.fixes.empty() && !faults[0].fixes.empty())
      fault.fixes.push_back(advice(record_of(faults[0].fixes[0]).text));
  }
  faults.push_back(std::move(fault));
  return faults;
}

// Adds the faults that explain an end outside any load. A log that just stops may mean a crash, but also a
// kill or _exit, so a clash that is found for it is only weakly suspected.
void add_faults_of_ending(Process& process, const ExaminationOptions& how, Faults& faults) {
  const trace::Log& log = process.log;
  const auto is_fatal = [&](const trace::Load& load) { return ended_in(log, load) && !load.open.deferred; };
  if (std::ranges::any_of(log.loads, is_fatal)) return;
  const Death& death = process.death;
  const bool has_failed = process.has_failed() && (death.signal == 0 || death.is_crash());
  if (has_failed) add_late_faults(process, faults);
  const bool may_have_died = !log.exit && how.probes && !process.was_stopped && !is_still_running(log);
  const bool can_try_a_guess = has_failed && how.has_trials && !death.is_crash();
  if (!may_have_died && !can_try_a_guess) return;
  if (!std::ranges::all_of(faults, &Fault::is_note)) return;
  for (Fault& clash : clashes_behind(process)) {
    clash.facts |= kWeaklySuspected;
    add_fault(faults, std::move(clash));
  }
}

// A fault in the loader's own words, which costs no search of the disk.
Fault undiagnosed_fault(const trace::Load& load, const loader::LoadError& error, Facts facts) {
  Fault fault{.facts = facts, .culprit = error.object, .event = load.open.id};
  if (error.kind == loader::ErrorKind::not_found) {
    fault.code = Code::missing_library;
    fault.summary = error.object + " was not found";
  } else {
    fault.code = Code::load_failed;
    fault.summary = error.message();
  }
  return fault;
}

// A failure that would be a note whatever its cause is diagnosed only with `diagnoses_notes`.
Fault fault_of_load(Process& process, const trace::Load& load, const loader::LoadError& error,
                    bool diagnoses_notes) {
  const Facts facts = facts_of_load(process, load);
  if (!diagnoses_notes && verdict_on(facts).severity == Severity::note)
    return undiagnosed_fault(load, error, facts);
  Fault fault = diagnose_failure({process, load, error});
  if (fault.code == Code::missing_library) {
    fault.facts = facts | kLacksLibrary;
  } else {
    fault.facts = facts & ~kOptionalPart;
  }
  reason("  it is a " + base::name_of(fault.verdict().severity) + ": " + fault.verdict().because);
  if (fault.verdict().tentative) fault.summary += ", for " + base::base_name(load.target());
  return fault;
}

// The guard learns how a deferred load ended at the next hook. If the process died before that, and the
// prediction lacks a library, the load cannot have worked.
std::optional<loader::LoadError> error_of(const trace::Log& log, const trace::Load& load) {
  if (load.failed()) return loader::parse_load_error(load.outcome().english_error());
  const auto missing = std::ranges::find_if(load.open.predicted, &trace::Planned::missing);
  if (load.result || !load.open.deferred || !log.exit || missing == load.open.predicted.end())
    return std::nullopt;
  return loader::LoadError{.kind = loader::ErrorKind::not_found, .object = missing->name};
}

bool is_stored(const trace::Log& log, trace::EventId event) {
  return std::ranges::count(log.findings, event, &trace::Finding::event) > 0;
}

// Only the live diagnosis of a failed load had the stack that asked for it.
void add_stored_stack(const trace::Log& log, Fault& fault) {
  const auto stored = std::ranges::find(log.findings, fault.event, &trace::Finding::event);
  if (stored == log.findings.end()) return;
  fault.stack = stored->stack;
  const auto callers = std::ranges::find(stored->details, "stack", &trace::Detail::label);
  if (callers != stored->details.end()) add_before_explanations(*callers, fault);
}

// A load that failed because the policy let a wrong copy through is explained together with that decision,
// even if the load is not among the `events`.
void add_faults_of_decision(Process& process, const trace::Decision& decision,
                            const std::vector<trace::EventId>& events, Faults& faults) {
  add_fault(faults, completed(process, policy_event(process, decision)));
  const trace::Load* load = process.log.load(decision.load);
  if (load == nullptr || !load->failed() || decision.action != trace::Action::allowed ||
      base::includes(events, decision.load))
    return;
  Fault fault = diagnose_failure({process, *load});
  if (fault.code == Code::wrong_library) add_fault(faults, std::move(fault));
}

// For a load that has just failed, or in which the process is dying. Notes are left out.
Faults faults_of_live_load(Process& process, const trace::Load& load) {
  Faults faults;
  if (load.failed()) {
    faults.push_back(fault_of_load(process, load, *error_of(process.log, load), false));
    add_stack(process.log, process.death.stack, faults[0]);
  } else {
    faults = death_in_load(process, load, false);
  }
  std::erase_if(faults, std::mem_fn(&Fault::is_note));
  return faults;
}

// Drops each fault that the log already has a finding for, unless the fault is more severe.
void drop_stored_faults(const trace::Log& log, Faults& faults) {
  for (const trace::Finding& finding : log.findings) {
    const Fault stored = fault_from(finding, log);
    std::erase_if(faults, [&](const Fault& fault) {
      return fault.key() == stored.key() && fault.verdict().severity <= finding.severity;
    });
  }
}

// Collects the faults of a whole log.
class LogExaminer {
 public:
  LogExaminer(Process& process, const ExaminationOptions& how)
      : process_(process), log_(process.log), how_(how) {}

  Faults run() {
    add_stored_findings();
    for (const trace::Load& load : log_.loads) examine(load);
    for (const trace::Decision& decision : log_.decisions) {
      if (!is_stored(log_, decision.id)) add(completed(process_, policy_event(process_, decision)));
    }
    add_faults_of_loaded_libraries();
    add_faults_of_ending(process_, how_, faults_);
    // The faults of the ending have bypassed add(), which does no harm when it is repeated for the others.
    for (Fault& fault : std::exchange(faults_, {})) add(std::move(fault));
    sort_by_severity(faults_);
    return std::move(faults_);
  }

 private:
  void add(Fault fault) {
    // A process that was stopped from outside did not crash; its load was only under way. This also goes for
    // a finding that `run` stored before it knew how the job ended.
    if (fault.code == Code::crash_in_load && process_.was_stopped) return;
    fault.facts |= how_.known;
    apply_ignores(how_.ignores != nullptr ? *how_.ignores : log_.policy.ignore, fault);
    add_fault(faults_, std::move(fault));
  }

  // The exception is better evidence than the shim had when it stored its findings at the exit.
  bool has_exception() const { return !process_.death.exception.empty(); }

  // Whether the stored finding of a load must give way to a new diagnosis.
  bool is_outdated(const trace::Load* load) const {
    if (load == nullptr || load->outcome().refused) return false;
    // A log keeps a fix as it was printed, and a trial needs it as a change.
    if (how_.has_trials) return load->failed() || ended_in(log_, *load);
    return has_exception() && load->failed() && load->outcome().report != trace::Print::at_once;
  }

  void add_stored_findings() {
    for (const trace::Finding& stored : log_.findings) {
      if (has_exception() && stored.code == Code::failed_lookup) continue;
      if (!is_outdated(log_.load(stored.event))) add(fault_from(stored, log_));
    }
  }

  void examine(const trace::Load& load) {
    constexpr size_t kMostExamined = 50;
    if (load.outcome().refused) return;
    if (is_stored(log_, load.open.id) && !is_outdated(&load)) {
      // The diagnosis is repeated only so that --verbose can show its reasons.
      if (load.failed() && is_reasoning_shown()) diagnose_failure({process_, load});
      return;
    }
    if (const auto error = error_of(log_, load)) {
      Fault fault = fault_of_load(process_, load, *error, how_.probes && faults_.size() <= kMostExamined);
      add_stored_stack(log_, fault);
      add(std::move(fault));
    } else if (ended_in(log_, load)) {
      for (Fault& fault : death_in_load(process_, load, how_.has_trials)) add(std::move(fault));
    }
  }

  void add_faults_of_loaded_libraries() {
    Faults found = faults_of_loaded(process_);
    add_faults(found, device_faults_of_run(process_, accelerators_of(log_)));
    for (Fault& fault : found) {
      // The keys cannot be compared, since logs of earlier releases have findings without a cause.
      const auto is_same = [&](const trace::Finding& stored) {
        return stored.code == fault.code && stored.culprit == fault.culprit;
      };
      if (std::ranges::none_of(log_.findings, is_same)) add(std::move(fault));
    }
  }

  Process& process_;
  const trace::Log& log_;
  const ExaminationOptions& how_;
  Faults faults_;
};

}  // namespace

Faults faults_of_events(Process& process, const std::vector<trace::EventId>& events) {
  const trace::Log& log = process.log;
  Faults faults;
  for (const trace::Decision& decision : log.decisions) {
    if (base::includes(events, decision.id)) add_faults_of_decision(process, decision, events, faults);
  }
  for (const trace::Load& load : log.loads) {
    if (base::includes(events, load.open.id)) add_faults(faults, faults_of_live_load(process, load));
  }
  const auto is_among_events = [&](const trace::Lookup& lookup) { return base::includes(events, lookup.id); };
  if (std::ranges::any_of(log.lookups, is_among_events)) {
    if (MaybeFault fault = failed_lookup(process)) add_fault(faults, completed(process, *fault));
  }
  drop_stored_faults(log, faults);
  return faults;
}

Faults faults_of(Process& process, const ExaminationOptions& how) { return LogExaminer(process, how).run(); }

}  // namespace torchguard::tool
