#include "tool/process/failed_load.hpp"

#include "tool/process/scopes.hpp"

namespace torchguard::tool {

FailedLoad::FailedLoad(Process& process, const trace::Load& load)
    : FailedLoad(process, load, loader::parse_load_error(load.outcome().english_error())) {}

FailedLoad::FailedLoad(Process& process, const trace::Load& load, loader::LoadError error)
    : process(process), log(process.log), load(load), error(std::move(error)) {
  for (const trace::Planned& entry : load.open.predicted) {
    Member member{entry.name, entry.path, entry.found_by, &entry, nullptr, entry.by.value_or(-1)};
    if (entry.object != 0) {
      member.loaded = &log.object(entry.object);
      member.path = member.loaded->path;
      member.found_by = trace::Step::loaded;
    }
    members.push_back(std::move(member));
  }
  add_dependencies_of_loaded_members();
}

// A prediction stops at a library that is already loaded, so what that one needs comes from the log.
void FailedLoad::add_dependencies_of_loaded_members() {
  std::set<trace::ObjectId> seen = {0};
  for (const trace::Planned& entry : load.open.predicted) seen.insert(entry.object);
  for (size_t i = 0; i < members.size(); ++i) {
    const trace::Object* parent = members[i].loaded;
    if (parent == nullptr) continue;
    for (const trace::ObjectId id : parent->needs) {
      const trace::Object& object = log.object(id);
      if (!seen.insert(object.id).second) continue;
      members.push_back(
          {object.name, object.path, trace::Step::loaded, nullptr, &object, static_cast<int>(i)});
    }
  }
}

const Member* FailedLoad::member(const std::string& name_or_path) const {
  for (const Member& entry : members) {
    if (!name_or_path.empty() && (entry.path == name_or_path || entry.name == name_or_path)) return &entry;
  }
  return nullptr;
}

std::string FailedLoad::blamed() const {
  const Member* entry = member(error.object);
  if (entry != nullptr && !entry->path.empty()) return entry->path;
  if (error.object.empty() || error.object == "dlopen") return load.target();
  return error.object;
}

std::vector<const trace::Object*> FailedLoad::global_scope() const {
  Scopes scopes(process);
  scopes.advance_to(load.open.id);
  std::vector<const trace::Object*> scope;
  for (const loader::ObjectPtr& object : scopes.space().global_scope())
    scope.push_back(&scopes.record(object));
  return scope;
}

const Strings& FailedLoad::scope() const {
  if (scope_) return *scope_;
  Strings& paths = scope_.emplace();
  Scopes scopes(process);
  if (const loader::Prediction prediction = scopes.map(load); !prediction.empty() && prediction[0].object) {
    for (const loader::ObjectPtr& object : scopes.space().scope_of(*prediction[0].object))
      base::add_once(paths, object->path);
  }
  // Without a member's file, the log alone does not say what that member needs.
  for (const Member& entry : members) {
    if (!entry.path.empty()) base::add_once(paths, entry.path);
  }
  return paths;
}

std::vector<const Member*> FailedLoad::dependencies_of(const std::string& path) const {
  std::vector<const Member*> found;
  Strings paths = {path};
  for (size_t next = 0; next < paths.size();) {
    for (const std::string& name : loader::read_elf_info(process.library(paths[next++]).image()).needed) {
      const Member* entry = member(name);
      if (entry == nullptr || entry->path.empty() || base::includes(paths, entry->path)) continue;
      found.push_back(entry);
      paths.push_back(entry->path);
    }
  }
  return found;
}

loader::ObjectPtr FailedLoad::model_of(int index) const {
  if (index < 0) return process.model_of(load.open.caller);
  const Member& entry = members[index];
  if (entry.loaded != nullptr) return process.model_of(entry.loaded->id);
  if (const auto known = models_.find(index); known != models_.end()) return known->second;
  loader::ObjectPtr model = process.make_model(*entry.planned);
  if (entry.needed_by >= 0) model->parent = model_of(entry.needed_by);
  return models_[index] = model;
}

loader::ObjectPtr FailedLoad::requester_of(const Member& member) const { return model_of(member.needed_by); }

bool FailedLoad::is_needed_by(const Member& member, int index) const {
  if (index == member.needed_by) return true;
  return index >= 0 && !members[index].path.empty() &&
         base::includes(model_of(index)->elf.needed, member.name);
}

Strings FailedLoad::hidden_copies(const Member& member) const {
  Strings copies;
  for (int i = -1; i < static_cast<int>(members.size()); ++i) {
    if (!is_needed_by(member, i)) continue;
    for (const std::string& path : process.copies_on_path(member.name, model_of(i))) {
      if (!base::same_file(path, process.world.located(member.path))) base::add_once(copies, path);
    }
  }
  return copies;
}

std::vector<const Member*> FailedLoad::missing() const {
  std::vector<const Member*> result;
  for (const Member& entry : members) {
    if (entry.path.empty()) result.push_back(&entry);
  }
  return result;
}

std::string FailedLoad::how_it_came(const Member& member) const {
  if (member.loaded == nullptr) return "found through " + step_phrase(member.found_by);
  if (member.loaded->role == trace::Role::preload) return "loaded first, through LD_PRELOAD";
  Strings chain;
  for (const trace::Object* link : log.chain(member.loaded->needed_by)) {
    if (member.loaded->opened && !chain.empty()) break;
    chain.push_back(link->path);
    if (link->opened) break;
  }
  std::string text = "loaded first, through " + step_phrase(member.loaded->search_step());
  if (!chain.empty()) text += ", for " + chain_text(chain);
  return text;
}

std::string chain_text(const Strings& paths) {
  constexpr size_t kLongest = 5;
  Strings parts;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (i == 0 || i + 1 == paths.size()) {
      parts.push_back(shown(paths[i]));
    } else if (i < kLongest - 2 || paths.size() <= kLongest) {
      parts.push_back(base::base_name(paths[i]));
    } else if (i == kLongest - 2) {
      parts.emplace_back("...");
    }
  }
  return base::join(parts, " <- ");
}

std::string shown(const std::string& path) {
  if (!path.starts_with('/')) return path;
  std::string normal = base::normal_path(path);
  if (normal == path || !base::exists(path) || base::same_file(path, normal)) return normal;
  return path;
}

}  // namespace torchguard::tool
