#include "tool/diagnose/fixes/project_commands.hpp"

#include "base/paths.hpp"

namespace torchguard::tool {
namespace {

Strings project_verb(const Project& project, const char* verb) {
  if (project.tool == ProjectTool::poetry) return {project.program, "--directory", project.directory, verb};
  if (project.tool == ProjectTool::pixi) return {project.program, verb, "--manifest-path", project.directory};
  return {project.program, verb, "--project", project.directory};
}

Strings each_with(const char* option, const Strings& values) {
  Strings words;
  for (const std::string& value : values) words.insert(words.end(), {option, value});
  return words;
}

Strings pixi_conda_command(const Project& project, const Install& install) {
  if (install.aim == Install::Aim::upgrade)
    return project_verb(project, "upgrade") + Strings{install.requirements[0].name};
  return project_verb(project, "add") + arguments_of(install.requirements);
}

// For packages that the lock has and the manifest leaves free.
Strings update_command(const Project& project, const Requirements& wanted) {
  if (project.tool == ProjectTool::uv)
    return project_verb(project, "sync") + Strings{"--inexact"} +
           each_with("--upgrade-package", arguments_of(wanted));
  Strings words = project_verb(project, "update");
  for (const installs::Requirement& one : wanted) words.push_back(one.name);
  return words;
}

bool is_in_project_lock(const Project& project, const std::string& name) {
  return std::ranges::count(read_lock(project), name, &LockedPackage::name) > 0;
}

// Empty if the project's tool has no command that reinstalls this package.
Strings project_reinstall_command(const Project& project, const std::string& name) {
  if (project.tool == ProjectTool::pixi)
    return project_verb(project, "reinstall") +
           Strings{"--environment", base::base_name(project.prefix), name};
  if (!is_in_project_lock(project, name) || project.tool != ProjectTool::uv) return {};
  return project_verb(project, "sync") + Strings{"--inexact", "--no-cache", "--reinstall-package", name};
}

bool manifest_allows(const Declaration& declaration, const std::string& specifier) {
  if (specifier.starts_with("==")) return declaration.is_known_to_allow(specifier.substr(2));
  return declaration.range.empty() || declaration.range == "*";
}

// Whether the lock can be moved to the wanted release while the manifest stays as it is.
bool can_update_lock_alone(const Project& project, const std::string& specifier,
                           const std::vector<Declaration>& declared) {
  // Only uv can ask its lock for a release below the newest.
  const bool is_upgrade = specifier.find_first_of("<=~") == std::string::npos || specifier.starts_with(">=");
  if (project.tool != ProjectTool::uv && !is_upgrade) return false;
  return std::ranges::all_of(declared,
                             [&](const Declaration& one) { return manifest_allows(one, specifier); });
}

Strings project_wheel_command(const Project& project, const Install& install,
                              const installs::MarkerFacts& facts) {
  const installs::Requirement& first = install.requirements.at(0);
  const bool is_locked = is_in_project_lock(project, first.name);
  // The lock holds torch where it is, so no pin of it is written into the manifest.
  Requirements wanted = install.requirements;
  if (first.name != "torch")
    std::erase_if(wanted, [](const installs::Requirement& one) { return one.name == "torch"; });
  const std::vector<Declaration> declared = declarations_of(project, first.name, facts);
  if (is_locked && can_update_lock_alone(project, first.specifier, declared))
    return update_command(project, wanted);

  Strings words = project_verb(project, "add");
  if (!declared.empty()) words = words + declared[0].place;
  if (project.tool == ProjectTool::pixi) words.emplace_back("--pypi");
  if (project.tool == ProjectTool::uv && install.aim == Install::Aim::upgrade)
    words = words + Strings{"--upgrade-package", first.name};
  return words + arguments_of(wanted);
}

}  // namespace

Strings project_command_for(const Install& install, const installs::MarkerFacts& facts) {
  using Aim = Install::Aim;
  if (!install.installer.project || install.aim == Aim::rebuild || install.aim == Aim::remove) return {};
  const Project& project = *install.installer.project;
  const installs::Requirement& first = install.requirements.at(0);
  if (install.aim == Aim::restore) return project_reinstall_command(project, first.name);
  if (project.tool == ProjectTool::pixi && install.installer.manager == installs::Manager::conda)
    return pixi_conda_command(project, install);
  return project_wheel_command(project, install, facts);
}

}  // namespace torchguard::tool
