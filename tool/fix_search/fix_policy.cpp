#include "tool/fix_search/fix_policy.hpp"

#include "tool/diagnose/fixes/policy_lines.hpp"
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
  if (like == rules.end()) {
    rules.push_back(rule);
  } else {
    base::add_once(like->library, rule.library[0]);
  }
}

// The `whose` of a rule for this library: the home of the package or program that began its load. It is empty
// for a library that Python links, or that Python code opens by its bare name.
Strings whose_load(const Process& process, const trace::Object& object) {
  if (object.at_start()) {
    if (process.world.is_python()) return {};
    return {home_of(process.log.process.program)};
  }
  for (const trace::Object* link : process.log.chain(object.id)) {
    if (!link->opened) continue;
    if (base::contains(link->name, "/")) return {home_of(process.world.located(link->path))};
    const trace::Object& asker = process.log.object(link->needed_by);
    if (&asker != link && is_the_program_itself(asker)) break;
    return {home_of(process.world.located(asker.path))};
  }
  return {};
}

bool was_found_by_search(const trace::Object& object) {
  return object.role == trace::Role::none && !base::contains(object.name, "/") &&
         object.search_step() != trace::Step::path && object.search_step() != trace::Step::policy;
}

// The rule that has `object` loaded in place of `found`, which the search gives without the fix ("" if none).
policy::Rule rule_for(Process& process, const trace::Object& object, const loader::ObjectPtr& requester,
                      const std::string& found) {
  const auto directory_of = [](const std::string& path) { return shown(base::directory_name(path)); };
  const auto is_found = [&](const std::string& copy) { return base::same_file(copy, found); };
  const Strings copies = process.copies_on_path(object.name, requester);
  policy::Rule rule{.library = {literal_pattern(object.name)}, .whose = whose_load(process, object)};
  if (!found.empty() && std::ranges::none_of(copies, is_found)) {
    rule.never = {directory_of(found)};  // the fix took it off the path
    return rule;
  }
  rule.from = {directory_of(process.world.located(object.path))};
  // The condition is as narrow as it can be, so that a copy which another package has loaded is not refused
  // if it would do.
  if (found.empty()) {
    rule.when = policy::When::missing;
    return rule;
  }
  const bool lacks_something =
      process.library(requester->path)
          .needs_more_than(process.library(found), process.library(object.path), object.name);
  rule.when = lacks_something ? policy::When::unloadable : policy::When::always;
  return rule;
}

// Adds a rule for each library of the fixed run that the search would not have found under `plain`.
void add_path_rules(const trace::Log& fixed, const TrialSetup& plain, std::vector<policy::Rule>& rules) {
  Process process(fixed);
  const World before = process.world.with(plain.variables());
  loader::Search& search = before.search();
  for (const trace::Object* object : fixed.libraries()) {
    if (!was_found_by_search(*object)) continue;
    const loader::ObjectPtr requester = process.model_of(object->needed_by);
    const loader::Outcome outcome = search.find(object->name, *requester);
    const std::string found = outcome.last() != nullptr ? outcome.last()->path : "";
    if (!base::same_file(found, object->realpath))
      add_rule(rules, rule_for(process, *object, requester, found));
  }
}

bool can_be_in_a_policy(const Change& change) {
  const auto* set = std::get_if<SetVariable>(&change);
  if (set == nullptr) return std::holds_alternative<AddRule>(change);
  return base::includes(Strings{"LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBC_TUNABLES"}, set->name);
}

}  // namespace

bool can_be_saved(const Fix& settings, const TrialSetup& setup) {
  const base::Environment fixed = settings.applied_to(setup.variables());
  const Strings tunables = entries_gained(setup.variables(), fixed, "GLIBC_TUNABLES");
  return std::ranges::all_of(settings.changes, can_be_in_a_policy) &&
         entries_gained(fixed, setup.variables(), "LD_PRELOAD").empty() &&
         std::ranges::all_of(tunables,
                             [](const std::string& entry) { return entry.starts_with(kTlsTunable); });
}

PolicyFix fix_as_policy(const Fix& settings, const TrialSetup& setup) {
  const TrialSetup fixed = setup.with(settings);
  PolicyFix held{.preloads = entries_gained(setup.variables(), fixed.variables(), "LD_PRELOAD")};
  for (const std::string& tunable : entries_gained(setup.variables(), fixed.variables(), "GLIBC_TUNABLES"))
    held.static_tls = std::stoull(tunable.substr(kTlsTunable.size()));
  if (base::value_of(setup.variables(), "LD_LIBRARY_PATH") !=
      base::value_of(fixed.variables(), "LD_LIBRARY_PATH")) {
    run_trial(fixed, {.read_logs = [&](const Strings& logs) {
                for (const std::string& path : logs) add_path_rules(trace::read_log(path), setup, held.rules);
              }});
  }
  for (const AddRule& add : settings.all<AddRule>()) held.rules.push_back(add.rule);
  return held;
}

Fix as_trial(const PolicyFix& held, const Fix& settings) {
  Fix fix;
  for (const SetVariable& set : settings.all<SetVariable>()) {
    if (set.name != "LD_LIBRARY_PATH") fix.changes.emplace_back(set);
  }
  for (const policy::Rule& rule : held.rules) fix.changes.emplace_back(AddRule{rule});
  return fix;
}

}  // namespace torchguard::tool
