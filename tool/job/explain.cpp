#include "tool/diagnose/logged_faults.hpp"
#include "tool/job/commands.hpp"
#include "tool/job/summary.hpp"
#include "tool/process/select.hpp"
#include "tool/report/redact.hpp"

namespace torchguard::tool {
namespace {

struct Account {
  trace::Process process;
  ProcessSummary summary;
  Faults faults;
  Strings gaps;
};

Explanation explain_logs(const Strings& paths, Redactor& redactor) {
  constexpr size_t kFewLogs = 8;
  const bool few = paths.size() <= kFewLogs;
  Explanation explanation;
  const auto disk = std::make_shared<Disk>();
  const auto account_for = [&](trace::Log& log) {
    Process process(log, disk);
    Account account{log.process, summarise(log), faults_of(process, {.probes = few}), gaps_in(process)};
    log.notes.clear();
    return account;
  };
  std::map<std::string, Strings> gaps;
  Faults faults;
  for (Account& account : map_logs(paths, few ? trace::Depth::bindings : trace::Depth::events, account_for,
                                   &explanation.notes)) {
    redactor.learn(account.process);
    for (Fault& fault : account.faults) fault.processes = {account.summary.who};
    add_faults(faults, std::move(account.faults));
    for (const std::string& gap : account.gaps) gaps[gap].push_back(account.summary.who);
    explanation.processes.push_back(std::move(account.summary));
  }
  for (const auto& [gap, who] : gaps)
    explanation.notes.push_back(paths.size() == 1 ? gap : gap + " (" + base::list_some(who, 2) + ")");
  sort_by_severity(faults);
  explanation.findings = reported(faults);
  return explanation;
}

}  // namespace

bool explain_run(const LogOptions& options) {
  const Strings paths = select_logs(options.log);
  Redactor redactor;
  Explanation explanation = explain_logs(paths, redactor);
  const std::string main_path = explanation.main().log;
  if (options.redact) redactor.apply(explanation);
  Report report{.verdict = explanation.verdict(),
                .rows = summary_rows(explanation),
                .not_checked = explanation.notes,
                .findings = explanation.findings,
                .json = options.format == "json" ? trace::to_json(explanation) : ""};
  for (const ProcessSummary& process : explanation.processes) report.cases.push_back({process.who});
  if (options.format == "markdown") {  // which is for a bug report
    for (const auto& [name, value] : explanation.main().environment)
      report.rows.push_back({"", name + "=" + value});
  } else if (options.format == "html") {
    trace::Log main = trace::read_log(main_path);
    if (options.redact) {
      redactor.apply(main.objects);
      for (trace::Load& load : main.loads) {
        redactor.apply(load.open);
        redactor.apply(load.result);
      }
    }
    report.more_html = charts_html(main);
  }
  print_report(report, options.format);
  return !trace::has_error(explanation.findings);
}

}  // namespace torchguard::tool
