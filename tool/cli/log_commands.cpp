// The options of the commands that read logs.
#include "tool/cli/command.hpp"
#include "tool/logs/commands.hpp"
#include "tool/report/report.hpp"

namespace torchguard::tool {

std::vector<Command> log_commands() {
  return {
      make_command("explain", "Summarise a run and show its findings", explain_run,
                   [](LogOptions& o) {
                     return OptionList{
                         format_option(o.format, kReportFormats),
                         log_option(o.log),
                         {"--redact", "Leave out the home directory, user and host", &o.redact}};
                   }),
      make_command(
          "libs", "Show what was loaded as a tree, with the reason for each path", list_libraries,
          [](LogOptions& o) {
            return OptionList{
                format_option(o.format),
                {"--duplicates", "Only the libraries of which a process has several copies", &o.duplicates},
                {"NAME", "Only this package or product, or the libraries with this in their name; or the LOG",
                 &o.name},
                log_option(o.log)};
          }),
      make_command(
          "symbols", "List symbol bindings", list_symbols,
          [](LogOptions& o) {
            return OptionList{
                format_option(o.format, {"text", "tsv", "json"}),
                {"--takeovers",
                 "Only those where a library answers for symbols that its user has from another, by pair",
                 &o.takeovers},
                log_option(o.log)};
          }),
      make_command("why", "Say why a library came from its path, or who provides a symbol", answer_why,
                   [](LogOptions& o) {
                     const char* help =
                         "A library, a package, a product such as openssl, part of a name, or a symbol: "
                         "mangled, demangled or a glob";
                     return OptionList{format_option(o.format),
                                       {.names = "NAME", .help = help, .target = &o.name, .required = true},
                                       log_option(o.log)};
                   }),
      make_command("diff", "Compare two runs or jobs, or the ranks of one job", diff_logs,
                   [](LogOptions& o) {
                     return OptionList{
                         format_option(o.format),
                         log_option(o.log),
                         {"OTHER", "The later run or job; without it, the ranks in LOG are compared",
                          &o.other_log}};
                   }),
      make_command("check", "Judge logs against a policy, as a CI gate", check_run,
                   [](CheckOptions& o) {
                     return OptionList{
                         format_option(o.format, kReportFormats),
                         policy_option(o.policy),
                         profile_option(o.policy),
                         strict_option(o.strict),
                         {"--locked",
                          "Also fail on a library that torchguard.lock lacks, or has from elsewhere",
                          &o.locked},
                         log_option(o.log)};
                   }),
      make_command("lock", "Write torchguard.lock: each library of a good run, with its package", write_lock,
                   [](LockOptions& o) {
                     return OptionList{
                         policy_option(o.policy),
                         profile_option(o.policy),
                         {"LOG", "Logs, or directories of logs (default: the latest run)", &o.logs}};
                   }),
      make_command("export", "Add logs to tables that DuckDB or Spark can query", export_tables,
                   [](ExportOptions& o) {
                     return OptionList{
                         {.names = "--to",
                          .help = "The directory of the tables",
                          .target = &o.directory,
                          .required = true},
                         {"LOG", "Logs, or directories of logs (default: the latest run)", &o.logs}};
                   }),
      make_command("timeline", "Write load times as Chrome trace JSON, for Perfetto", print_timeline,
                   [](LogOptions& o) {
                     return OptionList{format_option(o.format, {"json"}), log_option(o.log)};
                   })};
}

}  // namespace torchguard::tool
