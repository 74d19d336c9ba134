#include "base/files.hpp"
#include "tool/cli/commands.hpp"
#include "tool/apply/hook.hpp"
#include "tool/apply/layout.hpp"
#include "tool/world/guard_environment.hpp"
#include "tool/launch/terminal.hpp"
#include "policy/environment_policy.hpp"

namespace torchguard::cli {
namespace {

struct EnableOptions {
  std::string python;
};

base::Strings own_policy_files(const std::string& python) {
  base::Strings files;
  for (const policy::EnvironmentPolicy& place :
       policy::environment_policies(prefix_of(python), environment())) {
    if (base::exists(place.file)) files.push_back(place.file);
  }
  return files;
}

int enable(const EnableOptions& options) {
  const Enabling enabling = enable_guard(options.python);
  print(line("Every start of {}{} is {} guarded.", enabling.python,
             enabling.for_this_user ? " by this user" : "", enabling.was_enabled ? "already" : "now"));
  print(line("  hook:   {}", enabling.file));
  for (const std::string& file : own_policy_files(enabling.python)) print(line("  policy: {}", file));
  print(line("  undo:   torchguard disable --python {}", base::shell_quote(enabling.python)));
  return kFine;
}

int disable(const EnableOptions& options) {
  const std::string python = interpreter_behind(options.python);
  if (!is_python_program(python))
    throw BadInput("there is no Python at " + options.python + "; name the interpreter with --python");
  const base::Strings hooks = find_hooks(python);
  if (hooks.empty()) {
    print(line("The guard is not enabled for {}.", python));
    return kFine;
  }
  for (const std::string& file : hooks) remove_hook(file);
  print(line("The guard is no longer enabled for {}.", python));
  for (const std::string& file : hooks) print(line("  removed: {}", file));
  for (const std::string& file : own_policy_files(python))
    print(line("  kept:    {}, which `torchguard run` still applies", file));
  return kFine;
}

OptionList enable_options(EnableOptions& options) { return {python_option(options.python)}; }

}  // namespace

Command enable_command() {
  return make_command("enable", "Guard every start of an interpreter, with no variable", enable,
                      enable_options);
}

Command disable_command() { return make_command("disable", "Undo `enable`", disable, enable_options); }

}  // namespace torchguard::cli
