#include "cli/launch/finished_run.hpp"

#include <set>

#include "base/files.hpp"
#include "cli/logs/select.hpp"
#include "diagnose/diagnose.hpp"
#include "diagnose/inferred_failures.hpp"
#include "installs/interpreter.hpp"
#include "trace/log_files.hpp"

namespace torchguard::cli {
namespace {

struct Remains {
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

Remains examine_log(trace::Log& log, const Ending& ending, bool is_child) {
  Remains remains;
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
  remains.findings = diagnose::all_findings(log, false);
  for (const trace::Finding& finding : remains.findings) {
    const auto is_it = [&](const trace::Finding& other) { return other.same_as(finding); };
    if (finding.is_note() || std::any_of(printed.begin(), printed.end(), is_it)) continue;
    // As in the shim, a swallowed failure is not printed when the program succeeds.
    if (finding.is_error() || finding.event == 0 || !ending.succeeded()) remains.unsaid.push_back(finding);
    store(log, finding);
  }
  for (const trace::Object* object : log.libraries()) remains.libraries.push_back(object->realpath);
  return remains;
}

}  // namespace

Aftermath examine(const ChildSpec& spec, const Ending& ending, base::Strings logs) {
  Aftermath aftermath;
  std::erase_if(logs, [](const std::string& path) { return base::read_file(path, 1).value_or("").empty(); });
  aftermath.logs = std::move(logs);
  // exec keeps the pid, so only the last log with it belongs to the program that ended.
  std::string last_of_child;
  for (const auto& [path, pid] : map_logs(aftermath.logs, trace::Depth::process, [](const trace::Log& log) {
         return std::pair(log.path, log.process.pid);
       })) {
    if (pid == ending.pid) last_of_child = path;
  }
  std::set<std::string> libraries;
  for (Remains& remains : map_logs(aftermath.logs, trace::Depth::events, [&](trace::Log& log) {
         return examine_log(log, ending, log.path == last_of_child);
       })) {
    for (trace::Finding& finding : remains.findings)
      diagnose::add_finding(aftermath.findings, std::move(finding));
    for (trace::Finding& finding : remains.unsaid)
      diagnose::add_finding(aftermath.unsaid, std::move(finding));
    libraries.insert(remains.libraries.begin(), remains.libraries.end());
  }
  aftermath.libraries = libraries.size();
  if (last_of_child.empty()) {
    if (const auto finding = diagnose::startup_failure(installs::find_program(spec.program, spec.environment),
                                                       spec.environment, ending.status)) {
      aftermath.findings.push_back(*finding);
      aftermath.unsaid.push_back(*finding);
    }
  }
  diagnose::sort_by_severity(aftermath.findings);
  return aftermath;
}

}  // namespace torchguard::cli
