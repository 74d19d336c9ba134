#include "tool/logs/finished_run.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/sys.hpp"
#include "installs/interpreter.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/inferred_failures.hpp"
#include "tool/logs/examination.hpp"
#include "tool/logs/job/roster.hpp"
#include "tool/process/select.hpp"
#include "trace/handover.hpp"
#include "trace/log_files.hpp"

namespace torchguard::tool {
namespace {

struct LogFindings {
  Faults faults;
  Faults unreported;
  Strings libraries;
  bool has_failed_loads = false;
  bool is_incomplete = false;
  bool loaded_torch = false;
  trace::ProcessRecord process;
};

struct LogOwner {
  std::string path;
  std::string program;
  bool forked = false;
};

// The shell and the dynamic loader exit with this status when they cannot run a program or bind a symbol.
constexpr int kLoaderExitStatus = 127;

template <class Record>
void append_record(const trace::Log& log, const Record& record) {
  std::string text = trace::to_json(record, trace::Members::non_empty);
  if (!log.damage.empty()) text.insert(0, "\n");  // a killed process may have left half a line
  trace::append_to_log(log.path.c_str(), text);
}

void record_exit(trace::Log& log, const FailedProcess& end) {
  trace::Exit& exit = log.exit.emplace();
  if (end.signal == 0) exit.status = end.status;
  exit.signal = end.signal;
  exit.time = std::max<trace::Time>(base::sys::microseconds(CLOCK_REALTIME) - log.process.started, 0);
  exit.seen_by_run = true;
  exit.last_event = log.loads.empty() ? 0 : log.loads.back().open.id;
  // A failed lookup does not show that the program went on: it may have used the null handle of a failed
  // load.
  for (const trace::Lookup& lookup : log.lookups) {
    if (lookup.provider != 0) exit.last_event = std::max(exit.last_event, lookup.id);
  }
  append_record(log, exit);
}

bool lacks_first_record(const std::string& path) {
  try {
    trace::read_log(path, trace::Depth::process);
    return false;
  } catch (const trace::UnreadableLog&) {
    return true;
  }
}

bool has_no_events(const trace::Log& log) {
  return !log.exit && log.loads.empty() && log.decisions.empty() && log.findings.empty() &&
         log.damage.empty();
}

// A wrapper such as `env` writes a log because it is the command that was started, and then executes the real
// program. Its log says nothing.
void remove_logs_of_wrappers(Strings& logs, int pid) {
  Strings own = logs;
  std::erase_if(own, [&](const std::string& path) {
    const std::string name = base::base_name(path);
    return !base::contains(name, fmt::format("-{}-", pid)) && !name.ends_with(fmt::format("-{}.jsonl", pid));
  });
  for (size_t i = 0; i + 1 < own.size(); ++i) {
    const trace::Log log = trace::read_log(own[i]);
    const bool is_our_child = log.process.parent == getpid() && log.process.pid == pid;
    if (is_our_child && has_no_events(log) && unlink(own[i].c_str()) == 0) std::erase(logs, own[i]);
  }
}

class RunExaminer {
 public:
  RunExaminer(const ChildSpec& spec, const ChildExit& ending, const Strings& logs, const DoctorsFacts& known)
      : spec_(spec), ending_(ending), known_(known), log_count_(logs.size()), ends_(ending.failures) {
    const auto is_first = [&](const FailedProcess& end) { return end.pid == ending.pid; };
    if (std::ranges::none_of(ends_, is_first)) {
      ends_.push_back({ending.pid, ending.pid, "", spec.environment, ending.status, ending.signal});
      started_ = installs::find_program(spec.program, spec.environment);
    }
    // exec keeps the pid, so only the last log with it can belong to the program that ended.
    auto owners = map_logs(logs, trace::Depth::process, [](const trace::Log& log) {
      return std::pair(log.process.pid, LogOwner{log.path, log.process.program, log.process.forked});
    });
    for (auto& [pid, owner] : owners) last_logs_[pid] = std::move(owner);
    if (!ending.succeeded() && logs.size() > 1) find_stopped_processes(logs);
  }

  LogFindings of_log(trace::Log& log) const {
    const FailedProcess* end = end_of(log);
    const bool lacked_exit = !log.exit;
    if (end != nullptr && (lacked_exit || end->signal != 0)) record_exit(log, *end);
    Process process(log, disk_);
    describe_death(process, end);
    // `doctor` runs a command many times, and has trials in place of guesses.
    ExaminationOptions how = known_.has_trials ? ExaminationOptions() : examination_of(log, log_count_);
    how.has_trials = known_.has_trials && end != nullptr && !ending_.succeeded();
    LogFindings outcome{
        .faults = faults_of(process, how), .is_incomplete = !log.damage.empty(), .process = log.process};
    if (lacked_exit && has_loader_exit_status(log, end)) {
      if (MaybeFault fault = lazy_binding_failure(process)) {
        apply_ignores(log.policy.ignore, *fault);
        add_fault(outcome.faults, *fault);
      }
    }
    outcome.unreported = append_new_findings(log, outcome.faults);
    for (const trace::Object* object : log.libraries()) outcome.libraries.push_back(object->realpath);
    outcome.loaded_torch = log.torch.loaded;
    outcome.has_failed_loads = std::ranges::any_of(
        outcome.faults, [](const Fault& fault) { return fault.has(kCannotLoad) && !fault.has(kOnlyProbed); });
    return outcome;
  }

  // The faults of processes that wrote no log, and of fork children, whose libraries are in their parent's
  // log.
  Faults of_other_processes() const {
    constexpr size_t kMostExamined = 32;
    Faults faults;
    std::set<std::tuple<std::string, base::Environment, int, int>> seen;
    for (auto end = ends_.rbegin(); end != ends_.rend() && seen.size() < kMostExamined; ++end) {
      const LogOwner* own = log_of(end->pid, *end);
      if (own != nullptr && !own->forked) continue;
      const bool is_new = seen.emplace(end->program, end->environment, end->status, end->signal).second;
      if (is_new) add_faults(faults, of_process(*end));
    }
    return faults;
  }

 private:
  void find_stopped_processes(const Strings& logs) {
    const Ending own = ending_.signal != 0 ? Ending{.signal = ending_.signal} : Ending{ending_.status};
    const Roster roster(logs);
    for (const Participant& process : roster.processes) {
      if (process.is_presumed_stopped || own.outcome() == EndingKind::stopped)
        presumed_stopped_.insert(process.path);
    }
  }

  // Adds what the parent saw of the process's end. `end` is null if it saw nothing.
  void describe_death(Process& process, const FailedProcess* end) const {
    const trace::Log& log = process.log;
    if ((!log.exit && presumed_stopped_.contains(log.path)) || is_cut_in_a_load(log))
      process.was_stopped = true;
    if (ending_.timed_out) process.death.waited = spec_.timeout;
    if (end == nullptr) return;
    if (end->pid == ending_.pid) process.death.exception = known_.exception;
    if (!log.process.forked) process.death.stack = end->stack.unwound();
  }

  // If the process's own status is not known, that of the whole command stands in for it.
  bool has_loader_exit_status(const trace::Log& log, const FailedProcess* end) const {
    if (end != nullptr) return end->status == kLoaderExitStatus;
    return ending_.status == kLoaderExitStatus && !log.process.forked;
  }

  // Appends the faults that the log lacks to it, and returns those of them that should be printed.
  Faults append_new_findings(const trace::Log& log, const Faults& faults) const {
    Faults logged, to_print;
    for (const trace::Finding& finding : log.findings) logged.push_back(fault_from(finding, log));
    for (const Fault& fault : faults) {
      // An ignored fault is stored as if it were not, since `check` may go by another policy.
      Fault plain = fault;
      plain.facts &= ~kIgnored;
      if (plain.is_note() || find_fault(logged, fault) != nullptr) continue;
      append_record(log, finding_of(plain));
      // As in the shim, a swallowed failure is not printed when the program succeeds.
      if (!fault.is_note() && (fault.is_error() || fault.event == 0 || !ending_.succeeded()))
        to_print.push_back(fault);
    }
    return to_print;
  }

  // The last log with this pid, if it is of the program that ended.
  const LogOwner* log_of(int pid, const FailedProcess& end) const {
    const auto owner = last_logs_.find(pid);
    if (owner == last_logs_.end()) return nullptr;
    if (!end.program.empty() && !base::same_file(end.program, owner->second.program)) return nullptr;
    return &owner->second;
  }

  const FailedProcess* end_of(const trace::Log& log) const {
    for (const FailedProcess& end : ends_) {
      if (end.pid != log.process.pid) continue;
      const LogOwner* owner = log_of(end.pid, end);
      if (owner != nullptr && owner->path == log.path) return &end;
    }
    return nullptr;
  }

  Faults of_process(const FailedProcess& end) const {
    const Death death{end.signal, end.stack.unwound()};
    const LogOwner* parent = log_of(end.exec_pid, end);
    if (parent == nullptr) {
      const std::string& program = end.program.empty() ? started_ : end.program;
      return faults_without_log(program, trace::with_preloads_restored(end.environment), end.status, death);
    }
    Faults faults;
    const trace::Log log = trace::read_log(parent->path);
    Process process(log, disk_);
    process.death = death;
    if (death.is_crash()) add_late_faults(process, faults);
    return faults;
  }

  const ChildSpec& spec_;
  const ChildExit& ending_;
  std::shared_ptr<Disk> disk_ = std::make_shared<Disk>();
  const DoctorsFacts& known_;
  size_t log_count_;
  std::vector<FailedProcess> ends_;  // the first process is among them, however it ended
  std::string started_;              // its program, if it was not traced
  std::map<int, LogOwner> last_logs_;
  std::set<std::string> presumed_stopped_;
};

}  // namespace

FinishedRun examine(const ChildSpec& spec, const ChildExit& ending, Strings logs, const DoctorsFacts& known) {
  FinishedRun finished;
  finished.incomplete_logs = std::erase_if(logs, lacks_first_record);
  remove_logs_of_wrappers(logs, ending.pid);
  finished.logs = std::move(logs);
  const RunExaminer examiner(spec, ending, finished.logs, known);
  std::set<std::string> libraries;
  for (LogFindings& outcome :
       map_logs(finished.logs, trace::Depth::events, [&](trace::Log& log) { return examiner.of_log(log); })) {
    add_faults(finished.faults, std::move(outcome.faults));
    add_faults(finished.unreported, std::move(outcome.unreported));
    finished.incomplete_logs += static_cast<size_t>(outcome.is_incomplete);
    finished.loaded_torch = finished.loaded_torch || outcome.loaded_torch;
    finished.has_failed_loads = finished.has_failed_loads || outcome.has_failed_loads;
    if (!outcome.process.interpreter.empty()) finished.python = std::move(outcome.process);
    libraries.insert(outcome.libraries.begin(), outcome.libraries.end());
  }
  finished.libraries = libraries.size();
  for (Fault& fault : examiner.of_other_processes()) {
    fault.facts |= when(ending.succeeded(), kRunWorked);
    add_fault(finished.faults, fault);
    if (!fault.is_note()) add_fault(finished.unreported, fault);
  }
  sort_by_severity(finished.faults);
  return finished;
}

}  // namespace torchguard::tool
