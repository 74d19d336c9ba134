#include "tool/diagnose/finished_run.hpp"

#include <set>
#include "base/files.hpp"
#include "base/paths.hpp"
#include "tool/process/select.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/inferred_failures.hpp"
#include "tool/diagnose/late_faults.hpp"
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

struct LogOwner {
  std::string path;
  std::string program;
  bool forked = false;
};

template <class Record>
void store(const trace::Log& log, const Record& record) {
  // A killed process may have left half a line.
  trace::append_to_log(log.path.c_str(),
                       (log.notes.empty() ? "" : "\n") + trace::to_json(record, trace::Members::non_empty));
}

void record_exit(trace::Log& log, const FailedProcess& end) {
  trace::Exit& exit = log.exit.emplace();
  if (end.signal == 0) exit.status = end.status;
  exit.signal = end.signal;
  exit.seen_by_run = true;
  exit.last_event = log.loads.empty() ? 0 : log.loads.back().open.id;
  // A look-up in the handle that a failed load did not give is no sign that the program went on.
  for (const trace::Lookup& lookup : log.lookups) {
    if (lookup.provider != 0) exit.last_event = std::max(exit.last_event, lookup.id);
  }
  store(log, exit);
}

class Inquest {
 public:
  Inquest(const ChildSpec& spec, const ChildExit& ending, const base::Strings& logs, const Hindsight& known)
      : ending_(ending), known_(known), ends_(ending.failures) {
    const auto is_first = [&](const FailedProcess& end) { return end.pid == ending.pid; };
    if (std::none_of(ends_.begin(), ends_.end(), is_first)) {
      ends_.push_back({ending.pid, ending.pid, "", spec.environment, ending.status, ending.signal});
      started_ = installs::find_program(spec.program, spec.environment);
    }
    // exec keeps the pid, so only the last log with it can belong to the program that ended.
    for (auto& [pid, owner] : map_logs(logs, trace::Depth::process, [](const trace::Log& log) {
           return std::pair(log.process.pid, LogOwner{log.path, log.process.program, log.process.forked});
         }))
      last_logs_[pid] = std::move(owner);
  }

  LogOutcome of_log(trace::Log& log) const {
    const FailedProcess* end = end_of(log);
    const bool vanished = !log.exit;
    if (end != nullptr && (vanished || end->signal != 0)) record_exit(log, *end);
    const std::vector<trace::Finding> printed = log.findings;
    if (vanished && (end != nullptr ? end->status == 127 : ending_.status == 127 && !log.process.forked)) {
      if (const auto finding = diagnose::lazy_binding_failure(log)) log.findings.push_back(*finding);
    }
    // They are stored as they are, since `check` may go by another policy.
    diagnose::Examination how{.ignores = std::vector<trace::Ignore>()};
    if (end != nullptr && end->pid == ending_.pid) how.exception = known_.exception;
    if (end != nullptr && !log.process.forked) how.stack = end->stack.unwound();
    how.has_trials = known_.has_trials && end != nullptr && !ending_.succeeded();
    LogOutcome outcome{diagnose::all_findings(log, how)};
    for (trace::Finding& finding : outcome.findings) {
      const auto is_it = [&](const trace::Finding& other) { return other.same_as(finding); };
      const bool is_new = !finding.is_note() && std::none_of(printed.begin(), printed.end(), is_it);
      if (is_new) store(log, finding);
      if (trace::apply_ignores(log.policy.ignore, finding) || !is_new) continue;
      // As in the shim, a swallowed failure is not printed when the program succeeds.
      if (finding.is_error() || finding.event == 0 || !ending_.succeeded()) outcome.unsaid.push_back(finding);
    }
    for (const trace::Object* object : log.libraries()) outcome.libraries.push_back(object->realpath);
    return outcome;
  }

  // Those that never called dlopen, and fork children, whose libraries are in their parent's log.
  std::vector<trace::Finding> of_other_processes() const {
    constexpr size_t kMostExamined = 32;
    std::vector<trace::Finding> findings;
    std::set<std::tuple<std::string, base::Environment, int, int>> seen;
    for (auto end = ends_.rbegin(); end != ends_.rend() && seen.size() < kMostExamined; ++end) {
      const LogOwner* own = log_of(end->pid, *end);
      if ((own != nullptr && !own->forked) ||
          !seen.emplace(end->program, end->environment, end->status, end->signal).second)
        continue;
      for (trace::Finding& finding : of_process(*end)) diagnose::add_finding(findings, std::move(finding));
    }
    return findings;
  }

 private:
  const LogOwner* log_of(int pid, const FailedProcess& end) const {
    const auto owner = last_logs_.find(pid);
    const bool is_its = owner != last_logs_.end() &&
                        (end.program.empty() || base::same_file(end.program, owner->second.program));
    return is_its ? &owner->second : nullptr;
  }

  const FailedProcess* end_of(const trace::Log& log) const {
    for (const FailedProcess& end : ends_) {
      const LogOwner* owner = end.pid == log.process.pid ? log_of(end.pid, end) : nullptr;
      if (owner != nullptr && owner->path == log.path) return &end;
    }
    return nullptr;
  }

  std::vector<trace::Finding> of_process(const FailedProcess& end) const {
    const diagnose::Death death{end.signal, end.stack.unwound()};
    const LogOwner* parent = log_of(end.image, end);
    if (parent == nullptr)
      return diagnose::findings_without_log(end.program.empty() ? started_ : end.program, end.environment,
                                            end.status, death);
    std::vector<trace::Finding> findings;
    const trace::Log log = trace::read_log(parent->path);
    diagnose::Evidence evidence(log);
    if (death.is_crash()) diagnose::add_late_faults(evidence, death, findings);
    return findings;
  }

  const ChildExit& ending_;
  const Hindsight& known_;
  std::vector<FailedProcess> ends_;  // the first process is among them, however it ended
  std::string started_;              // its program, if it was not traced
  std::map<int, LogOwner> last_logs_;
};

}  // namespace

FinishedRun examine(const ChildSpec& spec, const ChildExit& ending, base::Strings logs,
                    const Hindsight& known) {
  FinishedRun finished;
  std::erase_if(logs, [](const std::string& path) { return base::read_file(path, 1).value_or("").empty(); });
  finished.logs = std::move(logs);
  const Inquest inquest(spec, ending, finished.logs, known);
  std::set<std::string> libraries;
  for (LogOutcome& outcome :
       map_logs(finished.logs, trace::Depth::events, [&](trace::Log& log) { return inquest.of_log(log); })) {
    for (trace::Finding& finding : outcome.findings)
      diagnose::add_finding(finished.findings, std::move(finding));
    for (trace::Finding& finding : outcome.unsaid) diagnose::add_finding(finished.unsaid, std::move(finding));
    libraries.insert(outcome.libraries.begin(), outcome.libraries.end());
  }
  finished.libraries = libraries.size();
  for (trace::Finding& finding : inquest.of_other_processes()) {
    if (ending.succeeded()) finding.severity = std::min(finding.severity, trace::Severity::warning);
    diagnose::add_finding(finished.findings, finding);
    if (!finding.is_note()) diagnose::add_finding(finished.unsaid, finding);
  }
  diagnose::sort_by_severity(finished.findings);
  return finished;
}

}  // namespace torchguard::cli
