// The tool's part in each start of an enabled interpreter; hook.py asks for it.
//
// The answer is fields with a NUL between them: a line to print, which may be empty; NAME=VALUE for each
// variable to set, if Python is to start again; and "end". Installed hooks outlive this release, so that
// form must stay.
#include "base/files.hpp"
#include "tool/activation/commands.hpp"
#include "tool/common/terminal.hpp"
#include "tool/launch/child.hpp"
#include "tool/world/python.hpp"
#include "tool/world/start_redirect.hpp"
#include "trace/handover.hpp"

namespace torchguard::tool {
namespace {

struct StartAnswer {
  std::string remark;  // the line to print
  Strings settings;    // NAME=VALUE
};

// The loader only warns of a preload that it cannot use, and the program succeeds without it.
void throw_if_preload_was_skipped(const std::string& output, const Strings& preloads) {
  for (const std::string& text : base::split(output, "\n")) {
    for (const std::string& preload : preloads) {
      if (base::contains(text, "'" + preload + "' from LD_PRELOAD cannot be preloaded")) throw BadInput(text);
    }
  }
}

// Once the hook has started Python again, there is no way back, and a preload that is damaged, lacks a
// library or crashes in its constructor would end the program. So the new variables get a trial first:
// `python -V` loads the same files, and stops before Python starts up. Throws BadInput if that fails.
void try_start(const std::string& python, const base::Environment& changed) {
  constexpr int kSeconds = 20;
  ChildSpec spec{python, {python, "-V"}, changed};
  spec.environment.erase("LD_DEBUG");
  spec.environment["TORCHGUARD_MODE"] = "off";
  spec.timeout = kSeconds;
  const Captured trial = capture(spec);
  Strings added = entries_gained(environment(), changed, "LD_PRELOAD");
  throw_if_preload_was_skipped(trial.output, added);
  if (trial.ending.succeeded() && base::contains(trial.output, "Python ")) return;
  std::ranges::transform(added, added.begin(), base::base_name);
  const std::string change = added.empty() ? "`static_tls`" : base::list_some(added);
  throw BadInput("Python does not start with " + change + ": " + trial.cause());
}

// The loader reads these two variables only when a process starts.
bool needs_new_start(const base::Environment& changed) {
  return !entries_gained(environment(), changed, "LD_PRELOAD").empty() ||
         !entries_gained(environment(), changed, "GLIBC_TUNABLES").empty();
}

std::string remark_on_failure(const std::string& error) {
  if (is_guarded(environment())) return "`preload` and `static_tls` are not applied: " + error;
  return "the guard is off: " + error;
}

StartAnswer plan_start(const std::string& python) {
  // `run` has started this process, and has already applied the policy.
  if (!base::value_of(environment(), trace::kRestoreVariable).empty()) return {};
  const policy::Discovered found = policy::discover_without_presets(
      base::value_of(environment(), "TORCHGUARD_POLICY"), base::current_directory(),
      base::value_of(environment(), "TORCHGUARD_PROFILE"), prefix_of(python), environment());
  if (found.error) throw BadInput(found.error->what());
  EnvironmentEdit edit(environment());
  if (!is_guarded(environment())) add_guard(edit);
  // Preloads and policy files that are not used get no remark here. The shim reports them, and only in the
  // programs that they matter to.
  add_preloads(edit, found.policy, python);
  StartAnswer answer{add_static_tls(edit, found.policy, python), {}};
  StartRedirect redirect(python, edit);
  if (answer.remark.empty()) answer.remark = redirect.remark();
  if (!needs_new_start(edit.result())) return {};
  try_start(python, edit.result());
  redirect.leave_stubs();
  for (const std::string& name : edit.changed())
    answer.settings.push_back(name + "=" + base::value_of(edit.result(), name));
  return answer;
}

}  // namespace

void before_start(const std::string& python) {
  StartAnswer answer;
  try {
    answer = plan_start(python);
  } catch (const std::exception& error) {
    answer.remark = remark_on_failure(error.what());
  }
  answer.settings.emplace_back("end");
  print(base::printable(answer.remark) + std::string(base::kNul) + base::join(answer.settings, base::kNul));
}

}  // namespace torchguard::tool
