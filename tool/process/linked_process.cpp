#include "tool/process/linked_process.hpp"

#include <dlfcn.h>
#include "base/paths.hpp"

namespace torchguard::diagnose {

LinkedProcess::LinkedProcess(Evidence& evidence, const trace::Load* unfinished)
    : evidence(evidence), process_(evidence) {
  note_arrivals(nullptr);
  for (const trace::Load& load : evidence.log.loads) {
    if (load.failed()) continue;
    if (&load == unfinished && evidence.log.object_at(load.target()) == nullptr) {
      process_.map(load);
    } else {
      process_.advance_to(load.open.id + 1);
    }
    note_arrivals(&load);
  }
  process_.advance_to(LoggedProcess::kEnd);
  note_arrivals(nullptr);
  loaded_ = libraries_of(process_.space().objects());
}

void LinkedProcess::note_arrivals(const trace::Load* load) {
  const loader::Namespace& space = process_.space();
  std::vector<Library*> arrivals;
  for (auto object = space.objects().rbegin(); object != space.objects().rend(); ++object) {
    const auto [entry, is_new] = known_.try_emplace(object->get());
    if (!is_new) break;
    const trace::Object& record = process_.record(*object);
    const std::string& path = (*object)->path;
    entry->second = {*object, &evidence.library(evidence.has(path) ? path : ""),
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

LinkedProcess::Libraries LinkedProcess::libraries_of(const std::vector<loader::ObjectPtr>& objects) const {
  Libraries libraries;
  for (const loader::ObjectPtr& object : objects) {
    if (const auto known = known_.find(object.get()); known != known_.end())
      libraries.push_back(&known->second);
  }
  return libraries;
}

const LinkedProcess::Library* LinkedProcess::at(const std::string& path) const {
  for (const Library* library : loaded_) {
    if (library->path() == path) return library;
  }
  const base::FileId file = base::file_id(evidence.located(path));
  for (const Library* library : loaded_) {
    if (file && base::file_id(evidence.located(library->path())) == file) return library;
  }
  return nullptr;
}

const LinkedProcess::Libraries& LinkedProcess::closure(const Library& library) {
  const auto [entry, is_new] = closures_.try_emplace(&library);
  if (is_new) entry->second = libraries_of(process_.space().closure(library.object));
  return entry->second;
}

const LinkedProcess::Library& LinkedProcess::root_of(const Library& library) const {
  const auto& groups = library.object->groups;
  const auto root = known_.find(groups.empty() ? nullptr : groups[0].lock().get());
  return root != known_.end() ? root->second : *loaded_.front();
}

LinkedProcess::Definition LinkedProcess::first_definition(const Libraries& places,
                                                          const loader::SymbolName& name) {
  for (const Library* library : places) {
    if (const Elf64_Sym* symbol = library->file->symbols().find(name)) return {library, symbol};
  }
  return {};
}

}  // namespace torchguard::diagnose
