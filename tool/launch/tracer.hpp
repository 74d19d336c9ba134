// Follows a process and all its descendants with ptrace, to see how each one fails.
//
// A tracer sees a signal before any handler does, so it has the stack of the fault itself even under Python's
// faulthandler, and before `main`. It runs on a thread of its own. When that thread ends, the kernel detaches
// every descendant that outlives the first process.
#pragma once

#include <atomic>
#include <thread>

#include "tool/launch/stack_capture.hpp"

namespace torchguard::tool {

// Whether it is a signal that a process causes itself, such as SIGSEGV, and not one that it is killed with.
bool is_crash_signal(int signal);

// The two parts of a status from waitpid(). Each is 0 if the process ended in the other way.
int exit_status_of(int wait_status);
int fatal_signal_of(int wait_status);

struct FailedProcess {
  int pid = 0;
  int exec_pid = 0;  // the process that called exec for its program: itself, or one that it was forked from
  std::string program;
  base::Environment environment;
  int status = 0;
  int signal = 0;
  CapturedStack stack{};  // only for a signal that it caused itself
};

class Tracer {
 public:
  // Returns once it has attached, or has been denied.
  explicit Tracer(int pid);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer() { thread_.join(); }

  bool is_attached() const { return is_attached_; }
  // A SIGCHLD is raised when this becomes true. The rest may be read only then.
  bool has_ended() const { return has_ended_; }

  int wait_status() const { return wait_status_; }
  const std::vector<FailedProcess>& failures() const { return failures_; }

 private:
  void follow(int first);
  void resume(int thread, int status);
  void note_exec(int pid);
  void note_new_thread_or_child(int thread);
  void note_signal(int thread, int signal);
  void note_end(int thread, int status);

  std::map<int, FailedProcess> known_;  // by pid: those that have started a program or had a signal
  std::map<int, int> exec_pids_;        // by thread: the process that called exec for its program
  std::vector<FailedProcess> failures_;
  int wait_status_ = 0;
  bool is_attached_ = false;
  std::atomic<bool> has_ended_ = false;
  std::thread thread_;
};

}  // namespace torchguard::tool
