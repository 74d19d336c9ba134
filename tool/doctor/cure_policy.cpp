#include "tool/doctor/cure_policy.hpp"

#include "base/paths.hpp"
#include "tool/process/select.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/launch/environment_edit.hpp"
#include "tool/diagnose/cures/policy_lines.hpp"

namespace torchguard::cli {
namespace {

constexpr std::string_view kTlsTunable = "glibc.rtld.optional_static_tls=";

TrialSetup cured_setup(const Cure& cure, TrialSetup setup) {
  for (const trace::Fix& fix : cure) setup = setup.with(fix);
  return setup;
}

// Libraries with the same directory share a rule.
void add_rule(std::vector<policy::Rule>& rules, const policy::Rule& rule) {
  const auto like = std::ranges::find_if(rules, [&](const policy::Rule& other) {
    return other.from == rule.from && other.never == rule.never && other.when == rule.when;
  });
  if (like == rules.end()) return rules.push_back(rule);
  base::add_once(like->library, rule.library[0]);
}

void add_path_rules(const trace::Log& cured, const TrialSetup& plain, std::vector<policy::Rule>& rules) {
  diagnose::Evidence evidence(cured);
  loader::Search search = evidence.make_search(base::value_of(plain.environment, "LD_LIBRARY_PATH"));
  for (const trace::Object* object : cured.libraries()) {
    if (object->at_start() || object->found_by == trace::Step::policy || base::contains(object->name, "/"))
      continue;
    const loader::ObjectPtr requester = evidence.model_of(object->needed_by);
    const loader::Outcome outcome = search.find(object->name, *requester);
    const std::string found = outcome.last() != nullptr ? outcome.last()->path : "";
    if (base::same_file(found, object->realpath)) continue;
    const auto directory_of = [](const std::string& path) {
      return diagnose::shown(base::directory_name(path));
    };
    const auto is_found = [&](const std::string& copy) { return base::same_file(copy, found); };
    const base::Strings copies = evidence.copies_on_path(object->name, requester);
    policy::Rule rule{.library = {diagnose::literal_pattern(object->name)}};
    if (!found.empty() && std::none_of(copies.begin(), copies.end(), is_found)) {
      rule.never = {directory_of(found)};  // the cure took it off the path
    } else {
      rule.from = {directory_of(evidence.located(object->path))};
      if (found.empty()) rule.when = policy::When::missing;
    }
    add_rule(rules, rule);
  }
}

}  // namespace

bool can_be_saved(const Cure& cure, const TrialSetup& setup) {
  for (const trace::Fix& fix : cure) {
    const auto is_held = [](const auto& entry) {
      return base::includes(base::Strings{"LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBC_TUNABLES"}, entry.first);
    };
    if (!fix.import_first.empty() || fix.change_directory ||
        !std::all_of(fix.env.begin(), fix.env.end(), is_held))
      return false;
  }
  const TrialSetup cured = cured_setup(cure, setup);
  const base::Strings tunables =
      diagnose::entries_gained(setup.environment, cured.environment, "GLIBC_TUNABLES");
  return diagnose::entries_gained(cured.environment, setup.environment, "LD_PRELOAD").empty() &&
         std::all_of(tunables.begin(), tunables.end(),
                     [](const std::string& entry) { return entry.starts_with(kTlsTunable); });
}

PolicyCure cure_as_policy(const Cure& cure, const TrialSetup& setup) {
  const TrialSetup cured = cured_setup(cure, setup);
  PolicyCure held{.preloads = diagnose::entries_gained(setup.environment, cured.environment, "LD_PRELOAD")};
  for (const std::string& tunable :
       diagnose::entries_gained(setup.environment, cured.environment, "GLIBC_TUNABLES"))
    held.static_tls = std::stoull(tunable.substr(kTlsTunable.size()));
  if (base::value_of(setup.environment, "LD_LIBRARY_PATH") !=
      base::value_of(cured.environment, "LD_LIBRARY_PATH")) {
    tell("finding the libraries for which the path matters");
    run_trial(cured, {.read_logs = [&](const base::Strings& logs) {
                for (const std::string& path : logs) add_path_rules(trace::read_log(path), setup, held.rules);
              }});
  }
  held.rules.insert(held.rules.end(), cured.rules.begin(), cured.rules.end());
  return held;
}

}  // namespace torchguard::cli
