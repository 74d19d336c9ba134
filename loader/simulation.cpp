#include "loader/simulation.hpp"

#include <dlfcn.h>

#include <cerrno>
#include <cstring>
#include <unordered_set>

namespace torchguard::loader {
namespace {

LoadError failure_of(ErrorKind kind, const std::string& object) {
  LoadError error;
  error.kind = kind;
  error.object = object;
  return error;
}

LoadError version_failure(const std::string& provider, const std::string& version, const std::string& user) {
  LoadError error = failure_of(ErrorKind::missing_version, provider);
  error.version = version;
  error.required_by = user;
  return error;
}

// Visits each symbol that a relocation of the file looks up, defined there or not, until `test` passes.
template <class Test>
bool any_reference(const LibraryFile& file, bool with_calls, const Test& test) {
  const Relocations relocations(file.image());
  for (size_t i = 0; i < (with_calls ? relocations.size() : relocations.data.size()); ++i) {
    const size_t index = ELF64_R_SYM(relocations[i].r_info);
    const Elf64_Sym* symbol = file.symbols().at(index);
    if (symbol != nullptr && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL && test(*symbol, index)) return true;
  }
  return false;
}

}  // namespace

Prediction Simulation::predict_start(const std::string& loader_path, base::Strings preloads,
                                     const Pins& pins) const {
  const ObjectPtr& program = search_.executable();
  std::erase_if(preloads, [&](const std::string& name) {
    return name.empty() ||
           !search_.find(expand_tokens(name, program->origin, search_.platform()), *program).winner;
  });
  // The loader is there before anything asks for it.
  Namespace early;
  const Prediction of_loader = predict(search_, early, loader_path, program);
  commit(of_loader, early);
  Prediction prediction = predict_startup(search_, early, preloads, pins);
  for (Resolution& resolution : prediction) {
    if (!resolution.object || resolution.object != of_loader.front().object) continue;
    resolution.fresh = true;
    resolution.search = of_loader.front().search;
    break;
  }
  prediction.insert(prediction.begin(),
                    {program->path,
                     program,
                     program,
                     true,
                     {Candidate{program->path, {}, std::make_shared<Probe>(Probe{Verdict::usable})}}});
  return prediction;
}

Simulation::Load Simulation::start(Prediction prediction, Checks checks) {
  Load load{std::move(prediction), {}};
  commit(load.prediction, space_);
  search_.executable()->at_start = false;  // an earlier process may have had the same search
  for (const ObjectPtr& object : space_.objects()) {
    space_.started_with(object);
    states_[object.get()] = {.stays = true, .lazy = true};
  }
  tls_ = TlsArea(tls_.limits(), space_.objects());
  load.failures = mapping_failures(load.prediction, true);
  if (load.failures.empty() && checks == Checks::all)
    load.failures = linking_failures(load.prediction, space_.global_scope(), true);
  for (LoadError& failure : load.failures) failure.ends_process = true;
  return load;
}

Prediction Simulation::predict_open(const std::string& name, const ObjectPtr& caller,
                                    const Pins& pins) const {
  return predict(search_, space_, name, caller ? caller : search_.executable(), pins);
}

Simulation::Load Simulation::open(Prediction prediction, int flags, Checks checks) {
  Load load{std::move(prediction), {}};
  load.failures = mapping_failures(load.prediction, false);
  if (load.failures.empty()) relocate(load, flags, checks);
  return load;
}

Simulation::Load Simulation::open_the_rest(Prediction prediction, int flags, Checks checks) {
  std::erase_if(prediction, [](const Resolution& resolution) { return !resolution.object; });
  Load load{std::move(prediction), {}};
  relocate(load, flags, checks);
  return load;
}

void Simulation::relocate(Load& load, int flags, Checks checks) {
  const std::vector<ObjectPtr> mapped = relocation_order(load.prediction);
  const bool lazy = (flags & RTLD_NOW) == 0;
  commit(load.prediction, space_);
  for (const ObjectPtr& object : mapped) Namespace::came_with(object, load.root(), flags);
  const auto scope = std::make_shared<const std::vector<ObjectPtr>>(space_.scope_of(*load.root()));
  if (checks == Checks::all) load.failures = linking_failures(load.prediction, *scope, lazy);
  if (load.failures.empty()) {
    load.tls_claims = tls_claims(load.prediction, space_, files_);
    for (const TlsClaim& claim : load.tls_claims) {
      if (!tls_.grant(claim) && checks != Checks::none)
        load.failures.push_back(failure_of(ErrorKind::static_tls, claim.owner->path));
    }
  }
  if (!load.failures.empty()) return unload(mapped);

  for (const ObjectPtr& object : mapped) states_[object.get()] = {0, object->elf.stays_loaded, lazy, scope};
  State& state = states_[load.root().get()];
  ++state.opens;
  state.stays = state.stays || (flags & RTLD_NODELETE) != 0;
  space_.opened(load.root(), flags);
}

// An object stays while one that stays needs it, or has bound a symbol to it.
void Simulation::close(const ObjectPtr& root) {
  const auto closed = states_.find(root.get());
  if (closed == states_.end() || closed->second.opens == 0 || --closed->second.opens > 0) return;
  std::unordered_set<ObjectPtr> kept;
  const auto keep = [&](const ObjectPtr& object) {
    if (kept.contains(object)) return;
    for (const ObjectPtr& member : space_.closure(object)) kept.insert(member);
  };
  for (const ObjectPtr& object : space_.objects()) {
    if (const State& state = states_[object.get()]; state.stays || state.opens > 0) keep(object);
  }
  std::vector<ObjectPtr> going = space_.objects();
  const auto is_kept = [&](const ObjectPtr& object) { return kept.contains(object); };
  while (std::erase_if(going, is_kept) > 0) {
    for (const ObjectPtr& object : going) {
      const auto uses_it = [&](const ObjectPtr& user) { return is_bound_to(*user, object); };
      if (std::any_of(kept.begin(), kept.end(), uses_it) || owns_unique_symbol(object)) keep(object);
    }
  }
  unload(going);
}

void Simulation::unload(const std::vector<ObjectPtr>& objects) {
  tls_.release(objects);
  for (const ObjectPtr& object : objects) {
    space_.remove(object);
    states_.erase(object.get());
  }
}

// A lazy call binds only when it is first made, which files cannot tell.
bool Simulation::is_bound_to(const Object& user, const ObjectPtr& definer) {
  const State& state = states_[&user];
  if (!state.scope || !base::includes(*state.scope, definer)) return false;
  const LibraryFile& file = files_.at(user.path);
  const LibraryFile& wanted = files_.at(definer->path);
  return any_reference(file, !state.lazy || file.binds_now(), [&](const Elf64_Sym& symbol, size_t index) {
    const SymbolName name(file.symbols().string(symbol.st_name), file.symbols().version_of(index));
    const auto defines = [&](const ObjectPtr& object) { return files_.at(object->path).defines(name); };
    return wanted.defines(name) &&
           *std::find_if(state.scope->begin(), state.scope->end(), defines) == definer;
  });
}

// The first definition of a unique symbol to be bound serves the whole process, so its owner never goes.
bool Simulation::owns_unique_symbol(const ObjectPtr& object) {
  const LibraryFile& file = files_.at(object->path);
  return any_reference(file, false, [&](const Elf64_Sym& symbol, size_t) {
    if (ELF64_ST_BIND(symbol.st_info) != STB_GNU_UNIQUE) return false;
    const SymbolName name(file.symbols().string(symbol.st_name));
    const auto defines = [&](const ObjectPtr& other) {
      return other == object || files_.at(other->path).defines(name);
    };
    return *std::find_if(space_.objects().begin(), space_.objects().end(), defines) == object;
  });
}

Failures Simulation::mapping_failures(const Prediction& prediction, bool at_start) const {
  const bool refuses_executable_stack =
      !at_start && strverscmp(search_.platform().version.c_str(), "2.41") >= 0 &&
      std::none_of(space_.objects().begin(), space_.objects().end(),
                   [](const ObjectPtr& object) { return object->elf.executable_stack; });
  Failures failures;
  for (const Resolution& resolution : prediction) {
    const Candidate* last = resolution.search.last();
    if (last != nullptr && last->verdict() != Verdict::usable) {
      failures.push_back(failure_of(ErrorKind::bad_file, last->path));
      failures.back().ends_process = last->verdict() == Verdict::truncated;
    } else if (!resolution.object) {
      failures.push_back(failure_of(ErrorKind::not_found, resolution.name));
      failures.back().code = ENOENT;
    } else if (resolution.fresh && resolution.object->elf.executable_stack && refuses_executable_stack) {
      failures.push_back(failure_of(ErrorKind::exec_stack, resolution.object->path));
    }
  }
  return failures;
}

Failures Simulation::linking_failures(const Prediction& prediction, const std::vector<ObjectPtr>& scope,
                                      bool lazy) {
  Failures failures;
  for (const Resolution& resolution : prediction) {
    if (!resolution.fresh) continue;
    const Object& user = *resolution.object;
    for (const std::string& name : user.elf.needed) {
      const ObjectPtr dependency = space_.find(name);
      if (!dependency) continue;
      for (const std::string& version :
           files_.at(user.path).missing_versions(name, files_.at(dependency->path)))
        failures.push_back(version_failure(dependency->path, version, user.path));
    }
  }
  if (!failures.empty()) return failures;
  for (const ObjectPtr& user : relocation_order(prediction)) {
    for (LoadError& failure : unresolved(*user, scope, lazy ? Imports::data : Imports::all))
      failures.push_back(std::move(failure));
  }
  return failures;
}

Failures Simulation::unresolved(const Object& user, const std::vector<ObjectPtr>& scope, Imports which) {
  const LibraryFile& file = files_.at(user.path);
  std::vector<const LibraryFile*> providers(scope.size());
  std::transform(scope.begin(), scope.end(), providers.begin(),
                 [&](const ObjectPtr& object) { return &files_.at(object->path); });
  // Up to glibc 2.40, an assertion fails if the library that a version is asked of has no version table.
  std::map<const char*, const LibraryFile*> unversioned;
  file.symbols().for_each_version_need([&](const VersionNeed& need) {
    const ObjectPtr asked = space_.find(need.file);
    if (asked && files_.at(asked->path).image().value(DT_VERSYM) == 0 &&
        strverscmp(search_.platform().version.c_str(), "2.41") < 0)
      unversioned[need.version] = &files_.at(asked->path);
  });

  Failures failures;
  for (const Import& import : file.imports()) {
    if (import.weak || which == (import.lazy ? Imports::data : Imports::calls)) continue;
    const SymbolName name = import.key();
    const auto found = std::find_if(providers.begin(), providers.end(),
                                    [&](const LibraryFile* other) { return other->defines(name); });
    if (found == providers.end()) {
      LoadError& failure = failures.emplace_back(failure_of(ErrorKind::undefined_symbol, user.path));
      failure.symbol = import.name;
      failure.version = import.version != nullptr ? import.version : "";
    } else if (unversioned.contains(import.version) && unversioned[import.version] == *found) {
      failures.push_back(version_failure(scope[found - providers.begin()]->path, import.version, user.path));
      failures.back().ends_process = true;
    }
  }
  return failures;
}

Failures Simulation::failing_calls(const ObjectPtr& user) {
  if (!states_[user.get()].lazy) return {};
  Failures failures = unresolved(*user, space_.scope_of(*user), Imports::calls);
  for (LoadError& failure : failures) failure.ends_process = true;
  return failures;
}

Failures Simulation::reliance_on_others(const std::vector<ObjectPtr>& users) {
  std::vector<ObjectPtr> scope;
  for (const ObjectPtr& user : users) {
    for (const ObjectPtr& member : space_.closure(user)) base::add_once(scope, member);
  }
  Failures failures;
  for (const ObjectPtr& user : users) {
    for (LoadError& failure : unresolved(*user, scope, Imports::data)) failures.push_back(std::move(failure));
  }
  return failures;
}

ObjectPtr Simulation::provider(const Object& user, const SymbolName& name) {
  return space_.first_in_scope(
      user, [&](const ObjectPtr& object) { return files_.at(object->path).defines(name); });
}

}  // namespace torchguard::loader
