#include "loader/prediction.hpp"

#include <unordered_set>

namespace torchguard::loader {
namespace {

class Walk {
 public:
  Walk(Search& search, const Namespace& loaded, const Pins& pins)
      : search_(search), loaded_(loaded), pins_(pins) {}

  void request(const std::string& name, const ObjectPtr& requester, bool inherits) {
    if (!asked_.insert(name).second) return;
    Resolution& resolution = result_.emplace_back();
    resolution.name = name;
    resolution.requester = requester;
    resolution.object = known(name);
    if (resolution.object) return;

    const auto pin = pins_.find(name);
    resolution.search = search_.find(pin == pins_.end() ? name : pin->second, *requester);
    if (!resolution.search.winner) return;
    Candidate& winner = *resolution.search.winner;
    if (pin != pins_.end()) {
      winner.place.step = Step::policy;
      resolution.search.passed = search_.find(name, *requester).passed;
    }
    resolution.object = known(winner.probe->file);
    if (resolution.object) return;

    const std::string cwd = winner.path.starts_with('/') ? "" : base::current_directory();
    resolution.object =
        make_object(winner.path, winner.probe->file, winner.probe->elf, search_.platform(), cwd);
    resolution.fresh = true;
    if (inherits) resolution.object->parent = requester;
    added_.add(resolution.object);
  }

  Prediction finish() {
    for (size_t next = 0; next < result_.size();) {  // requests extend the list
      const Resolution& resolution = result_[next++];
      if (!resolution.fresh) continue;
      const ObjectPtr object = resolution.object;
      for (const std::string& name : object->elf.needed) request(name, object, true);
    }
    return std::move(result_);
  }

 private:
  template <class Key>
  ObjectPtr known(const Key& key) const {
    ObjectPtr object = loaded_.find(key);
    return object ? object : added_.find(key);
  }

  Search& search_;
  const Namespace& loaded_;
  const Pins& pins_;
  Namespace added_;
  std::unordered_set<std::string> asked_;
  Prediction result_;
};

}  // namespace

Prediction predict(Search& search, const Namespace& loaded, const std::string& name, const ObjectPtr& caller,
                   const Pins& pins) {
  Walk walk(search, loaded, pins);
  // dlopen expands tokens only in a name with a slash.
  walk.request(base::contains(name, "/") ? expand_tokens(name, caller->origin, search.platform()) : name,
               caller, false);
  return walk.finish();
}

Prediction predict_startup(Search& search, const Namespace& loaded, const base::Strings& preloads,
                           const Pins& pins) {
  Walk walk(search, loaded, pins);
  const ObjectPtr& program = search.executable();
  for (const std::string& name : preloads) {
    if (!name.empty()) walk.request(expand_tokens(name, program->origin, search.platform()), program, true);
  }
  for (const std::string& name : program->elf.needed) walk.request(name, program, true);
  return walk.finish();
}

void commit(const Prediction& prediction, Namespace& loaded) {
  for (const Resolution& resolution : prediction) {
    if (resolution.fresh) loaded.add(resolution.object);
    if (resolution.object) loaded.add_name(resolution.name, resolution.object);
  }
}

std::vector<ObjectPtr> relocation_order(const Prediction& prediction) {
  std::unordered_map<std::string, ObjectPtr> by_name;
  std::unordered_set<ObjectPtr> unvisited;
  for (const Resolution& resolution : prediction) {
    by_name.emplace(resolution.name, resolution.object);
    if (resolution.fresh) unvisited.insert(resolution.object);
  }
  std::vector<ObjectPtr> order;
  std::vector<std::pair<ObjectPtr, size_t>> stack;
  const auto visit = [&](const ObjectPtr& object) {
    if (unvisited.erase(object) != 0) stack.emplace_back(object, 0);
  };
  for (auto resolution = prediction.rbegin(); resolution != prediction.rend(); ++resolution) {
    for (visit(resolution->object); !stack.empty();) {
      auto& [object, next] = stack.back();
      if (next < object->elf.needed.size()) {
        visit(by_name[object->elf.needed[next++]]);
      } else {
        order.push_back(object);
        stack.pop_back();
      }
    }
  }
  return order;
}

}  // namespace torchguard::loader
