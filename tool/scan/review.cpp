#include "tool/scan/review.hpp"

#include "installs/catalogue.hpp"
#include "policy/rulebook.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {

LoadReview::LoadReview(const World& world, const policy::Policy& policy)
    : world_(world), policy_(policy), for_one_process_(policy) {
  // A required library may come with any package.
  for (policy::Rule& rule : for_one_process_.rules) rule.required = false;
}

void LoadReview::add(SimulatedRun& run, const NativePackage& package, bool imports) {
  const trace::Log& log = run.log();
  bool has_new_library = seen_.empty();
  bool is_named = false;
  for (const trace::Object* object : log.libraries()) {
    is_named = is_named || policy::names_library(policy_.rules, base::base_name(object->name));
    if (!seen_.insert(object->path).second) continue;
    names_.insert({base::base_name(object->path), base::base_name(object->realpath), object->soname});
    has_new_library = has_new_library || is_worth_examining(*object);
  }
  saw_torch_ = saw_torch_ || log.torch.loaded;
  const bool may_break_a_rule = is_named || log.loads.back().failed();
  if (!has_new_library && !may_break_a_rule) return;
  Process process = run.process();
  Faults found = has_new_library ? faults_of_loaded(process, imports) : Faults();
  if (may_break_a_rule) add_faults(found, breaches(process, for_one_process_));
  for (Fault& fault : found) fault.package = package.id();
  add_faults(faults_, std::move(found));
}

// Most packages have nothing that these diagnoses know of.
bool LoadReview::is_worth_examining(const trace::Object& object) {
  const installs::Family& family = installs::family_of(object.path);
  return (!family.libraries.empty() && family.kind != installs::Kind::system) ||
         installs::is_stub_path(object.realpath) || std::ranges::any_of(object.needed, is_torch_library);
}

Faults LoadReview::faults(bool is_whole) const {
  Faults faults = faults_;
  if (!is_whole || !saw_torch_) return faults;
  for (const auto& [rule, library] : policy::unmet_requirements(policy_, {names_.begin(), names_.end()})) {
    Fault& fault =
        faults.emplace_back(fault_from(trace::unmet_requirement(library, rule->place, rule->reason)));
    fault.summary = library + " is required, but no file of this environment would load it";
    fault.package = {"torch", world_.torch().version};
  }
  return faults;
}

}  // namespace torchguard::tool
