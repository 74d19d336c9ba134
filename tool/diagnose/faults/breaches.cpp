// Checks a finished run against a policy, which need not be the one that it ran under.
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

// Lists the files that the log knows of. Only those that a rule names can matter to the policy.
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

// Goes through the loads of a log in order, and collects what the policy would have objected to.
class PolicyReplay {
 public:
  PolicyReplay(Process& process, const policy::Policy& policy)
      : process_(process),
        log_(process.log),
        policy_(policy),
        disk_(process.world.search()),
        files_(process.world.is_here() ? &disk_ : nullptr, log_.process.cwd),
        variables_(process.world.policy_variables(policy)),
        scopes_(process) {
    list_files_of(log_, policy, files_, process.world.is_here());
    if (variables_.torch.empty()) variables_.torch = log_.torch.directory;
  }

  std::vector<trace::Decision> objections() {
    review_start();
    for (const trace::Load& load : log_.loads) review_load(load);
    // An object that no prediction lists is judged by itself.
    for (const trace::Object* object : log_.libraries()) {
      if (!object->at_start() && !reviewed_.contains(object->path)) review_object(*object);
    }
    return std::move(decisions_);
  }

 private:
  bool is_named_by_a_rule(const std::string& name) const {
    return policy::names_library(policy_.rules, base::base_name(name));
  }

  // Each question gets a new planner, since the variables and the loaded objects change in between.
  template <typename Question>
  auto ask_planner(const Question& question) {
    policy::Judge judge(policy_, variables_, files_, scopes_.space(), bundled_);
    policy::Planner planner(policy_, judge, true);
    return question(planner);
  }

  void review_object(const trace::Object& object) {
    if (!is_named_by_a_rule(object.name)) return;
    auto decision = ask_planner([&](policy::Planner& planner) {
      return planner.review(object, scopes_.model(object.id), process_.world.search());
    });
    if (decision) decisions_.emplace_back(std::move(*decision)).id = 1;
  }

  // The start-up libraries are judged against the torch that the program links, if torch was only a guess.
  void review_start() {
    const policy::Variables for_later_loads = variables_;
    const policy::StartTorch torch =
        policy::torch_of_start(scopes_.space().closure(scopes_.model(1)), files_);
    if (!torch.directory.empty() && variables_.torch_is_a_guess) {
      variables_.torch = torch.directory;
      variables_.torch_is_a_guess = !torch.is_loaded;
    }
    for (const trace::Object* object : log_.libraries()) {
      if (object->at_start()) review_object(*object);
    }
    if (variables_.torch != for_later_loads.torch && !for_later_loads.torch.empty())
      variables_ = for_later_loads;
  }

  void review_load(const trace::Load& load) {
    const std::string root = base::normal_path(process_.world.located(load.open.name.value_or("")));
    if (base::is_within(root, log_.torch.directory)) variables_.torch_is_a_guess = false;
    const auto is_named = [&](const trace::Planned& entry) { return is_named_by_a_rule(entry.name); };
    if (load.open.call == trace::Call::exec || load.outcome().refused ||
        std::ranges::none_of(load.open.predicted, is_named))
      return;
    scopes_.advance_to(load.open.id);
    const loader::Prediction prediction = scopes_.prediction_of(load);
    policy::Rulebook book(policy_, variables_, files_);
    record(load, ask_planner([&](policy::Planner& planner) { return planner.objections(prediction); }));
    record(load, policy::scope_decisions(policy_, book, prediction, scopes_.space(), load.open.flags, false));
    for (const trace::Planned& entry : load.open.predicted) reviewed_.insert(entry.path);
  }

  void record(const trace::Load& load, std::vector<trace::Decision> decisions) {
    for (trace::Decision& decision : decisions) {
      decision.id = load.open.id;
      decision.load = load.open.id;
      decisions_.push_back(std::move(decision));
    }
  }

  Process& process_;
  const trace::Log& log_;
  const policy::Policy& policy_;
  policy::DiskFiles disk_;
  policy::ListedFiles files_;
  policy::Variables variables_;
  Scopes scopes_;
  std::set<base::FileId> bundled_;
  std::set<std::string> reviewed_;  // the paths that were judged as part of a load
  std::vector<trace::Decision> decisions_;
};

}  // namespace

Faults breaches(Process& process, const policy::Policy& policy) {
  const trace::Log& log = process.log;
  Faults faults;
  std::vector<trace::Decision> objections = PolicyReplay(process, policy).objections();
  for (trace::Decision& decision : objections) {
    // Report what really happened: the rule was broken, and the load went on.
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
