#include "diagnose/fixes/replay.hpp"

#include <dlfcn.h>

#include <set>

#include "loader/prediction.hpp"

namespace torchguard::diagnose {
namespace {

class Replay {
 public:
  Replay(Evidence& evidence, const trace::Fix& fix)
      : evidence_(evidence),
        log_(evidence.log),
        search_(evidence.make_search(value("LD_LIBRARY_PATH", fix, log_.process.loader.library_path))),
        preloads_(base::split(value("LD_PRELOAD", fix, evidence.variable("LD_PRELOAD")), ": ")) {
    for (const auto& [id, object] : log_.objects) logged_.insert(base::file_id(object.realpath));
  }

  Obstacles run(const trace::Load& target) {
    start(target.open.call == kStartCall);
    for (const trace::Load& load : log_.loads) {
      if (load.open.id < target.open.id && load.succeeded()) open(load, false);
    }
    if (target.open.call != kStartCall) open(target, true);
    if (target.open.link_namespace != 0) obstacles_.others = true;  // not modelled, so nothing is promised
    return obstacles_;
  }

 private:
  static std::string value(const std::string& name, const trace::Fix& fix, const std::string& otherwise) {
    const auto found = fix.env.find(name);
    return found == fix.env.end() ? otherwise : found->second.value_or("");
  }

  void start(bool is_target) {
    space_.add(search_.executable());
    loader::commit(loader::predict(search_, space_, log_.process.loader.path, search_.executable()), space_);
    // The loader skips a preload that it cannot find.
    std::erase_if(preloads_,
                  [&](const std::string& name) { return !search_.find(name, *search_.executable()).winner; });
    const loader::Prediction prediction = loader::predict_startup(search_, space_, preloads_);
    loader::commit(prediction, space_);
    space_.make_global({search_.executable()});
    for (const loader::Resolution& resolution : prediction) {
      if (resolution.object) space_.make_global({resolution.object});
    }
    if (is_target) check(*search_.executable(), space_.global_scope(), true);
    if (is_target || differs(prediction)) check(prediction, space_.global_scope(), is_target);
    // LD_PRELOAD reaches every child process, so a new entry must not rely on this program's symbols.
    for (const std::string& name : preloads_) {
      const loader::ObjectPtr object = space_.find(name);
      if (object && !base::contains(evidence_.variable("LD_PRELOAD"), name))
        check(*object, space_.closure(object), false);
    }
    for (const auto& [id, object] : log_.objects) {
      if (!object.inherited || !object.opened) continue;
      loader::commit(loader::predict(search_, space_, object.path, search_.executable()), space_);
      if (const loader::ObjectPtr root = space_.find(object.path)) space_.make_global(space_.closure(root));
    }
  }

  void open(const trace::Load& load, bool is_target) {
    if (load.open.name.value_or("").empty() || load.open.link_namespace != 0) return;
    loader::Pins pins;
    for (const trace::Decision& decision : log_.decisions) {
      if (decision.action == trace::action::kRedirected) pins[decision.name] = decision.chosen;
    }
    const std::string name = load.open.name.value_or("");
    const loader::ObjectPtr caller = space_.find(base::file_id(log_.object(load.open.caller).realpath));
    const loader::Prediction prediction = loader::predict(
        search_, space_, base::contains(name, "/") && !name.starts_with('$') ? evidence_.located(name) : name,
        caller ? caller : search_.executable(), pins);
    loader::commit(prediction, space_);
    std::vector<loader::ObjectPtr> scope = space_.global_scope();
    const loader::ObjectPtr root = prediction.front().object;
    for (const loader::ObjectPtr& object : root ? space_.closure(root) : std::vector<loader::ObjectPtr>())
      scope.push_back(object);
    if (is_target || changed_ || differs(prediction))
      check(prediction, scope, (load.open.flags & RTLD_NOW) != 0 || (is_target && load.succeeded()));
    if (root && (load.open.flags & RTLD_GLOBAL) != 0) space_.make_global(space_.closure(root));
  }

  // Loads that map the same files as in the log are known to work.
  bool differs(const loader::Prediction& prediction) {
    for (const loader::Resolution& resolution : prediction) {
      changed_ =
          changed_ || !resolution.object || (resolution.fresh && !logged_.contains(resolution.object->file));
    }
    return changed_;
  }

  void check(const loader::Prediction& prediction, const std::vector<loader::ObjectPtr>& scope,
             bool calls_too) {
    for (const loader::Resolution& resolution : prediction) {
      const loader::Candidate* last = resolution.search.last();
      if (last != nullptr && last->verdict() != loader::Verdict::usable) obstacles_.others = true;
      if (last == nullptr && !resolution.object) obstacles_.missing.push_back(resolution.name);
    }
    for (const loader::Resolution& resolution : prediction) {
      if (resolution.fresh) check(*resolution.object, scope, calls_too);
    }
  }

  void check(const loader::Object& object, const std::vector<loader::ObjectPtr>& scope, bool calls_too) {
    if (!obstacles_.none()) return;
    const loader::LibraryFile& file = evidence_.library(object.path);
    for (const std::string& name : object.elf.needed) {
      const loader::ObjectPtr provider = space_.find(name);
      if (provider && !file.missing_versions(name, evidence_.library(provider->path)).empty())
        obstacles_.others = true;
    }
    std::vector<const loader::LibraryFile*> providers;
    providers.reserve(scope.size());
    for (const loader::ObjectPtr& provider : scope) providers.push_back(&evidence_.library(provider->path));
    if (!file.unresolved(providers, calls_too).empty()) obstacles_.others = true;
  }

  Evidence& evidence_;
  const trace::Log& log_;
  loader::Search search_;
  base::Strings preloads_;
  loader::Namespace space_;
  std::set<base::FileId> logged_;
  bool changed_ = false;
  Obstacles obstacles_;
};

}  // namespace

Obstacles replay(Evidence& evidence, const trace::Load& load, const trace::Fix& fix) {
  return Replay(evidence, fix).run(load);
}

std::vector<trace::Fix> that_work(Evidence& evidence, const trace::Load& load,
                                  std::vector<trace::Fix> fixes) {
  std::vector<trace::Fix> working;
  for (trace::Fix& fix : fixes) {
    if (working.size() < 2 && !fix.env.empty() && replay(evidence, load, fix).none())
      working.push_back(std::move(fix));
  }
  return working;
}

}  // namespace torchguard::diagnose
