// The shim's state, and what happens at each hook. Every member function runs under the loader's lock.
#pragma once

#include "shim/load.hpp"
#include "shim/observe/ranks.hpp"
#include "shim/report/repeats.hpp"
#include "shim/report/reporter.hpp"

namespace torchguard::shim {

class Guard {
 public:
  Guard();

  // For a guard that is made before the first dlopen: its log is wanted.
  void begin_before_loads();

  // Starts the log of a fork child.
  void continue_in_child();

  // The start of each hook. Concludes this thread's loads that returned without passing through us;
  // `error` is the dlerror that the last of them left.
  void settle(const void* frame, const char* error);

  // The end of each hook.
  void leave();

  OpenSteps begin_open(const OpenCall& call);
  void finish_open(trace::EventId id, void* handle, const char* error);
  // An exception has left the innermost load that this thread called.
  void abandon_open();

  // Whether a look-up involves only objects that are known, so that the link map need not be walked.
  bool knows(const LookupCall& call, const void* result);
  // `result` is known for a real handle; for RTLD_DEFAULT and RTLD_NEXT it is worked out.
  void looked_up(const LookupCall& call, std::optional<void*> result);

  Closing begin_close(void* handle, const void* caller);
  void finish_close(const Closing& closing, const char* error);

  void crashed(trace::EventId id, int signal, const ucontext_t* context);
  void exiting(int status);

  Reporter& reporter() { return reporter_; }

 private:
  using Loads = std::list<Load>;

  struct Handle {
    int opens = 0;
    std::unique_ptr<RedirectStubs> stubs;
  };

  struct Failure {
    trace::EventId load;
    std::string name;
    std::string fact;
    bool only_if_last;
  };

  void begin_log();
  void refer_to_parent();
  void log_policy();
  void sync();
  void announce(Plan& plan, Load* load);
  void write_open(Load& load, bool important = false);
  OpenSteps route(Load& load, const OpenCall& call, const Mapped& caller);
  void conclude(Loads::iterator load, Mapped* root, const char* error, bool inferred);
  void record_success(Load& load, Mapped& root);
  void record_failure(const Load& load, const trace::Result& result);
  void drop(Loads::iterator load);
  Loads::iterator load_with(trace::EventId id);
  Mapped* root_of(const Load& load);
  void scan(Mapped& mapped);
  void log_ranks();
  void log_packages(const std::string& library);
  void log_waiting_lookups();
  void request_reports_at_exit(const trace::Exit& record);
  void remember(uint64_t known_as, uint64_t logged_as, void* handle = nullptr);
  void count_repeats(uint64_t logged_as, int64_t times);
  int64_t dropped() const;
  void note_event(trace::EventId id, const Mapped* object);
  bool is_loading() const;
  trace::Time now() const;

  Settings settings_;
  trace::Console console_;
  LogWriter log_;
  Reporter reporter_;
  LoadedObjects objects_;
  Host host_;
  RankWatch ranks_;
  std::unique_ptr<Enforcer> enforcer_;
  Repeats repeats_;
  Repeats lookup_repeats_;
  Loads loads_;
  std::unordered_map<const void*, Handle> handles_;
  std::vector<Failure> failures_;  // to print if the process fails
  std::vector<trace::ObjectId> unloaded_;
  trace::Torch logged_torch_;
  std::set<std::string> logged_sites_;
  trace::EventId next_event_ = 1;
  trace::EventId last_event_ = 0;
  trace::EventId failed_lookup_ = 0;  // the latest, of those with a handle
  uint64_t next_thread_ = 1;
  int64_t monotonic_start_ = 0;
  int64_t lookups_missed_ = 0;
  size_t failures_left_out_ = 0;
  bool limit_logged_ = false;

  bool has_just_failed_ = false;
  bool wants_log_ = false;
  bool awaits_first_load_ = false;
  bool has_unscanned_ = true;
  bool torch_failed_ = false;
};

}  // namespace torchguard::shim
