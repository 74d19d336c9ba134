#include "tool/cure/cure_policy.hpp"

#include "tool/diagnose/cures/policy_lines.hpp"
#include "tool/process/failed_load.hpp"
#include "trace/reader.hpp"

namespace torchguard::tool {
namespace {

constexpr std::string_view kTlsTunable = "glibc.rtld.optional_static_tls=";

// Libraries with the same directory share a rule.
void add_rule(std::vector<policy::Rule>& rules, const policy::Rule& rule) {
  const auto like = std::ranges::find_if(rules, [&](const policy::Rule& other) {
    return other.from == rule.from && other.never == rule.never && other.when == rule.when &&
           other.whose == rule.whose;
  });
  if (like == rules.end()) return rules.push_back(rule);
  base::add_once(like->library, rule.library[0]);
}

// Nobody, for a library that Python links, or that Python code opens by its bare name.
Strings whose_load(const Process& process, const trace::Object& object) {
  if (object.at_start())
    return process.world.is_python() ? Strings() : Strings{home_of(process.log.process.program)};
  for (const trace::Object* link : process.log.chain(object.id)) {
    if (!link->opened) continue;
    const trace::Object& asker =
        base::contains(link->name, "/") ? *link : process.log.object(link->needed_by);
    if (&asker != link && is_the_program_itself(asker)) break;
    return {home_of(process.world.located(asker.path))};
  }
  return {};
}

void add_path_rules(const trace::Log& cured, const TrialSetup& plain, std::vector<policy::Rule>& rules) {
  Process process(cured);
  const World before = process.world.with(plain.variables());
  loader::Search& search = before.search();
  for (const trace::Object* object : cured.libraries()) {
    const bool was_searched = object->role == trace::Role::none && !base::contains(object->name, "/") &&
                              object->search_step() != trace::Step::path &&
                              object->search_step() != trace::Step::policy;
    if (!was_searched) continue;
    const loader::ObjectPtr requester = process.model_of(object->needed_by);
    const loader::Outcome outcome = search.find(object->name, *requester);
    const std::string found = outcome.last() != nullptr ? outcome.last()->path : "";
    if (base::same_file(found, object->realpath)) continue;
    const auto directory_of = [](const std::string& path) { return shown(base::directory_name(path)); };
    const auto is_found = [&](const std::string& copy) { return base::same_file(copy, found); };
    const Strings copies = process.copies_on_path(object->name, requester);
    policy::Rule rule{.library = {literal_pattern(object->name)}, .whose = whose_load(process, *object)};
    if (!found.empty() && std::ranges::none_of(copies, is_found)) {
      rule.never = {directory_of(found)};  // the cure took it off the path
    } else {
      rule.from = {directory_of(process.world.located(object->path))};
      // So that a copy which another package has loaded is not refused, if it serves.
      const bool lacks_something =
          process.library(requester->path)
              .needs_more_than(process.library(found), process.library(object->path), object->name);
      rule.when = found.empty()     ? policy::When::missing
                  : lacks_something ? policy::When::unloadable
                                    : policy::When::always;
    }
    add_rule(rules, rule);
  }
}

}  // namespace

bool can_be_saved(const Cure& settings, const TrialSetup& setup) {
  const auto is_held = [](const Change& change) {
    const auto* set = std::get_if<SetVariable>(&change);
    return set == nullptr
               ? std::holds_alternative<AddRule>(change)
               : base::includes(Strings{"LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBC_TUNABLES"}, set->name);
  };
  const base::Environment cured = settings.applied_to(setup.variables());
  const Strings tunables = entries_gained(setup.variables(), cured, "GLIBC_TUNABLES");
  return std::ranges::all_of(settings.changes, is_held) &&
         entries_gained(cured, setup.variables(), "LD_PRELOAD").empty() &&
         std::ranges::all_of(tunables,
                             [](const std::string& entry) { return entry.starts_with(kTlsTunable); });
}

PolicyCure cure_as_policy(const Cure& settings, const TrialSetup& setup) {
  const TrialSetup cured = setup.with(settings);
  PolicyCure held{.preloads = entries_gained(setup.variables(), cured.variables(), "LD_PRELOAD")};
  for (const std::string& tunable : entries_gained(setup.variables(), cured.variables(), "GLIBC_TUNABLES"))
    held.static_tls = std::stoull(tunable.substr(kTlsTunable.size()));
  if (base::value_of(setup.variables(), "LD_LIBRARY_PATH") !=
      base::value_of(cured.variables(), "LD_LIBRARY_PATH")) {
    run_trial(cured, {.read_logs = [&](const Strings& logs) {
                for (const std::string& path : logs) add_path_rules(trace::read_log(path), setup, held.rules);
              }});
  }
  for (const AddRule& add : settings.all<AddRule>()) held.rules.push_back(add.rule);
  return held;
}

Cure as_trial(const PolicyCure& held, const Cure& settings) {
  Cure cure;
  for (const SetVariable& set : settings.all<SetVariable>()) {
    if (set.name != "LD_LIBRARY_PATH") cure.changes.emplace_back(set);
  }
  for (const policy::Rule& rule : held.rules) cure.changes.emplace_back(AddRule{rule});
  return cure;
}

}  // namespace torchguard::tool
