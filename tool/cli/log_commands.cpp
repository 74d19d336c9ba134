// The options of the commands that read logs.
#include <cerrno>

#include "base/files.hpp"
#include "tool/cli/command.hpp"
#include "tool/logs/commands.hpp"
#include "tool/manual/manual.hpp"
#include "tool/report/report.hpp"

namespace torchguard::tool {
namespace {

struct ExplainOptions : LogOptions {
  std::optional<std::string> error;
};

OptionList explain_options(ExplainOptions& o) {
  return {
      {"--error MESSAGE", "Give the likely causes of this error; - reads it from standard input", &o.error},
      format_option(o.format, kReportFormats),
      {"--redact", "Leave out the home directory, user and host", &o.redact},
      {"LOG", "A log or a directory of logs (default: the latest run), or the code of a finding", &o.log}};
}

// For a word that names no file.
void explain_word(const ExplainOptions& options) {
  const std::string& word = options.log;
  const std::string problem = "cannot read " + word + ": " + base::error_text(errno);
  if (base::includes(finding_codes(), word)) {
    if (options.format != "text") throw BadInput("the manual's section on " + word + " is only text");
    print_manual_section(word);
    return;
  }
  if (const Strings near = base::nearest(word, finding_codes()); !near.empty())
    throw BadInput(problem + "; did you mean the finding `" + near[0] + "`?");
  if (base::contains(word, " "))
    throw BadInput(problem +
                   ". If that is an error's text, give it so: torchguard explain --error 'MESSAGE'");
  throw BadInput(problem);
}

bool explain(const ExplainOptions& options) {
  if (options.error) {
    if (!options.log.empty())
      throw BadInput("--error takes no log, and its text must be one word, so put that in quotes");
    return explain_error(*options.error, options.format, options.redact);
  }
  if (options.log.empty() || base::exists(options.log)) return explain_run(options);
  explain_word(options);
  return true;
}

}  // namespace

std::vector<Command> log_commands() {
  return {
      make_command("explain", explain, explain_options),
      make_command(
          "libs", list_libraries,
          [](LogOptions& o) {
            return OptionList{
                format_option(o.format),
                {"--duplicates", "Only the libraries of which a process has several copies", &o.duplicates},
                {"NAME", "Only this package or product, or the libraries with this in their name; or the LOG",
                 &o.name},
                log_option(o.log)};
          }),
      make_command("symbols", list_symbols,
                   [](LogOptions& o) {
                     return OptionList{
                         format_option(o.format, {"text", "tsv", "json"}),
                         {"--takeovers", "Only the bindings where one library answered in place of another",
                          &o.takeovers},
                         log_option(o.log)};
                   }),
      make_command("why", answer_why,
                   [](LogOptions& o) {
                     const char* help =
                         "A library, a package, a product such as openssl, part of a name, or a symbol: "
                         "mangled, demangled or a glob";
                     return OptionList{format_option(o.format),
                                       {.names = "NAME", .help = help, .target = &o.name, .required = true},
                                       log_option(o.log)};
                   }),
      make_command("diff", diff_logs,
                   [](LogOptions& o) {
                     return OptionList{
                         format_option(o.format),
                         log_option(o.log),
                         {"OTHER", "The later run or job; without it, the ranks in LOG are compared",
                          &o.other_log}};
                   }),
      make_command("check", check_run,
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
      make_command("lock", write_lock,
                   [](LockOptions& o) {
                     return OptionList{
                         policy_option(o.policy),
                         profile_option(o.policy),
                         {"LOG", "Logs, or directories of logs (default: the latest run)", &o.logs}};
                   }),
      make_command("export", export_tables,
                   [](ExportOptions& o) {
                     return OptionList{
                         {.names = "--to DIR",
                          .help = "The directory of the tables",
                          .target = &o.directory,
                          .required = true},
                         {"LOG", "Logs, or directories of logs (default: the latest run)", &o.logs}};
                   }),
      make_command("timeline", print_timeline, [](LogOptions& o) {
        return OptionList{format_option(o.format, {"json"}), log_option(o.log)};
      })};
}

}  // namespace torchguard::tool
