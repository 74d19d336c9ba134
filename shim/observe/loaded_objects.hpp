// What is really loaded: a mirror of the loader's link map, with the reason for each object.
#pragma once

#include <list>
#include <set>

#include "loader/prediction.hpp"
#include "shim/runtime/invocation.hpp"
#include "shim/runtime/link_map.hpp"

namespace torchguard::shim {

struct Mapped {
  const link_map* map = nullptr;
  const void* dynamic = nullptr;  // with the bias, tells a reused link_map from the one we knew
  uintptr_t bias = 0;
  bool predicted = false;
  loader::ObjectPtr object;  // null for the shim's own stubs
  trace::Object record;
  loader::Image image;
  loader::SymbolTable symbols;
  uintptr_t begin = 0;
  uintptr_t end = 0;
  size_t tls_module = 0;

  bool startup = false;
  bool reloaded = false;  // its record is already in the log

  bool scanned = false;
  std::vector<uint32_t> unbound;  // lazy slots to look at again

  trace::ObjectId id() const { return record.id; }
};

// A load in progress, which explains the objects that it brings.
struct Expectation {
  trace::EventId load;
  int flags;
  const loader::Prediction* prediction;
};

class LoadedObjects {
 public:
  struct Changes {
    std::vector<Mapped*> added;
    std::vector<trace::ObjectId> removed;
  };

  explicit LoadedObjects(const Settings& settings);

  // Catches up with the link map. False, with nothing done, while the loader is changing it.
  bool sync(const std::vector<Expectation>& expectations, Changes& changes);

  // For a new log, which has no record of the objects that are gone.
  void forget_unloaded();

  // Objects at these paths are the shim's stubs.
  void hide(const base::Strings& paths) { hidden_.insert(paths.begin(), paths.end()); }
  void unhide(const base::Strings& paths);

  // Before glibc 2.35, another namespace can be reached only through a handle into it.
  void add_anchor(const void* handle) { anchors_.insert(handle); }
  void remove_anchor(const void* handle);

  Mapped& program() { return all_.front(); }
  std::list<Mapped>& all() { return all_; }
  Mapped* at(uintptr_t address) const;
  Mapped& caller_at(const void* address);
  Mapped* with_handle(const void* handle) const;
  Mapped* with_tls_module(size_t module) const;
  Mapped* of(const loader::ObjectPtr& object) const;
  trace::ObjectId id_of(const loader::ObjectPtr& object) const;

  loader::Namespace& space(int64_t id) { return spaces_[id]; }
  loader::Namespace& space_of(const Mapped& mapped) { return space(mapped.record.link_namespace); }
  loader::Search& search() { return *search_; }
  const base::Strings& names_ever_loaded() const { return names_; }
  const std::string& loader_path() const { return loader_path_; }
  const Invocation& invocation() const { return invocation_; }

 private:
  struct Batch;
  struct Extent {
    uintptr_t end;  // inclusive, for symbols such as _end
    Mapped* mapped;
    const link_map* map;  // a copy of mapped->map, so that it can be prefetched without reading `mapped`
  };
  using Extents = std::vector<Extent>;

  template <class Visit>
  bool for_each_link(const Visit& visit) const;
  void adopt(const link_map& map, Batch& batch);
  void add_to_namespace(Mapped& mapped, Batch& batch);
  static Mapped* match_dependency(Mapped& mapped, const base::Strings& names, Batch& batch);
  Mapped* match_dlopen(Mapped& mapped, const base::Strings& names, const Batch& batch) const;
  void explain(Mapped& mapped, const loader::Resolution* resolution, Batch& batch);
  void finish_batch(Batch& batch);
  void forget(Mapped& mapped);
  Extents::const_iterator first_ending_at(uintptr_t address) const;
  base::FileId locate(const std::string& path, const loader::Probe* probe, Mapped& mapped, Batch& batch);

  const Settings& settings_;
  Invocation invocation_;
  loader::Platform platform_;
  std::string loader_path_;
  std::unique_ptr<loader::Search> search_;
  std::map<int64_t, loader::Namespace> spaces_;
  std::list<Mapped> all_;
  std::unordered_map<const void*, Mapped*> by_handle_;
  std::unordered_map<const loader::Object*, Mapped*> by_object_;
  std::unordered_map<size_t, Mapped*> by_tls_module_;
  Extents by_end_;
  std::unordered_map<uint64_t, trace::ObjectId> ids_;
  trace::ObjectId next_id_ = 1;
  base::Strings names_;
  base::KnownLinks known_links_;
  std::set<std::string> hidden_;
  std::multiset<const void*> anchors_;
};

}  // namespace torchguard::shim
