#include "tool/world/start_redirect.hpp"

#include <unistd.h>

#include "installs/interpreter.hpp"
#include "loader/simulation.hpp"
#include "loader/twins.hpp"
#include "policy/discovery.hpp"
#include "policy/planner.hpp"
#include "policy/start_torch.hpp"
#include "tool/world/world.hpp"
#include "trace/handover.hpp"

namespace torchguard::tool {
namespace {

// What the kernel runs for a command, if the shim will be in it; otherwise "".
std::string program_to_redirect(const std::string& command) {
  const std::string path = installs::find_program(command, environment());
  const std::string start = base::read_file(path, 256).value_or("");
  if (start.starts_with("#!") && base::contains(start.substr(0, start.find('\n')), "/env ")) return "";
  std::string program = installs::executable_behind(path, environment());
  const auto status = base::status(program);
  if (!status || (status->st_mode & (S_ISUID | S_ISGID)) != 0 || !World::can_start(program)) return "";
  return program;
}

// A simulated start, seen as the shim will see the real one.
class PlannedStart {
 public:
  PlannedStart(const std::string& program, const base::Environment& variables)
      : variables_(variables),
        world_(World::of_program(program, variables)),
        plan_{predict({})},
        interpreter_(interpreter_of(base::normal_path(world_.located(program)))) {
    const policy::Policy policy =
        policy::discover(variable("TORCHGUARD_POLICY"), world_.facts().cwd, variable("TORCHGUARD_PROFILE"),
                         interpreter_.prefix, variables)
            .policy;
    const auto is_named = [&](const loader::Resolution& resolution) {
      return !is_guard(resolution.name) &&
             policy::names_library(policy.rules, base::base_name(resolution.name));
    };
    const policy::Mode mode = base::named<policy::Mode>(variable("TORCHGUARD_MODE")).value_or(policy.mode);
    if (mode == policy::Mode::enforce && std::ranges::any_of(plan_.prediction, is_named)) enforce(policy);
  }

  const World& world() const { return world_; }
  const policy::Plan& plan() const { return plan_; }

 private:
  std::string variable(const std::string& name) const { return base::value_of(variables_, name); }

  loader::Prediction predict(const loader::Pins& pins) const {
    return loader::Simulation(world_.search(), world_.files(), world_.tls_limits())
        .predict_start(world_.facts().loader.path, world_.preloads(), pins);
  }

  installs::Interpreter interpreter_of(const std::string& started_as) const {
    for (const loader::Resolution& resolution : plan_.prediction) {
      if (resolution.fresh &&
          world_.files().at(resolution.object->path).defines(loader::SymbolName("Py_Initialize")))
        return installs::inspect_interpreter(started_as, variables_, resolution.object->path);
    }
    return {base::directory_name(base::directory_name(world_.facts().program))};
  }

  policy::Variables variables_of_start(const policy::Policy& policy,
                                       const std::vector<loader::ObjectPtr>& linked,
                                       policy::Files& files) const {
    policy::Variables variables = world_.policy_variables(policy);
    variables.prefix = interpreter_.prefix;
    if (!variables.torch_is_a_guess) return variables;
    const policy::StartTorch torch = policy::torch_of_start(linked, files);
    variables.torch = torch.directory;
    variables.torch_is_a_guess = !torch.is_loaded;
    if (torch.directory.empty())
      variables.torch = installs::torch_to_import(world_.facts().program, interpreter_.import_path());
    return variables;
  }

  void enforce(policy::Policy policy) {
    loader::Namespace space;
    loader::commit(plan_.prediction, space);
    const std::vector<loader::ObjectPtr> linked = space.closure(world_.search().executable());
    policy::DiskFiles files(world_.search());
    const policy::Variables variables = variables_of_start(policy, linked, files);
    if (variables.torch.empty()) policy::aim_presets_at_libtorch(policy, linked);
    const loader::Namespace nothing_loaded;
    std::set<base::FileId> bundled;
    policy::Judge judge(policy, variables, files, nothing_loaded, bundled);
    policy::Planner(policy, judge, true).plan_start(plan_, [&](const loader::Pins& pins) {
      return predict(pins);
    });
  }

  const base::Environment& variables_;
  World world_;
  policy::Plan plan_;
  installs::Interpreter interpreter_;
};

}  // namespace

StartRedirect::StartRedirect(const std::string& command, EnvironmentEdit& edit)
    : stubs_(base::value_of(edit.result(), "TMPDIR")) {
  const std::string program = program_to_redirect(command);
  if (program.empty()) return;
  const PlannedStart start(program, edit.result());
  if (!start.plan().distrusted.empty()) remark_ = start.plan().distrusted[0];
  if (!start.plan().redirects) return;
  const std::string failure = start.plan().decisions[0].name + " is not redirected, because ";
  Strings entries = loader::write_preloads(start.plan().prediction, start.world().platform().machine, stubs_);
  if (entries.empty()) {
    remark_ = failure + "no temporary file can be written: " + base::error_text(stubs_.error());
    return;
  }
  // Without the shim, as in a program for another C library, nothing would take the pins out again.
  if (std::ranges::none_of(entries, is_guard)) return;
  for (std::string& entry : entries) {
    std::string spelling = loader::preload_entry(entry, start.world().search().executable()->origin);
    if (spelling.empty()) {
      remark_ = failure + "LD_PRELOAD cannot hold a path with a space, `:` or `$`: " + entry;
      return;
    }
    entry = std::move(spelling);
  }
  is_applied_ = true;
  edit.set(trace::kRestoreVariable, "LD_PRELOAD=" + base::value_of(edit.result(), "LD_PRELOAD"))
      .set(trace::kHandoverVariable, trace::Handover{stubs_.paths(), start.plan().decisions}.encoded())
      .set("LD_PRELOAD", base::join(entries, ":"));
}

void StartRedirect::leave_stubs() {
  if (!is_applied_) return;
  if (stubs_.needs_this_process())
    throw BadInput("no temporary file can be written, which the redirect of a start-up library needs");
  stubs_.disown();
}

void ask_for_a_log(EnvironmentEdit& edit) { edit.set(trace::kLauncherVariable, std::to_string(getpid())); }

}  // namespace torchguard::tool
