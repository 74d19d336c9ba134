#include "diagnose/evidence/evidence.hpp"

#include <dlfcn.h>

#include <set>

#include "base/paths.hpp"
#include "diagnose/evidence/likely_directories.hpp"

namespace torchguard::diagnose {

bool Evidence::is_here() {
  if (!is_here_)
    is_here_ = log.process.arch == loader::machine_name(loader::kHostMachine) && has(log.process.program);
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
  if (!library(path).readable()) return false;
  const trace::Object* object = log.object_at(path);
  std::string logged = object != nullptr ? object->build_id : "";
  for (const trace::Load& load : log.loads) {
    for (const trace::Planned& entry : load.open.predicted) {
      if (entry.path == path) logged = entry.build_id;
    }
  }
  return logged.empty() || logged == loader::read_elf_info(library(path).image()).build_id;
}

const loader::LibraryFile& Evidence::library(const std::string& path) {
  auto& entry = libraries_[path];
  if (!entry) entry = std::make_unique<loader::LibraryFile>(located(path));
  return *entry;
}

ElfFile& Evidence::elf(const std::string& path) {
  auto& entry = elves_[path];
  if (!entry) entry = std::make_unique<ElfFile>(located(path));
  return *entry;
}

std::string Evidence::located(const std::string& path) const {
  return base::join_path(log.process.cwd, path);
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
      loader::ElfInfo elf;
      elf.soname = record.soname;
      elf.needed = record.needed;
      elf.rpath = record.rpath;
      elf.runpath = record.runpath;
      elf.no_default_directories = record.nodeflib;
      model = loader::make_object(record.path, {}, elf, platform(), log.process.cwd);
      if (!record.opened) model->parent = parent;
    }
    parent = model;
  }
  return parent ? parent : std::make_shared<loader::Object>();
}

loader::Platform Evidence::platform() const {
  const trace::LoaderFacts& facts = log.process.loader;
  loader::Platform platform;
  platform.default_directories = facts.default_directories;
  platform.subdirectories = facts.subdirectories;
  platform.lib_token = facts.lib;
  platform.platform_token = facts.platform;
  return platform;
}

loader::Search Evidence::make_search(const std::string& library_path) {
  base::Strings entries = base::split(library_path, ":;");
  for (std::string& entry : entries) {
    if (!entry.starts_with('$')) entry = located(entry);
  }
  return {platform(), model_of(1), base::join(entries, ":")};
}

loader::Search& Evidence::search() {
  if (!search_) search_.emplace(make_search(log.process.loader.library_path));
  return *search_;
}

std::vector<const trace::Object*> closure_in(const trace::Log& log, trace::ObjectId root) {
  std::vector<const trace::Object*> order;
  std::set<trace::ObjectId> seen = {0};
  const auto visit = [&](trace::ObjectId id) {
    if (seen.insert(log.object(id).id).second) order.push_back(&log.object(id));
  };
  visit(root);
  for (size_t next = 0; next < order.size();) {  // visits extend the list
    for (const trace::ObjectId id : order[next++]->needs) visit(id);
  }
  return order;
}

std::vector<const trace::Object*> global_scope_before(const trace::Log& log, trace::EventId load) {
  std::vector<const trace::Object*> scope;
  for (const trace::Object* object : log.libraries()) {
    // A fork child's log does not say how its inherited objects were opened.
    if (object->found_by == "startup" || object->inherited) scope.push_back(object);
  }
  for (const trace::Load& earlier : log.loads) {
    if (earlier.open.id >= load || !earlier.succeeded() || (earlier.open.flags & RTLD_GLOBAL) == 0) continue;
    for (const trace::Object* object : closure_in(log, earlier.outcome().object))
      base::add_once(scope, object);
  }
  return scope;
}

bool is_system_runtime(const std::string& path) {
  const std::string stem = base::library_stem(path);
  return stem.starts_with("ld-") || stem.starts_with("libc-2.") || stem.starts_with("libpthread") ||
         base::includes(base::Strings{"libc", "libm", "libdl", "librt", "libstdc++", "libgcc_s"}, stem);
}

std::string step_phrase(const std::string& found_by) {
  static const base::Environment phrases = {
      {"rpath", "RPATH"},       {"ld_library_path", "LD_LIBRARY_PATH"}, {"runpath", "RUNPATH"},
      {"cache", "ld.so.cache"}, {"default", "a default directory"},     {"path", "its path"},
      {"policy", "the policy"}, {"startup", "the program's start"},     {"loaded", "an earlier load"}};
  return phrases.contains(found_by) ? phrases.at(found_by) : found_by;
}

}  // namespace torchguard::diagnose
