#include "tool/world/world.hpp"

#include <sys/utsname.h>

#include "base/root.hpp"
#include "installs/versions.hpp"
#include "tool/common/environment_edit.hpp"
#include "tool/world/python.hpp"
#include "trace/log_files.hpp"
#include "trace/planned.hpp"

namespace torchguard::tool {
namespace {

// Before 2.33 the loader does not state its version, but the libc beside it does.
std::string version_of_libc(const std::string& loader_path) {
  constexpr std::string_view kLead = "release version ";
  const std::string text =
      loader::LibraryFile(base::directory_name(base::real_path(loader_path)) + "/libc.so.6")
          .constant_starting(kLead);
  const Strings numbers = base::split(text.substr(std::min(kLead.size(), text.size())), ".,\n");
  return numbers.size() < 2 ? "" : numbers[0] + "." + numbers[1];
}

loader::Platform logged_platform(const trace::ProcessRecord& facts) {
  return {.default_directories = facts.loader.default_directories,
          .subdirectories = facts.loader.subdirectories,
          .lib_token = facts.loader.lib,
          .platform_token = facts.loader.platform,
          .version = facts.glibc,
          .has_tls_tunables = facts.loader.tls_tunables,
          .machine = facts.arch == loader::machine_name(EM_AARCH64) ? unsigned{EM_AARCH64} : EM_X86_64};
}

// The values that the run saw, and for other variables those of this shell.
base::Environment variables_known_of(const trace::Log& log) {
  base::Environment values = log.policy.variables;
  if (!log.process.home.empty()) values.emplace("HOME", log.process.home);
  values.insert(log.process.environment.begin(), log.process.environment.end());
  values.insert(environment().begin(), environment().end());
  return values;
}

// The whole version is a string in the interpreter, or in its libpython.
std::string full_python_version(const World& world) {
  const std::string& series = world.facts().python;
  const std::string base_prefix = base::escape_glob(world.interpreter().base_prefix);
  if (base_prefix.empty()) return series;
  const Strings libraries = base::expand_glob(base_prefix + "/lib*/libpython" + series + "*.so.*");
  for (const std::string& file : Strings{world.facts().program} + libraries) {
    std::string version = world.disk().constant_in(file, world.files().at(file), series + ".");
    if (installs::Version::parse(version)) return version;
  }
  return series;
}

}  // namespace

std::string Disk::constant_in(const std::string& path, const loader::LibraryFile& file,
                              const std::string& start) {
  const std::lock_guard lock(mutex_);
  const auto [entry, fresh] = constants_.try_emplace({path, start});
  if (fresh) entry->second = file.constant_starting(start);
  return entry->second;
}

World::World(const trace::Log& log, std::shared_ptr<Disk> disk)
    : World({log.process, logged_platform(log.process), trace::elf_info_of(log.object(1)), false,
             std::move(disk), std::make_shared<loader::LibraryFiles>(log.process.cwd), log.torch}) {
  shared_->all_variables = std::make_shared<base::Environment>(variables_known_of(log));
  const loader::LibraryFile& program = files().at(facts().program);
  const std::string& build = shared_->program.build_id;
  shared_->is_here = platform().machine == loader::kHostMachine && program.readable() &&
                     (build.empty() || build == loader::read_elf_info(program.image()).build_id);
  for (const trace::Packages& listed : log.packages) {
    if (!listed.directory.ends_with("/conda-meta")) shared_->logged_sites.push_back(listed.directory);
  }
}

bool World::can_start(const std::string& program) {
  return !loader::read_interpreter(loader::LibraryFile(program).image()).empty();
}

World World::of_program(const std::string& path, const base::Environment& variables) {
  const loader::LibraryFile file(path);
  const std::string loader_path = loader::read_interpreter(file.image());
  loader::Platform platform = loader::probe_platform(base::MappedFile(loader_path).bytes(), file.machine());
  if (platform.version.empty()) platform.version = version_of_libc(loader_path);
  trace::ProcessRecord facts{
      .program = base::real_path(path),
      .cwd = base::current_directory(),
      .home = base::value_of(variables, "HOME"),
      .arch = loader::machine_name(platform.machine),
      .glibc = platform.version,
      .loader = trace::loader_facts(loader_path, platform, base::value_of(variables, "LD_LIBRARY_PATH")),
      .environment = variables};
  std::erase_if(facts.environment, [](const auto& entry) { return !trace::is_logged_variable(entry.first); });
  World world({facts, platform, loader::read_elf_info(file.image()), true, std::make_shared<Disk>(),
               std::make_shared<loader::LibraryFiles>()});
  world.shared_->all_variables = std::make_shared<base::Environment>(variables);
  return world;
}

World World::of_python(const std::string& path, const base::Environment& variables,
                       const std::string& first) {
  World world = of_program(path, variables);
  Shared& shared = *world.shared_;
  const installs::Interpreter interpreter = interpreter_at(path, variables);
  shared.facts.interpreter = path;
  shared.facts.python = interpreter.version;
  shared.facts.prefix = interpreter.prefix;
  shared.interpreter = interpreter;
  shared.import_path = interpreter.import_path();
  const std::string torch = installs::torch_to_import("", *shared.import_path);
  shared.torch_record.directory = torch;
  if (!first.empty()) shared.import_path->insert(shared.import_path->begin(), first);
  if (torch.empty()) return world;
  for (const std::string& file : base::expand_glob(base::escape_glob(torch) + "/lib/*.so*"))
    shared.torch_record.files.push_back(world.real_path(file));
  return world;
}

World World::with(const base::Environment& variables) const {
  Shared changed = *shared_;
  changed.facts.environment = variables;
  if (const std::string path = base::value_of(variables, "LD_LIBRARY_PATH");
      path != variable("LD_LIBRARY_PATH"))
    changed.facts.loader.library_path = path;
  changed.search.reset();
  return World(std::move(changed));
}

World World::under(const policy::Policy& policy) const {
  Shared guarded = *shared_;
  guarded.enforced = std::make_shared<policy::Policy>(policy);
  return World(std::move(guarded));
}

policy::Variables World::policy_variables(const policy::Policy& policy) const {
  const std::string named = variable("TORCHGUARD_TORCH");
  // The guard ignores a name without a lib directory. Of another machine, the log says what it took.
  const bool is_named = !named.empty() && (!is_here() || base::is_directory(located(named) + "/lib"));
  std::string torch = shared_->torch_record.directory;
  if (is_named && is_here()) torch = base::normal_path(located(named));
  return {.torch = std::move(torch),
          .prefix = facts().prefix,
          .policy_directory = policy.file.empty() ? "/" : base::directory_name(policy.file),
          .arch = facts().arch,
          .environment = shared_->all_variables.get(),
          .torch_is_a_guess = !is_named};
}

Strings World::preloads() const {
  if (!shared_->system_preloads) {
    Strings& listed = shared_->system_preloads.emplace();
    const std::string text = is_here() ? base::read_file("/etc/ld.so.preload", 1 << 16).value_or("") : "";
    for (const std::string& line : base::split(text, "\n"))
      listed = listed + base::split(line.substr(0, line.find('#')), ": \t");
    std::erase(listed, "");
  }
  return list_entries(variables(), "LD_PRELOAD") + *shared_->system_preloads;
}

loader::Search& World::search() const {
  if (shared_->search) return *shared_->search;
  Strings entries = base::split(facts().loader.library_path, ":;");
  for (std::string& entry : entries) {
    if (!entry.starts_with('$')) entry = located(entry);
  }
  const loader::ObjectPtr program =
      loader::make_object(facts().program, {}, shared_->program, platform(), facts().cwd);
  shared_->search = std::make_shared<loader::Search>(platform(), program, base::join(entries, ":"));
  return *shared_->search;
}

const installs::Interpreter& World::interpreter() const {
  if (shared_->interpreter) return *shared_->interpreter;
  if (!is_python() || !is_here()) return shared_->interpreter.emplace();
  base::Environment known = variables();
  if (!facts().home.empty()) known["HOME"] = facts().home;
  return shared_->interpreter.emplace(
      installs::inspect_interpreter(facts().interpreter, known, "python" + facts().python));
}

const Strings& World::import_path() const {
  if (shared_->import_path) return *shared_->import_path;
  return shared_->import_path.emplace(interpreter().import_path());
}

const installs::MarkerFacts& World::marker_facts() const {
  if (shared_->marker_facts) return *shared_->marker_facts;
  installs::MarkerFacts& known = shared_->marker_facts.emplace();
  known = {full_python_version(*this), facts().arch};
  if (utsname kernel{}; is_here() && !base::is_in_root() && uname(&kernel) == 0) {
    known.kernel_release = kernel.release;
    known.kernel_version = kernel.version;
  }
  return known;
}

const installs::Package* World::owner_of(const std::string& path) const {
  const installs::Package* owner = disk().installed.owner_of(path);
  if ((owner != nullptr && owner->manager != installs::Manager::none) || !base::site_directory(path).empty())
    return owner;
  const PackageByPath& checkouts = editable_checkouts();
  if (checkouts.empty()) return owner;
  for (const std::string& directory : base::ancestors(real_path(path))) {
    if (checkouts.contains(directory)) return checkouts.at(directory);
  }
  return owner;
}

const World::PackageByPath& World::editable_checkouts() const {
  if (shared_->checkouts) return *shared_->checkouts;
  PackageByPath& checkouts = shared_->checkouts.emplace();
  for (const installs::Site* site : installs()) {
    for (const installs::Package& package : site->packages()) {
      if (package.origin == installs::InstallSource::editable && !installs::source_path(package).empty())
        checkouts.emplace(real_path(installs::source_path(package)), &package);
    }
  }
  return checkouts;
}

const Strings& World::sites() const {
  if (shared_->sites) return *shared_->sites;
  Strings& sites = shared_->sites.emplace(import_path());
  if (!is_here()) return sites;
  for (const std::string& site : shared_->logged_sites) base::add_once(sites, site);
  const std::string& torch = shared_->torch_record.directory;
  if (!torch.empty()) base::add_once(sites, base::directory_name(torch));
  return sites;
}

const installs::Sites& World::installs() const {
  if (shared_->installs) return *shared_->installs;
  installs::Sites& installs = shared_->installs.emplace();
  for (const std::string& site : sites()) base::add_once(installs, &disk().installed.site(site));
  return installs;
}

std::vector<installs::Need> World::unmet_requirements(const installs::Package* package) const {
  if (package == nullptr) return {};
  installs::Sites path = installs();
  if (package->site != nullptr) base::add_once(path, package->site);
  return installs::unmet_requirements(*package, path, marker_facts());
}

const installs::TorchBuild& World::torch() const {
  if (shared_->torch) return *shared_->torch;
  std::string directory;
  if (is_here()) {
    directory = shared_->torch_record.directory;
    if (directory.empty()) directory = installs::torch_to_import("", sites());
  }
  return shared_->torch.emplace(installs::TorchBuild::at(directory, disk().installed));
}

bool World::is_torch_file(const std::string& path) const {
  return base::is_within(base::normal_path(located(path)), torch().directory) ||
         base::includes(torch_files(), real_path(located(path)));
}

}  // namespace torchguard::tool
