#include "tool/process/link_map.hpp"

#include <dlfcn.h>

namespace torchguard::tool {

LinkMap::LinkMap(Process& process, const trace::Load* unfinished) : process(process), scopes_(process) {
  note_arrivals(nullptr);
  for (const trace::Load& load : process.log.loads) {
    if (load.failed()) continue;
    if (&load == unfinished && process.log.object_at(load.target()) == nullptr) {
      scopes_.map(load);
    } else {
      scopes_.advance_to(load.open.id + 1);
    }
    note_arrivals(&load);
  }
  scopes_.advance_to(Scopes::kEnd);
  note_arrivals(nullptr);
  loaded_ = libraries_of(scopes_.space().objects());
}

void LinkMap::note_arrivals(const trace::Load* load) {
  const loader::Namespace& space = scopes_.space();
  std::vector<Library*> arrivals;
  for (auto object = space.objects().rbegin(); object != space.objects().rend(); ++object) {
    const auto [entry, is_new] = known_.try_emplace(object->get());
    if (!is_new) break;
    const trace::Object& record = scopes_.record(*object);
    const std::string& path = (*object)->path;
    entry->second = {*object, &process.library(process.has(path) ? path : ""),
                     base::base_name(record.name.empty() ? path : record.name), record.role, load};
    arrivals.push_back(&entry->second);
  }
  std::map<const loader::Object*, std::shared_ptr<const Libraries>> scopes;  // by group
  for (Library* library : arrivals) {
    const auto& groups = library->object->groups;
    auto& scope = scopes[groups.empty() ? nullptr : groups[0].lock().get()];
    if (!scope) scope = std::make_shared<Libraries>(libraries_of(space.scope_of(*library->object)));
    library->scope = scope;
  }
  if (load == nullptr || (load->open.flags & RTLD_GLOBAL) == 0) return;
  for (const loader::ObjectPtr& object : space.global_scope()) {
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

const LinkMap::Library* LinkMap::at(const std::string& path) const {
  for (const Library* library : loaded_) {
    if (library->path() == path) return library;
  }
  const base::FileId file = base::file_id(process.world.located(path));
  for (const Library* library : loaded_) {
    if (file && base::file_id(process.world.located(library->path())) == file) return library;
  }
  return nullptr;
}

const LinkMap::Libraries& LinkMap::closure(const Library& library) {
  const auto [entry, is_new] = closures_.try_emplace(&library);
  if (is_new) entry->second = libraries_of(scopes_.space().closure(library.object));
  return entry->second;
}

const LinkMap::Library& LinkMap::root_of(const Library& library) const {
  const auto& groups = library.object->groups;
  const auto root = known_.find(groups.empty() ? nullptr : groups[0].lock().get());
  return root != known_.end() ? root->second : *loaded_.front();
}

LinkMap::Definition LinkMap::first_definition(const Libraries& places, const loader::SymbolName& name) {
  for (const Library* library : places) {
    if (const Elf64_Sym* symbol = library->file->symbols().find(name)) return {library, symbol};
  }
  return {};
}

}  // namespace torchguard::tool
