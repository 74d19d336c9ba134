// An incompatible package is often not the one that the environment was made with. A copy in the user's site
// directory or on PYTHONPATH shadows the environment's, or pip has put a wheel over conda's package. Then the
// fix is to get the environment's own copy back.
#include "base/files.hpp"
#include "installs/versions.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/installers.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/world/modules.hpp"

namespace torchguard::tool {
namespace {

// The copy of a file's package that a later entry of the import path has, or "".
std::string hidden_copy(const World& world, const std::string& entry, const std::string& file) {
  const std::string top =
      file.substr(entry.size(), file.find_first_of("/.", entry.size() + 1) - entry.size());
  const Strings& path = world.import_path();
  for (auto later = std::ranges::find(path, entry); later != path.end(); ++later) {
    for (const char* suffix : {"/__init__.py", ".py", ".*so"}) {
      if (!base::same_file(*later, entry) &&
          !base::expand_glob(base::escape_glob(*later + top) + suffix).empty())
        return *later + top;
    }
  }
  return "";
}

// The change of variables that takes an entry off the import path.
Fix drop_from_import_path(const Process& process, const std::string& entry) {
  const World& world = process.world;
  if (entry == world.interpreter().user_site) return fix_by(edit_of(process).set("PYTHONNOUSERSITE", "1"));
  const auto is_it = [&](const std::string& other) { return base::same_file(world.located(other), entry); };
  return fix_by(edit_of(process).take_out("PYTHONPATH", is_it));
}

// If this entry of the import path supplies some of `files` and should not, says so and offers to drop it.
// Returns whether it did.
bool add_hiding_entry(Process& process, const std::string& entry, const Strings& files, Fault& fault) {
  const World& world = process.world;
  Strings hidden;
  for (const std::string& file : files) {
    // A project's directory on the path may hold the environment too.
    const std::string site = base::site_directory(file);
    if (base::is_within(file, entry) && file != entry && (site.empty() || base::is_within(entry, site)))
      hidden.push_back(hidden_copy(world, entry, file));
  }
  const bool is_foreign = is_of_another_python(world, entry);
  if (hidden.empty() || (!is_foreign && base::includes(hidden, ""))) return false;
  const Fix fix = drop_from_import_path(process, entry);
  if (fix.empty()) return false;
  const bool is_user_site = entry == world.interpreter().user_site;
  const std::string subject = is_user_site ? "The user site, " + entry + "," : entry + ", on PYTHONPATH,";
  if (is_foreign) {
    fault.explain(subject + " has the packages of another Python.");
    fault.fixes.clear();
  } else {
    fault.explain(subject + " hides " + hidden[0] + ".");
  }
  // A package that is damaged, or whose library is only off the path, may well be the one that is wanted.
  const auto sets_variables = [](const Fix& other) { return !other.all<SetVariable>().empty(); };
  const bool may_be_wanted =
      fault.code == Code::bad_file ||
      (fault.code == Code::missing_library && std::ranges::any_of(fault.fixes, sets_variables));
  fault.fixes.insert(may_be_wanted ? fault.fixes.end() : fault.fixes.begin(), fix);
  return true;
}

void add_return_to_conda(Process& process, const installs::Package& wheel, const installs::Package& conda,
                         Fault& fault) {
  fault.explain("pip has put " + wheel.label() + " over conda's " + conda.label() + ".");
  const Fix restore = reinstall(process, &conda);
  const bool is_locked = restore.all<Install>().at(0).installer.project.has_value();
  const Fix remove =
      wheel_fix(process.world, wheel, Install::Aim::remove, {installs::releases_of(wheel.name)});
  fault.fixes.insert(fault.fixes.begin(), is_locked ? restore : remove.followed_by(restore));
}

// A wheel over conda's package matters only if another of the files is still conda's, since that one was
// built for the package that the wheel replaced.
void add_wheel_over_conda(Process& process, const Strings& files, Fault& fault) {
  const auto is_condas = [&](const std::string& file) {
    const installs::Package* owner = process.owner(file);
    return owner != nullptr && owner->manager == installs::Manager::conda;
  };
  if (std::ranges::none_of(files, is_condas)) return;
  for (const std::string& file : files) {
    const installs::Package* wheel = process.owner(file);
    if (wheel == nullptr || !wheel->is_wheel()) continue;
    if (const installs::Package* conda = process.world.disk().installed.conda_package_under(*wheel)) {
      add_return_to_conda(process, *wheel, *conda, fault);
      return;
    }
  }
}

// The copy of a package in a later entry of the import path, or null.
const installs::Package* copy_behind(const World& world, const installs::Package& package) {
  const installs::Sites& sites = world.installs();
  const auto own = std::ranges::find(sites, package.site);
  if (own == sites.end()) return nullptr;
  const installs::Package* later = installs::find_package(package.name, {own + 1, sites.end()});
  if (later == nullptr || later->version == package.version) return nullptr;
  return later;
}

// conda's package whose place a wheel has taken, or null.
const installs::Package* displaced_by(const World& world, const installs::Package& wheel) {
  if (!wheel.is_wheel() || &as_installed(world, wheel) != &wheel) return nullptr;
  return world.disk().installed.conda_package_under(wheel);
}

// The release that came with `user`, from the same installer, and that `dependency` has displaced; or null.
const installs::Package* displaced_dependency(const World& world, const installs::Package& user,
                                              const installs::Package& dependency) {
  if (const installs::Package* later = copy_behind(world, dependency);
      later != nullptr && later->site == user.site)
    return later;
  if (as_installed(world, user).manager != installs::Manager::conda) return nullptr;
  return displaced_by(world, dependency);
}

// Installs a later release of `user` beside `dependency`. That shadows the present one too, and the installer
// makes sure that the two packages agree.
Fix later_release_beside(Process& process, const installs::Package& user,
                         const installs::Package& dependency) {
  Requirements wanted = {installs::releases_of(user.name, ">" + user.version)};
  if (const installs::Package* torch = process.world.torch().package)
    wanted.push_back(installs::releases_of("torch", "==" + torch->version));
  return install_beside(process, dependency, wanted, true);
}

// Whether the code that failed may have used `dependency`.
bool is_used_at(const FailedImport& failure, const installs::Package& dependency) {
  if (failure.points_to(dependency)) return true;
  const auto is_required = [&](const installs::Package* package) {
    return installs::requires_any(*package, {dependency.name}, failure.world.marker_facts());
  };
  const std::string source = base::read_file(failure.steps[0].frame.file, 1 << 20).value_or("");
  return is_required(failure.packages[0]) ||
         std::ranges::any_of(import_names(dependency), [&](const std::string& name) {
           return base::contains(source, "from " + name) || base::contains(source, "import " + name);
         });
}

Fault shadowing_fault(const FailedImport& failure, const installs::Package& user,
                      const installs::Package& dependency, const installs::Package& own) {
  Fault fault{Code::shadowed_package, kFatal,
              dependency.label() + " hides the " + own.label() + " that " + user.label() + " came with",
              main_module_of(dependency)};
  fault.package = user.id();
  fault.add_file("failed in", failure.steps[0].frame.file);
  if (dependency.is_wheel() && own.site != nullptr && &user != failure.world.torch().package)
    fault.fixes.push_back(later_release_beside(failure.process, user, dependency));
  add_unshadowing_fix(failure.process, dependency, "", fault);
  return fault;
}

}  // namespace

void add_unshadowing_fix(Process& process, const installs::Package& package, const std::string& releases,
                         Fault& fault) {
  const World& world = process.world;
  const auto fits = [&](const installs::Package* other) {
    return other != nullptr && installs::satisfies(other->version, releases).value_or(true);
  };
  if (const installs::Package* conda = displaced_by(world, package); fits(conda)) {
    add_return_to_conda(process, package, *conda, fault);
    return;
  }
  const installs::Package* later = copy_behind(world, package);
  if (!fits(later)) return;
  for (const std::string& entry : world.import_path()) {
    if (base::same_file(entry, package.home) &&
        add_hiding_entry(process, entry, {module_in(entry, import_names(package)[0])}, fault))
      return;
  }
  if (!package.is_wheel() || package.is_from_a_directory() || &package == world.torch().package) return;
  const auto rules_it_out = [&](const installs::Need& need) {
    return need.is_met() && installs::satisfies(later->version, need.requirement.specifier) == false;
  };
  if (std::ranges::any_of(installs::needs_for(package.name, world.installs(), world.marker_facts()),
                          rules_it_out))
    return;
  Fix remove = wheel_fix(world, package, Install::Aim::remove, {installs::releases_of(package.name)});
  remove.remark = later->label() + " of " + later->home + " is then imported";
  if (!remove.all<Install>().empty() && remove.all<Install>()[0].installer.target.empty())
    fault.fixes.push_back(remove);
}

MaybeFault shadowed_dependency(const FailedImport& failure) {
  if (!failure.is_in_a_release()) return std::nullopt;
  const World& world = failure.world;
  for (const installs::Site* site : world.installs()) {
    for (const installs::Package& dependency : site->packages()) {
      // The dependency's own code may be where the failure shows.
      const auto user =
          std::ranges::find_if(failure.packages, [&](const auto* one) { return one != &dependency; });
      if (user == failure.packages.end()) continue;
      const installs::Package* own = displaced_dependency(world, **user, dependency);
      if (own == nullptr || !is_used_at(failure, dependency)) continue;
      return shadowing_fault(failure, **user, dependency, *own);
    }
  }
  return std::nullopt;
}

void add_displaced_install(Process& process, Fault& fault) {
  const World& world = process.world;
  if (!world.is_python() || !world.is_here() ||
      !(fault.is_incompatible || fault.code == Code::bad_file || fault.code == Code::missing_library))
    return;
  Strings files = Strings{fault.culprit} + fault.files;
  const auto links_torch = [&](const std::string& file) {
    return std::ranges::any_of(world.search().probe(file)->elf.needed, is_torch_library);
  };
  if (fault.is_incompatible && !world.torch().directory.empty() && std::ranges::any_of(files, links_torch))
    files = files + base::expand_glob(base::escape_glob(world.torch().directory) + "/lib/libc10.so*");
  for (const std::string& entry : world.interpreter().python_path + Strings{world.interpreter().user_site}) {
    if (!entry.empty() && add_hiding_entry(process, entry, files, fault)) return;
  }
  if (fault.is_incompatible) add_wheel_over_conda(process, files, fault);
}

}  // namespace torchguard::tool
