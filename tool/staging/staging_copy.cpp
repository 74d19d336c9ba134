#include "tool/staging/staging_copy.hpp"

#include <sys/statvfs.h>

#include <filesystem>

#include "base/files.hpp"
#include "tool/diagnose/fixes/policy_lines.hpp"
#include "tool/fix_search/fix_policy.hpp"
#include "tool/scan/environments.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

using Rewrite = std::function<std::string(const std::string&)>;

void rewrite_all(const Rewrite& rewrite, Strings& texts) {
  std::ranges::transform(texts, texts.begin(), rewrite);
}

void rewrite_paths(const Rewrite& rewrite, policy::Rule& rule) {
  for (Strings* paths : {&rule.whose, &rule.from, &rule.never}) rewrite_all(rewrite, *paths);
}

void rewrite_paths(const Rewrite& rewrite, Fix& fix) {
  fix.recorded = rewrite(fix.recorded);
  for (Change& change : fix.changes) {
    if (auto* set = std::get_if<SetVariable>(&change))
      *set = {set->name, rewrite(set->before), rewrite(set->after)};
    if (auto* words = std::get_if<Advice>(&change)) words->text = rewrite(words->text);
    if (auto* run = std::get_if<RunCommand>(&change)) rewrite_all(rewrite, run->words);
    if (auto* add = std::get_if<AddRule>(&change)) rewrite_paths(rewrite, add->rule);
    if (auto* entry = std::get_if<SetAside>(&change)) entry->path = rewrite(entry->path);
    if (auto* install = std::get_if<Install>(&change)) {
      rewrite_all(rewrite, install->installer.program);
      install->installer.home = rewrite(install->installer.home);
    }
  }
}

std::string usable_for_libraries(const std::string& directory) {
  struct statvfs mount {};
  if (statvfs(directory.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0)
    throw BadInput("no library can be loaded from " + directory +
                   ", which is mounted noexec; set TMPDIR to another directory");
  return directory;
}

}  // namespace

Scanned scan_under(const TrialSetup& target, const Strings& names) {
  if (target.python.empty() || !objection_to_python(target.python).empty()) return {};
  policy::Policy policy = find_policy({target.policy_file, target.profile}, prefix_of(target.python)).policy;
  std::vector<policy::Rule> added;
  for (const AddRule& add : target.fix.all<AddRule>())
    added.emplace_back(with_patterns(add.rule)).of_environment = true;
  const auto presets =
      std::ranges::find_if(policy.rules, [](const policy::Rule& rule) { return !rule.preset.empty(); });
  policy.rules.insert(presets, added.begin(), added.end());
  const World world = world_of_a_start(target.python, policy, target.variables());
  return scan(target.is_enforced || !added.empty() ? world.under(policy) : world, policy, names);
}

StagingCopy::StagingCopy(const std::string& python, const policy::Policy& policy)
    : python_(python), policy_(policy), mirror_(usable_for_libraries(new_directory()), python) {}

std::string StagingCopy::new_directory() {
  const std::string directory = scratch_ / std::to_string(directories_++);
  std::filesystem::create_directory(directory);
  return base::real_path(directory);
}

std::string StagingCopy::into(const std::string& list) const {
  Strings entries = base::split(list, ":");
  for (std::string& entry : entries) entry = mirror_.into(entry);
  return base::join(entries, ":");
}

TrialSetup StagingCopy::into(TrialSetup setup) const {
  setup.launcher = setup.python = mirror_.into(python_);
  for (const char* name :
       {"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (setup.environment.contains(name)) setup.environment[name] = into(setup.environment[name]);
  }
  if (!mirror_.user_base().empty()) setup.environment["PYTHONUSERBASE"] = mirror_.user_base();
  if (!setup.command.empty()) {
    const std::string program = installs::find_program(setup.command[0], environment());
    const bool is_python =
        base::base_name(program).starts_with("python") && python_of_command(program) == python_;
    setup.command[0] = is_python ? setup.python : mirror_.into(program);
  }
  setup.import_directory = mirror_.into(setup.import_directory);
  setup.before_exec = mirror_.protection();
  rewrite_paths([this](const std::string& text) { return into(text); }, setup.fix);
  return setup;
}

Fault StagingCopy::out_of(Fault fault) const {
  const Rewrite rewrite = [this](const std::string& text) { return mirror_.out_of(text); };
  for (std::string* text : {&fault.summary, &fault.culprit, &fault.cause}) *text = rewrite(*text);
  for (Strings* texts : {&fault.files, &fault.affects, &fault.stack}) rewrite_all(rewrite, *texts);
  for (trace::Detail& detail : fault.details) detail.text = rewrite(detail.text);
  for (trace::OwnedFile& owned : fault.packages) owned.file = rewrite(owned.file);
  for (Fix& fix : fault.fixes) rewrite_paths(rewrite, fix);
  return fault;
}

Scanned StagingCopy::out_of(Scanned scanned) const {
  for (Fault& fault : scanned.faults) fault = out_of(fault);
  for (JudgedFile& file : scanned.files) file.path = mirror_.out_of(file.path);
  return scanned;
}

World StagingCopy::world() const {
  const TrialSetup setup = into(TrialSetup{.environment = environment()});
  return world_of_a_start(setup.python, policy_, setup.environment);
}

Trial StagingCopy::run(const TrialSetup& target) const {
  Trial trial = run_trial(into(target));
  trial.exception = mirror_.out_of(trial.exception);
  for (Fault& fault : trial.faults) fault = out_of(fault);
  return trial;
}

Scanned StagingCopy::scan(const Strings& names) const { return out_of(tool::scan(world(), policy_, names)); }

Scanned StagingCopy::scan(const TrialSetup& target, const Strings& names) const {
  return out_of(scan_under(into(target), names));
}

PolicyFix StagingCopy::as_policy(const TrialSetup& target, const Fix& settings) const {
  Fix in_the_copy = settings;
  rewrite_paths([this](const std::string& text) { return into(text); }, in_the_copy);
  PolicyFix held = fix_as_policy(in_the_copy, into(target));
  const Rewrite rewrite = [this](const std::string& text) { return mirror_.out_of(text); };
  rewrite_all(rewrite, held.preloads);
  for (policy::Rule& rule : held.rules) rewrite_paths(rewrite, rule);
  return held;
}

Edits StagingCopy::put(const StagedWheel& wheel, const std::string& site) {
  if (mirror_.into(site) == site) throw BadInput(site + " is not in the environment");
  Edits edits = mirror_.out_of(wheel.edits_for(mirror_.into(site)));
  mirror_.put(edits);
  return edits;
}

}  // namespace torchguard::tool
