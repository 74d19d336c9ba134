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

// The entries of a --target directory that hold a package's files.
std::set<std::string> top_level_entries(const installs::Package& package) {
  std::set<std::string> entries;
  for (const std::string& path : installs::recorded_paths(package)) {
    if (base::is_within(path, package.home)) {
      entries.insert(path.substr(0, path.find('/', package.home.size() + 1)));
    } else {
      entries.insert("bin");  // scripts are recorded as if they were outside the directory
    }
  }
  entries.erase(package.home + "/__pycache__");
  return entries;
}

// With --target, pip replaces whole directories, and with them the files of other wheels. Which directories a
// new wheel has is not known, so it is safe only to replace an installed wheel that shares none.
bool is_safe_in_target(const installs::Package& package, const Requirements& what) {
  if (what.size() > 1 || package.site == nullptr || what.at(0).name != package.name) return false;
  const std::set<std::string> own = top_level_entries(package);
  return std::ranges::none_of(package.site->packages(), [&](const installs::Package& other) {
    return other.name != package.name &&
           std::ranges::any_of(top_level_entries(other),
                               [&](const std::string& top) { return own.contains(top); });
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

// pip or uv, as a command for the environment's interpreter. `venv` is the text of its pyvenv.cfg, or "".
Installer pip_or_uv(const World& world, installs::Manager manager, const std::string& venv) {
  using installs::Manager;
  const trace::ProcessRecord& facts = world.facts();
  const bool has_pip = std::ranges::any_of(
      world.sites(), [](const std::string& one) { return base::is_directory(one + "/pip"); });
  const std::string uv = program_path(world, "uv");
  const bool has_uv = base::contains(uv, "/");
  const bool is_made_by_uv = base::contains(venv, "\nuv = ");
  if ((manager == Manager::uv && (has_uv || !has_pip)) || (!has_pip && is_made_by_uv))
    return {Manager::uv, {uv, "pip"}, facts.interpreter};
  if (has_pip || venv.empty()) return {Manager::pip, {facts.interpreter, "-m", "pip"}};
  // A virtual environment without pip can use that of its base.
  return {Manager::pip, {facts.program, "-m", "pip", "--python", facts.interpreter}};
}

bool is_site_within(const std::string& site, const std::string& directory) {
  return !directory.empty() && base::is_within(site, base::real_path(directory));
}

// Whether a plain install replaces what is in this site. That holds for the base of a virtual environment
// too: the environment gets a copy of its own, which hides that of the base.
bool is_default_site(const World& world, const std::string& site, bool is_venv) {
  if (!site.ends_with("-packages")) return false;
  return is_site_within(site, world.facts().prefix) ||
         (is_venv && is_site_within(site, world.interpreter().base_prefix));
}

bool is_user_site(const World& world, const std::string& site) {
  return is_site_within(site, world.facts().home + "/.local/lib") ||
         is_site_within(site, world.variable("PYTHONUSERBASE"));
}

// Takes the index from the project's lock, because the installer's own may have an unrelated project of the
// same name.
void use_locked_index(const Project& project, Install& install) {
  for (const LockedPackage& locked : read_lock(project)) {
    if (locked.name == install.requirements.at(0).name && locked.source && project.tool != ProjectTool::uv)
      install.index = locked.source->address;
  }
}

// conda, mamba or micromamba: the last of them that the environment's history names.
std::string conda_program_of(const World& world, const std::string& prefix) {
  std::string program = program_path(world, "conda");
  for (const std::string& line :
       base::split(base::read_file(prefix + "/conda-meta/history").value_or(""), "\n")) {
    const Strings words = base::split(line, " ");
    if (words.size() < 3 || words[1] != "cmd:") continue;
    const std::string& path = words[2];
    if (!base::includes(Strings{"conda", "mamba", "micromamba"}, base::base_name(path))) continue;
    if (path.starts_with('/') && base::exists(path)) {
      program = path;
    } else {
      program = program_path(world, base::base_name(path));
    }
  }
  return program;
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
  const trace::ProcessRecord& facts = world.facts();
  if (!world.is_python() || is_of_another_python(world, site)) return std::nullopt;
  const std::string venv = base::read_file(facts.prefix + "/pyvenv.cfg", 1 << 16).value_or("");
  Installer by = pip_or_uv(world, manager, venv);
  if (!is_default_site(world, site, !venv.empty())) {
    by.is_for_user = by.manager != installs::Manager::uv && is_user_site(world, site);
    if (!by.is_for_user) by.target = site;
  }
  if (!by.target.empty() && site.ends_with("-packages") && base::exists(site + "/../../../bin/python"))
    return std::nullopt;  // the site belongs to another environment
  // Overriding EXTERNALLY-MANAGED is fair here, since the site's other wheels can only have got there that
  // way.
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
  const installs::Package* own = aim == Aim::remove ? nullptr : replaced_by_name(world, what);
  if (own != nullptr)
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
  if (by->project && aim == Aim::restore) use_locked_index(*by->project, install);
  return fix_of(world, install);
}

Fix conda_fix(const World& world, const installs::Package& neighbour, Install::Aim aim,
              const Requirements& what) {
  const Installer conda{installs::Manager::conda, {conda_program_of(world, neighbour.home)}, neighbour.home};
  return fix_of(world, {in_project(world, conda), aim, what, neighbour.url});
}

}  // namespace torchguard::tool
