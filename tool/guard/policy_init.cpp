#include "installs/catalogue.hpp"
#include "installs/guard_facts.hpp"
#include "policy/presets.hpp"
#include "tool/apply/portable_path.hpp"
#include "tool/diagnose/cures/policy_lines.hpp"
#include "tool/diagnose/logged_faults.hpp"
#include "tool/guard/commands.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/process/select.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

std::vector<NamedRoot> roots_of(const trace::Log& log) {
  const trace::Process& process = log.process;
  std::vector<NamedRoot> roots;
  if (!log.torch.directory.empty())
    roots = {{log.torch.directory, "${TORCH}"}, {base::directory_name(log.torch.directory), "${SITE}"}};
  if (!process.interpreter.empty() && process.prefix != "/usr" && process.prefix != "/")
    roots.push_back({process.prefix, "${PREFIX}"});
  for (const std::string& name : installs::catalogue().layouts.portable_variables)
    roots.push_back({base::value_of(process.environment, name), "${env:" + name + "}"});
  if (process.home != "/") roots.push_back({process.home, "~"});
  return roots;
}

std::string editable_rule(const policy::Rule& rule) { return rule_lines(rule, OneLibrary::as_list); }

// A package's private copy under a hashed name cannot be mistaken for another.
bool is_of_an_accelerator(const trace::Object& object) {
  const std::string name = base::base_name(object.name);
  const installs::Family& family = installs::family_of(name);
  return (family.one_install || family.is_of_cuda() || !family.script.empty()) &&
         !base::has_hashed_name(name);
}

Strings presets_for(const trace::Log& log) {
  Strings presets = {"torch", "cuda-wheels"};
  for (const trace::Object* object : log.libraries()) {
    for (const auto& [preset, paths] : installs::catalogue().platforms) {
      if (base::matches_any(paths, object->realpath)) base::add_once(presets, preset);
    }
  }
  return presets;
}

}  // namespace

bool init_policy(const GuardOptions& options) {
  const trace::Log log = main_log(select_logs(options.log), trace::Depth::events);
  Process process(log);
  for (const Fault& fault : faults_of(process)) {
    if (!fault.is_error() && fault.code != Code::wrong_library) continue;
    tell("a policy needs a good run, and this one has " + trace::headline(finding_of(fault)));
    return false;
  }
  const std::vector<NamedRoot> roots = roots_of(log);
  Strings of_torch;
  Strings preloads;
  Strings unportable;
  std::map<std::string, Strings> by_directory;
  for (const trace::Object* object : log.libraries()) {
    const std::string name = base::base_name(object->name);
    const std::string pattern = name.substr(0, name.find(".so")) + ".so*";
    if (!base::contains(name, ".so") || !fits_a_policy(name) || base::contains(name, " ") ||
        policy::is_off_limits_to_presets(name))
      continue;
    const std::string path = portable_path(base::normal_path(object->path), roots, log.process.arch);
    if (base::includes(log.torch.files, object->realpath)) {
      if (base::matches_any(installs::guard_facts().torch, name)) base::add_once(of_torch, pattern);
    } else if (object->role == trace::Role::preload || object->found_by == trace::Step::ld_library_path ||
               object->search_step() == trace::Step::policy || is_of_an_accelerator(*object)) {
      if (path.empty()) {
        base::add_once(unportable, pattern);
      } else {
        base::add_once(
            object->role == trace::Role::preload ? preloads : by_directory[base::directory_name(path)],
            object->role == trace::Role::preload ? path : pattern);
      }
    }
  }

  print("# Where this project's native libraries come from. Check it with `torchguard policy check`.\n");
  print("version = 1\nmode = \"enforce\"  # \"warn\" reports and changes no load\n");
  print("presets = " + toml_list(presets_for(log)) + "\n");
  if (!preloads.empty())
    print("\n# Applied by `torchguard run`, `env` and `enable`.\npreload = " + toml_list(preloads) + "\n");
  if (!of_torch.empty()) {
    print("\n# The preset redirects these too, but only a rule of this file can refuse a load.\n");
    print(editable_rule({.library = of_torch,
                         .from = {"${TORCH}/lib"},
                         .allow_bundled = true,
                         .reason = "torch's libraries must all come from one build"}));
  }
  for (const auto& [directory, libraries] : by_directory) {
    print("\n# These are an accelerator's, or depended on LD_LIBRARY_PATH or on a rule.\n");
    print(editable_rule({.library = libraries, .from = {directory}}));
  }
  if (!unportable.empty()) {
    print("\n# These came from a directory that is particular to one machine. Name it with a variable:\n");
    const std::string rule = editable_rule({.library = unportable, .from = {"${env:MY_LIBRARIES}"}});
    for (const std::string& text : base::split(rule, "\n")) print("# " + text + "\n");
  }
  return true;
}

}  // namespace torchguard::tool
