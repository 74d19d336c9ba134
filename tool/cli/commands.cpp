// Each command's options, and the one function that does its work.
#include "tool/activation/commands.hpp"
#include "tool/cli/command.hpp"
#include "tool/doctor/doctor.hpp"
#include "tool/policy_commands/commands.hpp"
#include "tool/repair/repair.hpp"
#include "tool/report/report.hpp"
#include "tool/scan/environments.hpp"

namespace torchguard::tool {
namespace {

std::vector<Command> guarding_commands() {
  Command run = make_command("run", run_guarded, [](GuardOptions& o) {
    return OptionList{policy_option(o.policy),
                      profile_option(o.policy),
                      {.names = "COMMAND",
                       .help = "The command and its arguments, after --",
                       .target = &o.arguments,
                       .required = true}};
  });
  run.takes_the_rest = true;
  const auto only_python = [](GuardOptions& o) { return OptionList{python_option(o.python)}; };
  return {run,
          make_command("env", print_exports,
                       [](GuardOptions& o) {
                         return OptionList{format_option(o.format, {"shell", "dockerfile", "json"}),
                                           policy_option(o.policy), profile_option(o.policy),
                                           python_option(o.python)};
                       }),
          make_command("enable", enable, only_python), make_command("disable", disable, only_python)};
}

OptionList doctor_options(DoctorOptions& o) {
  return {
      format_option(o.format, kReportFormats),
      python_option(o.python),
      {"--timeout SECONDS", "Seconds allowed for each attempt (default: 300)", &o.timeout},
      {"--save", "Keep the fix that works in the environment's policy, and enable the guard there", &o.save},
      {"--policy FILE", "Run under this policy file; with --save, add the fix to it instead", &o.policy.file},
      profile_option(o.policy),
      {"--no-ptrace", "Catch crashes with signal handlers, for a command that cannot be traced",
       &o.no_ptrace},
      dashes_option(o.has_dashes),
      {"MODULE", "Modules to import, in order (default: torch); a script; or after --, a command",
       &o.arguments}};
}

OptionList repair_options(RepairOptions& o) {
  return {
      format_option(o.format, kReportFormats),
      python_option(o.python),
      {"--yes", "Apply the plan without asking", &o.yes},
      {"--dry-run", "Find and try a plan, print it, and change nothing", &o.dry_run},
      {"--allow NAME", "A package that may come from any source of the installer; may be repeated",
       &o.allowed},
      {"--undo", "Take back the latest repair", &o.undo},
      {"--timeout SECONDS", "Seconds allowed for each run of what is repaired (default: 300)", &o.timeout},
      dashes_option(o.has_dashes),
      {"MODULE",
       "Modules to import; a script; or after --, a command (default: all that a scan finds broken)",
       &o.arguments}};
}

OptionList scan_options(ScanWithOptions& o) {
  return {
      format_option(o.format, kReportFormats),
      python_option(o.python),
      {"--root DIR", "An OCI bundle, an unpacked image or a mount; other paths are inside it", &o.root},
      policy_option(o.policy),
      profile_option(o.policy),
      strict_option(o.strict),
      {"--with WHEEL", "A wheel's file, to judge as if it were installed; may be repeated", &o.wheels},
      {"--device DEVICE",
       "Judge for this GPU or SoC, such as sm_90, 9.0 or ascend910b; may be repeated (default: this "
       "machine's)",
       &o.devices},
      {"--driver VERSION",
       "Judge for this version of NVIDIA's driver; may be repeated (default: this machine's)", &o.drivers},
      {"--notes", "List the notes too", &o.notes},
      {"PACKAGE", "Packages to judge (default: all), or paths of programs and directories", &o.packages}};
}

std::vector<Command> policy_commands() {
  const auto only_log = [](PolicyOptions& o) { return OptionList{log_option(o.log)}; };
  return {make_command("policy check", check_policy,
                       [](PolicyOptions& o) {
                         return OptionList{
                             format_option(o.format),
                             policy_option(o.policy, "FILE,--policy FILE"),
                             profile_option(o.policy),
                             {"--python PYTHON",
                              "Also warn of rules that can match nothing in this interpreter or environment",
                              &o.python}};
                       }),
          make_command("policy show", show_policy,
                       [](PolicyOptions& o) {
                         return OptionList{format_option(o.format),
                                           policy_option(o.policy, "FILE,--policy FILE"),
                                           profile_option(o.policy), python_option(o.python)};
                       }),
          make_command("policy init", init_policy, only_log),
          make_command("report", report_live, [](GuardOptions& o) { return OptionList{log_option(o.log)}; })};
}

}  // namespace

std::vector<Command> all_commands() {
  std::vector<Command> commands = {make_command("doctor", doctor, doctor_options),
                                   make_command("scan", scan_with_wheels, scan_options),
                                   make_command("repair", repair, repair_options)};
  for (const auto group : {guarding_commands, log_commands, policy_commands})
    std::ranges::move(group(), std::back_inserter(commands));
  return commands;
}

}  // namespace torchguard::tool
