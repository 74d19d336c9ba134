#include "shim/observe/loaded_objects.hpp"

#include <sys/auxv.h>

#include <cstring>

#include "base/paths.hpp"
#include "shim/observe/mappings.hpp"
#include "shim/report/repeats.hpp"
#include "shim/runtime/startup.hpp"
#include "trace/planned.hpp"

namespace torchguard::shim {
namespace {

// Its constants and initial data. .rodata is in the last read-only segment.
std::string data_of(const loader::Image& image) {
  std::string_view constants;
  std::string_view variables;
  for (const Elf64_Phdr& segment : image.segments()) {
    if (segment.p_type != PT_LOAD || !variables.empty()) continue;
    ((segment.p_flags & PF_W) != 0 ? variables : constants) = image.bytes(segment.p_vaddr, segment.p_filesz);
  }
  return std::string(constants).append(variables);
}

bool is_unchanged(const Mapped& mapped, const link_map& map) {
  // Objects that come and go behind our back, such as iconv modules, can be alike in all but name.
  return mapped.map == &map && mapped.dynamic == map.l_ld && mapped.bias == map.l_addr &&
         (mapped.predicted || !mapped.record.bypassed || mapped.record.path == map.l_name);
}

trace::Role role_of(const link_map& map, bool is_program, bool is_vdso) {
  if (is_program) return trace::Role::program;
  if (is_vdso) return trace::Role::vdso;
  if (&map == own_link_map()) return trace::Role::guard;
  return trace::Role::none;
}

// The working directory in which the loader opened a relative path; "" for an absolute one.
std::string working_directory_for(const std::string& path, const Mapped& mapped, const Settings& settings) {
  if (path.starts_with('/')) return "";
  if (mapped.startup) return settings.directory;
  return base::current_directory();
}

// What the prediction read of the file that it expected, or null.
const loader::Probe* probe_of(const loader::Resolution* resolution) {
  if (resolution == nullptr || !resolution->search.winner) return nullptr;
  return resolution->search.winner->probe.get();
}

}  // namespace

// The objects that one sync finds. An object's dependencies are never in a later batch.
struct LoadedObjects::Batch {
  struct Predicted {
    const Expectation* expectation;
    const loader::Resolution* resolution;
  };

  const std::vector<Expectation>& expectations;
  std::vector<Mapped*>& added;
  std::unordered_map<std::string, Predicted> predicted{};  // by path
  std::unordered_map<std::string, Mapped*> wanted{};       // the first object to need each name
  std::unordered_map<std::string, std::string> real_directories{};
  Mappings mappings{};

  void index_predictions() {
    for (const Expectation& expectation : expectations) {
      for (const loader::Resolution& resolution : *expectation.prediction) {
        if (resolution.fresh) predicted.insert({resolution.object->path, {&expectation, &resolution}});
      }
    }
  }
};

LoadedObjects::LoadedObjects(const Settings& settings)
    : settings_(settings), invocation_(read_invocation(settings)) {
  hide(settings.handover.stubs);
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (map->l_addr != _r_debug.r_ldbase || map == _r_debug.r_map) continue;
    platform_ = loader::probe_platform(data_of(image_of(*map)));
    loader_path_ = map->l_name;
    break;
  }
}

template <class Visit>
bool LoadedObjects::for_each_link(const Visit& visit) const {
  struct ExtendedDebug {
    r_debug base;
    const ExtendedDebug* next;
  };
  std::vector<const link_map*> others;
  const auto* first = reinterpret_cast<const ExtendedDebug*>(&debug_state());
  if (first->base.r_state != r_debug::RT_CONSISTENT && !all_.empty()) return false;
  for (auto* state = first->base.r_version >= 2 ? first->next : nullptr; state != nullptr;
       state = state->next) {
    if (state->base.r_state != r_debug::RT_CONSISTENT) return false;
    if (state->base.r_map != nullptr) others.push_back(state->base.r_map);
  }
  for (const void* anchor : anchors_) {
    const auto* head = static_cast<const link_map*>(anchor);
    while (head->l_prev != nullptr) head = head->l_prev;
    if (head != first->base.r_map) base::add_once(others, head);
  }
  for (const link_map* map = first->base.r_map; map != nullptr; map = map->l_next) visit(*map);
  for (const link_map* head : others) {
    for (const link_map* map = head; map != nullptr; map = map->l_next) visit(*map);
  }
  return true;
}

bool LoadedObjects::sync(const std::vector<Expectation>& expectations, Changes& changes) {
  // Both lists are cold by now, and walking them would miss the cache once for each link in turn.
  for (const Extent& extent : by_end_) {
    __builtin_prefetch(extent.map);
    __builtin_prefetch(extent.mapped);
  }

  // Nearly always the link map is our list, or our list with more at its end.
  std::vector<const link_map*> rest;
  auto known = all_.begin();
  const bool consistent = for_each_link([&](const link_map& map) {
    if (rest.empty() && known != all_.end() && is_unchanged(*known, map)) {
      ++known;
    } else {
      rest.push_back(&map);
    }
  });
  if (!consistent || (rest.empty() && known == all_.end())) return consistent;

  const std::set<const link_map*> present(rest.begin(), known == all_.end() ? rest.begin() : rest.end());
  std::list<Mapped> survivors;
  while (known != all_.end()) {
    const auto current = known++;
    if (present.contains(current->map) && is_unchanged(*current, *current->map)) {
      survivors.splice(survivors.end(), all_, current);
      continue;
    }
    if (current->object) changes.removed.push_back(current->id());
    forget(*current);
    all_.erase(current);
  }

  Batch batch{expectations, changes.added};
  constexpr size_t kWorthReadingMappings = 24;
  if (rest.size() >= kWorthReadingMappings && rest.size() * 8 >= all_.size()) batch.mappings.read();
  batch.index_predictions();
  for (const link_map* map : rest) {
    const auto survivor =
        std::find_if(survivors.begin(), survivors.end(), [&](const Mapped& m) { return m.map == map; });
    if (survivor != survivors.end()) {
      all_.splice(all_.end(), survivors, survivor);
    } else {
      adopt(*map, batch);
    }
  }
  finish_batch(batch);
  return true;
}

// Sets the real path and size.
base::FileId LoadedObjects::locate(const std::string& path, const loader::Probe* probe, Mapped& mapped,
                                   Batch& batch) {
  constexpr size_t kMostKnownLinks = 4096;
  trace::Object& record = mapped.record;
  // The kernel's path can be that of a lower layer, so it is used only for the file's name.
  if (const std::string_view by_kernel = batch.mappings.path_at(mapped.begin);
      probe != nullptr && !by_kernel.empty()) {
    const auto [directory, fresh] = batch.real_directories.try_emplace(base::directory_name(path));
    if (fresh) directory->second = base::real_path(directory->first, &known_links_);
    if (base::directory_name(by_kernel) == directory->second) {
      record.realpath = by_kernel;
      record.size = static_cast<int64_t>(probe->size);
      return probe->file;
    }
  }
  // A link may have changed since an earlier load, which shows as another file than the one that was read.
  if (probe == nullptr ? !mapped.startup : known_links_.size() > kMostKnownLinks) known_links_.clear();
  record.realpath =
      base::join_path(base::real_path(base::directory_name(path), &known_links_), base::base_name(path));
  auto status = base::link_status(record.realpath);
  if (status && S_ISLNK(status->st_mode)) {
    record.realpath = base::real_path(record.realpath, &known_links_);
    status = base::status(record.realpath);
  }
  if (probe != nullptr && (!status || base::FileId::of(*status) != probe->file))
    return locate(path, nullptr, mapped, batch);
  record.size = status ? status->st_size : 0;
  return status ? base::FileId::of(*status) : base::FileId();
}

void LoadedObjects::adopt(const link_map& map, Batch& batch) {
  const bool is_program = all_.empty();
  Mapped& mapped = all_.emplace_back();
  mapped.map = &map;
  mapped.dynamic = map.l_ld;
  mapped.bias = map.l_addr;
  mapped.startup = all_.size() <= startup().object_count;
  mapped.image = image_of(map);
  Lmid_t space_id = 0;
  if (!mapped.startup) dlinfo(const_cast<link_map*>(&map), RTLD_DI_LMID, &space_id);
  const std::string path = is_program ? invocation_.program : map.l_name;
  const bool is_proxy =
      space_id != 0 && map.l_addr == _r_debug.r_ldbase;  // ld.so is shared by all namespaces
  if (!is_program && (hidden_.contains(path) || is_proxy || mapped.image.segments().empty())) return;

  mapped.symbols = loader::SymbolTable(mapped.image);
  loader::ElfInfo elf = loader::read_elf_info(mapped.image);
  const Elf64_Phdr* first_segment = mapped.image.segment(PT_LOAD);
  mapped.begin = map.l_addr + (first_segment != nullptr ? first_segment->p_vaddr : 0);
  mapped.end = map.l_addr + elf.memory_extent;
  if (elf.tls_size > 0) dlinfo(const_cast<link_map*>(&map), RTLD_DI_TLS_MODID, &mapped.tls_module);

  trace::Object& record = mapped.record;
  const bool is_vdso = mapped.begin == getauxval(AT_SYSINFO_EHDR);
  const std::string cwd = working_directory_for(path, mapped, settings_);
  record.role = role_of(map, is_program, is_vdso);
  record.path = record.realpath = is_vdso ? elf.soname : path;
  const auto predicted = batch.predicted.find(path);
  const loader::Resolution* resolution =
      predicted == batch.predicted.end() ? nullptr : predicted->second.resolution;
  const loader::Probe* probe = probe_of(resolution);
  const base::FileId file =
      is_vdso ? base::FileId() : locate(base::join_path(cwd, path), probe, mapped, batch);
  if (elf.build_id.empty() && !is_vdso)
    elf.sample =
        probe != nullptr && probe->file == file ? probe->elf.sample : loader::sample_of(mapped.image);

  record.link_namespace = space_id;
  const auto [id, fresh] =
      ids_.try_emplace(key_of(record.realpath, elf.build_id, elf.sample, file.inode, space_id), next_id_);
  if (fresh) ++next_id_;
  record.id = id->second;
  mapped.reloaded = !fresh;

  // The loader never matches the program by its file.
  mapped.object =
      loader::make_object(record.path, is_program ? base::FileId() : file, std::move(elf), platform_, cwd);
  trace::describe_object(mapped.object->elf, record);
  if (is_program)
    search_ = std::make_unique<loader::Search>(platform_, mapped.object, invocation_.library_path);
  by_handle_[&map] = &mapped;
  by_object_[mapped.object.get()] = &mapped;
  by_end_.insert(first_ending_at(mapped.end), {mapped.end, &mapped, &map});
  if (mapped.tls_module != 0) by_tls_module_[mapped.tls_module] = &mapped;

  if (predicted != batch.predicted.end()) record.load = predicted->second.expectation->load;
  explain(mapped, resolution, batch);
  add_to_namespace(mapped, batch);
  if (fresh)
    names_.insert(names_.end(),
                  {base::base_name(record.path), base::base_name(record.realpath), record.soname});
  batch.added.push_back(&mapped);
}

void LoadedObjects::add_to_namespace(Mapped& mapped, Batch& batch) {
  const trace::Object& record = mapped.record;
  loader::Namespace& names = space_of(mapped);
  names.add(mapped.object);
  if (!record.name.empty()) names.add_name(record.name, mapped.object);
  if (mapped.startup && record.role != trace::Role::vdso) names.started_with(mapped.object);
  for (const std::string& name : record.needed) {
    if (!names.find(name)) batch.wanted.emplace(name, &mapped);
  }
}

// If an earlier object needs one of these names, records this one as its dependency. Returns that object, or
// null.
Mapped* LoadedObjects::match_dependency(Mapped& mapped, const base::Strings& names, Batch& batch) {
  for (const std::string& name : names) {
    const auto wanted = batch.wanted.find(name);
    if (wanted == batch.wanted.end()) continue;
    Mapped* requester = wanted->second;
    mapped.record.name = name;
    mapped.record.load = requester->record.load;
    mapped.record.bypassed = requester->record.bypassed;
    mapped.object->parent = requester->object;
    mapped.object->groups = requester->object->groups;
    mapped.object->deep_bound = requester->object->deep_bound;
    batch.wanted.erase(wanted);
    return requester;
  }
  return nullptr;
}

// If a dlopen in progress asked for one of these names, records this object as its root. Returns the caller,
// or null.
Mapped* LoadedObjects::match_dlopen(Mapped& mapped, const base::Strings& names, const Batch& batch) const {
  for (const Expectation& expectation : batch.expectations) {
    if (expectation.prediction->empty()) continue;
    const loader::Resolution& root = expectation.prediction->front();
    if (!base::includes(names, root.name)) continue;
    Mapped* requester = of(root.requester);
    mapped.record.name = root.name;
    mapped.record.load = expectation.load;
    mapped.record.opened = true;
    loader::Namespace::came_with(mapped.object, mapped.object, expectation.flags);
    if (requester != nullptr) return requester;
  }
  return nullptr;
}

// Who asked for the object, under which name, and which step led to the path that the loader opened.
void LoadedObjects::explain(Mapped& mapped, const loader::Resolution* resolution, Batch& batch) {
  trace::Object& record = mapped.record;
  record.found_by = trace::Step::startup;
  if (record.role == trace::Role::program || record.role == trace::Role::vdso) return;
  const base::Strings names = resolution != nullptr
                                  ? base::Strings{resolution->name}
                                  : base::Strings{record.path, base::base_name(record.path), record.soname};
  Mapped* requester = match_dependency(mapped, names, batch);
  if (requester == nullptr && !mapped.startup) requester = match_dlopen(mapped, names, batch);
  if (requester == nullptr) {  // a preload, or a load that no hook saw
    record.bypassed = !mapped.startup;
    record.name = base::base_name(record.path);
    if (record.role == trace::Role::none && mapped.startup) record.role = trace::Role::preload;
  }
  if (!mapped.startup && mapped.object->groups.empty())
    loader::Namespace::came_with(mapped.object, mapped.object, 0);
  if (requester != nullptr || mapped.startup)
    record.needed_by = (requester != nullptr ? *requester : program()).id();

  mapped.predicted = resolution != nullptr;
  const loader::Object& asker = *(requester != nullptr ? *requester : program()).object;
  // A pin may have been spelt with $ORIGIN.
  const auto is_its_redirect = [&](const trace::Decision& redirect) {
    return redirect.name == record.name && base::file_id(redirect.chosen) == mapped.object->file;
  };
  loader::Step step = loader::Step::path;
  if (resolution != nullptr) {
    step = resolution->step();
    for (const loader::Candidate& lost : resolution->search.passed)
      record.passed.push_back(trace::passed_record(lost));
  } else if (mapped.startup && std::ranges::any_of(settings_.handover.redirects, is_its_redirect)) {
    step = loader::Step::policy;
  } else if (record.path != loader_path_ && !base::contains(settings_.get("LD_PRELOAD"), record.path)) {
    step = search_->place_of(record.path, record.name, asker).step;
  }
  (mapped.startup ? record.step : record.found_by) = step;
}

void LoadedObjects::finish_batch(Batch& batch) {
  // A name that mapped nothing led to a file that was already loaded under another name.
  for (const auto& [name, requester] : batch.wanted) {
    loader::Namespace& names = space_of(*requester);
    for (const Expectation& expectation : batch.expectations) {
      for (const loader::Resolution& resolution : *expectation.prediction) {
        const loader::ObjectPtr object =
            resolution.name == name && resolution.object ? names.find(resolution.object->file) : nullptr;
        if (object) names.add_name(name, object);
      }
    }
    if (names.find(name)) continue;
    const loader::Outcome outcome = search_->find(name, *requester->object);
    if (const auto object = outcome.winner ? names.find(outcome.winner->probe->file) : nullptr)
      names.add_name(name, object);
  }
  for (Mapped* mapped : batch.added) {
    for (const std::string& name : mapped->record.needed)
      mapped->record.needs.push_back(id_of(space_of(*mapped).find(name)));
  }
  search_->forget_files();
}

void LoadedObjects::forget(Mapped& mapped) {
  if (!mapped.object) return;
  space_of(mapped).remove(mapped.object);
  by_handle_.erase(mapped.map);
  by_object_.erase(mapped.object.get());
  std::erase_if(by_end_, [&](const Extent& extent) { return extent.mapped == &mapped; });
  by_tls_module_.erase(mapped.tls_module);
}

void LoadedObjects::forget_unloaded() {
  std::set<trace::ObjectId> loaded;
  for (const Mapped& mapped : all_) loaded.insert(mapped.id());
  std::erase_if(ids_, [&](const auto& entry) { return !loaded.contains(entry.second); });
}

void LoadedObjects::unhide(const base::Strings& paths) {
  for (const std::string& path : paths) hidden_.erase(path);
}

void LoadedObjects::remove_anchor(const void* handle) {
  if (const auto found = anchors_.find(handle); found != anchors_.end()) anchors_.erase(found);
}

LoadedObjects::Extents::const_iterator LoadedObjects::first_ending_at(uintptr_t address) const {
  return std::partition_point(by_end_.begin(), by_end_.end(),
                              [&](const Extent& extent) { return extent.end < address; });
}

Mapped* LoadedObjects::at(uintptr_t address) const {
  const auto found = first_ending_at(address);
  return found != by_end_.end() && address >= found->mapped->begin ? found->mapped : nullptr;
}

Mapped& LoadedObjects::caller_at(const void* address) {
  Mapped* caller = at(reinterpret_cast<uintptr_t>(address));
  return caller != nullptr ? *caller : program();
}

Mapped* LoadedObjects::with_handle(const void* handle) const {
  const auto found = by_handle_.find(handle);
  return found == by_handle_.end() ? nullptr : found->second;
}

Mapped* LoadedObjects::with_tls_module(size_t module) const {
  const auto found = by_tls_module_.find(module);
  return found == by_tls_module_.end() ? nullptr : found->second;
}

Mapped* LoadedObjects::of(const loader::ObjectPtr& object) const {
  const auto found = by_object_.find(object.get());
  return found == by_object_.end() ? nullptr : found->second;
}

trace::ObjectId LoadedObjects::id_of(const loader::ObjectPtr& object) const {
  const Mapped* mapped = of(object);
  return mapped == nullptr ? 0 : mapped->id();
}

}  // namespace torchguard::shim
