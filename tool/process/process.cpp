#include "tool/process/process.hpp"

#include "tool/world/likely_directories.hpp"
#include "tool/world/modules.hpp"
#include "trace/planned.hpp"

namespace torchguard::tool {

bool Process::lacks_files() {
  for (const trace::Load& load : log.loads) {
    if (load.succeeded()) continue;
    for (const trace::Planned& entry : load.open.predicted) {
      if (!entry.path.empty() && !base::exists(world.located(entry.path))) return true;
    }
  }
  const std::vector<const trace::Object*> libraries = log.libraries();
  return !world.is_here() || std::ranges::any_of(libraries, [](const trace::Object* object) {
    return !base::exists(object->realpath);
  });
}

bool Process::has(const std::string& path) {
  const auto [known, fresh] = has_.try_emplace(path);
  if (!fresh || !library(path).readable()) return known->second;
  const trace::Object* object = log.object_at(path);
  std::string logged = object != nullptr ? object->build_id : "";
  for (const trace::Load& load : log.loads) {
    for (const trace::Planned& entry : load.open.predicted) {
      if (entry.path == path) logged = entry.build_id;
    }
  }
  known->second = logged.empty() || logged == loader::read_elf_info(library(path).image()).build_id;
  return known->second;
}

const installs::Package* Process::owner(const std::string& path) {
  const bool has_changed = world.is_here() && library(path).readable() && !has(path);
  if (!world.is_here() || has_changed || !base::contains(path, "/")) return nullptr;
  const std::string file = world.located(path);
  if (!file.ends_with(".py") && !base::is_directory(file)) return world.owner_of(file);
  const installs::Package* package = package_of_path(world, file);
  if (package == nullptr) return nullptr;
  return &as_installed(world, *package);
}

const installs::Package* Process::distribution(const std::string& path) {
  if (world.is_torch_file(path)) return world.torch().package;
  const installs::Package* package = owner(path);
  if (package == nullptr || package->is_wheel()) return package;
  const std::string site = base::site_directory(base::normal_path(world.located(path)));
  if (site.empty()) return nullptr;
  return world.disk().installed.site(site).find(base::import_name(world.located(path)));
}

std::string Process::label_of(const std::string& path) {
  const installs::Package* package = distribution(path);
  if (package == nullptr || package->version.empty()) return base::base_name(path);
  return package->label();
}

const Strings& Process::directories() {
  if (!directories_) directories_ = world.is_here() ? likely_directories(world, log) : Strings();
  return *directories_;
}

Strings Process::likely_copies(const std::string& name) {
  Strings copies;
  for (const std::string& directory : directories()) {
    std::string path = base::join_path(directory, base::base_name(name));
    if (world.search().probe(path)->verdict == loader::Verdict::usable) copies.push_back(std::move(path));
  }
  return copies;
}

Strings Process::copies_on_path(const std::string& name, const loader::ObjectPtr& requester) {
  Strings copies;
  if (!world.is_here()) return copies;
  for (const loader::Candidate& candidate :
       world.search().find(name, *requester, [](const auto&) { return true; }).passed) {
    if (candidate.probe->verdict == loader::Verdict::usable) add_file_once(copies, candidate.path);
  }
  return copies;
}

loader::ObjectPtr Process::model_of(trace::ObjectId id, Models& models) const {
  if (const loader::ObjectPtr& known = models[id]) return known;
  const std::vector<const trace::Object*> chain = log.chain(id);
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    const trace::Object& record = **link;
    loader::ObjectPtr& model = models[record.id];
    if (model) continue;
    model =
        loader::make_object(record.path, {}, trace::elf_info_of(record), world.platform(), log.process.cwd);
    if (!record.opened) model->parent = models[record.needed_by];
  }
  if (!models[id]) models[id] = std::make_shared<loader::Object>();  // the log has no such object
  return models[id];
}

loader::ObjectPtr Process::make_model(const trace::Planned& entry) {
  loader::ElfInfo elf = loader::read_elf_info(library(entry.path).image());
  elf.rpath = entry.rpath;
  elf.runpath = entry.runpath;
  elf.tls_size = entry.tls_size;
  elf.tls_alignment = entry.tls_alignment;
  return loader::make_object(entry.path, {}, std::move(elf), world.platform(), log.process.cwd);
}

std::string step_phrase(trace::Step found_by) {
  constexpr std::array kPhrases = {"",
                                   "the program's start",
                                   "its path",
                                   "RPATH",
                                   "LD_LIBRARY_PATH",
                                   "RUNPATH",
                                   "ld.so.cache",
                                   "a default directory",
                                   "the policy",
                                   "an earlier load"};
  static_assert(kPhrases.size() == names_of(trace::Step()).size());
  return kPhrases.at(static_cast<size_t>(found_by));
}

void add_file_once(Strings& files, const std::string& file) {
  if (std::ranges::none_of(files, std::bind_front(base::same_file, file))) files.push_back(file);
}

bool is_the_program_itself(const trace::Object& caller) {
  return caller.role == trace::Role::program ||
         base::matches_any({"libpython*", "_ctypes*", "_cffi_backend*"}, base::base_name(caller.path));
}

}  // namespace torchguard::tool
