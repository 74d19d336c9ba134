#include "tool/process/process.hpp"

#include "base/paths.hpp"
#include "base/root.hpp"
#include "tool/world/likely_directories.hpp"
#include "installs/interpreter.hpp"
#include "trace/planned.hpp"

namespace torchguard::diagnose {

bool Evidence::is_here() {
  if (!is_here_)
    is_here_ = (log.process.arch == loader::machine_name(loader::kHostMachine) || base::is_in_root()) &&
               has(log.process.program);
  return *is_here_;
}

bool Evidence::lacks_files() {
  for (const trace::Load& load : log.loads) {
    for (const trace::Planned& entry :
         load.succeeded() ? std::vector<trace::Planned>() : load.open.predicted) {
      if (!entry.path.empty() && !base::exists(located(entry.path))) return true;
    }
  }
  const std::vector<const trace::Object*> libraries = log.libraries();
  return !is_here() || std::any_of(libraries.begin(), libraries.end(), [](const trace::Object* object) {
    return !base::exists(object->realpath);
  });
}

bool Evidence::has(const std::string& path) {
  const auto [known, fresh] = has_.try_emplace(path);
  if (!fresh || !library(path).readable()) return known->second;
  const trace::Object* object = log.object_at(path);
  std::string logged = object != nullptr ? object->build_id : "";
  for (const trace::Load& load : log.loads) {
    for (const trace::Planned& entry : load.open.predicted) {
      if (entry.path == path) logged = entry.build_id;
    }
  }
  return known->second = logged.empty() || logged == loader::read_elf_info(library(path).image()).build_id;
}

std::string Evidence::located(const std::string& path) const {
  return base::join_path(log.process.cwd, path);
}

const base::Strings& Evidence::sites() {
  if (sites_) return *sites_;
  base::Strings& sites = sites_.emplace();
  if (!is_here()) return sites;
  sites = site_directories(log);
  for (const trace::Packages& listed : log.packages) {
    if (!listed.directory.ends_with("/conda-meta")) base::add_once(sites, listed.directory);
  }
  if (!log.torch.directory.empty()) base::add_once(sites, base::directory_name(log.torch.directory));
  return sites;
}

const installs::TorchBuild& Evidence::torch() {
  if (!torch_)
    torch_ = installs::TorchBuild::at(!is_here()                    ? ""
                                      : log.torch.directory.empty() ? installs::torch_to_import("", sites())
                                                                    : log.torch.directory);
  return *torch_;
}

bool Evidence::is_torch_file(const std::string& path) {
  return base::is_within(base::normal_path(located(path)), torch().directory) ||
         base::includes(log.torch.files, base::real_path(located(path)));
}

const installs::Package* Evidence::owner(const std::string& path) {
  const bool has_changed = is_here() && library(path).readable() && !has(path);
  return is_here() && !has_changed && base::contains(path, "/") ? installs::owner_of(located(path)) : nullptr;
}

const installs::Package* Evidence::distribution(const std::string& path) {
  if (is_torch_file(path)) return torch().package;
  const installs::Package* package = owner(path);
  if (package == nullptr || package->is_wheel()) return package;
  const std::string normal = base::normal_path(located(path));
  const std::string site = base::site_directory(normal);
  return site.empty()
             ? nullptr
             : installs::Site::at(site).find(base::split(normal.substr(site.size() + 1), "/.").front());
}

std::vector<installs::Need> Evidence::unmet_requirements(const installs::Package* package) {
  if (package == nullptr) return {};
  base::Strings path = sites();
  base::add_once(path, package->home);
  return installs::unmet_requirements(*package, path, marker_facts());
}

const base::Strings& Evidence::directories() {
  if (!directories_) directories_ = is_here() ? likely_directories(log) : base::Strings();
  return *directories_;
}

base::Strings Evidence::likely_copies(const std::string& name) {
  base::Strings copies;
  for (const std::string& directory : directories()) {
    std::string path = base::join_path(directory, base::base_name(name));
    if (search().probe(path)->verdict == loader::Verdict::usable) copies.push_back(std::move(path));
  }
  return copies;
}

base::Strings Evidence::copies_on_path(const std::string& name, const loader::ObjectPtr& requester) {
  base::Strings copies;
  if (!is_here()) return copies;
  for (const loader::Candidate& candidate :
       search().find(name, *requester, [](const auto&) { return true; }).passed) {
    const auto is_same = [&](const std::string& other) { return base::same_file(other, candidate.path); };
    if (candidate.probe->verdict == loader::Verdict::usable &&
        std::none_of(copies.begin(), copies.end(), is_same)) {
      copies.push_back(candidate.path);
    }
  }
  return copies;
}

loader::ObjectPtr Evidence::model_of(trace::ObjectId id) {
  if (const auto known = models_.find(id); known != models_.end()) return known->second;
  loader::ObjectPtr parent;
  const std::vector<const trace::Object*> chain = log.chain(id);
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    const trace::Object& record = **link;
    loader::ObjectPtr& model = models_[record.id];
    if (!model) {
      model = make_model(record);
      if (!record.opened) model->parent = parent;
    }
    parent = model;
  }
  return parent ? parent : std::make_shared<loader::Object>();
}

loader::ObjectPtr Evidence::make_model(const trace::Object& record) const {
  return loader::make_object(record.path, {}, trace::elf_info_of(record), platform(), log.process.cwd);
}

loader::ObjectPtr Evidence::make_model(const trace::Planned& entry) {
  loader::ElfInfo elf = loader::read_elf_info(library(entry.path).image());
  elf.rpath = entry.rpath;
  elf.runpath = entry.runpath;
  elf.tls_size = entry.tls_size;
  elf.tls_alignment = entry.tls_alignment;
  return loader::make_object(entry.path, {}, std::move(elf), platform(), log.process.cwd);
}

loader::Platform Evidence::platform() const {
  const trace::LoaderFacts& facts = log.process.loader;
  loader::Platform platform;
  platform.default_directories = facts.default_directories;
  platform.subdirectories = facts.subdirectories;
  platform.lib_token = facts.lib;
  platform.platform_token = facts.platform;
  platform.has_tls_tunables = facts.tls_tunables;
  platform.version = log.process.glibc;
  platform.machine = log.process.arch == loader::machine_name(EM_AARCH64) ? EM_AARCH64 : EM_X86_64;
  return platform;
}

loader::Search Evidence::make_search(const std::string& library_path) {
  base::Strings entries = base::split(library_path, ":;");
  for (std::string& entry : entries) {
    if (!entry.starts_with('$')) entry = located(entry);
  }
  return {platform(), make_model(log.object(1)), base::join(entries, ":")};
}

loader::Search& Evidence::search() {
  if (!search_) search_.emplace(make_search(log.process.loader.library_path));
  return *search_;
}

std::string step_phrase(trace::Step found_by) {
  switch (found_by) {
    case trace::Step::none: return "";
    case trace::Step::startup: return "the program's start";
    case trace::Step::path: return "its path";
    case trace::Step::rpath: return "RPATH";
    case trace::Step::ld_library_path: return "LD_LIBRARY_PATH";
    case trace::Step::runpath: return "RUNPATH";
    case trace::Step::cache: return "ld.so.cache";
    case trace::Step::default_directory: return "a default directory";
    case trace::Step::policy: return "the policy";
    case trace::Step::loaded: return "an earlier load";
  }
  return "";
}

}  // namespace torchguard::diagnose
