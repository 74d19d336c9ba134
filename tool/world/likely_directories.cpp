#include "tool/world/likely_directories.hpp"

#include <chrono>
#include <set>

#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

// Collects existing directories, each once, until there are too many or the time is up.
class DirectoryCollector {
 public:
  // Each pattern is a glob that is appended to `root`.
  void add(const std::string& root, const Strings& patterns) {
    for (const std::string& pattern : patterns) {
      if (!root.starts_with('/') || found.size() >= kMost || std::chrono::steady_clock::now() > deadline_)
        return;
      for (const std::string& match : base::expand_glob(base::escape_glob(root) + pattern)) {
        const std::string normal = base::normal_path(match);
        const std::string& directory = base::same_file(match, normal) ? normal : match;
        if (base::is_directory(directory) && !installs::is_stub_path(directory + "/lib") &&
            seen_.insert(base::file_id(directory)).second) {
          found.push_back(directory);
        }
      }
    }
  }

  Strings found;

 private:
  static constexpr size_t kMost = 2000;
  std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + std::chrono::seconds(3);
  std::set<base::FileId> seen_;
};

Strings directories_in_use(const trace::Log& log) {
  Strings directories;
  for (const trace::Load& load : log.loads) {
    for (const trace::Planned& entry : load.open.predicted) {
      if (entry.path.starts_with('/')) base::add_once(directories, base::directory_name(entry.path));
    }
  }
  return directories;
}

Strings possible_sites(const World& world, const Strings& in_use) {
  Strings sites = world.import_path();
  for (const std::string& directory : in_use) base::add_once(sites, base::site_directory(directory + "/x"));
  // Some distributions split wheels between lib and lib64.
  for (const std::string& site : Strings(sites)) {
    base::add_once(sites, base::replace_all(site, "/lib64/", "/lib/"));
    base::add_once(sites, base::replace_all(site, "/lib/", "/lib64/"));
  }
  return sites;
}

// The prefixes of the environment, and the roots of toolkits that variables name.
void add_install_roots(const World& world, const trace::Log& log, DirectoryCollector& places) {
  const installs::Catalogue::Places& known = installs::catalogue().places;
  for (const std::string& root : {log.process.prefix, world.variable("CONDA_PREFIX"),
                                  world.variable("VIRTUAL_ENV"), world.interpreter().base_prefix})
    places.add(root, known.in_root);
  for (const std::string& name : known.root_variables) {
    const std::string root = world.variable(name);
    if (!root.starts_with('/')) continue;
    places.add(root, known.in_root);
    for (const std::string& above : base::ancestors(root)) places.add(above, known.beside_root);
  }
}

// A RUNPATH does not serve the dependencies of a file's dependencies, though it may hold them.
void add_run_paths_of_failed_loads(const World& world, const trace::Log& log, DirectoryCollector& places) {
  for (const trace::Load& load : log.loads) {
    if (!load.failed() || !load.target().starts_with('/')) continue;
    for (const std::string& directory : run_path_of(world, load.target())) places.add(directory, {""});
  }
}

void add_path_variables(const World& world, DirectoryCollector& places) {
  for (const std::string& directory : base::split(world.variable("PATH"), ":"))
    places.add(directory, {"/../lib", "/../lib64", "/../lib/*-linux-gnu"});
  for (const std::string& directory : base::split(world.variable("LD_LIBRARY_PATH"), ":"))
    places.add(directory, {"/lib", "/lib64", "/../lib", "/../lib64"});
  for (const std::string& name : installs::catalogue().places.path_variables) {
    for (const std::string& directory : base::split(world.variable(name), ":")) places.add(directory, {""});
  }
}

}  // namespace

Strings run_path_of(const World& world, const std::string& file) {
  const std::string path = world.located(file);
  const loader::ObjectPtr object =
      loader::make_object(path, {}, world.search().probe(path)->elf, world.platform(), world.facts().cwd);
  Strings directories;
  for (const auto* list : {&object->rpath, &object->runpath}) {
    for (const loader::Directory& directory : *list) directories.push_back(world.located(directory.path));
  }
  return directories;
}

Strings likely_directories(const World& world, const trace::Log& log) {
  const installs::Catalogue::Places& known = installs::catalogue().places;
  const Strings in_use = directories_in_use(log);
  const Strings sites = possible_sites(world, in_use);

  DirectoryCollector places;
  places.add(log.torch.directory, {"/lib"});
  for (const std::string& site : sites) {
    places.add(site, known.wheel_sets);
    places.add(site, known.in_site);
  }
  add_install_roots(world, log, places);
  for (const std::string& directory : in_use) places.add(directory, {"", "/lib", "/../lib", "/../lib64"});
  add_run_paths_of_failed_loads(world, log, places);
  add_path_variables(world, places);
  for (const std::string& directory : configured_directories()) places.add(directory, {""});
  for (const std::string& root : {log.process.home, std::string("/usr/local")})
    places.add(root, known.in_home_or_local);
  places.add("/", known.toolkits);
  return std::move(places.found);
}

Strings configured_directories(const std::string& file, int depth) {
  Strings directories;
  for (const std::string& raw : base::split(base::read_file(file, 1 << 16).value_or(""), "\n")) {
    const std::string line = base::trim(raw.substr(0, raw.find('#')));
    if (line.starts_with('/')) directories.push_back(line);
    if (!line.starts_with("include ") || depth >= 4) continue;
    for (const std::string& included :
         base::expand_glob(base::join_path(base::directory_name(file), base::trim(line.substr(8))))) {
      for (const std::string& directory : configured_directories(included, depth + 1))
        directories.push_back(directory);
    }
  }
  return directories;
}

}  // namespace torchguard::tool
