#include "cli/commands/doctor/cure_policy.hpp"

#include "base/paths.hpp"
#include "cli/logs/select.hpp"
#include "cli/output.hpp"
#include "diagnose/evidence/failed_load.hpp"
#include "diagnose/fixes/environment_edit.hpp"
#include "diagnose/fixes/policy_lines.hpp"

namespace torchguard::cli {
namespace {

constexpr std::string_view kTlsTunable = "glibc.rtld.optional_static_tls=";

TrialSetup cured_setup(const Cure& cure, TrialSetup setup) {
  for (const trace::Fix& fix : cure) setup = setup.with(fix);
  return setup;
}

// The libraries of each rule, by the rest of its lines.
using PathRules = std::map<std::string, base::Strings>;

void add_path_rules(const trace::Log& cured, const TrialSetup& plain, PathRules& rules) {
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
      return diagnose::policy_string(diagnose::shown(base::directory_name(path)));
    };
    const auto is_found = [&](const std::string& copy) { return base::same_file(copy, found); };
    const base::Strings copies = evidence.copies_on_path(object->name, requester);
    const bool was_taken_off = !found.empty() && std::none_of(copies.begin(), copies.end(), is_found);
    base::add_once(rules[was_taken_off ? "never = " + directory_of(found)
                                       : "from = " + directory_of(evidence.located(object->path)) +
                                             (found.empty() ? "\nwhen = \"missing\"" : "")],
                   object->name);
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

std::string cure_as_policy(const Cure& cure, const TrialSetup& setup) {
  const TrialSetup cured = cured_setup(cure, setup);
  std::string text;
  if (const base::Strings preloads =
          diagnose::entries_gained(setup.environment, cured.environment, "LD_PRELOAD");
      !preloads.empty())
    text += "preload = " + diagnose::policy_list(preloads) + "\n";
  for (const std::string& tunable :
       diagnose::entries_gained(setup.environment, cured.environment, "GLIBC_TUNABLES"))
    text += "static_tls = " + tunable.substr(kTlsTunable.size()) + "\n";
  PathRules rules;
  if (base::value_of(setup.environment, "LD_LIBRARY_PATH") !=
      base::value_of(cured.environment, "LD_LIBRARY_PATH")) {
    tell("finding the libraries for which the path matters");
    run_trial(cured, {.read_logs = [&](const base::Strings& logs) {
                for (const std::string& path : logs) add_path_rules(trace::read_log(path), setup, rules);
              }});
  }
  for (const auto& [lines, libraries] : rules)
    text += "[[rule]]\nlibrary = " + diagnose::policy_list(libraries) + "\n" + lines + "\n";
  return text + cured.rules;
}

}  // namespace torchguard::cli
