// The guard's life cycle, and the calls that load nothing. Loads are in guard_loads.cpp.
#include "shim/guard.hpp"

#include "base/paths.hpp"
#include "base/sys.hpp"
#include "shim/early_lookups.hpp"
#include "shim/error_gate.hpp"
#include "shim/observe/bindings.hpp"
#include "shim/observe/static_tls.hpp"
#include "shim/observe/symbol_lookup.hpp"
#include "shim/runtime/loader_lock.hpp"
#include "shim/runtime/startup.hpp"

namespace torchguard::shim {
namespace {

trace::LookupScope scope_of(const LookupCall& call) {
  if (call.handle == RTLD_DEFAULT) return trace::LookupScope::by_default;
  if (call.handle == RTLD_NEXT) return trace::LookupScope::next;
  return trace::LookupScope::handle;
}

// The object in which the loader would find the symbol, or null. `handle` is the object of the call's handle.
const Mapped* infer_provider(LoadedObjects& objects, const LookupCall& call, const Mapped& caller,
                             const Mapped* handle) {
  const loader::SymbolName name(call.symbol, call.version, loader::SymbolName::Unversioned::newest);
  if (call.handle == RTLD_DEFAULT) return default_provider(objects, caller, name);
  if (call.handle == RTLD_NEXT) return next_provider(objects, caller, name);
  if (handle == nullptr) return nullptr;
  return handle_provider(objects, *handle, name);
}

}  // namespace

Guard::Guard()
    : settings_(read_settings()),
      console_(settings_.verbosity, settings_.environment, is_standard_error_usable),
      log_(settings_, console_),
      reporter_(settings_, console_, log_),
      objects_(settings_),
      ranks_(settings_.environment) {
  g_known_calls.end_epoch();
  LoadedObjects::Changes changes;
  objects_.sync({}, changes);
  host_ = describe_host(settings_, objects_);
  for (const trace::Rank& rank : ranks_.news()) host_.process.add_rank(rank);
  enforcer_ = std::make_unique<Enforcer>(settings_, host_, objects_);
  if (const Mapped* own = objects_.with_handle(own_link_map())) reporter_.set_shim_path(own->record.realpath);
  wants_log_ = !settings_.log_directory.empty() || !host_.process.run.empty();
  // In a fork child that had to start afresh, this thread may hold ids from its parent's guard.
  thread_state().report = nullptr;
  next_thread_ = thread_state().token + 1;
  begin_log();
  Plan review = enforcer_->review_start(changes.added);
  announce(review, nullptr);
  if (review.of_interest) log_.keep();
  for (const std::string& stub : settings_.handover.stubs) {
    if (base::base_name(stub).starts_with(loader::kStubName)) base::sys::unlink(stub.c_str());
  }
  log_waiting_lookups();
}

void Guard::begin_before_loads() {
  awaits_first_load_ = true;
  log_.keep();
}

void Guard::log_policy() {
  const trace::PolicyInUse policy = enforcer_->policy_record();
  log_.write(policy);
  reporter_.set_ignores(policy.ignore);
}

void Guard::begin_log() {
  // Times count from `started`, which was a moment ago: the tool orders processes by them.
  const int64_t elapsed = base::sys::microseconds(CLOCK_REALTIME) - host_.process.started;
  monotonic_start_ = base::sys::microseconds(CLOCK_MONOTONIC) - std::max<int64_t>(elapsed, 0);
  trace::ProcessRecord process = host_.process;
  const bool continues = !process.parent_log.empty();
  if (continues) process.loader = {};
  if (continues) process.environment.clear();
  log_.begin(process);
  for (const auto& [variable, rank] : host_.process.ranks) log_.write(rank);
  if (continues) return;
  log_policy();
  logged_sites_.clear();
  logged_torch_ = {};
  for (const Mapped& mapped : objects_.all()) {
    if (mapped.object) log_.write(mapped.record);
  }
}

// A brief log leaves out what the parent's has, if that is whole and on disk.
void Guard::refer_to_parent() {
  trace::ProcessRecord& process = host_.process;
  process.parent_log.clear();
  process.parent_objects.clear();
  if (settings_.detail != trace::BindingDetail::brief || !log_.is_whole_on_disk()) return;
  process.parent_log = base::base_name(log_.path());
  std::vector<trace::IdRange>& ranges = process.parent_objects;
  for (const Mapped& mapped : objects_.all()) {
    if (!mapped.object) continue;
    if (ranges.empty() || ranges.back().last + 1 != mapped.id()) ranges.push_back({.first = mapped.id()});
    ranges.back().last = mapped.id();
  }
}

void Guard::continue_in_child() {
  wants_log_ = wants_log_ || log_.is_kept();
  const int parent = host_.process.pid;
  stamp(host_.process);
  host_.process.parent = parent;
  host_.process.forked = true;
  refer_to_parent();
  repeats_ = {};
  lookup_repeats_ = {};
  failures_.clear();
  failures_left_out_ = 0;
  failed_lookup_ = 0;
  drain_early_lookups([](const LookupCall&, std::optional<void*>) {});  // they are the parent's
  limit_logged_ = false;
  g_known_calls.take_counts([](uint64_t, int64_t) {});
  objects_.forget_unloaded();
  for (Mapped& mapped : objects_.all()) {  // their bindings are in the parent's log
    mapped.record.inherited = mapped.scanned = true;
    mapped.record.load = 0;
    mapped.unbound = {};
  }
  begin_log();
  for (auto load = loads_.begin(); load != loads_.end();) {
    const auto current = load++;
    current->written = false;
    if (current->stubs.files) current->stubs.files->disown();
    if (current->thread != thread_state().token) drop(current);
  }
}

void Guard::log_waiting_lookups() {
  lookups_missed_ += static_cast<int64_t>(drain_early_lookups(
      [&](const LookupCall& call, std::optional<void*> result) { looked_up(call, result); }));
}

void Guard::log_packages(const std::string& library) {
  if (!base::contains(library, "-packages/")) return;
  for (const std::string& directory : {base::site_directory(library), host_.process.prefix + "/conda-meta"}) {
    if (directory.empty() || !logged_sites_.insert(directory).second) continue;
    if (const trace::Packages packages = installed_in(directory); !packages.versions.empty())
      log_.write(packages);
  }
}

void Guard::log_ranks() {
  for (const trace::Rank& rank : ranks_.news()) {
    host_.process.add_rank(rank);
    log_.write(rank);
  }
}

void Guard::remember(uint64_t known_as, uint64_t logged_as, void* handle) {
  g_known_calls.add(known_as, logged_as, handle,
                    [&](uint64_t evicted, int64_t times) { count_repeats(evicted, times); });
}

void Guard::count_repeats(uint64_t logged_as, int64_t times) {
  if (!repeats_.add(logged_as, times) && !lookup_repeats_.add(logged_as, times)) lookups_missed_ += times;
}

int64_t Guard::dropped() const {
  return log_.dropped() + repeats_.dropped() + lookup_repeats_.dropped() + lookups_missed_;
}

trace::Time Guard::now() const { return base::sys::microseconds(CLOCK_MONOTONIC) - monotonic_start_; }

void Guard::sync() {
  std::vector<Expectation> expectations;
  for (const Load& load : loads_)
    expectations.push_back({load.open.id, load.open.flags, &load.plan.prediction});
  LoadedObjects::Changes changes;
  objects_.sync(expectations, changes);
  if (!changes.removed.empty() || !changes.added.empty()) g_known_calls.end_epoch();
  if (!changes.removed.empty()) unloaded_ = std::move(changes.removed);
  if (changes.added.empty()) return;
  has_unscanned_ = true;

  for (const Mapped* mapped : changes.added) {
    const trace::Object& record = mapped->record;
    if (!mapped->reloaded) log_.write(record);
    if (!record.at_start()) log_packages(record.path);
    if (settings_.verbosity == trace::Verbosity::trace)
      console_.trace(record.name + " => " + record.path + " (" + base::name_of(record.found_by) + ")");
  }
  Plan review = enforcer_->review(changes.added);
  announce(review, nullptr);
}

// Logs what the enforcer decided, and queues it for the user. A load's decisions wait for its outcome.
void Guard::announce(Plan& plan, Load* load) {
  if (const trace::Torch& torch = enforcer_->torch();
      torch.directory != logged_torch_.directory || torch.loaded != logged_torch_.loaded) {
    logged_torch_ = torch;
    log_.write(torch);
  }
  for (const trace::Finding& notice : plan.notices) reporter_.notice(notice);
  std::erase_if(plan.decisions, [&](trace::Decision& decision) {
    decision.id = next_event_++;
    decision.load = load != nullptr ? load->open.id : 0;
    if (!repeats_.admit(
            key_of(decision.action, decision.name, decision.found, decision.chosen, decision.scope),
            decision.id, 1, Repeats::Kind::important))
      return true;
    if (load != nullptr) write_open(*load, true);
    log_.write_important(decision);
    if (load == nullptr) reporter_.request(decision.id, raw_fact(decision));
    return false;
  });
}

void Guard::scan(Mapped& mapped) {
  constexpr int kScansOfOneFile = 4;
  if (settings_.detail == trace::BindingDetail::brief) return;
  if (!mapped.scanned && mapped.reloaded && !repeats_.admit(key_of(mapped.id()), 0, kScansOfOneFile))
    mapped.scanned = true;
  log_bindings(objects_, mapped, settings_.detail, log_);
}

void Guard::leave() {
  // Until the log is wanted, the slots can wait: they stay in memory.
  if (has_unscanned_ && log_.is_writing() && settings_.detail != trace::BindingDetail::brief &&
      !is_loading()) {
    has_unscanned_ = false;
    for (Mapped& mapped : objects_.all()) {
      if (!mapped.scanned) scan(mapped);
    }
  }
  objects_.search().forget_files();
  set_deferred_loads(
      std::count_if(loads_.begin(), loads_.end(), [](const Load& load) { return load.open.deferred; }));
  if (dropped() > 0 && !std::exchange(limit_logged_, true)) log_.write_important(trace::Limit{now()});
  log_.flush_unless_put_off();
  // After a failure, the next look-up shows that the program went on, so it must not be lost with the
  // process.
  let_lookups_wait(!has_just_failed_ && loads_.empty() && settings_.verbosity != trace::Verbosity::trace);
  reporter_.seal_request();
}

// Printing a traceback can import standard modules, which is no sign that the program went on.
void Guard::note_event(trace::EventId id, const Mapped* object) {
  if (object == nullptr || !base::contains(object->record.path, "/lib-dynload/")) last_event_ = id;
}

bool Guard::knows(const LookupCall& call, const void* result) {
  const Mapped* provider = objects_.at(reinterpret_cast<uintptr_t>(result));
  return loads_.empty() && !has_waiting_lookups() && objects_.with_handle(call.handle) != nullptr &&
         objects_.at(reinterpret_cast<uintptr_t>(call.caller)) != nullptr && provider != nullptr &&
         provider->record.role != trace::Role::vdso;
}

void Guard::looked_up(const LookupCall& call, std::optional<void*> result) {
  trace::Lookup record;
  const Mapped& caller = objects_.caller_at(call.caller);
  const Mapped* handle = objects_.with_handle(call.handle);
  const Mapped* provider = result ? objects_.at(reinterpret_cast<uintptr_t>(*result)) : nullptr;
  if (!result ||
      (*result != nullptr && (provider == nullptr || provider->record.role == trace::Role::vdso))) {
    provider = infer_provider(objects_, call, caller, handle);
    record.inferred = true;
  }
  record.id = next_event_++;
  record.caller = caller.id();
  record.handle = handle != nullptr ? handle->id() : 0;
  record.provider = provider != nullptr ? provider->id() : 0;
  const bool went_on = std::exchange(has_just_failed_, provider == nullptr);
  if (provider != nullptr) note_event(record.id, provider);
  const std::string_view version = call.version != nullptr ? call.version : "";
  const uint64_t key = key_of(std::string_view(call.symbol), version, record.caller, record.handle,
                              record.provider, call.handle == RTLD_NEXT);
  const bool failed = provider == nullptr;
  if (!lookup_repeats_.admit(key, record.id, 1, failed ? Repeats::Kind::important : Repeats::Kind::success))
    return remember(known_key(call, result), key);
  record.call = call.version != nullptr ? trace::Call::dlvsym : trace::Call::dlsym;
  record.symbol = call.symbol;
  record.version = version;
  record.scope = scope_of(call);
  log_.write_bulk(record);
  if (!failed && !went_on && is_loading()) log_.put_off();  // a constructor's; the end of its load follows
  if (failed && handle != nullptr) failed_lookup_ = record.id;
  if (settings_.verbosity == trace::Verbosity::trace) {
    console_.trace(base::name_of(record.call) + " " + record.symbol + " => " +
                   (provider != nullptr ? provider->record.path : "not found"));
  }
}

Closing Guard::begin_close(void* handle, const void* caller) {
  const Mapped* mapped = objects_.with_handle(handle);
  Closing closing{handle, caller, objects_.caller_at(caller).id(), mapped != nullptr ? mapped->id() : 0};
  objects_.remove_anchor(handle);
  unloaded_.clear();
  const auto known = handles_.find(handle);
  if (known != handles_.end() && --known->second.opens > 0) return closing;
  if (mapped != nullptr && !mapped->startup) {  // the last look at slots that may be about to go
    for (const loader::ObjectPtr& object : objects_.space_of(*mapped).closure(mapped->object)) {
      Mapped* member = objects_.of(object);
      if (member != nullptr && !member->startup) scan(*member);
    }
  }
  if (known != handles_.end()) closing.stubs = handles_.extract(known).mapped().stubs.release();
  return closing;
}

void Guard::finish_close(const Closing& closing, const char* error) {
  const std::unique_ptr<RedirectStubs> owned(closing.stubs);
  if (owned && owned->files) objects_.unhide(owned->files->paths());
  trace::Close written;
  written.caller = closing.caller;
  written.object = closing.object;
  written.id = next_event_++;
  written.time = now();
  written.error = error != nullptr ? error : "";
  written.unloaded = std::exchange(unloaded_, {});
  const uint64_t key = key_of(written.caller, written.object, written.unloaded.size(), written.error);
  if (repeats_.admit(key, written.id, 4,
                     error != nullptr ? Repeats::Kind::important : Repeats::Kind::success)) {
    log_.write(written);
  } else if (error == nullptr && written.unloaded.empty()) {
    remember(known_key(closing.handle, closing.return_address), key);
  }
}

// Asks the tool about the failures that may explain this exit.
void Guard::request_reports_at_exit(const trace::Exit& record) {
  for (const Failure& failure : failures_) {
    // Whether a probe mattered is for the tool to say, if this is a process that anyone asked about.
    const bool is_evident = !failure.only_if_last || failure.load == last_event_;
    if (record.failed() ? is_evident || log_.is_kept() : host_.process.interactive && !failure.only_if_last)
      reporter_.request(failure.load, failure.fact,
                        is_evident ? Reporter::Need::explanation : Reporter::Need::opinion);
  }
  if (failed_lookup_ != 0 && record.failed() && log_.is_kept() && log_.dropped() == 0)
    reporter_.request(failed_lookup_, "a look-up failed", Reporter::Need::opinion);
  if (failures_left_out_ > 0 && (record.failed() || host_.process.interactive)) {
    console_.say(base::count_of(failures_left_out_, "earlier failed load") +
                 " will not be shown; `torchguard explain` has them all");
  }
  for (Load& load : loads_) {
    if (!record.failed() || load.thread != thread_state().token || load.open.deferred) continue;
    write_open(load, true);
    reporter_.request(load.open.id, "the process exited while loading " + load.open.name.value_or(""),
                      Reporter::Need::stack);
  }
}

void Guard::exiting(int status) {
  for (Mapped& mapped : objects_.all()) {
    if (log_.is_writing()) scan(mapped);
  }
  if (!host_.process.forked && !torch_failed_) {
    for (const trace::Finding& finding : enforcer_->unmet_requirements()) reporter_.notice(finding);
  }
  log_ranks();
  g_known_calls.take_counts([&](uint64_t logged_as, int64_t times) { count_repeats(logged_as, times); });
  trace::Exit record;
  record.status = status & 0xff;
  record.time = now();
  record.last_event = last_event_;
  record.repeats = repeats_.counts();
  for (const trace::Repeat& repeat : lookup_repeats_.counts()) record.repeats.push_back(repeat);
  record.dropped = dropped();
  if (log_.is_writing()) record.static_tls = measure_static_tls(objects_);
  log_.write_important(record);
  request_reports_at_exit(record);
  log_.finish();
  if (!settings_.log_directory.empty()) log_.admit_loss();
}

}  // namespace torchguard::shim
