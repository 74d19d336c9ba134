#include "tool/diagnose/cures/install_commands.hpp"

#include <unistd.h>

#include <charconv>
#include <set>

#include "base/paths.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "installs/interpreter.hpp"

namespace torchguard::diagnose {
namespace {

using base::Strings;
using installs::Manager;
using installs::Package;

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string program_path(const Evidence& evidence, const std::string& name) {
  const std::string found = installs::find_program(name, evidence.log.process.environment);
  return found.empty() ? name : found;
}

bool shares_a_directory(const Package& package) {
  const auto top = [&](const std::string& path) {
    return path.substr(0, path.find('/', package.home.size() + 1));
  };
  std::map<std::string, std::set<const Package*>> users;
  for (const auto& [path, record] : installs::Site::at(package.home).libraries())
    users[top(path)].insert(record.package);
  return std::any_of(users.begin(), users.end(), [&](const auto& entry) {
    return entry.second.size() > 1 && entry.second.contains(&package);
  });
}

// The start of a command that installs wheels where `neighbour` is; empty if there is no safe one.
Strings installer(Evidence& evidence, const Package& neighbour) {
  const trace::Process& process = evidence.log.process;
  if (!evidence.is_python()) return {};
  const auto is_in = [&](const std::string& directory) {
    return !directory.empty() && base::is_within(neighbour.home, base::real_path(directory));
  };
  const std::string venv = base::read_file(process.prefix + "/pyvenv.cfg", 1 << 16).value_or("");
  const bool has_pip = std::any_of(evidence.sites().begin(), evidence.sites().end(),
                                   [](const std::string& site) { return base::is_directory(site + "/pip"); });
  const bool by_uv = neighbour.manager == Manager::uv || (!has_pip && base::contains(venv, "\nuv = "));
  Strings words =
      by_uv ? Strings{program_path(evidence, "uv"), "pip", "install", "--python", process.interpreter}
      : has_pip || venv.empty()
          ? Strings{process.interpreter, "-m", "pip", "install"}
          : Strings{process.program, "-m", "pip", "--python", process.interpreter, "install"};
  const bool in_own = is_in(process.prefix) && neighbour.home.ends_with("-packages");
  const bool in_users = !in_own && !by_uv &&
                        (is_in(process.home + "/.local/lib") || is_in(evidence.variable("PYTHONUSERBASE")));
  // With --target, pip replaces whole directories, and with them the files of other wheels.
  if (!in_own && !in_users)
    return shares_a_directory(neighbour) ? Strings()
                                         : words + Strings{"--upgrade", "--target", neighbour.home};
  if (in_users) words.emplace_back("--user");
  // The neighbour can only have got there the same way.
  if (venv.empty() && base::exists(process.prefix + "/lib/python" + process.python + "/EXTERNALLY-MANAGED"))
    words.emplace_back("--break-system-packages");
  return words;
}

trace::Fix wheel_fix(Evidence& evidence, const Package& neighbour, const Strings& options,
                     const Strings& what) {
  const Strings start = installer(evidence, neighbour);
  return start.empty() ? advice("install " + base::join(what, " ") + " afresh in " + neighbour.home)
                       : command_fix(start + options + what);
}

Strings index_options(const std::string& index) {
  return index.empty() ? Strings() : Strings{"--index-url", index};
}

// uv's --upgrade takes in every dependency.
Strings upgrade_options(const Strings& installer, const Package& package) {
  return base::includes(installer, "-m") ? Strings{"--upgrade"} : Strings{"--upgrade-package", package.name};
}

// The program that made a conda environment is in its history.
Strings conda_installer(const Evidence& evidence, const Package& package) {
  std::string program = program_path(evidence, "conda");
  for (const std::string& line :
       base::split(base::read_file(package.home + "/conda-meta/history").value_or(""), "\n")) {
    const Strings words = base::split(line, " ");
    if (words.size() < 3 || words[1] != "cmd:" ||
        !base::includes(Strings{"conda", "mamba", "micromamba"}, base::base_name(words[2])))
      continue;
    program = base::exists(words[2]) && words[2].starts_with('/')
                  ? words[2]
                  : program_path(evidence, base::base_name(words[2]));
  }
  return Strings{program, "install", "--yes", "--prefix", package.home} +
         (package.url.empty() ? Strings() : Strings{"--channel", package.url});
}

std::string public_pin(const Package& package) {
  return package.name + "==" + package.version.substr(0, package.version.find('+'));
}

std::string conda_pin(const Package& package) {
  return package.name + "=" + package.version + "=" + package.build;
}
Strings as_root() { return geteuid() == 0 ? Strings() : Strings{"sudo"}; }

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

trace::Fix reinstall_wheel(Evidence& evidence, const Package& package) {
  if (const Package* rival = torchs_rival_of(evidence, package)) {
    return advice("keep what needs " + package.name + " in an environment of its own, or get its build for " +
                  rival->name + ": torch needs that wheel, and the two own the same files");
  }
  const Strings afresh = {"--force-reinstall", "--no-deps", "--no-cache-dir"};
  if (const auto index = installs::index_of(package))
    return wheel_fix(evidence, package, afresh + index_options(*index),
                     {package.name + "==" + package.version});
  const std::string source = package.url.starts_with("file://") ? path_of_url(package.url) : package.url;
  if (source.ends_with(".whl") && (source != package.url ? base::exists(source) : source.starts_with("http")))
    return wheel_fix(evidence, package, afresh, {source});
  return advice("reinstall " + package.label() + " from " + (source.empty() ? "where it came from" : source) +
                "; PyPI does not have this build");
}

// Without isolation, the build sees the installed torch. The cache would give the old build back.
std::optional<trace::Fix> rebuild(Evidence& evidence, const Package& package) {
  if (!installs::is_built_from_source(package) || installs::is_editable(package)) return std::nullopt;
  const Strings options = {"--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation"};
  if (package.url.starts_with("file://") && base::is_directory(path_of_url(package.url)))
    return wheel_fix(evidence, package, options, {path_of_url(package.url)});
  // PyPI has no sources of torch's own packages.
  if (!package.url.empty() || base::matches_any(installs::catalogue().index.packages, package.name))
    return std::nullopt;
  return wheel_fix(evidence, package, options + Strings{"--no-binary", package.name}, {public_pin(package)});
}

std::optional<trace::Fix> wheel_that_fits(Evidence& evidence, const Package& package, Age age) {
  const installs::TorchBuild& torch = evidence.torch();
  if (!package.is_wheel()) return std::nullopt;
  const bool wants_another = !unmet_torch_requirement(evidence, &package).empty();
  if (auto fix = wants_another ? std::nullopt : rebuild(evidence, package)) return fix;
  if (!torch.is_from_an_index() || package.home != torch.package->home) return std::nullopt;
  const std::string index = installs::index_of(*torch.package).value_or("");
  const bool is_in_torchs_index = base::matches_any(installs::catalogue().index.packages, package.name);
  const Strings start = installer(evidence, package);
  if (wants_another && (index.empty() || is_in_torchs_index) && !base::includes(start, "--target")) {
    // Its releases say which torch they are for, so the installer can pick the one that fits.
    return wheel_fix(evidence, package, upgrade_options(start, package) + index_options(index),
                     {package.name, "torch==" + torch.version});
  }
  if (!is_in_torchs_index || installs::index_of(package) == index)
    return index.empty() && age == Age::may_be_too_old ? upgrade(evidence, &package) : std::nullopt;
  return wheel_fix(evidence, package, Strings{"--force-reinstall", "--no-deps"} + index_options(index),
                   {public_pin(package)});
}

std::optional<trace::Fix> conda_build_that_fits(Evidence& evidence, const std::string& file) {
  const Package* torch =
      evidence.log.torch.files.empty() ? nullptr : evidence.owner(evidence.log.torch.files[0]);
  const Package* owner = evidence.owner(file);
  if (torch == nullptr || owner == nullptr || torch->manager != Manager::conda ||
      owner->manager != Manager::conda)
    return std::nullopt;
  return command_fix(conda_installer(evidence, *owner) + Strings{owner->name, conda_pin(*torch)});
}

}  // namespace

trace::Fix command_fix(Strings words) {
  trace::Fix fix = advice(base::shell_words(words));
  fix.command = std::move(words);
  return fix;
}

const Package* torchs_rival_of(Evidence& evidence, const Package& package) {
  const Package* torch = evidence.torch().package;
  if (torch == nullptr) return nullptr;
  std::set<std::string> needed;
  for (const installs::Need& need : installs::needs_of(*torch, evidence.sites(), evidence.marker_facts()))
    needed.insert(need.requirement.name);
  if (needed.contains(package.name)) return nullptr;
  const installs::Site& site = installs::Site::at(package.home);
  for (const auto& [path, record] : site.libraries()) {
    if (record.package != &package) continue;
    for (const installs::RecordedFile* other : site.records_of(path)) {
      if (needed.contains(other->package->name)) return other->package;
    }
  }
  return nullptr;
}

trace::Fix reinstall(Evidence& evidence, const Package* package, const std::string& otherwise) {
  switch (package == nullptr ? Manager::none : package->manager) {
    case Manager::pip:
    case Manager::uv: return reinstall_wheel(evidence, *package);
    case Manager::conda:
      if (package->build.empty()) break;  // only its dist-info is left
      return command_fix(conda_installer(evidence, *package) +
                         Strings{"--force-reinstall", conda_pin(*package)});
    case Manager::dpkg:
      if (!package->home.empty()) break;
      return command_fix(as_root() + Strings{"apt-get", "install", "--yes", "--reinstall", package->name});
    case Manager::rpm:
      // rpm has another name for a package than its dist-info has, but knows this one too.
      return command_fix(
          as_root() + Strings{base::exists("/usr/bin/dnf") ? "dnf" : "yum", "reinstall", "-y",
                              package->home.empty() ? package->name : "python3dist(" + package->name + ")"});
    case Manager::none: break;
  }
  return advice(package == nullptr ? otherwise : "reinstall " + package->label());
}

trace::Fix install_beside(Evidence& evidence, const Package& neighbour, const Strings& requirements,
                          bool with_dependencies) {
  if (neighbour.is_wheel())
    return wheel_fix(evidence, neighbour, with_dependencies ? Strings() : Strings{"--no-deps"}, requirements);
  if (neighbour.manager == Manager::conda && !neighbour.build.empty())
    return command_fix(conda_installer(evidence, neighbour) + Strings{"--freeze-installed"} + requirements);
  return advice("install " + base::join(requirements, " "));
}

std::string unmet_torch_requirement(Evidence& evidence, const Package* package) {
  for (const installs::Need& unmet : evidence.unmet_requirements(package)) {
    if (unmet.requirement.name == "torch" && unmet.installed != nullptr) return unmet.requirement.text();
  }
  return "";
}

std::optional<trace::Fix> upgrade(Evidence& evidence, const Package* package) {
  const Package* torch = evidence.torch().package;
  if (package == nullptr || package == torch || !package->is_wheel() || installs::index_of(*package) != "" ||
      installs::is_built_from_source(*package))
    return std::nullopt;
  const Strings start = installer(evidence, *package);
  if (start.empty() || base::includes(start, "--target")) return std::nullopt;
  trace::Fix fix = command_fix(start + upgrade_options(start, *package) + Strings{package->name} +
                               (torch == nullptr ? Strings() : Strings{"torch==" + torch->version}));
  fix.text += "  # if it has a later release";
  return fix;
}

std::vector<trace::Fix> fit_to_torch(Evidence& evidence, const Package* package, const std::string& file,
                                     Age age) {
  const installs::TorchBuild& torch = evidence.torch();
  if (package == nullptr || package->version.empty())
    return {advice("rebuild " + base::base_name(file) + " against " + torch.label())};
  std::vector<trace::Fix> fixes;
  for (const auto& fix : {wheel_that_fits(evidence, *package, age), conda_build_that_fits(evidence, file)}) {
    if (fix) fixes.push_back(*fix);
  }
  const bool is_a_vendors =
      torch.package != nullptr && torch.package->is_wheel() && !torch.is_from_an_index();
  fixes.push_back(advice(is_a_vendors
                             ? "build " + package->name + " from source, or get it from the maker of this " +
                                   torch.label() + "; PyPI's does not fit it"
                             : "install the " + package->name + " that was built for " + torch.label() +
                                   ", or rebuild it from source"));
  return fixes;
}

}  // namespace torchguard::diagnose
