// The guard's handling of dlopen and dlmopen.
#include "base/sys.hpp"
#include "shim/crash.hpp"
#include "shim/error_gate.hpp"
#include "shim/guard.hpp"
#include "shim/runtime/loader_lock.hpp"
#include "trace/planned.hpp"

namespace torchguard::shim {
namespace {

constexpr int kLoggedRepeats = 4;
constexpr size_t kMostUnsettled = 64;
constexpr size_t kMostFailures = 256;

bool loads_files(const OpenCall& call) {
  return call.name != nullptr && *call.name != '\0' && (call.flags & RTLD_NOLOAD) == 0 &&
         (call.flags & RTLD_BINDING_MASK) != 0;
}

bool may_promote(const OpenCall& call) {
  return call.name != nullptr && *call.name != '\0' && (call.flags & RTLD_GLOBAL) != 0;
}

// The loader accepts such a file and then dies of SIGBUS, so it is reported beforehand.
const trace::Planned* truncated_file(const trace::Open& open) {
  for (const trace::Planned& entry : open.predicted) {
    if (entry.missing()) break;
    if (!entry.damage.empty()) return &entry;
  }
  return nullptr;
}

}  // namespace

OpenSteps Guard::begin_open(const OpenCall& call) {
  ThreadState& thread = thread_state();
  if (thread.token == 0) thread.token = next_thread_++;
  if (loads_.size() >= kMostUnsettled && loads_.front().open.deferred)
    drop(loads_.begin());  // its thread is gone
  const Mapped& caller = objects_.caller_at(call.site.caller);
  Load& load = loads_.emplace_back();
  load.site = call.site;
  load.thread = thread.token;
  trace::Open& open = load.open;
  open.id = next_event_++;
  open.call = call.space ? trace::Call::dlmopen : trace::Call::dlopen;
  if (call.name != nullptr) open.name = call.name;
  open.flags = call.flags;
  open.link_namespace = call.space.value_or(caller.record.link_namespace);
  open.caller = caller.id();
  open.thread = thread.id;
  open.time = now();

  log_ranks();
  if (std::exchange(awaits_first_load_, false) && enforcer_->find_policy()) log_policy();
  const loader::Namespace& space = objects_.space(open.link_namespace);
  if (loads_files(call)) load.plan = enforcer_->plan(call.name, caller, space);
  if (loads_files(call) || may_promote(call))
    open.flags = enforcer_->rescope(call.name, call.flags, caller, space, load.plan);
  open.predicted = trace::planned_records(load.plan.prediction,
                                          [&](const auto& object) { return objects_.id_of(object); });
  load.key = key_of(open.name.value_or(""), open.flags, open.link_namespace, open.caller);
  for (const trace::Planned& entry : open.predicted)
    load.key = key_of(load.key, entry.path, entry.build_id, entry.sample);

  OpenSteps steps = route(load, call, caller);
  steps.flags = open.flags;
  if (repeats_.admit(load.key, 0, kLoggedRepeats)) write_open(load);
  announce(load.plan, &load);
  if (const trace::Planned* damaged =
          steps.route == OpenSteps::Route::refuse ? nullptr : truncated_file(open)) {
    write_open(load, true);
    reporter_.request(open.id, damaged->path + " " + damaged->damage);
  }
  if (open.deferred) {  // there may be no later hook
    for (const trace::Decision& decision : std::exchange(load.plan.decisions, {}))
      reporter_.request(decision.id, raw_fact(decision));
  }
  if (wants_log_ || load.plan.of_interest) log_.keep();
  return steps;
}

OpenSteps Guard::route(Load& load, const OpenCall& call, const Mapped& caller) {
  ThreadState& thread = thread_state();
  if (!load.plan.refusal.empty()) return {OpenSteps::Route::refuse, load.open.id, load.plan.refusal.c_str()};
  // After a jump the lock is not ours, and another thread could unload what this load counts on.
  const bool by_caller = depends_on_caller(call, caller, objects_.program());
  const bool by_path = load.plan.redirects ||
                       (by_caller && caller.record.link_namespace == 0 && load.leans_on_a_redirect(objects_));
  if (by_caller && !by_path) {
    load.open.deferred = true;
    thread.deferred = load.open.id;
    return {OpenSteps::Route::jump, load.open.id};
  }
  if (load.may_crash()) {
    load.watching = true;
    load.outer_watch = std::exchange(thread.watched, load.open.id);
    watch_for_crashes();
  }
  if (!by_path) return {OpenSteps::Route::call, load.open.id, call.name};
  if (const std::string loss = load.write_stubs(settings_); !loss.empty()) console_.say(loss);
  if (load.stubs.files) objects_.hide(load.stubs.files->paths());
  return {OpenSteps::Route::call, load.open.id, load.path.c_str(), load.stubs.early_opens.data(),
          load.stubs.early_opens.size()};
}

void Guard::write_open(Load& load, bool important) {
  if (load.written) return;
  if (important) log_.write_important(load.open);
  load.written = important || log_.write(load.open);
}

bool Guard::is_loading() const {
  return std::any_of(loads_.begin(), loads_.end(),
                     [](const Load& load) { return load.thread == thread_state().token; });
}

// What a load that we did not see return must have returned.
Mapped* Guard::root_of(const Load& load) {
  loader::Namespace& space = objects_.space(load.open.link_namespace);
  if (load.plan.prediction.empty()) return objects_.of(space.find(load.open.name.value_or("")));
  const loader::Resolution& root = load.plan.prediction.front();
  if (const loader::ObjectPtr object = space.find(root.name)) return objects_.of(object);
  if (Mapped* mapped = root.object ? objects_.of(space.find(root.object->file)) : nullptr) return mapped;
  for (Mapped& mapped : objects_.all()) {  // in a new namespace
    if (mapped.record.load == load.open.id && mapped.record.opened) return &mapped;
  }
  return nullptr;
}

void Guard::settle(const void* frame, const char* error) {
  g_known_calls.take_opens([&](const void* handle, int opens) { handles_[handle].opens += opens; });
  sync();
  log_waiting_lookups();
  take_postponed_errors([&](trace::EventId id, const char* text) {
    if (const auto load = load_with(id); load != loads_.end() && !load->has_called_in)
      conclude(load, nullptr, text, true);
  });
  ThreadState& thread = thread_state();
  const trace::EventId deferred = std::exchange(thread.deferred, 0);
  for (auto next = loads_.begin(); next != loads_.end();) {
    const auto load = next++;
    const bool failed = load->open.id == deferred && error != nullptr && !load->has_called_in;
    if (load->thread == thread.token) {
      // A plain call ends up here only if an exception or longjmp went past its hook.
      if (failed || !load->encloses(frame)) {
        conclude(load, failed ? nullptr : root_of(*load), failed ? error : nullptr, true);
      } else if (load->open.deferred) {
        // This call is from one of its constructors. The `dlerror` that follows the load must still see it.
        load->has_called_in = true;
        thread.deferred = load->open.id;
      }
    } else if (load->open.deferred) {
      // We hold the loader's lock, so another thread's load has either ended or not begun.
      if (Mapped* root = root_of(*load)) conclude(load, root, nullptr, true);
    }
  }
}

Guard::Loads::iterator Guard::load_with(trace::EventId id) {
  return std::find_if(loads_.begin(), loads_.end(), [&](const Load& load) { return load.open.id == id; });
}

void Guard::finish_open(trace::EventId id, void* handle, const char* error) {
  const auto load = load_with(id);
  if (load != loads_.end() && handle != nullptr && load->open.link_namespace != 0)
    objects_.add_anchor(handle);
  sync();
  if (load == loads_.end()) return;
  if (wants_log_ && !log_.is_kept()) log_.keep();  // a constructor may have forked
  conclude(load, objects_.with_handle(handle), error, false);
}

void Guard::abandon_open() {
  sync();
  for (auto load = loads_.end(); load != loads_.begin();) {
    if ((--load)->thread == thread_state().token && !load->open.deferred)
      return conclude(load, root_of(*load), nullptr, true);
  }
}

void Guard::conclude(Loads::iterator load, Mapped* root, const char* error, bool inferred) {
  trace::Result result;
  if (error != nullptr) result = failure_record(*load, error, objects_, host_);
  result.load = load->open.id;
  result.object = root != nullptr ? root->id() : 0;
  result.time = now();
  result.inferred = inferred && error == nullptr;
  if (root != nullptr) record_success(*load, *root);

  const uint64_t key = key_of(load->key, result.object, result.error);
  const bool failed = error != nullptr;
  if (repeats_.admit(key, result.load, kLoggedRepeats,
                     failed ? Repeats::Kind::important : Repeats::Kind::success) ||
      load->written) {
    write_open(*load, failed);
    note_event(result.load, root);
    if (failed) record_failure(*load, result);
    if (load->written) log_.write_important(result);
  } else if (root != nullptr && load->is_mere_reopening()) {
    const OpenCall call{load->open.name ? load->open.name->c_str() : nullptr, load->open.flags, std::nullopt,
                        load->site};
    remember(known_key(call), key, const_cast<link_map*>(root->map));
  }
  for (const trace::Decision& decision : load->plan.decisions)
    reporter_.request(decision.id, raw_fact(decision));
  drop(load);
}

void Guard::record_success(Load& load, Mapped& root) {
  loader::Namespace& space = objects_.space_of(root);
  if (!load.plan.prediction.empty() && (!load.plan.redirects || !load.stubs.early_opens.empty())) {
    space.add_name(load.plan.prediction.front().name, root.object);
  }
  const size_t globals = space.global_scope().size();
  // The first object of a namespace stands where the program does in ours.
  space.opened(root.object, load.open.flags | (load.open.link_namespace == LM_ID_NEWLM ? RTLD_GLOBAL : 0));
  if (space.global_scope().size() != globals) g_known_calls.end_epoch();
  Handle& handle = handles_[root.map];
  ++handle.opens;
  if (!load.stubs.early_opens.empty()) {
    load.stubs.files->unlink();
    handle.stubs = std::make_unique<RedirectStubs>(std::move(load.stubs));
  }
  std::erase_if(failures_, [&](const Failure& failure) { return failure.name == load.open.name; });
}

void Guard::record_failure(const Load& load, const trace::Result& result) {
  g_known_calls.end_epoch();  // the next call shows that the program went on
  has_just_failed_ = true;
  if (settings_.verbosity == trace::Verbosity::trace) console_.trace(raw_fact(load.open, result));
  const bool at_once = result.report == trace::Print::at_once;
  torch_failed_ = torch_failed_ || (load.plan.in_torch && (at_once || result.refused));
  if (result.refused) return;
  if (at_once) return reporter_.request(result.load, raw_fact(load.open, result), Reporter::Need::stack);
  if (failures_.size() >= kMostFailures)
    std::erase_if(failures_, [](const Failure& failure) { return failure.only_if_last; });
  if (failures_.size() >= kMostFailures) {
    failures_.erase(failures_.begin());
    ++failures_left_out_;
  }
  failures_.push_back({result.load, load.open.name.value_or(""), raw_fact(load.open, result),
                       result.report == trace::Print::if_last});
}

void Guard::drop(Loads::iterator load) {
  if (load->watching) {
    stop_watching_for_crashes();
    if (load->thread == thread_state().token) thread_state().watched = load->outer_watch;
  }
  if (load->stubs.files) objects_.unhide(load->stubs.files->paths());
  loads_.erase(load);
}

void Guard::crashed(trace::EventId id, int signal, const ucontext_t* context) {
  for (Load& load : loads_) {
    if (load.stubs.files) load.stubs.files->unlink();
    if (load.open.id != id) continue;
    write_open(load, true);
    log_.write_important(trace::Crash{id, signal, base::sys::gettid()});
    for (const trace::Decision& decision : load.plan.decisions)
      reporter_.request(decision.id, raw_fact(decision));
    reporter_.request(id,
                      "signal " + std::to_string(signal) + " while loading " + load.open.name.value_or(""),
                      Reporter::Need::stack);
  }
  reporter_.seal_request();
  if (ToolRequest* report = thread_state().report) reporter_.close_request(deliver(*report, context));
}

}  // namespace torchguard::shim
