#include "tool/scan/review.hpp"

#include "base/paths.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "policy/rulebook.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::scan {

Review::Review(const Target& target, const policy::Policy& policy, FindBreaches find_breaches)
    : target_(target),
      policy_(policy),
      for_one_process_(policy),
      find_breaches_(find_breaches),
      has_numpy_(installs::find_package("numpy", target.import_path) != nullptr) {
  // A required library may come with any package.
  for (policy::Rule& rule : for_one_process_.rules) rule.required = false;
}

void Review::add(Process& process, const Package& package, bool imports) {
  const trace::Log& log = process.log();
  bool has_news = false;
  bool is_named = false;
  for (const trace::Object* object : log.libraries()) {
    is_named = is_named || policy::names_library(policy_.rules, base::base_name(object->name));
    if (!seen_.insert(object->path).second) continue;
    names_.insert({base::base_name(object->path), base::base_name(object->realpath), object->soname});
    has_news = has_news || is_worth_examining(*object);
  }
  saw_torch_ = saw_torch_ || log.torch.loaded;
  if (has_news) examine(log, package, imports);
  if (!is_named && !log.loads.back().failed()) return;
  for (trace::Finding& finding : find_breaches_(log, for_one_process_))
    noted_.push_back({std::move(finding), package.label()});
}

// Most packages have nothing that these diagnoses know of.
bool Review::is_worth_examining(const trace::Object& object) const {
  const installs::Family& family = installs::family_of(object.path);
  return (!family.libraries.empty() && family.kind != installs::Kind::system) ||
         installs::is_stub_path(object.realpath) || std::ranges::any_of(object.needed, is_torch_library) ||
         (has_numpy_ && object.opened &&
          target_.program->files.at(object.path).refers_to("PyCapsule_GetPointer"));
}

void Review::examine(const trace::Log& log, const Package& package, bool imports) {
  using namespace diagnose;
  Evidence evidence(log);
  const auto ask = [&](const auto& kind, const std::string& cause) {
    for (trace::Finding& finding : kind(evidence)) {
      const std::string key = cause.empty() ? "" : cause + " " + finding.summary;
      noted_.push_back({completed(evidence, std::move(finding)), package.label(), key});
    }
  };
  for (const auto kind : {stub_driver, stand_in_for_wheel, unmet_torch_version}) ask(kind, "");
  if (!imports) return;
  for (const auto kind : {duplicate_runtime, mixed_install}) ask(kind, "");
  ask(numpy_abi, "numpy");
}

void Review::report(Causes& causes, bool is_whole) {
  for (Noted& noted : noted_) {
    if (!noted.cause.empty()) {
      causes.add(std::move(noted.finding), noted.package, noted.cause);
    } else if (noted.finding.is_error() || !causes.blames(noted.finding.culprit)) {
      causes.add(std::move(noted.finding), noted.package);
    }
  }
  if (!is_whole || !saw_torch_) return;
  for (const auto& [rule, library] : policy::unmet_requirements(policy_, {names_.begin(), names_.end()})) {
    trace::Finding finding = trace::unmet_requirement(library, rule->place, rule->reason);
    finding.summary = library + " is required, but no file of this environment would load it";
    causes.add(std::move(finding), target_.torch.label());
  }
}

}  // namespace torchguard::scan
