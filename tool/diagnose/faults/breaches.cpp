// Puts a finished run before the judge again, under a policy that need not be the one it ran under.
#include "policy/listed_files.hpp"
#include "policy/planner.hpp"
#include "policy/scopes.hpp"
#include "policy/start_torch.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/outdated_rule.hpp"
#include "trace/finding_text.hpp"
#include "trace/planned.hpp"

namespace torchguard::tool {
namespace {

// Only files that a rule names can matter to it.
void list_files_of(const trace::Log& log, const policy::Policy& policy, policy::ListedFiles& files,
                   bool is_here) {
  const auto is_named = [&](const std::string& name) {
    return policy::names_library(policy.rules, base::base_name(name));
  };
  const auto add = [&](const std::string& path) {
    if (!path.empty()) files.add(path, is_here ? files.real_path(path) : path);
  };
  for (const trace::Object* object : log.libraries()) {
    if (is_named(object->name) || is_named(object->path))
      files.add(object->path, object->realpath, trace::elf_info_of(*object));
  }
  for (const std::string& file : log.torch.files)
    files.add(log.torch.directory + "/lib/" + base::base_name(file), file);
  for (const trace::Decision& decision : log.decisions) add(decision.chosen);
  for (const trace::Load& load : log.loads) {
    for (const trace::Planned& entry : load.open.predicted) {
      if (entry.damage.empty() && is_named(entry.name)) add(entry.path);
    }
  }
}

std::vector<trace::Decision> objections_to(Process& process, const policy::Policy& policy) {
  const trace::Log& log = process.log;
  policy::DiskFiles disk(process.world.search());
  policy::ListedFiles files(process.world.is_here() ? &disk : nullptr, log.process.cwd);
  list_files_of(log, policy, files, process.world.is_here());
  policy::Variables variables = process.world.policy_variables(policy);
  if (variables.torch.empty()) variables.torch = log.torch.directory;
  Scopes scopes(process);
  std::set<base::FileId> bundled;
  const auto ask = [&](const auto& question) {
    policy::Judge judge(policy, variables, files, scopes.space(), bundled);
    policy::Planner planner(policy, judge, true);
    return question(planner);
  };

  std::vector<trace::Decision> decisions;
  const auto review = [&](const trace::Object& object) {
    if (!policy::names_library(policy.rules, base::base_name(object.name))) return;
    const auto question = [&](policy::Planner& planner) {
      return planner.review(object, scopes.model(object.id), process.world.search());
    };
    if (auto decision = ask(question)) decisions.emplace_back(std::move(*decision)).id = 1;
  };
  const policy::Variables of_loads = variables;
  if (const policy::StartTorch torch = policy::torch_of_start(scopes.space().closure(scopes.model(1)), files);
      !torch.directory.empty() && variables.torch_is_a_guess) {
    variables.torch = torch.directory;
    variables.torch_is_a_guess = !torch.is_loaded;
  }
  for (const trace::Object* object : log.libraries()) {
    if (object->at_start()) review(*object);
  }
  if (variables.torch != of_loads.torch && !of_loads.torch.empty()) variables = of_loads;

  std::set<std::string> planned;
  for (const trace::Load& load : log.loads) {
    const std::vector<trace::Planned>& entries = load.open.predicted;
    const auto is_named = [&](const trace::Planned& entry) {
      return policy::names_library(policy.rules, base::base_name(entry.name));
    };
    const std::string root = base::normal_path(process.world.located(load.open.name.value_or("")));
    if (base::is_within(root, log.torch.directory)) variables.torch_is_a_guess = false;
    if (load.open.call == trace::Call::exec || load.outcome().refused ||
        std::ranges::none_of(entries, is_named))
      continue;
    scopes.advance_to(load.open.id);
    const loader::Prediction prediction = scopes.prediction_of(load);
    policy::Rulebook book(policy, variables, files);
    for (const std::vector<trace::Decision>& some :
         {ask([&](policy::Planner& planner) { return planner.objections(prediction); }),
          policy::scope_decisions(policy, book, prediction, scopes.space(), load.open.flags, false)}) {
      for (const trace::Decision& decision : some) {
        decisions.push_back(decision);
        decisions.back().id = decisions.back().load = load.open.id;
      }
    }
    for (const trace::Planned& entry : entries) planned.insert(entry.path);
  }
  for (const trace::Object* object : log.libraries()) {
    if (!object->at_start() && !planned.contains(object->path)) review(*object);
  }
  return decisions;
}

}  // namespace

Faults breaches(Process& process, const policy::Policy& policy) {
  const trace::Log& log = process.log;
  Faults faults;
  for (trace::Decision& decision : objections_to(process, policy)) {
    // It is told as what happened: the rule was broken, and the load went on.
    decision.action = trace::Action::allowed;
    decision.rule_unusable = false;
    faults.push_back(completed(process, policy_event(process, decision)));
    faults.back().facts |= kEnforced;
    add_mended_rule(process, decision, faults.back(), &policy);
  }
  if (!log.torch.loaded || log.process.forked) return faults;
  Strings loaded;
  for (const trace::Object* object : log.libraries())
    loaded.insert(loaded.end(),
                  {base::base_name(object->path), base::base_name(object->realpath), object->soname});
  for (const auto& [rule, library] : policy::unmet_requirements(policy, loaded))
    faults.push_back(fault_from(trace::unmet_requirement(library, rule->place, rule->reason)));
  return faults;
}

}  // namespace torchguard::tool
