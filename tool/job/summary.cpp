#include "tool/job/summary.hpp"

#include "tool/launch/terminal.hpp"
#include "tool/launch/tracer.hpp"

namespace torchguard::tool {
namespace {

std::string ending_of(const trace::Log& log) {
  if (log.exit && log.exit->status) return "exit status " + std::to_string(*log.exit->status);
  int signal = log.exit ? log.exit->signal : 0;
  for (const trace::Load& load : log.loads) {
    if (load.crash) signal = load.crash->signal;
  }
  return signal != 0 ? "killed by signal " + std::to_string(signal) : "no exit recorded";
}

std::string policy_of(const trace::PolicyInUse& policy) {
  if (!policy.mode) return "";
  const std::string presets =
      policy.presets.empty() ? "no presets" : "presets " + base::join(policy.presets, ", ");
  const std::string file =
      policy.file.empty() ? "" : policy.file + (policy.error.empty() ? ", " : " (not used), ");
  return file + (policy.profile.empty() ? "" : "profile " + policy.profile + ", ") + presets + " (" +
         base::name_of(*policy.mode) + ")";
}

}  // namespace

const ProcessSummary& Explanation::main() const {
  std::vector<Kin> kin(processes.size());
  std::ranges::transform(processes, kin.begin(), &ProcessSummary::kin);
  return processes.at(main_process(kin));
}

std::string Explanation::verdict() const {
  if (trace::has_error(findings)) return findings[0].summary;
  if (!findings.empty() && !findings[0].is_note()) return "no error, but " + findings[0].summary;
  if (main().crashed)
    return "the program crashed, and no load explains that; try: torchguard doctor -- COMMAND";
  return main().failed ? "the program failed, but no load explains that"
                       : "nothing is wrong with how this run loaded its libraries";
}

ProcessSummary summarise(const trace::Log& log) {
  const trace::Process& process = log.process;
  ProcessSummary summary{log.path,        log.who(),           process.pid,           process.rank,
                         process.host,    process.program,     process.arch,          process.glibc,
                         ending_of(log),  log.torch.directory, policy_of(log.policy), log.libraries().size(),
                         log.loads.size()};
  summary.kin = Kin::of(log);
  summary.failed = log.exit && log.exit->failed();
  summary.crashed = log.exit && is_crash_signal(log.exit->signal);
  std::map<int, trace::Time> busy_until;  // by thread, so that nested loads count once
  for (const trace::Load& load : log.loads) {
    summary.failed_loads += static_cast<size_t>(load.failed());
    if (!load.result || load.open.deferred || load.open.time < busy_until[load.open.thread]) continue;
    summary.load_microseconds += load.duration();
    busy_until[load.open.thread] = load.result->time;
  }
  for (const trace::Bindings& bindings : log.bindings)
    summary.bindings = summary.bindings.value_or(0) + bindings.count;
  for (const char* name : {"LD_LIBRARY_PATH", "LD_PRELOAD", "GLIBC_TUNABLES", "PYTHONPATH"}) {
    if (process.environment.contains(name)) summary.environment[name] = process.environment.at(name);
  }
  return summary;
}

std::string thinning_of(const trace::Log& log) {
  const int64_t dropped = log.exit ? log.exit->dropped : 0;
  if (dropped == 0 && !log.limit) return "";
  return (dropped > 0 ? base::count_of(dropped, "record") : "some records") +
         " did not fit the guard's limits";
}

Strings gaps_in(Process& process) {
  const trace::Log& log = process.log;
  Strings gaps = log.notes;
  if (!log.exit && !log.process.forked) {
    gaps.emplace_back(
        "the log has no exit record: the process was killed, called _exit or exec, or is still running; "
        "if it crashed, try: torchguard doctor -- COMMAND");
  }
  if (std::string thinned = thinning_of(log); !thinned.empty()) gaps.push_back(std::move(thinned));
  if (process.lacks_files()) {
    gaps.emplace_back(
        "not all of the libraries are on this machine, so their symbols and other copies could not be "
        "checked");
  }
  return gaps;
}

std::vector<trace::Detail> summary_rows(const Explanation& explanation) {
  const std::vector<ProcessSummary>& all = explanation.processes;
  const ProcessSummary& main = explanation.main();
  std::vector<trace::Detail> rows;
  if (all.size() > 1)
    rows.push_back({"run", base::count_of(all.size(), "process", "processes") + "; the main one is shown"});
  rows.push_back({"process", fmt::format("{}, {}: {}", main.program, main.who, main.ending)});
  rows.push_back({"system", main.arch + ", glibc " + main.glibc});
  if (!main.torch.empty()) rows.push_back({"torch", main.torch});
  if (!main.policy.empty()) rows.push_back({"policy", main.policy});
  rows.push_back(
      {"loaded",
       fmt::format("{} in {} ({} failed, {} ms){}", base::count_of(main.libraries, "library", "libraries"),
                   base::count_of(main.loads, "load"), main.failed_loads, main.load_microseconds / 1000,
                   main.bindings ? ", " + grouped_digits(*main.bindings) + " bindings" : "")});
  rows.push_back({"result", tally(explanation.findings)});
  return rows;
}

}  // namespace torchguard::tool
