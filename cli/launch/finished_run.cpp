#include "cli/launch/finished_run.hpp"

#include <set>

#include "base/files.hpp"
#include "cli/logs/select.hpp"
#include "diagnose/diagnose.hpp"
#include "diagnose/inferred_failures.hpp"
#include "installs/interpreter.hpp"
#include "trace/finding_text.hpp"
#include "trace/log_files.hpp"

namespace torchguard::cli {
namespace {

struct LogOutcome {
  std::vector<trace::Finding> findings;
  std::vector<trace::Finding> unsaid;
  base::Strings libraries;
};

template <class Record>
void store(const trace::Log& log, const Record& record) {
  // A killed process may have left half a line.
  trace::append_to_log(log.path.c_str(),
                       (log.notes.empty() ? "" : "\n") + trace::to_json(record, trace::Members::non_empty));
}

LogOutcome examine_log(trace::Log& log, const ChildExit& ending, bool is_child,
                       const std::string& exception) {
  LogOutcome outcome;
  const bool vanished = !log.exit;
  if (is_child && vanished) {
    trace::Exit& exit = log.exit.emplace();
    if (ending.signal == 0) exit.status = ending.status;
    exit.signal = ending.signal;
    exit.seen_by_run = true;
    exit.last_event = log.loads.empty() ? 0 : log.loads.back().open.id;
    if (!log.lookups.empty()) exit.last_event = std::max(exit.last_event, log.lookups.back().id);
    store(log, exit);
  }
  const std::vector<trace::Finding> printed = log.findings;
  if (vanished && ending.status == 127 && (is_child || !log.process.forked)) {
    if (const auto finding = diagnose::lazy_binding_failure(log)) log.findings.push_back(*finding);
  }
  // They are stored as they are, since `check` may go by another policy.
  outcome.findings = diagnose::all_findings(
      log, {.exception = is_child ? exception : "", .ignores = std::vector<trace::Ignore>()});
  for (trace::Finding& finding : outcome.findings) {
    const auto is_it = [&](const trace::Finding& other) { return other.same_as(finding); };
    const bool is_new = !finding.is_note() && std::none_of(printed.begin(), printed.end(), is_it);
    if (is_new) store(log, finding);
    if (trace::apply_ignores(log.policy.ignore, finding) || !is_new) continue;
    // As in the shim, a swallowed failure is not printed when the program succeeds.
    if (finding.is_error() || finding.event == 0 || !ending.succeeded()) outcome.unsaid.push_back(finding);
  }
  for (const trace::Object* object : log.libraries()) outcome.libraries.push_back(object->realpath);
  return outcome;
}

}  // namespace

FinishedRun examine(const ChildSpec& spec, const ChildExit& ending, base::Strings logs,
                    const std::string& exception) {
  FinishedRun finished;
  std::erase_if(logs, [](const std::string& path) { return base::read_file(path, 1).value_or("").empty(); });
  finished.logs = std::move(logs);
  // exec keeps the pid, so only the last log with it belongs to the program that ended.
  std::string last_of_child;
  for (const auto& [path, pid] : map_logs(finished.logs, trace::Depth::process, [](const trace::Log& log) {
         return std::pair(log.path, log.process.pid);
       })) {
    if (pid == ending.pid) last_of_child = path;
  }
  std::set<std::string> libraries;
  for (LogOutcome& outcome : map_logs(finished.logs, trace::Depth::events, [&](trace::Log& log) {
         return examine_log(log, ending, log.path == last_of_child, exception);
       })) {
    for (trace::Finding& finding : outcome.findings)
      diagnose::add_finding(finished.findings, std::move(finding));
    for (trace::Finding& finding : outcome.unsaid) diagnose::add_finding(finished.unsaid, std::move(finding));
    libraries.insert(outcome.libraries.begin(), outcome.libraries.end());
  }
  finished.libraries = libraries.size();
  if (last_of_child.empty()) {
    if (const auto finding = diagnose::startup_failure(installs::find_program(spec.program, spec.environment),
                                                       spec.environment, ending.status, ending.signal)) {
      finished.findings.push_back(*finding);
      finished.unsaid.push_back(*finding);
    }
  }
  diagnose::sort_by_severity(finished.findings);
  return finished;
}

}  // namespace torchguard::cli
