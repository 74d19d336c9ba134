#include "tool/diagnose/fixes/project_commands.hpp"

#include "base/paths.hpp"

namespace torchguard::tool {
namespace {

Strings project_verb(const Project& project, const char* verb) {
  if (project.tool == ProjectTool::poetry) return {project.program, "--directory", project.directory, verb};
  return {project.program, verb, project.tool == ProjectTool::pixi ? "--manifest-path" : "--project",
          project.directory};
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

}  // namespace

Strings project_command_for(const Install& install, const installs::MarkerFacts& facts) {
  using Aim = Install::Aim;
  if (!install.installer.project || install.aim == Aim::rebuild || install.aim == Aim::remove) return {};
  const Project& project = *install.installer.project;
  const installs::Requirement& first = install.requirements.at(0);
  const bool is_pixi = project.tool == ProjectTool::pixi;
  if (is_pixi && install.aim == Aim::restore)
    return project_verb(project, "reinstall") +
           Strings{"--environment", base::base_name(project.prefix), first.name};
  if (is_pixi && install.installer.manager == installs::Manager::conda)
    return pixi_conda_command(project, install);

  const bool is_locked = std::ranges::count(read_lock(project), first.name, &LockedPackage::name) > 0;
  if (install.aim == Aim::restore) {
    if (project.tool != ProjectTool::uv || !is_locked) return {};
    return project_verb(project, "sync") +
           Strings{"--inexact", "--no-cache", "--reinstall-package", first.name};
  }
  // The lock holds torch where it is, so no pin of it is written into the manifest.
  Requirements wanted = install.requirements;
  std::erase_if(
      wanted, [&](const installs::Requirement& one) { return one.name == "torch" && first.name != "torch"; });
  const std::vector<Declaration> declared = declarations_of(project, first.name, facts);
  // Only uv can ask its lock for a release below the newest.
  const bool is_upgrade =
      first.specifier.find_first_of("<=~") == std::string::npos || first.specifier.starts_with(">=");
  const auto is_free = [&](const Declaration& one) {
    return first.specifier.starts_with("==") ? one.is_known_to_allow(first.specifier.substr(2))
                                             : one.range.empty() || one.range == "*";
  };
  if (is_locked && std::ranges::all_of(declared, is_free) && (project.tool == ProjectTool::uv || is_upgrade))
    return update_command(project, wanted);
  Strings words = project_verb(project, "add") + (declared.empty() ? Strings() : declared[0].place);
  if (is_pixi) words.emplace_back("--pypi");
  if (project.tool == ProjectTool::uv && install.aim == Aim::upgrade)
    words = words + Strings{"--upgrade-package", first.name};
  return words + arguments_of(wanted);
}

}  // namespace torchguard::tool
