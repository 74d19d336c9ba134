#include "tool/scan/survey.hpp"

#include <dlfcn.h>

#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kMostHelpers = 64;
constexpr size_t kMostSiblings = 400;

bool imports_from(const Reach& reach, const NativePackage& other) {
  return std::ranges::any_of(
      other.files, [&](const NativeFile* file) { return reach.imports(base::import_name(file->path)); });
}

}  // namespace

Survey::Survey(const World& world, const Inventory& inventory, PackageCode& code, Observers observers)
    : world_(world), inventory_(inventory), code_(code), observers_(std::move(observers)) {
  if (world.torch().directory.empty()) return;
  for (const std::string& pattern : installs::catalogue().scan.torch_imports) {
    for (const std::string& path :
         base::expand_glob(base::escape_glob(world.torch().directory) + "/" + pattern)) {
      const NativeFile* file = inventory.at(path);
      if (file != nullptr && file->role != FileRole::other_python) torch_imports_.push_back(file);
    }
  }
}

void Survey::run(const std::vector<const NativePackage*>& packages) {
  const auto needs_torch = [&](const NativePackage* package) {
    return comes_after_torch(*package) || (!torch_imports_.empty() && torch_imports_[0]->package == package);
  };
  if (std::ranges::any_of(packages, needs_torch)) import_torch();

  size_t done = 0;
  const auto pass = [&](const std::function<bool(const NativeFile&)>& is_chosen, bool imports) {
    for (const NativePackage* package : packages) {
      observers_.progress(done++, 3 * packages.size(), package->label());
      load_together(*package, is_chosen, imports);
    }
  };
  // A damaged file is a fault of its own, whoever else meets it.
  const auto is_left = [&](const NativeFile& file) {
    return file.role == FileRole::library && (!file.is_usable() || status_of(file) == LoadStatus::untried);
  };
  pass([](const NativeFile& file) { return file.role == FileRole::module; }, true);
  for (const auto& [id, status] : statuses_) imported_.insert(id);
  retry_alone();
  pass([&](const NativeFile& file) { return is_left(file) && !inventory_.is_linked(file); }, false);
  retry_alone();
  pass(is_left, false);
  retry_alone();
}

void Survey::retry_alone() {
  for (const NativeFile* file : std::exchange(to_retry_, {})) {
    // The same library may have failed already, under another of its names.
    if (file->role == FileRole::library && status_of(*file) == LoadStatus::fails) continue;
    load_alone(*file);
  }
}

void Survey::import_torch() {
  for (const NativeFile* file : torch_imports_) {
    before_torch_import_[file] = torch_steps_;
    torch_steps_ = load_alone(*file);
  }
}

void Survey::load_together(const NativePackage& package,
                           const std::function<bool(const NativeFile&)>& is_chosen, bool imports) {
  constexpr size_t kMostLoads = 100;  // of one process, since reading its log takes more than linear time
  std::optional<SimulatedRun> run;
  const auto finish = [&] {
    if (!run) return;
    observers_.process(*run, package, imports);
    run.reset();
    world_.files().drop_unused();
  };
  size_t loads = 0;
  for (const NativeFile* file : package.files) {
    if (tried_.contains(file) || !is_chosen(*file)) continue;
    DlopenCalls steps = steps_before(*file);
    if (!run) run.emplace(world_, steps);
    const SimulatedLoad load = open(*run, *file, flags_for(*file));
    if (load.failures.empty()) {
      record_load(*file, load);
      steps.push_back(run->steps().back());
      observers_.load(*file, load, steps);
    } else {
      to_retry_.push_back(file);
    }
    if (++loads % kMostLoads == 0) finish();
  }
  finish();
}

DlopenCalls Survey::load_alone(const NativeFile& file) {
  const auto [run, load] = attempt(file);
  record_load(file, load);
  DlopenCalls steps = run->steps();
  if (load.failures.empty()) {
    observers_.load(file, load, steps);
  } else {
    steps.push_back({file.path, flags_for(file)});
    FailedFile& failure = failures_.emplace_back(FailedFile{&file, load.failures, {&file}});
    for (const loader::Resolution& resolution : load.prediction) {
      const NativeFile* member = resolution.fresh ? inventory_.at(resolution.object->path) : nullptr;
      if (member != nullptr && member->package == file.package) base::add_once(failure.members, member);
    }
  }
  observers_.process(*run, *file.package, file.role == FileRole::module || is_torch_import(file));
  world_.files().drop_unused();
  return steps;
}

std::pair<std::unique_ptr<SimulatedRun>, SimulatedLoad> Survey::attempt(const NativeFile& file) {
  auto run = std::make_unique<SimulatedRun>(world_, steps_before(file));
  std::set<const NativeFile*> used;
  SimulatedLoad load = open_with_helpers(*run, file, flags_for(file), file, used);
  return {std::move(run), std::move(load)};
}

// cuDNN opens its parts by their bare names, long after the import, so LD_LIBRARY_PATH can supply others.
SimulatedLoad Survey::open(SimulatedRun& run, const NativeFile& file, int flags) const {
  const installs::Family& family = installs::family_of(file.path);
  const std::string name = base::base_name(file.path);
  if (family.one_install && file.is_usable() && (flags & RTLD_GLOBAL) == 0 &&
      !installs::wheel_set_of(file.path).empty()) {
    for (const loader::ObjectPtr& object : run.simulation().space().objects()) {
      if (&installs::family_of(object->path) == &family &&
          base::normal_path(object->origin) == base::directory_name(file.path) &&
          world_.search().find(name, *object).winner)
        return run.open(run.simulation().predict_open(name, object), flags);
    }
  }
  return run.open(run.simulation().predict_open(file.path), flags);
}

// For each error, the file that would end it if it were loaded first, or null.
std::vector<const NativeFile*> Survey::helpers_for(const NativeFile& file, const loader::Failures& errors) {
  std::vector<const NativeFile*> helpers;
  for (const loader::LoadError& error : errors) {
    if (helpers.size() == kMostHelpers) break;
    const NativeFile* helper = nullptr;
    if (error.kind == loader::ErrorKind::not_found) helper = helper_for_library(file, error.object);
    if (error.kind == loader::ErrorKind::undefined_symbol) helper = helper_for_symbol(file, error);
    helpers.push_back(helper);
  }
  return helpers;
}

SimulatedLoad Survey::open_with_helpers(SimulatedRun& run, const NativeFile& file, int flags,
                                        const NativeFile& goal, std::set<const NativeFile*>& used) {
  for (;;) {
    SimulatedLoad load = open(run, file, flags);
    const std::vector<const NativeFile*> helpers = helpers_for(goal, load.failures);
    // If a helper is all that stands in the way, the load fails as that helper does.
    const bool fails_as_helper = !base::includes(helpers, nullptr) && !helpers.empty() &&
                                 load.failures[0].kind == loader::ErrorKind::not_found;
    const size_t before = used.size();
    for (const NativeFile* helper : helpers) {
      if (helper == nullptr || used.size() >= kMostHelpers || !used.insert(helper).second) continue;
      SimulatedLoad ahead = open_with_helpers(run, *helper, RTLD_NOW | RTLD_GLOBAL, goal, used);
      if (ahead.failures.empty()) continue;
      if (fails_as_helper) return ahead;
      // Files that need each other, as MKL's layers do, work once all are there.
      run.open_the_rest({helper->path, RTLD_LAZY | RTLD_GLOBAL}, Checks::none);
    }
    if (used.size() == before) return load;
  }
}

void Survey::record_load(const NativeFile& file, const SimulatedLoad& load) {
  const bool works = load.failures.empty();
  tried_.insert(&file);
  for (const loader::Resolution& resolution : load.prediction) {
    if (!resolution.object) continue;
    LoadStatus& status = statuses_[resolution.object->file];
    if (works) {
      status = LoadStatus::loads;
    } else if (status == LoadStatus::untried) {
      status = LoadStatus::blocked;
    }
  }
  statuses_[file.probe->file] = works ? LoadStatus::loads : LoadStatus::fails;
}

LoadStatus Survey::status_of(const NativeFile& file) const {
  if (!file.is_usable()) return tried_.contains(&file) ? LoadStatus::fails : LoadStatus::untried;
  const auto found = statuses_.find(file.probe->file);
  return found == statuses_.end() ? LoadStatus::untried : found->second;
}

// ctypes binds at once, as `import` does. torch opens the first of its libraries with RTLD_GLOBAL.
int Survey::flags_for(const NativeFile& file) const {
  if (is_torch_import(file) && file.path.ends_with(installs::catalogue().scan.torch_imports.at(0)))
    return RTLD_NOW | RTLD_GLOBAL;
  return RTLD_NOW;
}

bool Survey::comes_after_torch(const NativePackage& package) {
  const auto [known, is_new] = after_torch_.try_emplace(&package, false);
  if (is_new && !torch_imports_.empty()) {
    known->second = std::ranges::any_of(package.files, &NativeFile::links_torch) ||
                    !installs::wheel_set_of(package.files[0]->path).empty() ||
                    requires_any(package, {"torch"});
  }
  return known->second;
}

bool Survey::requires_any(const NativePackage& package, const Strings& projects) const {
  return package.installed != nullptr && package.installed->is_wheel() &&
         installs::requires_any(*package.installed, projects, world_.marker_facts());
}

DlopenCalls Survey::steps_before(const NativeFile& file) {
  if (before_torch_import_.contains(&file)) return before_torch_import_[&file];
  const auto [known, is_new] = before_package_.try_emplace(file.package);
  if (is_new) known->second = steps_before(*file.package);
  return known->second;
}

DlopenCalls Survey::steps_before(const NativePackage& package) {
  DlopenCalls steps = comes_after_torch(package) ? torch_steps_ : DlopenCalls();
  if (!requires_any(package, installs::catalogue().scan.wheel_loaders)) return steps;
  std::set<std::string> needed;
  for (const NativeFile* file : package.files)
    needed.insert(file->probe->elf.needed.begin(), file->probe->elf.needed.end());
  for (const std::string& name : needed) {
    for (const NativeFile* copy : inventory_.answering_to(name)) {
      if (!installs::wheel_set_of(copy->path).empty()) steps.push_back({copy->path, RTLD_NOW | RTLD_GLOBAL});
    }
  }
  return steps;
}

// Whoever opens a plug-in can have loaded anything first, so any copy will do for it. A module gets a helper
// only if its package's code suggests that one is loaded.
const NativeFile* Survey::helper_for_library(const NativeFile& file, const std::string& name) {
  std::vector<const NativeFile*> copies = inventory_.answering_to(name);
  std::stable_partition(copies.begin(), copies.end(),
                        [&](const NativeFile* copy) { return copy->package == file.package; });
  if (copies.empty()) return nullptr;
  if (file.role == FileRole::library && !is_torch_import(file)) return copies[0];
  for (const NativeFile* copy : copies) {
    if (imported_.contains(copy->probe->file) && status_of(*copy) == LoadStatus::loads &&
        (copy->package == file.package || imports_from(code_.around(file), *copy->package)))
      return copy;
  }
  if (!code_.around(file).opens_libraries()) return nullptr;
  if (is_left_off_a_list(file, *copies[0])) return nullptr;
  if (!is_torch_import(file)) assumptions_.emplace(file.path, copies[0]->path);
  return copies[0];
}

// Code that names some libraries of another package opens those, and not the ones beside them.
bool Survey::is_left_off_a_list(const NativeFile& file, const NativeFile& copy) {
  const Reach& reach = code_.around(file);
  const auto is_named = [&](const NativeFile* library) {
    const std::string name = base::base_name(library->path);
    return reach.of_library(name) != Certainty::never || reach.names_for_later(name);
  };
  return copy.package != file.package && !is_named(&copy) &&
         std::ranges::any_of(copy.package->files, is_named);
}

// The files of its own package. For a module, also those of the packages that it requires and imports.
std::vector<const NativeFile*> Survey::possible_definers(const NativeFile& file) {
  std::vector<const NativeFile*> files = file.package->files;
  if (file.role != FileRole::module) return files;
  for (const auto& [label, other] : inventory_.packages()) {
    if (other.files.size() > kMostSiblings || &other == file.package || other.name == "torch") continue;
    if (requires_any(*file.package, {other.name}) && imports_from(code_.around(file), other))
      files.insert(files.end(), other.files.begin(), other.files.end());
  }
  return files;
}

const NativeFile* Survey::helper_for_symbol(const NativeFile& file, const loader::LoadError& error) {
  if (file.site.empty() || file.package->files.size() > kMostSiblings ||
      (file.role == FileRole::module && !code_.around(file).opens_libraries()))
    return nullptr;
  const loader::SymbolName symbol(error.symbol.c_str(),
                                  error.version.empty() ? nullptr : error.version.c_str());
  for (const NativeFile* sibling : possible_definers(file)) {
    const Elf64_Sym* definition = world_.files().at(sibling->path).symbols().find(symbol);
    // A file that the load asks for by name is no helper: another copy of it has won.
    if (definition != nullptr && ELF64_ST_BIND(definition->st_info) == STB_GLOBAL && sibling->is_usable() &&
        sibling->role != FileRole::other_python && !is_torch_library(sibling->path) &&
        !base::includes(world_.search().probe(error.object)->elf.needed, sibling->probe->elf.soname))
      return sibling;
  }
  return nullptr;
}

}  // namespace torchguard::tool
