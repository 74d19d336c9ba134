// A lock leaves out what differs between two hosts that have the same packages: drivers, the parts of glibc
// and of the interpreter, what the system's own tools load from the system, and code that was compiled in the
// run.
#include "tool/logs/lock/origins.hpp"

#include "installs/catalogue.hpp"
#include "tool/logs/diff/builds.hpp"
#include "tool/logs/package_names.hpp"
#include "trace/log_files.hpp"

namespace torchguard::tool {
namespace {

const Strings kPartsOfGlibc = {"ld-linux*",  "libc",    "libm",      "libmvec", "libdl", "librt",
                               "libpthread", "libutil", "libresolv", "libanl",  "libnsl"};
const Strings kCodeCaches = {"*/torchinductor_*/*", "*/.triton/*", "*/torch_extensions/*",
                             "*/__triton_launcher*"};
const Strings kSystemPrograms = {"/usr/bin/*",     "/usr/sbin/*", "/usr/lib/*",
                                 "/usr/libexec/*", "/bin/*",      "/sbin/*"};

// Whether the library is in one of the system's directories. A subdirectory of those counts too, unless it
// was LD_LIBRARY_PATH that led there.
bool is_the_systems(const trace::Log& log, const trace::Object& object) {
  const bool was_steered = object.search_step() == trace::Step::ld_library_path;
  for (const std::string& listed : log.process.loader.default_directories + Strings{"/lib", "/usr/lib"}) {
    const std::string directory = base::normal_path(listed);
    if (base::directory_name(object.realpath) == directory) return true;
    if (!was_steered && base::is_within(base::normal_path(object.path), directory)) return true;
  }
  return false;
}

bool is_of_the_interpreter(const trace::Log& log, const trace::Object& object) {
  if (log.process.interpreter.empty()) return false;
  const bool is_standard_module = base::contains(object.path, "/python" + log.process.python) &&
                                  base::directory_name(object.path).ends_with("/lib-dynload");
  if (is_standard_module) return true;
  const std::string home = base::directory_name(base::directory_name(log.process.program));
  return base::base_name(object.path).starts_with("libpython3") && base::is_within(object.realpath, home);
}

bool is_generated_for(const trace::Log& log, const std::string& path) {
  const auto holds_it = [&](const char* variable) {
    const std::string cache = base::value_of(log.process.environment, variable);
    return !cache.empty() && base::site_directory(path).empty() &&
           base::is_within(path, base::normal_path(base::join_path(log.process.cwd, cache)));
  };
  return is_generated_code(path) || std::ranges::any_of(trace::kCodeCacheVariables, holds_it);
}

// The drivers, and the libraries that only drivers need.
std::set<trace::ObjectId> objects_of_drivers(const trace::Log& log) {
  const auto is_driver = [](const trace::Object& object) {
    return installs::family_of(object.path).kind == installs::Kind::driver;
  };
  std::set<trace::ObjectId> ids;
  for (const trace::Object* object : log.libraries()) {
    if (is_driver(*object) || ids.contains(object->needed_by)) ids.insert(object->id);
  }
  for (const trace::Object* object : log.libraries()) {
    if (ids.contains(object->id)) continue;
    for (const trace::ObjectId needed : object->needs) {
      if (ids.contains(needed) && !is_driver(log.object(needed))) ids.erase(needed);
    }
  }
  return ids;
}

// glibc loads its name services and character sets past the hooks.
bool varies_with_the_system(const trace::Log& log, const trace::Object& object) {
  const bool is_in_a_tool =
      log.process.interpreter.empty() && base::matches_any(kSystemPrograms, log.process.program);
  return is_in_a_tool || object.bypassed || base::matches_any(kPartsOfGlibc, base::library_stem(object.path));
}

// An extension module's name loses its tag, which is particular to one Python and one architecture.
std::string locked_name(const trace::Object& object) {
  std::string name = portable_name(object.name, object.path);
  if (const size_t tag = name.rfind(".cpython-"); tag != std::string::npos) {
    const std::string site = base::site_directory(object.path);
    if (!site.empty()) name = base::normal_path(object.path).substr(site.size() + 1);
    return name.substr(0, name.rfind(".cpython-")) + ".so";
  }
  if (name.starts_with("lib") && object.soname.starts_with("lib")) return object.soname;
  return name;
}

// The wheel or conda package that has the library. The system's packages are left out, since they differ
// between hosts.
std::optional<installs::PackageId> environments_package(Process& process, const trace::Object& object) {
  const installs::Package* owner =
      process.world.disk().installed.owner_of(process.world.located(object.path));
  const bool is_managed =
      owner != nullptr && (owner->is_wheel() || owner->manager == installs::Manager::conda);
  if (!is_managed && is_the_systems(process.log, object)) return std::nullopt;
  const installs::PackageId package = package_in(process, object.path);
  if (package.version.empty()) return std::nullopt;
  if (!is_managed) {
    // With no package manager to vouch for it, the log itself must list this version.
    const bool has_other_manager = owner != nullptr && owner->manager != installs::Manager::none;
    if (has_other_manager || package.version != logged_version(process.log, package.name))
      return std::nullopt;
  }
  return installs::PackageId{installs::normal_name(package.name), package.version};
}

bool is_in_listed_environment(const trace::Log& log, const std::string& path) {
  return std::ranges::any_of(log.packages, [&](const trace::Packages& listed) {
    if (listed.directory.ends_with("/conda-meta"))
      return base::is_within(path, base::directory_name(listed.directory));
    return base::is_within(path, base::normal_path(listed.directory));
  });
}

// For a file that is not on this machine: the package that the lock gives it, at the version that the log
// lists.
std::optional<LockedLibrary> library_by_lock(const trace::Log& log, const std::string& name,
                                             const Lock& known) {
  for (const LockedLibrary& locked : known) {
    if (locked.name != name) continue;
    const std::string version = logged_version(log, locked.package);
    if (!version.empty()) return LockedLibrary{name, locked.package, version};
  }
  return std::nullopt;
}

LibraryOrigin origin_of(Process& process, const trace::Object& object, const std::vector<NamedRoot>& roots,
                        const Lock& known) {
  const trace::Log& log = process.log;
  const std::string name = locked_name(object), path = base::normal_path(process.world.located(object.path));
  if (const auto package = environments_package(process, object))
    return {{name, package->name, package->version}, &object};
  if (is_the_systems(log, object)) return {{.name = name, .from = kFromSystem}, &object};
  const bool is_unknown = !base::exists(path) && is_in_listed_environment(log, path);
  if (is_unknown) {
    if (const auto library = library_by_lock(log, name, known)) return {*library, &object};
  }
  std::string directory = portable_path(base::directory_name(path), roots, log.process.arch);
  if (directory.empty()) directory = kFromElsewhere;
  return {{.name = name, .from = directory}, &object, is_unknown};
}

}  // namespace

std::vector<NamedRoot> named_roots(const trace::Log& log, const std::string& project) {
  const trace::ProcessRecord& process = log.process;
  std::vector<NamedRoot> roots;
  if (!log.torch.directory.empty())
    roots = {{log.torch.directory, "${TORCH}"}, {base::directory_name(log.torch.directory), "${SITE}"}};
  if (!process.interpreter.empty() && process.prefix != "/usr")
    roots.push_back({process.prefix, "${PREFIX}"});
  for (const std::string& name : installs::catalogue().layouts.portable_variables)
    roots.push_back({base::value_of(process.environment, name), "${env:" + name + "}"});
  roots.push_back({project, "${POLICY_DIR}"});
  roots.push_back({process.home, "~"});
  std::erase_if(roots, [](const NamedRoot& root) { return root.directory.size() <= 1; });
  std::ranges::stable_sort(roots, std::greater(),
                           [](const NamedRoot& root) { return root.directory.size(); });
  return roots;
}

bool is_generated_code(const std::string& path) { return base::matches_any(kCodeCaches, path); }

std::vector<LibraryOrigin> origins_in(Process& process, const std::string& project, const Lock& known) {
  const trace::Log& log = process.log;
  // A log of another machine has the project where its policy was.
  const bool is_elsewhere =
      base::base_name(log.policy.file) == policy::kFileName && !base::exists(log.policy.file);
  const std::string its_project = is_elsewhere ? base::directory_name(log.policy.file) : project;
  const std::vector<NamedRoot> roots = named_roots(log, its_project);
  const std::set<trace::ObjectId> of_drivers = objects_of_drivers(log);
  std::vector<LibraryOrigin> origins;
  for (const trace::Object* object : log.libraries()) {
    if (object->role == trace::Role::program || of_drivers.contains(object->id) ||
        is_of_the_interpreter(log, *object) ||
        is_generated_for(log, base::normal_path(process.world.located(object->path))))
      continue;
    LibraryOrigin origin = origin_of(process, *object, roots, known);
    if (origin.library.from != kFromSystem || !varies_with_the_system(log, *object))
      origins.push_back(std::move(origin));
  }
  return origins;
}

}  // namespace torchguard::tool
