#include "tool/diagnose/checks.hpp"

#include <unistd.h>

#include <array>

#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/diagnose/cures/install_commands.hpp"
#include "tool/diagnose/cures/switches.hpp"
#include "tool/diagnose/inferred_failures.hpp"
#include "tool/diagnose/late_faults.hpp"
#include "tool/diagnose/verdict.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::diagnose {
namespace {

bool is_still_running(const trace::Log& log) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string process = "/proc/" + std::to_string(log.process.pid);
  return !log.exit && log.process.host == host.data() &&
         base::link_target(process + "/exe") == log.process.program;
}

// Whether the process ended inside this load, rather than after an unobserved return from it.
bool ended_in(const trace::Log& log, const trace::Load& load) {
  if (load.result || load.crash) return load.crash.has_value();
  const bool maps_something = !load.open.predicted.empty() && !load.open.predicted[0].path.empty();
  const auto is_inner = [&](const trace::Load& other) {
    return other.open.id > load.open.id &&
           (other.crash || (!other.result && other.open.thread == load.open.thread && !other.open.deferred));
  };
  if (!maps_something || std::any_of(log.loads.begin(), log.loads.end(), is_inner) || is_still_running(log))
    return false;
  return log.exit ? log.exit->failed() : true;
}

trace::Finding unfinished(Evidence& evidence, const trace::Load& load, const std::vector<Frame>& stack) {
  const FailedLoad failure(evidence, load);
  if (MaybeFinding damaged = bad_file(failure)) return completed(evidence, *damaged);
  const auto& exit = evidence.log.exit;
  if (!load.crash && !load.open.deferred && (!exit || exit->status == 127)) {
    if (MaybeFinding stopped = unversioned_provider(failure)) return *stopped;
  }
  trace::Finding finding = crash_in_load(failure, stack);
  if (load.open.deferred) {
    finding.severity = exit ? trace::Severity::warning : trace::Severity::note;
    finding.summary += ", or after that with no further loader call";
  }
  return completed(evidence, finding);
}

trace::Finding probe_note(const trace::Load& load) {
  const loader::LoadError error = loader::parse_load_error(load.outcome().english_error());
  const bool missing = error.kind == loader::ErrorKind::not_found;
  return {missing ? trace::Code::missing_library : trace::Code::load_failed,
          trace::Severity::note,
          missing ? error.object + " was not found; the program went on"
                  : error.message() + "; the program went on",
          error.object,
          {},
          {},
          {},
          load.open.id};
}

// A stack of nothing but the interpreter says only that Python made the call.
bool is_all_interpreter(const trace::Log& log, const std::vector<Frame>& stack) {
  return !log.process.interpreter.empty() && std::all_of(stack.begin(), stack.end(), [&](const Frame& frame) {
    const std::string name = base::base_name(frame.module);
    return frame.in_guard() || frame.module == log.process.program || installs::is_system_runtime(name) ||
           name.starts_with("libpython") || name.starts_with("_ctypes") || name.starts_with("libffi");
  });
}

void add_stack(const trace::Log& log, const std::vector<Frame>& stack, trace::Finding& finding) {
  if (is_all_interpreter(log, stack)) return;
  base::Strings callers;
  for (const Frame& frame : stack) {
    if (frame.in_guard()) continue;
    finding.stack.push_back(frame.text());
    const std::string name = frame.function.empty() ? base::base_name(frame.module) : frame.function;
    if (callers.size() < 4) base::add_once(callers, name);
  }
  if (finding.code != trace::Code::static_tls || callers.empty()) return;
  const auto remark = std::find_if(finding.details.begin(), finding.details.end(),
                                   [](const auto& detail) { return detail.label.empty(); });
  finding.details.insert(remark, {"stack", base::join(callers, " <- ")});
}

// The finding of a load that never ended, after any clash that may be behind it.
std::vector<trace::Finding> death_in_load(Evidence& evidence, const trace::Load& load,
                                          const std::vector<Frame>& stack) {
  trace::Finding finding = unfinished(evidence, load, stack);
  add_stack(evidence.log, stack, finding);
  const trace::Exit exit = evidence.log.exit.value_or(trace::Exit());
  const Death death{load.crash ? load.crash->signal : exit.signal, stack, &load};
  std::vector<trace::Finding> findings;
  if (finding.code == trace::Code::crash_in_load && (death.is_crash() || exit.status))
    findings = clashes_behind(evidence, death);
  if (!findings.empty()) {
    trace::Finding fact = findings[0];
    trace::make_certain(fact);
    finding.details.push_back({"conflict", fact.summary});
    // A tentative finding prints without its fixes.
    if (findings[0].tentative && finding.fixes.empty() && !fact.fixes.empty())
      finding.fixes.push_back(advice(fact.fixes[0].text));
  }
  findings.push_back(std::move(finding));
  return findings;
}

// A log that just stops may be of a crash, but also of a kill or of _exit, so what it suggests is a note.
void add_faults_of_ending(Evidence& evidence, const Examination& how, std::vector<trace::Finding>& findings) {
  const trace::Log& log = evidence.log;
  const auto is_fatal = [&](const trace::Load& load) { return ended_in(log, load) && !load.open.deferred; };
  if (std::any_of(log.loads.begin(), log.loads.end(), is_fatal)) return;
  const Death death{log.exit ? log.exit->signal : 0, how.stack};
  const bool has_failed = log.exit && log.exit->failed() && (death.signal == 0 || death.is_crash());
  if (has_failed) add_late_faults(evidence, death, findings);
  const bool is_unexplained =
      std::all_of(findings.begin(), findings.end(), std::mem_fn(&trace::Finding::is_note));
  const bool may_have_died = !log.exit && how.probes && !is_still_running(log);
  if (!is_unexplained || !(may_have_died || (has_failed && how.has_trials && !death.is_crash()))) return;
  for (trace::Finding& clash : clashes_behind(evidence, death)) {
    clash.severity = trace::Severity::note;
    add_finding(findings, std::move(clash));
  }
}

trace::Finding weighed(const FailedLoad& failure) {
  trace::Finding finding = diagnose_failure(failure);
  weigh(failure, finding);
  return finding;
}

// The guard learns how a deferred load ended at the next hook. If the process died before that, and the
// prediction lacks a library, the load cannot have worked.
MaybeFinding unseen_failure(Evidence& evidence, const trace::Load& load) {
  const std::vector<trace::Planned>& entries = load.open.predicted;
  const auto missing = std::find_if(entries.begin(), entries.end(), std::mem_fn(&trace::Planned::missing));
  if (load.result || !load.open.deferred || !evidence.log.exit || missing == entries.end())
    return std::nullopt;
  return weighed({evidence, load, {.kind = loader::ErrorKind::not_found, .object = missing->name}});
}

bool is_stored(const trace::Log& log, trace::EventId event) {
  return std::any_of(log.findings.begin(), log.findings.end(),
                     [&](const trace::Finding& finding) { return finding.event == event; });
}

}  // namespace

trace::Finding completed(Evidence& evidence, trace::Finding finding) {
  for (trace::Fix& fix : switches_for(finding, evidence.log.process)) finding.fixes.push_back(std::move(fix));
  add_packages(evidence, finding);
  return finding;
}

trace::Finding about_object(const trace::Log& log, trace::Code code, const trace::Object& object,
                            std::string summary) {
  trace::Finding finding{code, trace::Severity::warning, std::move(summary), shown(object.path)};
  if (object.needed_by != 0 && !object.opened) finding.files.push_back(log.object(object.needed_by).path);
  finding.details.push_back({"through", step_phrase(object.search_step())});
  if (object.needed_by != 0)
    finding.details.push_back(
        {object.opened ? "opened by" : "needed by", shown(log.object(object.needed_by).path)});
  return finding;
}

trace::Finding diagnose_failure(const FailedLoad& failure) {
  Evidence& evidence = failure.evidence;
  reason("examining the load of " + failure.load.target() + ": " + failure.error.message());
  MaybeFinding finding;
  for (const auto kind : {static_tls, bad_file, map_failed, exec_stack, foreign_libc, wrong_library,
                          overwritten_file, failed_stand_in, other_build, missing_library, symbol_version,
                          cxx_abi, version_mismatch, undefined_symbol}) {
    if (!finding) finding = kind(failure);
  }
  if (!finding) finding = load_failed(failure);
  reason("  it is " + base::name_of(finding->code));
  const auto is_gone = [&](const Member& member) {
    return !member.path.empty() && member.loaded == nullptr && !evidence.has(member.path);
  };
  // These two need no other file, and an address-space limit keeps this tool from reading large ones too.
  if (finding->code != trace::Code::bad_file && finding->code != trace::Code::map_failed &&
      (!evidence.is_here() || std::any_of(failure.members.begin(), failure.members.end(), is_gone))) {
    finding->details.push_back(
        {"not checked",
         "symbols and other copies, because the libraries are not on this machine or have changed"});
  }
  // Whatever else is wrong, this will be in the way next.
  const installs::Package* package = evidence.distribution(failure.load.target());
  if (const std::string wanted = unmet_torch_requirement(evidence, package); !wanted.empty()) {
    finding->details.push_back({"", package->label() + " requires " + wanted + "."});
    if (finding->code == trace::Code::missing_library || finding->code == trace::Code::undefined_symbol) {
      const trace::Fix fix = fit_to_torch(evidence, package, failure.load.target()).front();
      finding->fixes.insert(
          finding->code == trace::Code::missing_library ? finding->fixes.end() : finding->fixes.begin(), fix);
    }
  }
  return completed(evidence, *finding);
}

void add_finding(std::vector<trace::Finding>& findings, trace::Finding finding) {
  const auto same = std::find_if(findings.begin(), findings.end(),
                                 [&](const trace::Finding& other) { return other.same_as(finding); });
  if (same == findings.end()) {
    findings.push_back(std::move(finding));
  } else if (finding.severity > same->severity) {
    *same = std::move(finding);
  }
}

void sort_by_severity(std::vector<trace::Finding>& findings) {
  std::stable_sort(findings.begin(), findings.end(),
                   [](const auto& a, const auto& b) { return a.severity > b.severity; });
}

std::vector<trace::Finding> findings_for_events(const trace::Log& log,
                                                const std::vector<trace::EventId>& events,
                                                const std::vector<Frame>& stack) {
  Evidence evidence(log);
  std::vector<trace::Finding> findings;
  for (const trace::Decision& decision : log.decisions) {
    if (!base::includes(events, decision.id)) continue;
    add_finding(findings, completed(evidence, policy_event(evidence, decision)));
    // A load that failed under a wrong copy is explained now, with it, whoever asked for it.
    const trace::Load* load = log.load(decision.load);
    if (load == nullptr || !load->failed() || decision.action != trace::Action::allowed ||
        base::includes(events, decision.load))
      continue;
    trace::Finding failure = diagnose_failure({evidence, *load});
    if (failure.code == trace::Code::wrong_library) add_finding(findings, std::move(failure));
  }
  for (const trace::Load& load : log.loads) {
    if (!base::includes(events, load.open.id)) continue;
    if (!load.failed()) {
      for (trace::Finding& finding : death_in_load(evidence, load, stack)) {
        if (!finding.is_note()) add_finding(findings, std::move(finding));
      }
    } else if (!is_surely_harmless(evidence, load)) {
      trace::Finding finding = weighed({evidence, load});
      add_stack(log, stack, finding);
      if (!finding.is_note()) add_finding(findings, std::move(finding));
    }
  }
  if (std::any_of(log.lookups.begin(), log.lookups.end(),
                  [&](const trace::Lookup& lookup) { return base::includes(events, lookup.id); })) {
    if (MaybeFinding finding = failed_lookup(evidence, {}))
      add_finding(findings, completed(evidence, *finding));
  }
  std::erase_if(findings, [&](const trace::Finding& finding) {
    return std::any_of(log.findings.begin(), log.findings.end(), [&](const trace::Finding& stored) {
      return stored.same_as(finding) && stored.severity >= finding.severity;
    });
  });
  return findings;
}

std::vector<trace::Finding> all_findings(const trace::Log& log, const Examination& how) {
  constexpr size_t kMostExamined = 50;
  Evidence evidence(log);
  std::vector<trace::Finding> findings;
  evidence.exception = how.exception;
  // The exception is better evidence than the shim had at the exit.
  const auto is_outdated = [&](const trace::Load* load) {
    return !how.exception.empty() && load != nullptr && load->failed() &&
           load->outcome().report != trace::Print::at_once;
  };
  for (const trace::Finding& stored : log.findings) {
    const bool is_of_lookup = stored.code == trace::Code::failed_lookup && !how.exception.empty();
    if (!is_of_lookup && !is_outdated(log.load(stored.event))) add_finding(findings, stored);
  }
  for (const trace::Load& load : log.loads) {
    if (load.outcome().refused) continue;
    if (is_stored(log, load.open.id) && !is_outdated(&load)) {
      if (load.failed() && is_reasoning_shown()) diagnose_failure({evidence, load});  // only for its reasons
      continue;
    }
    if (MaybeFinding finding = unseen_failure(evidence, load)) {
      add_finding(findings, std::move(*finding));
    } else if (ended_in(log, load)) {
      for (trace::Finding& finding : death_in_load(evidence, load, how.stack))
        add_finding(findings, std::move(finding));
    }
    if (!load.failed()) continue;
    const bool brief = (!how.probes || findings.size() > kMostExamined) && is_surely_harmless(evidence, load);
    add_finding(findings, brief ? probe_note(load) : weighed({evidence, load}));
  }
  for (const trace::Decision& decision : log.decisions) {
    if (!is_stored(log, decision.id))
      add_finding(findings, completed(evidence, policy_event(evidence, decision)));
  }
  for (const auto kind :
       {duplicate_runtime, mixed_install, stub_driver, old_compat_driver, stand_in_for_wheel,
        overwritten_files, ignored_preloads, unmet_torch_version, numpy_abi, pybind11_abi}) {
    for (trace::Finding& finding : kind(evidence)) {
      // A failed load has said it better.
      const auto says_it = [&](const trace::Finding& other) {
        return other.event != 0 && !other.is_note() && other.code == finding.code &&
               other.culprit == finding.culprit;
      };
      if (std::none_of(findings.begin(), findings.end(), says_it))
        add_finding(findings, completed(evidence, std::move(finding)));
    }
  }
  add_faults_of_ending(evidence, how, findings);
  for (trace::Finding& finding : findings)
    trace::apply_ignores(how.ignores.value_or(log.policy.ignore), finding);
  sort_by_severity(findings);
  return findings;
}

}  // namespace torchguard::diagnose
