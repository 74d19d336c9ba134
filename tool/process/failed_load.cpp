#include "tool/process/failed_load.hpp"

#include <dlfcn.h>

#include <set>

#include "base/paths.hpp"
#include "tool/launch/demangle.hpp"
#include "tool/process/scopes.hpp"

namespace torchguard::diagnose {

FailedLoad::FailedLoad(Evidence& evidence, const trace::Load& load)
    : FailedLoad(evidence, load, loader::parse_load_error(load.outcome().english_error())) {}

FailedLoad::FailedLoad(Evidence& evidence, const trace::Load& load, loader::LoadError error)
    : evidence(evidence), log(evidence.log), load(load), error(std::move(error)) {
  std::set<trace::ObjectId> seen = {0};
  for (const trace::Planned& entry : load.open.predicted) {
    const trace::Object* loaded = entry.object != 0 ? &log.object(entry.object) : nullptr;
    members.push_back({entry.name, loaded != nullptr ? loaded->path : entry.path,
                       loaded != nullptr ? trace::Step::loaded : entry.found_by, &entry, loaded,
                       entry.by.value_or(-1)});
    seen.insert(entry.object);
  }
  // A prediction stops at what is already loaded.
  for (size_t i = 0; i < members.size(); ++i) {
    const trace::Object* parent = members[i].loaded;
    for (const trace::ObjectId id : parent != nullptr ? parent->needs : std::vector<trace::ObjectId>()) {
      const trace::Object& object = log.object(id);
      if (seen.insert(object.id).second)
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
  return error.object.empty() || error.object == "dlopen" ? load.target() : error.object;
}

std::vector<const trace::Object*> FailedLoad::global_scope() const {
  LoggedProcess process(evidence);
  process.advance_to(load.open.id);
  std::vector<const trace::Object*> scope;
  for (const loader::ObjectPtr& object : process.space().global_scope())
    scope.push_back(&process.record(object));
  return scope;
}

const base::Strings& FailedLoad::scope() const {
  if (scope_) return *scope_;
  base::Strings& paths = scope_.emplace();
  LoggedProcess process(evidence);
  if (const loader::Prediction prediction = process.map(load); !prediction.empty() && prediction[0].object) {
    for (const loader::ObjectPtr& object : process.space().scope_of(*prediction[0].object))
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
  base::Strings paths = {path};
  for (size_t next = 0; next < paths.size();) {
    for (const std::string& name : loader::read_elf_info(evidence.library(paths[next++]).image()).needed) {
      const Member* entry = member(name);
      if (entry == nullptr || entry->path.empty() || base::includes(paths, entry->path)) continue;
      found.push_back(entry);
      paths.push_back(entry->path);
    }
  }
  return found;
}

loader::ObjectPtr FailedLoad::model_of(int index) const {
  if (index < 0) return evidence.model_of(load.open.caller);
  const Member& entry = members[index];
  if (entry.loaded != nullptr) return evidence.model_of(entry.loaded->id);
  if (const auto known = models_.find(index); known != models_.end()) return known->second;
  loader::ObjectPtr model = evidence.make_model(*entry.planned);
  if (entry.needed_by >= 0) model->parent = model_of(entry.needed_by);
  return models_[index] = model;
}

loader::ObjectPtr FailedLoad::requester_of(const Member& member) const { return model_of(member.needed_by); }

base::Strings FailedLoad::hidden_copies(const Member& member) const {
  base::Strings copies;
  for (int i = -1; i < static_cast<int>(members.size()); ++i) {
    const bool is_user = i == member.needed_by || (i >= 0 && !members[i].path.empty() &&
                                                   base::includes(model_of(i)->elf.needed, member.name));
    for (const std::string& path :
         is_user ? evidence.copies_on_path(member.name, model_of(i)) : base::Strings()) {
      if (!base::same_file(path, evidence.located(member.path))) base::add_once(copies, path);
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

trace::Finding FailedLoad::finding(trace::Code code, const std::string& culprit, std::string summary,
                                   const std::string& subject) const {
  trace::Finding result;
  result.code = code;
  result.severity = trace::Severity::error;
  result.culprit = base::contains(culprit, "/") ? shown(evidence.located(culprit)) : culprit;
  result.summary = std::move(summary);
  result.event = load.open.id;
  base::Strings chain;
  const Member* start = member(subject);
  for (int i = start != nullptr ? start->needed_by : -1; i >= 0; i = members[i].needed_by)
    chain.push_back(members[i].path);
  result.files = chain;
  if (start != nullptr && !start->path.empty()) result.files.insert(result.files.begin(), start->path);
  if (start == nullptr) result.files.push_back(load.target());
  if (!chain.empty()) {
    result.details.push_back({"needed by", chain_text(chain)});
  } else if (start == nullptr && subject != load.target()) {
    result.details.push_back({"loading", shown(load.target())});
  } else if (load.open.caller != 0) {
    result.details.push_back({"opened by", shown(log.object(load.open.caller).path)});
  }
  return result;
}

void FailedLoad::add_missing_symbols(trace::Finding& finding, std::string_view similar) const {
  finding.details.push_back({"missing", short_name_beside(error.symbol, similar) +
                                            (error.version.empty() ? "" : ", version " + error.version)});
  std::vector<const loader::LibraryFile*> providers;
  for (const std::string& path : scope()) {
    if (!evidence.library(path).readable()) return;  // a count would be a guess
    providers.push_back(&evidence.library(path));
  }
  base::Strings others;
  for (const loader::Import& import : evidence.library(blamed()).imports()) {
    const loader::SymbolName name = import.key();
    const auto defines_it = [&](const loader::LibraryFile* file) { return file->defines(name); };
    if (import.weak || import.name == error.symbol ||
        std::any_of(providers.begin(), providers.end(), defines_it))
      continue;
    others.push_back(function_name(short_name(import.name)));
  }
  if (others.empty()) return;
  finding.details.push_back({"missing", base::count_of(others.size() + 1, "symbol") +
                                            " in all; the others: " + base::list_some(others)});
}

std::string FailedLoad::how_it_came(const Member& member) const {
  if (member.loaded == nullptr) return "found through " + step_phrase(member.found_by);
  if (member.loaded->role == trace::Role::preload) return "loaded first, through LD_PRELOAD";
  base::Strings chain;
  for (const trace::Object* link : log.chain(member.loaded->needed_by)) {
    if (member.loaded->opened && !chain.empty()) break;
    chain.push_back(link->path);
    if (link->opened) break;
  }
  const trace::Step step = member.loaded->search_step();
  return "loaded first, through " + step_phrase(step) + (chain.empty() ? "" : ", for " + chain_text(chain));
}

std::string chain_text(const base::Strings& paths) {
  base::Strings parts;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (i == 0 || i + 1 == paths.size()) {
      parts.push_back(shown(paths[i]));
    } else if (i <= 3) {
      parts.push_back(i < 3 || paths.size() == 5 ? base::base_name(paths[i]) : "...");
    }
  }
  return base::join(parts, " <- ");
}

std::string shown(const std::string& path) {
  if (!path.starts_with('/')) return path;
  const std::string normal = base::normal_path(path);
  return normal == path || !base::exists(path) || base::same_file(path, normal) ? normal : path;
}

}  // namespace torchguard::diagnose
