#include "tool/logs/summary.hpp"

#include "tool/common/terminal.hpp"
#include "tool/launch/tracer.hpp"

namespace torchguard::tool {
namespace {

std::string ending_of(const Ending& end) {
  if (end.status) return "exit status " + std::to_string(*end.status);
  if (end.signal != 0) return "killed by signal " + std::to_string(end.signal);
  return "no exit recorded";
}

std::string policy_of(const trace::PolicyInUse& policy) {
  if (!policy.mode) return "";
  Strings parts;
  if (!policy.file.empty()) parts.push_back(policy.error.empty() ? policy.file : policy.file + " (not used)");
  if (!policy.profile.empty()) parts.push_back("profile " + policy.profile);
  parts.push_back(policy.presets.empty() ? "no presets" : "presets " + base::join(policy.presets, ", "));
  return base::join(parts, ", ") + " (" + base::name_of(*policy.mode) + ")";
}

}  // namespace

std::string doubt_about(size_t incomplete_logs) {
  return base::count_of(incomplete_logs, "log is", "logs are") +
         " incomplete, so a load may have gone wrong unseen";
}

std::string verdict_of_run(const ProcessSummary& main, const std::vector<Reported>& findings,
                           size_t incomplete_logs) {
  if (trace::has_error(findings)) return findings[0].summary;
  if (incomplete_logs > 0) return doubt_about(incomplete_logs);
  if (!findings.empty() && !findings[0].is_note()) return "no error, but " + findings[0].summary;
  if (is_crash_signal(main.end.signal)) return "the program crashed, and no load explains that";
  switch (main.end.outcome()) {
    case EndingKind::failed: return "the program failed, but no load explains that";
    case EndingKind::stopped: return "the program was stopped (" + main.end.text() + "); no load went wrong";
    default: return "nothing is wrong with how this run loaded its libraries";
  }
}

ProcessSummary summarise(const trace::Log& log) {
  const trace::ProcessRecord& process = log.process;
  ProcessSummary summary{
      .program = process.program,
      .arch = process.arch,
      .glibc = process.glibc,
      .ending = ending_of(Ending::of(log)),
      .torch = log.torch.directory,
      .policy = policy_of(log.policy),
      .libraries = log.libraries().size(),
      .loads = log.loads.size(),
      .failed_loads = static_cast<size_t>(std::ranges::count_if(log.loads, &trace::Load::failed)),
      .sketch = ProcessSketch::of(log),
      .end = Ending::of(log)};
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
  if (!log.damage.empty()) {
    gaps.emplace_back("the log is incomplete, as after a full disk or a broken copy, so `check` fails it");
  } else if (!log.exit && !log.process.forked && log.process.world_size > 1) {
    gaps.emplace_back(
        "a rank that is killed or stopped leaves no exit record, unless `torchguard run` starts it");
  } else if (!log.exit && !log.process.forked) {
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

std::vector<trace::Detail> summary_rows(const ProcessSummary& main, size_t processes,
                                        const std::vector<Reported>& findings) {
  std::vector<trace::Detail> rows;
  if (processes > 1)
    rows.push_back({"run", base::count_of(processes, "process", "processes") + "; the main one is shown"});
  rows.push_back({"process", fmt::format("{}, {}: {}", main.program, main.who, main.ending)});
  rows.push_back({"log", main.log});
  rows.push_back({"system", main.arch + ", glibc " + main.glibc});
  if (!main.torch.empty()) rows.push_back({"torch", main.torch});
  if (!main.policy.empty()) rows.push_back({"policy", main.policy});
  rows.push_back(
      {"loaded",
       fmt::format("{} in {} ({} failed, {} ms){}", base::count_of(main.libraries, "library", "libraries"),
                   base::count_of(main.loads, "load"), main.failed_loads, main.load_microseconds / 1000,
                   main.bindings ? ", " + grouped_digits(*main.bindings) + " bindings" : "")});
  rows.push_back({"result", tally(findings)});
  return rows;
}

}  // namespace torchguard::tool
