// A package's directory is not as one release installed it. Either its Python files were changed or removed,
// or an installer wrote over an earlier release that it did not know of, and left the rest of that behind.
// A leftover can be imported in place of the new file, because Python prefers a package to a compiled module,
// and a compiled module to a source file.
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/installers.hpp"
#include "tool/world/modules.hpp"

namespace torchguard::tool {
namespace {

bool is_module_file(const std::string& path) { return path.ends_with(".py") || path.ends_with(".so"); }

std::string module_stem(const std::string& path) { return path.substr(0, path.find('.', path.rfind('/'))); }

class ReleaseFiles {
 public:
  ReleaseFiles(const World& world, const installs::Package& package) : world_(world), package_(package) {
    for (installs::RecordedFile& file : installs::recorded_files(package)) {
      if (is_module_file(file.path) && base::is_within(file.path, package.home))
        files_.emplace(file.path, file);
    }
  }

  // Files that belong to no installed release, and that Python imports in place of one of this release's.
  Strings hiding() const {
    std::set<std::string> directories;
    for (const auto& [path, file] : files_) directories.insert(base::directory_name(path));
    Strings found;
    for (const std::string& directory : directories) {
      for (const std::string& name : base::list_directory(directory)) {
        const std::string path = base::join_path(directory, name);
        if (!files_.contains(path) && hides_own(path, directories) && is_orphan(path)) found.push_back(path);
      }
    }
    return found;
  }

  // Modules that only a replaced release lists.
  Strings left_over() const {
    Strings found;
    if (files_.empty()) return found;  // it has no RECORD, so any file may be its own
    for (const installs::Package* replaced : package_.site->replaced_by(package_)) {
      for (const std::string& path : installs::recorded_paths(*replaced)) {
        if (is_module_file(path) && base::is_within(path, package_.home) && !files_.contains(path) &&
            base::exists(path))
          found.push_back(path);
      }
    }
    return found;
  }

  // Python files that are gone or have another size. Libraries have checks of their own, and are often
  // stripped.
  Strings damaged() const {
    Strings found;
    for (const auto& [path, file] : files_) {
      if (path.ends_with(".py") && !file.is_intact(false)) found.push_back(path);
    }
    return found;
  }

  bool has_changed(const std::string& path) const {
    return files_.contains(path) && !files_.at(path).is_intact(true);
  }

 private:
  bool hides_own(const std::string& path, const std::set<std::string>& directories) const {
    const std::string stem = module_stem(path);
    if (!is_module_file(path)) {
      const auto next = files_.lower_bound(stem + ".");
      return path == stem && next != files_.end() && next->first.starts_with(stem + ".") &&
             !files_.contains(path + "/__init__.py") && base::exists(path + "/__init__.py");
    }
    const std::string tag = ".cpython-" + base::replace_all(world_.facts().python, ".", "") + "-";
    const bool is_tagged = path.starts_with(stem + tag);
    const bool is_compiled = is_tagged || path == stem + ".so" || path == stem + ".abi3.so";
    const bool hides_namespace = directories.contains(stem) && !base::exists(stem + "/__init__.py");
    if (hides_namespace) return is_compiled || path == stem + ".py";
    return is_compiled &&
           (files_.contains(stem + ".py") ||
            (is_tagged && (files_.contains(stem + ".abi3.so") || files_.contains(stem + ".so"))));
  }

  // One wheel may bring the compiled form of another's modules on purpose.
  bool is_orphan(const std::string& path) const {
    const installs::Package* owner = package_.site->owner_of_module(path.substr(package_.home.size() + 1));
    const auto is_anothers = [&](const installs::RecordedFile* record) {
      return record->package->name != package_.name;
    };
    return (owner == nullptr || owner->name == package_.name) &&
           std::ranges::none_of(package_.site->records_of(path), is_anothers);
  }

  const World& world_;
  const installs::Package& package_;
  std::map<std::string, installs::RecordedFile> files_;
};

// An uninstall removes what one record lists, and so nothing of the user's.
Fix remove_each_and_install(Process& process, const installs::Package& package) {
  Fix install = reinstall(process, &as_installed(process.world, package));
  if (install.all<Install>().empty() || !install.all<Install>()[0].installer.target.empty()) return install;
  std::vector<const installs::Package*> releases = package.site->replaced_by(package);
  releases.push_back(&package);
  const auto wheel = std::ranges::find_if(releases, &installs::Package::is_wheel);
  if (wheel == releases.end()) return install;
  // pip takes them one at a time, in no known order.
  const Fix remove =
      wheel_fix(process.world, **wheel, Install::Aim::remove, {installs::releases_of(package.name)});
  Fix fix;
  for (size_t i = 0; i < releases.size(); ++i) fix = fix.followed_by(remove);
  return fix.followed_by(install);
}

Fix set_aside_leftovers(const Strings& hiding, const Strings& left_over,
                        const std::vector<const installs::Package*>& replaced) {
  Fix fix;
  for (const std::string& path : hiding) fix.changes.emplace_back(SetAside{path});
  if (hiding.size() < left_over.size()) return fix;
  // With its files gone, the metadata of a replaced release would only mislead a later uninstall.
  for (const installs::Package* release : replaced) fix.changes.emplace_back(SetAside{release->metadata});
  return fix;
}

MaybeFault mixed_releases_of(Process& process, const installs::Package& package) {
  constexpr size_t kMostSetAside = 8;
  const ReleaseFiles files(process.world, package);
  const Strings hiding = files.hiding();
  const Strings left_over = files.left_over();
  if (hiding.empty() && left_over.empty()) return std::nullopt;
  const std::vector<const installs::Package*> replaced = package.site->replaced_by(package);
  const std::string other = replaced.empty() ? "another build" : replaced[0]->label();
  const Strings& examples = hiding.empty() ? left_over : hiding;
  Fault fault{Code::mixed_install, kNonFatal, package.label() + " is mixed with files of " + other,
              examples[0]};
  fault.cause = files_of(package);
  fault.package = package.id();
  fault.add("left over", base::list_some(examples, 2));
  if (!hiding.empty()) {
    fault.explain("Python imports that in place of this release's module of the same name.");
    fault.facts = when(hiding[0].ends_with(".so"), kCannotLoad);
    fault.affects = hiding;
    if (hiding.size() <= kMostSetAside && (replaced.empty() || files.damaged().empty()))
      fault.fixes.push_back(set_aside_leftovers(hiding, left_over, replaced));
  }
  if (!replaced.empty() || fault.fixes.empty())
    fault.fixes.push_back(remove_each_and_install(process, package));
  if (left_over.size() > hiding.size()) std::ranges::reverse(fault.fixes);
  return fault;
}

// conda and the system's installers rewrite files as they install them.
bool has_true_record(const World& world, const installs::Package& package) {
  return package.is_wheel() && package.origin != installs::InstallSource::editable &&
         &as_installed(world, package) == &package;
}

Fault damaged_release(Process& process, const installs::Package& package, const std::string& file,
                      size_t count) {
  const bool is_gone = !base::exists(file);
  const Code code = is_gone ? Code::missing_module : Code::overwritten_file;
  const char* problem = is_gone ? " is gone" : " has changed since it was installed";
  Fault fault{code, kFatal, file.substr(package.home.size() + 1) + " of " + package.label() + problem, file};
  fault.cause = files_of(package);
  fault.package = package.id();
  if (count > 1) fault.explain(base::count_of(count, "Python file") + " of it are gone or changed.");
  fault.fixes.push_back(reinstall(process, &as_installed(process.world, package)));
  if (!is_gone) fault.fixes[0].remark = "this undoes any change of your own there";
  return fault;
}

// The packages that were installed over another release, or that have a compiled module beside its source.
std::vector<const installs::Package*> possibly_mixed_packages(Process& process, const Inventory& inventory) {
  std::vector<const installs::Package*> suspects;
  for (const installs::Site* site : process.world.installs()) {
    for (const installs::Package& package : site->packages()) {
      if (!site->replaced_by(package).empty() && inventory.is_chosen(package.name))
        base::add_once(suspects, installs::find_package(package.name, process.world.installs()));
    }
  }
  for (const NativePackage* package : inventory.chosen()) {
    for (const NativeFile* file : package->files) {
      if (file->role != FileRole::module || !base::exists(module_stem(file->path) + ".py")) continue;
      const installs::Package* owner = package_of_path(process.world, module_stem(file->path) + ".py");
      if (owner != nullptr) base::add_once(suspects, owner);
    }
  }
  return suspects;
}

}  // namespace

Faults mixed_releases(Process& process, const Inventory& inventory) {
  Faults faults;
  for (const installs::Package* package : possibly_mixed_packages(process, inventory)) {
    if (MaybeFault fault = mixed_releases_of(process, *package)) faults.push_back(std::move(*fault));
  }
  return faults;
}

MaybeFault mixed_release_in_import(const FailedImport& failure) {
  if (!failure.is_in_a_release()) return std::nullopt;
  MaybeFault fault = mixed_releases_of(failure.process, *failure.packages[0]);
  if (fault) fault->facts = kFatal;
  return fault;
}

// A module that a package's RECORD lists is gone. That is a fault no matter who imports it.
MaybeFault lost_module(const FailedImport& failure) {
  if (failure.missing_module.empty()) return std::nullopt;
  const std::string relative = base::replace_all(failure.missing_module, ".", "/");
  for (const installs::Site* site : failure.world.installs()) {
    for (const std::string& file : {relative + "/__init__.py", relative + ".py"}) {
      const installs::Package* owner = site->owner_of_module(file);
      if (owner == nullptr) continue;
      const std::string path = base::join_path(owner->home, file);
      if (base::exists(path)) continue;
      if (const Strings damaged = ReleaseFiles(failure.world, *owner).damaged();
          base::includes(damaged, path))
        return damaged_release(failure.process, *owner, path, damaged.size());
    }
  }
  return std::nullopt;
}

// People patch installed files, so a change counts only in a package whose import failed.
MaybeFault changed_module(const FailedImport& failure) {
  if (!failure.is_in_a_release()) return std::nullopt;
  const installs::Package& package = *failure.packages[0];
  if (!has_true_record(failure.world, package)) return std::nullopt;
  const ReleaseFiles files(failure.world, package);
  const Strings damaged = files.damaged();
  for (const FailedImport::PackageFrame& step : failure.steps) {
    const std::string path = failure.world.real_path(base::directory_name(step.frame.file)) + "/" +
                             base::base_name(step.frame.file);
    if (files.has_changed(path)) return damaged_release(failure.process, package, path, damaged.size());
  }
  if (damaged.empty()) return std::nullopt;
  const auto named = std::ranges::find_if(damaged, std::bind_front(base::contains, failure.messages));
  if (named != damaged.end()) return damaged_release(failure.process, package, *named, damaged.size());
  Fault fault = damaged_release(failure.process, package, damaged[0], damaged.size());
  fault.facts = kSuspected;
  return fault;
}

}  // namespace torchguard::tool
