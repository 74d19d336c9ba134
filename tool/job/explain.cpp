#include "tool/cli/commands.hpp"
#include "tool/report/redact.hpp"
#include "tool/report/render.hpp"
#include "tool/process/select.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/diagnose/checks.hpp"

namespace torchguard::cli {
namespace {

struct ExplainOptions {
  std::string log;
  std::string format;
  bool redact = false;
};

struct Account {
  trace::Process process;
  ProcessSummary summary;
  std::vector<trace::Finding> findings;
  base::Strings gaps;
};

Explanation explain_logs(const base::Strings& paths, Redactor& redactor) {
  constexpr size_t kFewLogs = 8;
  const bool few = paths.size() <= kFewLogs;
  Explanation explanation;
  const auto account_for = [&](trace::Log& log) {
    Account account{log.process, summarise(log), diagnose::all_findings(log, {.probes = few}), gaps_in(log)};
    log.notes.clear();
    return account;
  };
  std::map<std::string, base::Strings> gaps;
  for (Account& account : map_logs(paths, few ? trace::Depth::bindings : trace::Depth::events, account_for,
                                   &explanation.notes)) {
    redactor.learn(account.process);
    for (const trace::Finding& finding : account.findings) explanation.add(finding, account.summary.who);
    for (const std::string& gap : account.gaps) gaps[gap].push_back(account.summary.who);
    explanation.processes.push_back(std::move(account.summary));
  }
  for (const auto& [gap, who] : gaps)
    explanation.notes.push_back(paths.size() == 1 ? gap : gap + " (" + base::list_some(who, 2) + ")");
  explanation.sort();
  return explanation;
}

void print_text(const Explanation& explanation) {
  for (const trace::Detail& row : summary_rows(explanation)) print(line("{:9}{}", row.label + ":", row.text));
  for (const std::string& note : explanation.notes) print(line("note:    {}", note));
  bool after_note = false;
  for (const SharedFinding& finding : explanation.findings) {
    if (!std::exchange(after_note, finding.is_note())) print("\n");
    print_finding(finding);
    if (explanation.processes.size() > 1 && !finding.is_note())
      print(line("  in: {}", base::list_some(finding.processes)));
  }
}

int explain(const ExplainOptions& options) {
  const base::Strings paths = select_logs(options.log);
  Redactor redactor;
  Explanation explanation = explain_logs(paths, redactor);
  const std::string main_path = explanation.main().log;
  if (options.redact) redactor.apply(explanation);
  if (options.format == "html") {
    trace::Log main = trace::read_log(main_path);
    if (options.redact) {
      redactor.apply(main.objects);
      for (trace::Load& load : main.loads) {
        redactor.apply(load.open);
        redactor.apply(load.result);
      }
    }
    print(render_html(explanation, main));
  } else if (options.format == "text") {
    print_text(explanation);
  } else {
    print(options.format == "json" ? trace::to_json(explanation) : render_markdown(explanation));
  }
  return trace::has_error(explanation.findings) ? kFound : kFine;
}

}  // namespace

Command explain_command() {
  return make_command("explain", "Summarise a run and show its findings", explain, [](ExplainOptions& o) {
    return OptionList{format_option(o.format, {"text", "json", "markdown", "html"}),
                      log_option(o.log),
                      {"--redact", "Leave out the home directory, user and host", &o.redact}};
  });
}

}  // namespace torchguard::cli
