#include "tool/diagnose/fixes/installers.hpp"

#include <charconv>
#include <set>
#include "base/files.hpp"
#include "installs/interpreter.hpp"
#include "tool/diagnose/fixes/project_commands.hpp"

namespace torchguard::tool {
namespace {

std::string program_path(const World& world, const std::string& name) {
  const std::string found = installs::find_program(name, world.variables());
  return found.empty() ? name : found;
}

// With --target, pip replaces whole directories, and with them the files of other wheels. Which directories a
// new wheel has is not known, so only one that is there and has its own can be replaced.
bool is_safe_in_target(const installs::Package& package, const Requirements& what) {
  const auto tops_of = [](const installs::Package& one) {
    std::set<std::string> tops;
    for (const std::string& path : installs::recorded_paths(one))  // its scripts are recorded as if above
      tops.insert(base::is_within(path, one.home) ? path.substr(0, path.find('/', one.home.size() + 1))
                                                  : "bin");
    tops.erase(one.home + "/__pycache__");
    return tops;
  };
  if (what.size() > 1 || package.site == nullptr || what.at(0).name != package.name) return false;
  const std::set<std::string> own = tops_of(package);
  return std::ranges::none_of(package.site->packages(), [&](const installs::Package& other) {
    return other.name != package.name &&
           std::ranges::any_of(tops_of(other), [&](const std::string& top) { return own.contains(top); });
  });
}

// A package from a directory that these would replace with an index's, or null. torch is only ever pinned.
const installs::Package* replaced_by_name(const World& world, const Requirements& what) {
  for (const installs::Requirement& wanted : what) {
    const installs::Package* present = installs::find_package(wanted.name, world.installs());
    if (wanted.url.empty() && wanted.name != "torch" && present != nullptr && present->is_from_a_directory())
      return present;
  }
  return nullptr;
}

Installer in_project(const World& world, Installer by) {
  if (!by.target.empty()) return by;
  by.project = project_of(world.facts().prefix, world.variables());
  if (by.project && by.project->tool == ProjectTool::uv)
    return {.manager = installs::Manager::uv,
            .program = {by.project->program, "pip"},
            .home = world.facts().interpreter,
            .project = by.project};
  return by;
}

Fix fix_of(const World& world, Install install) {
  install.project_command = project_command_for(install, world.marker_facts());
  return {{install}};
}

}  // namespace

bool is_of_another_python(const World& world, const std::string& site) {
  const std::string name = base::base_name(base::directory_name(site));
  return site.ends_with("-packages") && base::matches_any({"python[23].[0-9]*"}, name) &&
         name != "python" + world.facts().python && name != "python" + world.facts().python + "t";
}

std::optional<Installer> wheel_installer(const World& world, const std::string& site,
                                         installs::Manager manager) {
  using installs::Manager;
  const trace::Process& facts = world.facts();
  if (!world.is_python() || is_of_another_python(world, site)) return std::nullopt;
  const auto is_in = [&](const std::string& directory) {
    return !directory.empty() && base::is_within(site, base::real_path(directory));
  };
  const std::string venv = base::read_file(facts.prefix + "/pyvenv.cfg", 1 << 16).value_or("");
  const bool has_pip = std::ranges::any_of(
      world.sites(), [](const std::string& one) { return base::is_directory(one + "/pip"); });
  const bool has_uv = base::contains(program_path(world, "uv"), "/");
  const bool by_uv =
      (manager == Manager::uv && (has_uv || !has_pip)) || (!has_pip && base::contains(venv, "\nuv = "));
  Installer by = by_uv ? Installer{Manager::uv, {program_path(world, "uv"), "pip"}, facts.interpreter}
                 : has_pip || venv.empty()
                     ? Installer{Manager::pip, {facts.interpreter, "-m", "pip"}}
                     : Installer{Manager::pip, {facts.program, "-m", "pip", "--python", facts.interpreter}};
  // A virtual environment gets a copy of its own, which hides that of its base.
  const bool in_own = site.ends_with("-packages") &&
                      (is_in(facts.prefix) || (!venv.empty() && is_in(world.interpreter().base_prefix)));
  by.is_for_user =
      !in_own && !by_uv && (is_in(facts.home + "/.local/lib") || is_in(world.variable("PYTHONUSERBASE")));
  if (!in_own && !by.is_for_user) by.target = site;
  if (!by.target.empty() && site.ends_with("-packages") && base::exists(site + "/../../../bin/python"))
    return std::nullopt;  // another environment's
  // The others can only have got there the same way.
  by.is_externally_managed =
      by.target.empty() && venv.empty() &&
      base::exists(facts.prefix + "/lib/python" + facts.python + "/EXTERNALLY-MANAGED");
  return in_project(world, by);
}

Fix wheel_fix(const World& world, const installs::Package& neighbour, Install::Aim aim,
              const Requirements& what, const std::string& index) {
  using Aim = Install::Aim;
  std::optional<Installer> by = wheel_installer(world, neighbour.home, neighbour.manager);
  const std::string words = "install " + base::join(arguments_of(what), " ");
  if (const installs::Package* own = aim == Aim::remove ? nullptr : replaced_by_name(world, what))
    return advice(words + ", but take " + own->name + " from " + installs::source_path(*own) +
                  ": an index's " + own->name + " may be another project");
  if (!by) return advice(words + " with the Python that " + neighbour.home + " belongs to");
  if (!by->target.empty() && !is_safe_in_target(neighbour, what))
    return advice(words + " into a new directory, and copy that over " + neighbour.home +
                  "; pip's --target would delete the files of other wheels there");
  if (by->project && aim != Aim::restore && !index.empty())
    return advice("in " + by->project->manifest() + ", require " + base::join(arguments_of(what), " ") +
                  " from " + index);
  Install install{*by, aim, what, index};
  // The installer's own index may have a stranger under that name.
  for (const LockedPackage& locked :
       by->project&& aim == Aim::restore ? read_lock(*by->project) : LockedPackages()) {
    if (locked.name == what.at(0).name && locked.source && by->project->tool != ProjectTool::uv)
      install.index = locked.source->address;
  }
  return fix_of(world, install);
}

// The program that made a conda environment is in its history.
Fix conda_fix(const World& world, const installs::Package& neighbour, Install::Aim aim,
              const Requirements& what) {
  std::string program = program_path(world, "conda");
  for (const std::string& line :
       base::split(base::read_file(neighbour.home + "/conda-meta/history").value_or(""), "\n")) {
    const Strings words = base::split(line, " ");
    if (words.size() < 3 || words[1] != "cmd:" ||
        !base::includes(Strings{"conda", "mamba", "micromamba"}, base::base_name(words[2])))
      continue;
    program = base::exists(words[2]) && words[2].starts_with('/')
                  ? words[2]
                  : program_path(world, base::base_name(words[2]));
  }
  return fix_of(world, {in_project(world, {installs::Manager::conda, {program}, neighbour.home}), aim, what,
                        neighbour.url});
}

}  // namespace torchguard::tool
