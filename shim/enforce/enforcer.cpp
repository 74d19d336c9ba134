#include "shim/enforce/enforcer.hpp"

#include "base/paths.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::shim {
namespace {

trace::Finding notice(const char* code, const char* severity, std::string culprit, std::string summary) {
  trace::Finding finding;
  finding.code = code;
  finding.severity = severity;
  finding.culprit = std::move(culprit);
  finding.summary = std::move(summary);
  return finding;
}

std::string refusal_text(const trace::Decision& decision) {
  return decision.name +
         ": refused by torchguard: " + (decision.found.empty() ? "" : "found " + decision.found + ", but ") +
         decision.why + " (" + decision.rule + ")" + (decision.reason.empty() ? "" : ": " + decision.reason);
}

trace::Decision decide(const loader::Resolution& resolution, const Ruling& ruling, std::string_view action) {
  const policy::Breach breach = ruling.breach.value_or(policy::Breach());
  const loader::Candidate* last = resolution.search.last();
  trace::Decision decision;
  decision.action = action;
  decision.name = resolution.name;
  decision.requester = resolution.requester->path;
  decision.found = ruling.found;
  decision.found_by = ruling.already_loaded ? "loaded"
                      : last != nullptr     ? loader::step_name(last->place.step)
                                            : "";
  decision.chosen = ruling.chosen;
  decision.why = breach.why;
  decision.rule = breach.rule->place;
  decision.preset = breach.rule->preset;
  decision.reason = breach.rule->reason;
  decision.rule_unusable = ruling.rule_unusable;
  return decision;
}

bool is_torch_name(const std::string& name) {
  return name.starts_with("libc10") || name.starts_with("libtorch");
}

}  // namespace

Enforcer::Enforcer(const Settings& settings, const Host& host, LoadedObjects& objects)
    : settings_(settings), host_(host), objects_(objects) {
  const std::string named = settings.get("TORCHGUARD_POLICY");
  const bool moved = named.empty() && policy::find_policy_file(settings.directory).empty();
  discovered_ = policy::discover(named, moved ? base::current_directory() : settings.directory,
                                 settings.get("TORCHGUARD_PROFILE"));
  if (!discovered_.policy.preload.empty()) {
    preloads_ = policy::resolve_preloads(discovered_.policy, variables_for(torch_for("", "")));
  }
}

bool Enforcer::enforces() const {
  return settings_.mode.value_or(discovered_.policy.mode) == policy::Mode::enforce;
}

policy::Variables Enforcer::variables_for(const std::string& torch) const {
  const std::string& file = discovered_.policy.file;
  return {torch, host_.interpreter.prefix, file.empty() ? "/" : base::directory_name(file),
          host_.process.arch, &settings_.environment};
}

// `package` is the torch package that holds the file being opened, if any.
std::string Enforcer::torch_for(const std::string& package, const std::string& requester) {
  std::string directory = !settings_.torch.empty() ? settings_.torch
                          : !package.empty()       ? package
                          : torch_.loaded
                              ? torch_.directory
                              : installs::torch_to_import(requester, host_.interpreter.site_directories);
  if (torch_.loaded || directory.empty()) return directory;
  torch_.loaded = !package.empty();
  if (std::exchange(torch_.directory, directory) == directory) return directory;
  torch_.files.clear();
  for (const std::string& name : base::list_directory(directory + "/lib")) {
    if (base::contains(name, ".so"))
      torch_.files.push_back(base::real_path(base::join_path(directory + "/lib", name)));
  }
  return directory;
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
  const std::string package = installs::torch_package_of(root);
  plan.in_torch = !package.empty() || base::is_within(base::normal_path(root), settings_.torch);

  bool named = false;
  bool loads_torch = plan.in_torch;
  for (const loader::Resolution& resolution : plan.prediction) {
    const std::string library = base::base_name(resolution.name);
    const auto is_preload = [&](const policy::PreloadFile& file) {
      return base::library_stem(file.path) == base::library_stem(library);
    };
    named = named || policy::names_library(discovered_.policy.rules, library);
    loads_torch = loads_torch || is_torch_name(library);
    plan.of_interest = plan.of_interest || policy::names_library(discovered_.set_aside, library) ||
                       std::any_of(preloads_.begin(), preloads_.end(), is_preload);
  }
  plan.of_interest = plan.of_interest || named || loads_torch;
  if (!plan.of_interest) return plan;
  const std::string torch = torch_for(package, by_path ? root : caller.record.path);
  note_policy_state(loads_torch, plan);
  if (!named || !plan.refusal.empty()) return plan;

  Judge judge(discovered_.policy, variables_for(torch), objects_, bundled_);
  loader::Pins pins;
  std::vector<trace::Decision> rest;
  while (pin_round(judge, plan, pins, rest)) {
    plan.prediction = loader::predict(objects_.search(), space, name, caller.object, pins);
  }
  const auto refused = std::find_if(rest.begin(), rest.end(),
                                    [](const auto& d) { return d.action == trace::action::kRefused; });
  if (refused != rest.end()) {
    plan.refusal = refusal_text(*refused);
    plan.decisions.clear();  // nothing is loaded, so nothing is redirected
    std::erase_if(rest, [](const auto& decision) { return decision.action != trace::action::kRefused; });
  }
  plan.redirects = !plan.decisions.empty();
  plan.decisions.insert(plan.decisions.end(), rest.begin(), rest.end());
  return plan;
}

// Pins what can be redirected and leaves the other decisions in `rest`. A pin changes everything below
// it, so the caller predicts again until a round adds none.
bool Enforcer::pin_round(Judge& judge, Plan& plan, loader::Pins& pins,
                         std::vector<trace::Decision>& rest) const {
  rest.clear();
  const size_t before = pins.size();
  std::set<const loader::Object*> replaced;
  for (const loader::Resolution& resolution : plan.prediction) {
    if (replaced.contains(resolution.requester.get())) {
      if (resolution.fresh) replaced.insert(resolution.object.get());
      continue;
    }
    if (pins.contains(resolution.name) ||
        !policy::names_library(discovered_.policy.rules, base::base_name(resolution.name)))
      continue;
    const Ruling ruling = judge.rule_on(resolution, plan.prediction);
    if (!ruling.distrusted.empty()) {
      plan.notices.push_back(
          notice("policy-invalid", trace::severity::kWarning, discovered_.file, ruling.distrusted));
    }
    if (!ruling.breach) continue;
    const bool from_file = ruling.breach->rule->preset.empty();
    // An original's DT_NEEDED path would still be opened after its twin's.
    const bool fixed_path = base::contains(resolution.name, "/") && &resolution != plan.prediction.data();
    const bool movable = !ruling.chosen.empty() && !ruling.already_loaded && !fixed_path;
    if (enforces() && movable) {
      pins[resolution.name] = ruling.chosen;
      plan.decisions.push_back(decide(resolution, ruling, trace::action::kRedirected));
      if (resolution.fresh) replaced.insert(resolution.object.get());
    } else if (from_file || !ruling.found.empty()) {
      rest.push_back(decide(resolution, ruling,
                            enforces() && from_file ? trace::action::kRefused : trace::action::kAllowed));
    }
  }
  return pins.size() > before;
}

// Said when the policy first matters, so that unrelated programs in the same directory stay silent.
void Enforcer::note_policy_state(bool loads_torch, Plan& plan) {
  if (const auto& error = discovered_.error; error && loads_torch) {
    trace::Finding finding =
        notice("policy-invalid", trace::severity::kError, discovered_.file, error->what());
    if (!error->line.empty()) finding.details.push_back({"line", error->line});
    finding.details.push_back(
        {"", enforces()
                 ? "torch is not loaded until the policy is usable; TORCHGUARD_MODE=warn goes on without it."
                 : "The file's rules are not applied."});
    finding.fixes.emplace_back().text =
        "correct it, then run: torchguard policy check " + base::shell_quote(discovered_.file);
    plan.notices.push_back(std::move(finding));
    if (enforces())
      plan.refusal =
          plan.prediction.front().name + ": refused by torchguard: the policy is unusable: " + error->what();
  }
  if (std::exchange(state_noted_, true)) return;
  const auto warn = [&](const char* code, const std::string& culprit, const std::string& summary) {
    plan.notices.push_back(notice(code, trace::severity::kWarning, culprit, summary));
  };
  if (!discovered_.distrust.empty()) {
    warn("policy-invalid", discovered_.file,
         discovered_.file + " was not used, because " + discovered_.distrust + "; " +
             policy::how_to_trust(discovered_.file));
  }
  if (discovered_.file.empty() && !settings_.get("TORCHGUARD_PROFILE").empty()) {
    warn("policy-invalid", policy::kFileName,
         "TORCHGUARD_PROFILE is set, but no torchguard.toml was found; the built-in presets apply");
  }
  for (const std::string& complaint : settings_.complaints)
    warn("policy-invalid", complaint.substr(0, complaint.find('=')), complaint);
  for (const policy::PreloadFile& file : preloads_) {
    const Mapped* mapped = objects_.of(objects_.space(0).find(base::file_id(file.path)));
    if (mapped != nullptr && mapped->startup) continue;
    warn("policy-violation", file.path,
         file.path + " is not preloaded, though " + file.place + " asks for it: " +
             (file.objection.empty()
                  ? R"x(start with `torchguard run -- COMMAND`, or after eval "$(torchguard env)")x"
                  : file.objection));
  }
}

Plan Enforcer::review(const std::vector<Mapped*>& objects) {
  Plan plan;
  for (const Mapped* mapped : objects) {
    const std::string name = base::base_name(mapped->record.name);
    if (mapped->predicted || name.empty() || mapped->record.role == "guard" ||
        !policy::names_library(discovered_.policy.rules, name))
      continue;
    const loader::ObjectPtr parent = mapped->object->parent.lock();
    const loader::Resolution resolution{
        name, parent ? parent : objects_.program().object, mapped->object, false, {}};
    Judge judge(discovered_.policy, variables_for(torch_for("", resolution.requester->path)), objects_,
                bundled_);
    const Ruling ruling = judge.rule_on(resolution, {});
    // What a program links or preloads is its own choice, as far as a preset is concerned.
    if (!ruling.breach || (mapped->startup && !ruling.breach->rule->preset.empty())) continue;
    plan.decisions.push_back(decide(resolution, ruling, trace::action::kAllowed));
    plan.decisions.back().found_by = mapped->record.found_by;
  }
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
  record.mode = enforces() ? "enforce" : "warn";
  record.file = discovered_.file;
  record.named = policy.named;
  record.profile = policy.profile;
  record.presets = policy.presets;
  record.error = discovered_.error ? discovered_.error->what() : discovered_.distrust;
  for (const policy::Rule& rule : policy.rules) {
    for (const std::string& name :
         policy::referenced_variables(base::join(rule.from, "/") + "/" + base::join(rule.never, "/"))) {
      if (!settings_.get(name).empty()) record.variables[name] = settings_.get(name);
    }
  }
  return record;
}

}  // namespace torchguard::shim
