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
  return log.exit ? log.exit->failed() : true;
}

// A stack of nothing but the interpreter says only that Python made the call.
bool is_all_interpreter(const trace::Log& log, const std::vector<Frame>& stack) {
  return !log.process.interpreter.empty() && std::ranges::all_of(stack, [&](const Frame& frame) {
    const std::string name = base::base_name(frame.module);
    return frame.in_guard() || frame.module == log.process.program || installs::is_system_runtime(name) ||
           name.starts_with("libpython") || name.starts_with("_ctypes") || name.starts_with("libffi");
  });
}

void add_before_remarks(const trace::Detail& detail, Fault& fault) {
  fault.details.insert(std::ranges::find(fault.details, "", &trace::Detail::label), detail);
}

void add_stack(const trace::Log& log, const std::vector<Frame>& stack, Fault& fault) {
  if (is_all_interpreter(log, stack)) return;
  Strings callers;
  for (const Frame& frame : stack) {
    if (frame.in_guard()) continue;
    fault.stack.push_back(frame.text());
    const std::string name = frame.function.empty() ? base::base_name(frame.module) : frame.function;
    if (callers.size() < 4) base::add_once(callers, name);
  }
  if (fault.code == Code::static_tls && !callers.empty())
    add_before_remarks({"stack", base::join(callers, " <- ")}, fault);
}

Fault unfinished(Process& process, const trace::Load& load) {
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
  fault.facts = !load.open.deferred ? kFatal : exit ? kUnsound : kRemark;
  if (load.open.deferred) fault.summary += ", or after that with no further loader call";
  return completed(process, fault);
}

// The fault of a load that never ended, after any clash that may be behind it.
Faults death_in_load(Process process, const trace::Load& load, bool has_trials) {
  process.death.load = &load;
  if (load.crash) process.death.signal = load.crash->signal;
  Fault fault = unfinished(process, load);
  add_stack(process.log, process.death.stack, fault);
  const bool has_exited = process.log.exit && process.log.exit->status;
  Faults faults;
  if (fault.code == Code::crash_in_load && (process.death.is_crash() || has_exited))
    faults = clashes_behind(process);
  if (!faults.empty()) {
    fault.add("conflict", faults[0].summary);
    // A tentative finding prints without its fixes.
    if (!has_trials && faults[0].has(kSuspected) && fault.fixes.empty() && !faults[0].fixes.empty())
      fault.fixes.push_back(advice(record_of(faults[0].fixes[0]).text));
  }
  faults.push_back(std::move(fault));
  return faults;
}

// A log that just stops may be of a crash, but also of a kill or of _exit, so what it suggests is a hunch.
void add_faults_of_ending(Process& process, const Examination& how, Faults& faults) {
  const trace::Log& log = process.log;
  const auto is_fatal = [&](const trace::Load& load) { return ended_in(log, load) && !load.open.deferred; };
  if (std::ranges::any_of(log.loads, is_fatal)) return;
  const Death& death = process.death;
  const bool has_failed = process.has_failed() && (death.signal == 0 || death.is_crash());
  if (has_failed) add_late_faults(process, faults);
  const bool may_have_died = !log.exit && how.probes && !process.was_stopped && !is_still_running(log);
  if (!std::ranges::all_of(faults, &Fault::is_note) ||
      !(may_have_died || (has_failed && how.has_trials && !death.is_crash())))
    return;
  for (Fault& clash : clashes_behind(process)) {
    clash.facts |= kHunch;
    add_fault(faults, std::move(clash));
  }
}

// Unless it is `wanted`, a failure that is a note whatever its cause gets no diagnosis.
Fault fault_of_load(Process& process, const trace::Load& load, const loader::LoadError& error, bool wanted) {
  const Facts facts = facts_of_load(process, load);
  if (!wanted && verdict_on(facts).severity == Severity::note) {
    const bool is_missing = error.kind == loader::ErrorKind::not_found;
    return {.code = is_missing ? Code::missing_library : Code::load_failed,
            .facts = facts,
            .summary = is_missing ? error.object + " was not found" : error.message(),
            .culprit = error.object,
            .event = load.open.id};
  }
  Fault fault = diagnose_failure({process, load, error});
  fault.facts = fault.code == Code::missing_library ? facts | kLacksLibrary : facts & ~kOptionalPart;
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
  if (callers != stored->details.end()) add_before_remarks(*callers, fault);
}

}  // namespace

Faults faults_of_events(Process& process, const std::vector<trace::EventId>& events) {
  const trace::Log& log = process.log;
  Faults faults;
  for (const trace::Decision& decision : log.decisions) {
    if (!base::includes(events, decision.id)) continue;
    add_fault(faults, completed(process, policy_event(process, decision)));
    // A load that failed under a wrong copy is explained now, with it, whoever asked for it.
    const trace::Load* load = log.load(decision.load);
    if (load == nullptr || !load->failed() || decision.action != trace::Action::allowed ||
        base::includes(events, decision.load))
      continue;
    if (Fault fault = diagnose_failure({process, *load}); fault.code == Code::wrong_library)
      add_fault(faults, std::move(fault));
  }
  for (const trace::Load& load : log.loads) {
    if (!base::includes(events, load.open.id)) continue;
    Faults found = load.failed() ? Faults{fault_of_load(process, load, *error_of(log, load), false)}
                                 : death_in_load(process, load, false);
    if (load.failed()) add_stack(log, process.death.stack, found[0]);
    std::erase_if(found, std::mem_fn(&Fault::is_note));
    add_faults(faults, std::move(found));
  }
  if (std::ranges::any_of(log.lookups,
                          [&](const trace::Lookup& lookup) { return base::includes(events, lookup.id); })) {
    if (MaybeFault fault = failed_lookup(process)) add_fault(faults, completed(process, *fault));
  }
  for (const trace::Finding& finding : log.findings) {
    const Fault stored = fault_from(finding, log);
    std::erase_if(faults, [&](const Fault& fault) {
      return fault.key() == stored.key() && fault.verdict().severity <= finding.severity;
    });
  }
  return faults;
}

Faults faults_of(Process& process, const Examination& how) {
  constexpr size_t kMostExamined = 50;
  const trace::Log& log = process.log;
  Faults faults;
  const auto add = [&](Fault fault) {
    // The load was only under way. This also goes for what `run` stored before the job's end was known.
    if (fault.code == Code::crash_in_load && process.was_stopped) return;
    fault.facts |= how.known;
    apply_ignores(how.ignores != nullptr ? *how.ignores : log.policy.ignore, fault);
    add_fault(faults, std::move(fault));
  };
  // The exception is better evidence than the shim had at the exit.
  const bool knows_more = !process.death.exception.empty();
  const auto is_outdated = [&](const trace::Load* load) {
    if (load == nullptr || load->outcome().refused) return false;
    // A log keeps a fix as it was printed, and a trial needs it as a change.
    if (how.has_trials) return load->failed() || ended_in(log, *load);
    return knows_more && load->failed() && load->outcome().report != trace::Print::at_once;
  };
  for (const trace::Finding& stored : log.findings) {
    if (!(knows_more && stored.code == Code::failed_lookup) && !is_outdated(log.load(stored.event)))
      add(fault_from(stored, log));
  }
  for (const trace::Load& load : log.loads) {
    if (load.outcome().refused) continue;
    if (is_stored(log, load.open.id) && !is_outdated(&load)) {
      if (load.failed() && is_reasoning_shown()) diagnose_failure({process, load});  // only for its reasons
    } else if (const auto error = error_of(log, load)) {
      Fault fault = fault_of_load(process, load, *error, how.probes && faults.size() <= kMostExamined);
      add_stored_stack(log, fault);
      add(std::move(fault));
    } else if (ended_in(log, load)) {
      std::ranges::for_each(death_in_load(process, load, how.has_trials), add);
    }
  }
  for (const trace::Decision& decision : log.decisions) {
    if (!is_stored(log, decision.id)) add(completed(process, policy_event(process, decision)));
  }
  Faults of_loaded = faults_of_loaded(process);
  add_faults(of_loaded, device_faults_of_run(process, accelerators_of(log)));
  for (Fault& fault : of_loaded) {
    // Earlier releases stored findings without their cause.
    const auto is_it = [&](const trace::Finding& stored) {
      return stored.code == fault.code && stored.culprit == fault.culprit;
    };
    if (std::ranges::none_of(log.findings, is_it)) add(std::move(fault));
  }
  add_faults_of_ending(process, how, faults);
  std::ranges::for_each(std::exchange(faults, {}), add);
  sort_by_severity(faults);
  return faults;
}

}  // namespace torchguard::tool
