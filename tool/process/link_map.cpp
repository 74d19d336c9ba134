#include "tool/process/link_map.hpp"

#include <dlfcn.h>

namespace torchguard::tool {
namespace {

// The root of the dlopen that first brought the object in; null for a start-up object.
const loader::Object* first_group_of(const loader::Object& object) {
  if (object.groups.empty()) return nullptr;
  return object.groups[0].lock().get();
}

}  // namespace

LinkMap::LinkMap(Process& process, const trace::Load* unfinished) : process(process), scopes_(process) {
  record_load(nullptr);
  for (const trace::Load& load : process.log.loads) {
    if (load.failed()) continue;
    if (&load == unfinished && process.log.object_at(load.target()) == nullptr) {
      scopes_.map(load);
    } else {
      scopes_.advance_to(load.open.id + 1);
    }
    record_load(&load);
  }
  scopes_.advance_to(Scopes::kEnd);
  record_load(nullptr);
  loaded_ = libraries_of(scopes_.space().objects());
}

void LinkMap::record_load(const trace::Load* load) {
  assign_scopes(add_new_libraries(load));
  if (load != nullptr && (load->open.flags & RTLD_GLOBAL) != 0) record_promotions(load);
}

// The objects that are not known yet are at the end of the namespace.
std::vector<LinkMap::LoadedLibrary*> LinkMap::add_new_libraries(const trace::Load* load) {
  const loader::Namespace& space = scopes_.space();
  std::vector<LoadedLibrary*> added;
  for (auto object = space.objects().rbegin(); object != space.objects().rend(); ++object) {
    const auto [entry, is_new] = known_.try_emplace(object->get());
    if (!is_new) break;
    const trace::Object& record = scopes_.record(*object);
    const std::string& path = (*object)->path;
    const std::string& name = record.name.empty() ? path : record.name;
    const std::string unchanged_file = process.has(path) ? path : "";
    entry->second = {*object, &process.library(unchanged_file), base::base_name(name), record.role, load};
    added.push_back(&entry->second);
  }
  return added;
}

// The libraries of one dlopen share a scope.
void LinkMap::assign_scopes(const std::vector<LoadedLibrary*>& libraries) {
  std::map<const loader::Object*, std::shared_ptr<const Libraries>> by_group;
  for (LoadedLibrary* library : libraries) {
    auto& scope = by_group[first_group_of(*library->object)];
    if (!scope) scope = std::make_shared<Libraries>(libraries_of(scopes_.space().scope_of(*library->object)));
    library->scope = scope;
  }
}

void LinkMap::record_promotions(const trace::Load* load) {
  for (const loader::ObjectPtr& object : scopes_.space().global_scope()) {
    const auto library = known_.find(object.get());
    if (library != known_.end() && !object->at_start && library->second.promotion == nullptr)
      library->second.promotion = load;
  }
}

LinkMap::Libraries LinkMap::libraries_of(const std::vector<loader::ObjectPtr>& objects) const {
  Libraries libraries;
  for (const loader::ObjectPtr& object : objects) {
    if (const auto known = known_.find(object.get()); known != known_.end())
      libraries.push_back(&known->second);
  }
  return libraries;
}

const LinkMap::LoadedLibrary* LinkMap::at(const std::string& path) const {
  for (const LoadedLibrary* library : loaded_) {
    if (library->path() == path) return library;
  }
  const base::FileId file = base::file_id(process.world.located(path));
  for (const LoadedLibrary* library : loaded_) {
    if (file && base::file_id(process.world.located(library->path())) == file) return library;
  }
  return nullptr;
}

const LinkMap::Libraries& LinkMap::closure(const LoadedLibrary& library) {
  const auto [entry, is_new] = closures_.try_emplace(&library);
  if (is_new) entry->second = libraries_of(scopes_.space().closure(library.object));
  return entry->second;
}

const LinkMap::LoadedLibrary& LinkMap::root_of(const LoadedLibrary& library) const {
  const auto root = known_.find(first_group_of(*library.object));
  if (root == known_.end()) return *loaded_.front();
  return root->second;
}

LinkMap::SymbolDefinition LinkMap::first_definition(const Libraries& places, const loader::SymbolName& name) {
  for (const LoadedLibrary* library : places) {
    if (const Elf64_Sym* symbol = library->file->symbols().find(name)) return {library, symbol};
  }
  return {};
}

}  // namespace torchguard::tool
