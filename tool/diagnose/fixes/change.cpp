#include "tool/diagnose/fixes/change.hpp"

namespace torchguard::tool {
namespace {

using installs::Manager;

Strings flag(const char* name, bool is_set) { return is_set ? Strings{name} : Strings(); }
Strings option(const char* name, const std::string& value) {
  return value.empty() ? Strings() : Strings{name, value};
}

// uv's --upgrade takes in every dependency.
Strings upgrade_options(const Install& install) {
  if (install.installer.manager != Manager::uv) return {"--upgrade"};
  Strings options;
  for (const installs::Requirement& wanted : install.requirements) {
    if (wanted.name != "torch") options = options + option("--upgrade-package", wanted.name);
  }
  return options;
}

// Without isolation, the build sees the installed torch. The cache would give the old build back.
Strings rebuild_options(const installs::Requirement& package) {
  Strings options = {"--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation"};
  if (!package.url.empty()) return options;
  return options + option("--no-binary", package.name);
}

Strings wheel_options(const Install& install) {
  switch (install.aim) {
    case Install::Aim::add: return {"--no-deps"};
    case Install::Aim::resolve:
    case Install::Aim::remove: return {};
    case Install::Aim::restore: return {"--force-reinstall", "--no-deps", "--no-cache-dir"};
    case Install::Aim::swap: return {"--force-reinstall", "--no-deps"};
    case Install::Aim::rebuild: return rebuild_options(install.requirements[0]);
    case Install::Aim::upgrade: return upgrade_options(install);
  }
  return {};
}

}  // namespace

Strings arguments_of(const Requirements& requirements) {
  Strings arguments(requirements.size());
  std::ranges::transform(requirements, arguments.begin(), &installs::Requirement::argument);
  return arguments;
}

bool Fix::sets(const std::string& variable) const {
  return std::ranges::count(all<SetVariable>(), variable, &SetVariable::name) > 0;
}

base::Environment Fix::applied_to(const base::Environment& variables) const {
  EnvironmentEdit edit(variables);
  for (const SetVariable& set : all<SetVariable>()) edit.set(set.name, set.after);
  return edit.result();
}

Fix Fix::followed_by(const Fix& next) const {
  if (empty()) return next;
  Fix both{changes, next.remark};
  for (const Change& change : next.changes) {
    const auto* set = std::get_if<SetVariable>(&change);
    const auto earlier = std::ranges::find_if(both.changes, [&](const Change& other) {
      const auto* known = std::get_if<SetVariable>(&other);
      return set != nullptr && known != nullptr && known->name == set->name;
    });
    if (earlier == both.changes.end()) {
      both.changes.push_back(change);
    } else {
      std::get<SetVariable>(*earlier).after = set->after;
    }
  }
  return both;
}

Fix fix_by(const EnvironmentEdit& edit) {
  Fix fix;
  for (const std::string& name : edit.changed())
    fix.changes.emplace_back(
        SetVariable{name, base::value_of(edit.before(), name), base::value_of(edit.result(), name)});
  return fix;
}

Strings command_line(const Install& install) {
  const Installer& by = install.installer;
  if (!install.project_command.empty()) return install.project_command;
  if (install.aim == Install::Aim::remove && by.manager == Manager::conda)
    return by.program + Strings{"remove", "--yes", "--prefix", by.home, "--force"} +
           arguments_of(install.requirements);
  if (install.aim == Install::Aim::remove)
    return by.program + Strings{"uninstall"} + option("--python", by.home) +
           flag("--yes", by.manager == Manager::pip) + arguments_of(install.requirements);
  if (by.manager == Manager::dpkg)
    return by.program + Strings{"install", "--yes", "--reinstall"} + arguments_of(install.requirements);
  if (by.manager == Manager::rpm)
    return by.program + Strings{"reinstall", "-y"} + arguments_of(install.requirements);
  if (by.manager == Manager::conda) {
    return by.program + Strings{"install", "--yes", "--prefix", by.home} +
           option("--channel", install.index) +
           flag("--force-reinstall", install.aim == Install::Aim::restore) +
           flag("--freeze-installed", install.aim == Install::Aim::add) + arguments_of(install.requirements);
  }
  return by.program + Strings{"install"} + option("--python", by.home) +
         flag("--upgrade", !by.target.empty()) + option("--target", by.target) +
         flag("--user", by.is_for_user) + flag("--break-system-packages", by.is_externally_managed) +
         wheel_options(install) + option("--index-url", install.index) +
         flag("--editable", install.is_editable) + arguments_of(install.requirements);
}

}  // namespace torchguard::tool
