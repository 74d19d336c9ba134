#include "base/files.hpp"
#include "policy/environment_policy.hpp"
#include "tool/activation/commands.hpp"
#include "tool/apply/hook.hpp"
#include "tool/common/terminal.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

Strings own_policy_files(const std::string& python) {
  Strings files;
  for (const policy::EnvironmentPolicy& place :
       policy::environment_policies(prefix_of(python), environment())) {
    if (base::exists(place.file)) files.push_back(place.file);
  }
  return files;
}

}  // namespace

void enable(const GuardOptions& options) {
  continue_supervised();
  const HookPlan enabling = enable_guard(named_python(options.python));
  end_supervision();
  const char* for_whom = enabling.for_this_user ? " by this user" : "";
  const char* since_when = enabling.was_enabled ? "already" : "now";
  print_entries(line("Every start of {}{} is {} guarded.", enabling.python, for_whom, since_when));
  print_entries(line("  hook:   {}", enabling.file));
  for (const std::string& file : own_policy_files(enabling.python)) print_entries(line("  policy: {}", file));
  print(line("  undo:   torchguard disable --python {}", base::shell_quote(enabling.python)));
}

void disable(const GuardOptions& options) {
  const std::string python = named_python(options.python);
  const Strings hooks = find_hooks(python);
  if (hooks.empty()) {
    print_entries(line("The guard is not enabled for {}.", python));
    return;
  }
  for (const std::string& file : hooks) remove_hook(file);
  print_entries(line("The guard is no longer enabled for {}.", python));
  for (const std::string& file : hooks) print_entries(line("  removed: {}", file));
  for (const std::string& file : own_policy_files(python))
    print_entries(line("  kept:    {}, which `torchguard run` still applies", file));
}

}  // namespace torchguard::tool
