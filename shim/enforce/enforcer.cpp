#include "shim/enforce/enforcer.hpp"

#include "base/paths.hpp"
#include "installs/guard_facts.hpp"
#include "policy/scopes.hpp"
#include "policy/start_torch.hpp"
#include "shim/report/policy_notices.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::shim {

Enforcer::Enforcer(const Settings& settings, const Host& host, LoadedObjects& objects)
    : settings_(settings), host_(host), objects_(objects) {
  find_policy();
}

bool Enforcer::find_policy() {
  const std::string named = settings_.get("TORCHGUARD_POLICY");
  const bool moved = named.empty() && policy::find_policy_file(settings_.directory).empty();
  const std::string directory = moved ? base::current_directory() : settings_.directory;
  if (std::exchange(searched_from_, directory) == directory) return false;
  const std::string before = discovered_.file;
  discovered_ = policy::discover(named, directory, settings_.get("TORCHGUARD_PROFILE"),
                                 host_.interpreter.prefix, settings_.environment);
  if (!discovered_.policy.preload.empty())
    preloads_ = policy::resolve_preloads(discovered_.policy, variables_for(torch_for("", "")));
  state_noted_ = state_noted_ && discovered_.file == before;
  return discovered_.file != before;
}

bool Enforcer::enforces() const {
  return settings_.mode.value_or(discovered_.policy.mode) == policy::Mode::enforce;
}

policy::Variables Enforcer::variables_for(const std::string& torch) const {
  const std::string& file = discovered_.policy.file;
  return {torch,
          host_.interpreter.prefix,
          file.empty() ? "/" : base::directory_name(file),
          host_.process.arch,
          &settings_.environment,
          settings_.torch.empty() && !torch_.loaded};
}

// `package` is the torch package that holds the file being opened, if any.
std::string Enforcer::torch_for(const std::string& package, const std::string& requester) {
  std::string directory = !settings_.torch.empty() ? settings_.torch
                          : !package.empty()       ? package
                          : torch_.loaded
                              ? torch_.directory
                              : installs::torch_to_import(requester, host_.interpreter.import_path());
  note_torch(directory, !package.empty());
  return directory;
}

void Enforcer::note_torch(const std::string& directory, bool is_loaded) {
  if (torch_.loaded || directory.empty()) return;
  torch_.loaded = is_loaded;
  if (std::exchange(torch_.directory, directory) == directory) return;
  torch_.files.clear();
  base::KnownLinks links;
  for (const std::string& name : base::list_directory(directory + "/lib")) {
    if (base::contains(name, ".so"))
      torch_.files.push_back(base::real_path(base::join_path(directory + "/lib", name), &links));
  }
}

Plan Enforcer::plan(const std::string& name, const Mapped& caller, const loader::Namespace& space) {
  Plan plan;
  plan.prediction = loader::predict(objects_.search(), space, name, caller.object);
  const loader::Resolution& first = plan.prediction.front();
  const bool by_path = base::contains(first.name, "/");
  const std::string root = !by_path ? ""
                           : first.name.starts_with('/')
                               ? first.name
                               : base::join_path(base::current_directory(), first.name);
  const std::string package = torch_.loaded && base::is_within(base::normal_path(root), torch_.directory)
                                  ? torch_.directory
                                  : installs::torch_package_of(root);
  plan.in_torch = !package.empty() || base::is_within(base::normal_path(root), settings_.torch);

  bool named = false;
  bool loads_torch = plan.in_torch;
  for (const loader::Resolution& resolution : plan.prediction) {
    const std::string library = base::base_name(resolution.name);
    const auto is_preload = [&](const policy::PreloadFile& file) {
      return base::library_stem(file.path) == base::library_stem(library);
    };
    named = named || policy::names_library(discovered_.policy.rules, library);
    loads_torch = loads_torch || base::matches_any(installs::guard_facts().torch, library);
    plan.of_interest = plan.of_interest || policy::names_library(discovered_.set_aside, library) ||
                       std::any_of(preloads_.begin(), preloads_.end(), is_preload);
  }
  plan.of_interest = plan.of_interest || named || loads_torch;
  if (!plan.of_interest) return plan;
  const std::string torch = torch_for(package, by_path ? root : caller.record.path);
  if (const auto& error = discovered_.error; error && loads_torch) {
    plan.notices.push_back(unusable_policy(discovered_.file, *error, enforces()));
    if (enforces())
      plan.refusal = first.name + ": refused by torchguard: the policy is unusable: " + error->what();
  }
  note_policy_state(plan);
  if (!named || !plan.refusal.empty()) return plan;

  policy::DiskFiles files(objects_.search());
  policy::Judge judge(discovered_.policy, variables_for(torch), files, space, bundled_);
  policy::Planner(discovered_.policy, judge, enforces()).plan(plan, [&](const loader::Pins& pins) {
    return loader::predict(objects_.search(), space, name, caller.object, pins);
  });
  for (const std::string& line : plan.distrusted) plan.notices.push_back(not_trusted(discovered_.file, line));
  return plan;
}

int Enforcer::rescope(const std::string& name, int flags, const Mapped& caller,
                      const loader::Namespace& space, Plan& plan) {
  if (!plan.refusal.empty() || !policy::has_scope_rules(discovered_.policy)) return flags;
  policy::DiskFiles files(objects_.search());
  policy::Rulebook book(discovered_.policy, variables_for(torch_for("", caller.record.path)), files);
  // With RTLD_NOLOAD the loader still searches, and knows a loaded file under any path.
  const loader::Prediction load = plan.prediction.empty()
                                      ? loader::predict(objects_.search(), space, name, caller.object)
                                      : plan.prediction;
  if (plan.prediction.empty() && load[0].fresh) return flags;
  for (trace::Decision& decision :
       policy::scope_decisions(discovered_.policy, book, load, space, flags, enforces()))
    plan.decisions.push_back(std::move(decision));
  return policy::flags_after(plan.decisions, flags);
}

// Said when the policy first matters, so that unrelated programs in the same directory stay silent.
void Enforcer::note_policy_state(Plan& plan) {
  if (std::exchange(state_noted_, true)) return;
  for (trace::Finding& notice : settings_not_in_force(discovered_, settings_))
    plan.notices.push_back(std::move(notice));
  for (const policy::PreloadFile& file : preloads_) {
    const Mapped* mapped = objects_.of(objects_.space(0).find(base::file_id(file.path)));
    if (mapped == nullptr || !mapped->startup) plan.notices.push_back(not_preloaded(file));
  }
}

Plan Enforcer::review(const std::vector<Mapped*>& objects) {
  Plan plan;
  for (const Mapped* mapped : objects) {
    const std::string name = base::base_name(mapped->record.name);
    if (mapped->predicted || name.empty() || mapped->record.role == trace::Role::guard ||
        !policy::names_library(discovered_.policy.rules, name))
      continue;
    const loader::ObjectPtr parent = mapped->object->parent.lock();
    policy::DiskFiles files(objects_.search());
    const policy::Variables variables =
        variables_for(mapped->startup && !torch_of_start_.empty()
                          ? torch_of_start_
                          : torch_for("", (parent ? parent : objects_.program().object)->path));
    policy::Rulebook book(discovered_.policy, variables, files);
    if (const policy::Rule* rule =
            mapped->startup ? policy::scope_rule(discovered_.policy, book, name, *mapped->object) : nullptr)
      plan.decisions.push_back(policy::scope_out_of_reach(*rule, name, *mapped->object));
    policy::Judge judge(discovered_.policy, variables, files, objects_.space_of(*mapped), bundled_);
    if (auto decision = policy::Planner(discovered_.policy, judge, false)
                            .review(mapped->record, mapped->object, objects_.search()))
      plan.decisions.push_back(std::move(*decision));
  }
  return plan;
}

Plan Enforcer::review_start(const std::vector<Mapped*>& objects) {
  const std::vector<loader::ObjectPtr> linked = objects_.space(0).closure(objects_.program().object);
  const auto links = [&](const std::vector<policy::Rule>& rules) {
    return std::any_of(linked.begin() + 1, linked.end(), [&](const loader::ObjectPtr& object) {
      return policy::names_library(rules, base::base_name(objects_.of(object)->record.name));
    });
  };
  const bool is_named = links(discovered_.policy.rules) || links(discovered_.set_aside);
  if (is_named && settings_.torch.empty()) {
    policy::DiskFiles files(objects_.search());
    const policy::StartTorch torch = policy::torch_of_start(linked, files);
    note_torch(torch_of_start_ = torch.directory, torch.is_loaded);
  }
  Plan plan = review(objects);
  // The launcher only predicted, so a redirect counts if its file is really there.
  for (const trace::Decision& redirect : settings_.handover.redirects) {
    const Mapped* mapped = objects_.of(objects_.space(0).find(base::file_id(redirect.chosen)));
    if (mapped != nullptr && mapped->startup) plan.decisions.push_back(redirect);
  }
  plan.of_interest = is_named;
  if (!is_named) return plan;
  if (discovered_.error) plan.notices.push_back(unusable_policy(discovered_.file, *discovered_.error, false));
  note_policy_state(plan);
  return plan;
}

std::vector<trace::Finding> Enforcer::unmet_requirements() const {
  std::vector<trace::Finding> findings;
  if (!torch_.loaded) return findings;
  for (const auto& [rule, pattern] :
       policy::unmet_requirements(discovered_.policy, objects_.names_ever_loaded())) {
    findings.push_back(trace::unmet_requirement(pattern, rule->place, rule->reason));
  }
  return findings;
}

trace::PolicyInUse Enforcer::policy_record() const {
  const policy::Policy& policy = discovered_.policy;
  trace::PolicyInUse record;
  record.mode = enforces() ? trace::Mode::enforce : trace::Mode::warn;
  record.file = discovered_.file;
  record.named = policy.named;
  record.profile = policy.profile;
  record.presets = policy.presets;
  record.ignore = policy.ignores;
  record.error = discovered_.error ? discovered_.error->what() : discovered_.distrust;
  for (const policy::Rule& rule : policy.rules) {
    for (const std::string& name :
         policy::referenced_variables(base::join(rule.from, "/") + "/" + base::join(rule.never, "/") + "/" +
                                      base::join(rule.whose, "/"))) {
      if (!settings_.get(name).empty()) record.variables[name] = settings_.get(name);
    }
  }
  return record;
}

}  // namespace torchguard::shim
