#include "tool/diagnose/cures/install_commands.hpp"

#include <unistd.h>

#include <charconv>
#include <set>

#include "installs/catalogue.hpp"
#include "installs/interpreter.hpp"

namespace torchguard::tool {
namespace {

using Aim = Install::Aim;
using installs::Manager;
using installs::Package;

std::string program_path(const Process& process, const std::string& name) {
  const std::string found = installs::find_program(name, process.log.process.environment);
  return found.empty() ? name : found;
}

bool shares_a_directory(const Package& package) {
  const auto top = [&](const std::string& path) {
    return path.substr(0, path.find('/', package.home.size() + 1));
  };
  std::map<std::string, std::set<const Package*>> users;
  for (const auto& [path, record] : package.site->libraries()) users[top(path)].insert(record.package);
  return std::ranges::any_of(
      users, [&](const auto& entry) { return entry.second.size() > 1 && entry.second.contains(&package); });
}

// What installs wheels where `neighbour` is; nothing if there is no safe way.
std::optional<Installer> wheel_installer(Process& process, const Package& neighbour) {
  const World& world = process.world;
  const trace::Process& facts = world.facts();
  if (!world.is_python()) return std::nullopt;
  const auto is_in = [&](const std::string& directory) {
    return !directory.empty() && base::is_within(neighbour.home, base::real_path(directory));
  };
  const std::string venv = base::read_file(facts.prefix + "/pyvenv.cfg", 1 << 16).value_or("");
  const bool has_pip = std::ranges::any_of(
      world.sites(), [](const std::string& site) { return base::is_directory(site + "/pip"); });
  const bool by_uv = neighbour.manager == Manager::uv || (!has_pip && base::contains(venv, "\nuv = "));
  Installer by = by_uv ? Installer{Manager::uv, {program_path(process, "uv"), "pip"}, facts.interpreter}
                 : has_pip || venv.empty()
                     ? Installer{Manager::pip, {facts.interpreter, "-m", "pip"}}
                     : Installer{Manager::pip, {facts.program, "-m", "pip", "--python", facts.interpreter}};
  const bool in_own = is_in(facts.prefix) && neighbour.home.ends_with("-packages");
  by.is_for_user =
      !in_own && !by_uv && (is_in(facts.home + "/.local/lib") || is_in(world.variable("PYTHONUSERBASE")));
  if (!in_own && !by.is_for_user) by.target = neighbour.home;
  // With --target, pip replaces whole directories, and with them the files of other wheels.
  if (!by.target.empty() && shares_a_directory(neighbour)) return std::nullopt;
  // The neighbour can only have got there the same way.
  by.is_externally_managed =
      by.target.empty() && venv.empty() &&
      base::exists(facts.prefix + "/lib/python" + facts.python + "/EXTERNALLY-MANAGED");
  return by;
}

bool can_upgrade(Process& process, const Package& package) {
  const std::optional<Installer> by = wheel_installer(process, package);
  return by && by->target.empty();
}

Cure wheel_cure(Process& process, const Package& neighbour, Aim aim, const Strings& what,
                const std::string& index = "") {
  const std::optional<Installer> by = wheel_installer(process, neighbour);
  if (!by) return advice("install " + base::join(what, " ") + " afresh in " + neighbour.home);
  const bool is_named = aim == Aim::upgrade || (aim == Aim::rebuild && neighbour.url.empty());
  return {{Install{*by, aim, what, is_named ? neighbour.name : "", index}}};
}

// The program that made a conda environment is in its history.
Cure conda_cure(const Process& process, const Package& package, Aim aim, const Strings& what) {
  std::string program = program_path(process, "conda");
  for (const std::string& line :
       base::split(base::read_file(package.home + "/conda-meta/history").value_or(""), "\n")) {
    const Strings words = base::split(line, " ");
    if (words.size() < 3 || words[1] != "cmd:" ||
        !base::includes(Strings{"conda", "mamba", "micromamba"}, base::base_name(words[2])))
      continue;
    program = base::exists(words[2]) && words[2].starts_with('/')
                  ? words[2]
                  : program_path(process, base::base_name(words[2]));
  }
  return {{Install{{Manager::conda, {program}, package.home}, aim, what, "", package.url}}};
}

std::string public_pin(const Package& package) {
  return package.name + "==" + package.version.substr(0, package.version.find('+'));
}

std::string conda_pin(const Package& package) {
  return package.name + "=" + package.version + "=" + package.build;
}
Cure system_cure(Manager manager, const char* program, const std::string& name) {
  return {{Install{
      {manager, geteuid() == 0 ? Strings{program} : Strings{"sudo", program}}, Aim::restore, {name}}}};
}

// "%2B" for "+", and so on.
std::string path_of_url(std::string_view url) {
  std::string path;
  for (url.remove_prefix(std::string_view("file://").size()); !url.empty();) {
    unsigned code = 0;
    const bool escaped = url.size() >= 3 && url[0] == '%' &&
                         std::from_chars(&url[1], url.data() + 3, code, 16).ptr == url.data() + 3;
    path += escaped ? static_cast<char>(code) : url[0];
    url.remove_prefix(escaped ? 3 : 1);
  }
  return path;
}

Cure reinstall_wheel(Process& process, const Package& package) {
  if (const Package* rival = torchs_rival_of(process, package)) {
    return advice("keep what needs " + package.name + " in an environment of its own, or get its build for " +
                  rival->name + ": torch needs that wheel, and the two own the same files");
  }

  if (const auto index = installs::index_of(package))
    return wheel_cure(process, package, Aim::restore, {package.name + "==" + package.version}, *index);
  const std::string source = package.url.starts_with("file://") ? path_of_url(package.url) : package.url;
  if (source.ends_with(".whl") && (source != package.url ? base::exists(source) : source.starts_with("http")))
    return wheel_cure(process, package, Aim::restore, {source});
  return advice("reinstall " + package.label() + " from " + (source.empty() ? "where it came from" : source) +
                "; PyPI does not have this build");
}

std::optional<Cure> rebuild(Process& process, const Package& package) {
  if (!installs::is_built_from_source(package) || installs::is_editable(package)) return std::nullopt;

  if (package.url.starts_with("file://") && base::is_directory(path_of_url(package.url)))
    return wheel_cure(process, package, Aim::rebuild, {path_of_url(package.url)});
  // PyPI has no sources of torch's own packages.
  if (!package.url.empty() || base::matches_any(installs::catalogue().index.packages, package.name))
    return std::nullopt;
  return wheel_cure(process, package, Aim::rebuild, {public_pin(package)});
}

std::optional<Cure> wheel_that_fits(Process& process, const Package& package, Age age) {
  const installs::TorchBuild& torch = process.world.torch();
  if (!package.is_wheel()) return std::nullopt;
  const bool wants_another = !unmet_torch_requirement(process, &package).empty();
  if (auto cure = wants_another ? std::nullopt : rebuild(process, package)) return cure;
  if (!torch.is_from_an_index() || package.home != torch.package->home) return std::nullopt;
  const std::string index = installs::index_of(*torch.package).value_or("");
  const bool is_in_torchs_index = base::matches_any(installs::catalogue().index.packages, package.name);

  if (wants_another && (index.empty() || is_in_torchs_index) && can_upgrade(process, package)) {
    // Its releases say which torch they are for, so the installer can pick the one that fits.
    return wheel_cure(process, package, Aim::upgrade, {package.name, "torch==" + torch.version}, index);
  }
  if (!is_in_torchs_index || installs::index_of(package) == index)
    return index.empty() && age == Age::may_be_too_old ? upgrade(process, &package) : std::nullopt;
  return wheel_cure(process, package, Aim::swap, {public_pin(package)}, index);
}

std::optional<Cure> conda_build_that_fits(Process& process, const std::string& file) {
  const Package* torch =
      process.log.torch.files.empty() ? nullptr : process.owner(process.log.torch.files[0]);
  const Package* owner = process.owner(file);
  if (torch == nullptr || owner == nullptr || torch->manager != Manager::conda ||
      owner->manager != Manager::conda)
    return std::nullopt;
  return conda_cure(process, *owner, Aim::resolve, {owner->name, conda_pin(*torch)});
}

}  // namespace

const Package* torchs_rival_of(Process& process, const Package& package) {
  const Package* torch = process.world.torch().package;
  if (torch == nullptr || package.site == nullptr) return nullptr;
  std::set<std::string> needed;
  for (const installs::Need& need :
       installs::needs_of(*torch, process.world.installs(), process.world.marker_facts()))
    needed.insert(need.requirement.name);
  if (needed.contains(package.name)) return nullptr;
  const installs::Site& site = *package.site;
  for (const auto& [path, record] : site.libraries()) {
    if (record.package != &package) continue;
    for (const installs::RecordedFile* other : site.records_of(path)) {
      if (needed.contains(other->package->name)) return other->package;
    }
  }
  return nullptr;
}

Cure reinstall(Process& process, const Package* package, const std::string& otherwise) {
  switch (package == nullptr ? Manager::none : package->manager) {
    case Manager::pip:
    case Manager::uv: return reinstall_wheel(process, *package);
    case Manager::conda:
      if (package->build.empty()) break;  // only its dist-info is left
      return conda_cure(process, *package, Aim::restore, {conda_pin(*package)});
    case Manager::dpkg:
      if (!package->home.empty()) break;
      return system_cure(Manager::dpkg, "apt-get", package->name);
    case Manager::rpm:
      // rpm has another name for a package than its dist-info has, but knows this one too.
      return system_cure(Manager::rpm, base::exists("/usr/bin/dnf") ? "dnf" : "yum",
                         package->home.empty() ? package->name : "python3dist(" + package->name + ")");
    case Manager::none: break;
  }
  return advice(package == nullptr ? otherwise : "reinstall " + package->label());
}

Cure refit(Process& process, const std::string& file, const std::string& otherwise) {
  const Package* package = process.owner(file);
  return package != nullptr && package->is_wheel() && installs::index_of(*package)
             ? reinstall(process, package)
             : advice(otherwise);
}

Cure install_beside(Process& process, const Package& neighbour, const Strings& requirements,
                    bool with_dependencies) {
  if (neighbour.is_wheel())
    return wheel_cure(process, neighbour, with_dependencies ? Aim::resolve : Aim::add, requirements);
  if (neighbour.manager == Manager::conda && !neighbour.build.empty())
    return conda_cure(process, neighbour, Aim::add, requirements);
  return advice("install " + base::join(requirements, " "));
}

std::string unmet_torch_requirement(Process& process, const Package* package) {
  for (const installs::Need& unmet : process.world.unmet_requirements(package)) {
    if (unmet.requirement.name == "torch" && unmet.installed != nullptr) return unmet.requirement.text();
  }
  return "";
}

std::optional<Cure> upgrade(Process& process, const Package* package) {
  const Package* torch = process.world.torch().package;
  if (package == nullptr || package == torch || !package->is_wheel() || installs::index_of(*package) != "" ||
      installs::is_built_from_source(*package) || !can_upgrade(process, *package))
    return std::nullopt;
  Cure cure = wheel_cure(
      process, *package, Aim::upgrade,
      torch == nullptr ? Strings{package->name} : Strings{package->name, "torch==" + torch->version});
  cure.remark = "if it has a later release";
  return cure;
}

Cures fit_to_torch(Process& process, const Package* package, const std::string& file, Age age) {
  const installs::TorchBuild& torch = process.world.torch();
  if (package == nullptr || package->version.empty())
    return {advice("rebuild " + base::base_name(file) + " against " + torch.label())};
  Cures cures;
  for (const auto& cure : {wheel_that_fits(process, *package, age), conda_build_that_fits(process, file)}) {
    if (cure) cures.push_back(*cure);
  }
  const bool is_a_vendors =
      torch.package != nullptr && torch.package->is_wheel() && !torch.is_from_an_index();
  cures.push_back(advice(is_a_vendors
                             ? "build " + package->name + " from source, or get it from the maker of this " +
                                   torch.label() + "; PyPI's does not fit it"
                             : "install the " + package->name + " that was built for " + torch.label() +
                                   ", or rebuild it from source"));
  return cures;
}

}  // namespace torchguard::tool
