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
  std::string remark;
  Strings settings;
};

// There is no way back from the second start, and a preload that is damaged, lacks a library or crashes
// in its constructor would end it. `python -V` loads the same files, and stops before Python starts up.
void try_start(const std::string& python, const base::Environment& changed) {
  constexpr int kSeconds = 20;
  ChildSpec spec{python, {python, "-V"}, changed};
  spec.environment.erase("LD_DEBUG");
  spec.environment["TORCHGUARD_MODE"] = "off";
  spec.timeout = kSeconds;
  const Captured trial = capture(spec);
  Strings added = entries_gained(environment(), changed, "LD_PRELOAD");
  for (const std::string& text : base::split(trial.output, "\n")) {
    for (const std::string& entry : added) {
      if (base::contains(text, "'" + entry + "' from LD_PRELOAD cannot be preloaded")) throw BadInput(text);
    }
  }
  if (trial.ending.succeeded() && base::contains(trial.output, "Python ")) return;
  std::ranges::transform(added, added.begin(), base::base_name);
  throw BadInput("Python does not start with " + (added.empty() ? "`static_tls`" : base::list_some(added)) +
                 ": " + trial.cause());
}

StartAnswer plan_start(const std::string& python) {
  if (!base::value_of(environment(), trace::kRestoreVariable).empty()) return {};  // `run` has seen to it all
  const policy::Discovered found = policy::discover_without_presets(
      base::value_of(environment(), "TORCHGUARD_POLICY"), base::current_directory(),
      base::value_of(environment(), "TORCHGUARD_PROFILE"), prefix_of(python), environment());
  if (found.error) throw BadInput(found.error->what());
  EnvironmentEdit edit(environment());
  if (!is_guarded(environment())) add_guard(edit);
  // The shim tells of preloads and files that are not used, to the programs that they matter to.
  add_preloads(edit, found.policy, python);
  StartAnswer answer{add_static_tls(edit, found.policy, python), {}};
  StartRedirect redirect(python, edit);
  if (answer.remark.empty()) answer.remark = redirect.remark();
  if (entries_gained(environment(), edit.result(), "LD_PRELOAD").empty() &&
      entries_gained(environment(), edit.result(), "GLIBC_TUNABLES").empty())
    return {};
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
    answer.remark =
        is_guarded(environment()) ? "`preload` and `static_tls` are not applied: " : "the guard is off: ";
    answer.remark += error.what();
  }
  answer.settings.emplace_back("end");
  print(base::printable(answer.remark) + std::string(base::kNul) + base::join(answer.settings, base::kNul));
}

}  // namespace torchguard::tool
