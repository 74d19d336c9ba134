#include "tool/launch/tracer.hpp"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <future>

#include "trace/handover.hpp"
#include "trace/log_files.hpp"

namespace torchguard::tool {
namespace {

std::string proc_file(int thread, const char* name) { return "/proc/" + std::to_string(thread) + "/" + name; }

int process_of(int thread) {
  constexpr std::string_view kLabel = "\nTgid:";
  const std::string status = base::read_file(proc_file(thread, "status")).value_or("");
  const size_t line = status.find(kLabel);
  if (line == std::string::npos) return thread;
  return std::stoi(status.substr(line + kLabel.size()));
}

bool is_variable_to_keep(const std::string& name) {
  return trace::is_logged_variable(name) || name == trace::kRestoreVariable ||
         name == trace::kHandoverVariable;
}

FailedProcess describe_process(int pid, int exec_pid) {
  FailedProcess process{pid, exec_pid, base::link_target(proc_file(pid, "exe"))};
  const std::string variables = base::read_file(proc_file(pid, "environ")).value_or("");
  for (const std::string& entry : base::split(variables, base::kNul)) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos) continue;
    const std::string name = entry.substr(0, equals);
    if (is_variable_to_keep(name)) process.environment[name] = entry.substr(equals + 1);
  }
  return process;
}

}  // namespace

bool is_crash_signal(int signal) {
  return base::includes(std::array{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}, signal);
}

int exit_status_of(int wait_status) { return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0; }
int fatal_signal_of(int wait_status) { return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0; }

Tracer::Tracer(int pid) {
  std::promise<bool> attached;
  std::future<bool> answer = attached.get_future();
  thread_ = std::thread([this, pid, attached = std::move(attached)]() mutable {
    constexpr long kOptions =
        PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
    const bool is_allowed = ptrace(PTRACE_SEIZE, pid, nullptr, kOptions) == 0;
    attached.set_value(is_allowed);
    if (!is_allowed) return;
    follow(pid);
    has_ended_ = true;
    kill(getpid(), SIGCHLD);
  });
  is_attached_ = answer.get();
}

void Tracer::follow(int first) {
  while (true) {
    const int thread = waitpid(-1, &wait_status_, __WALL);
    if (thread < 0 && errno == EINTR) continue;
    if (thread < 0) return;
    if (WIFSTOPPED(wait_status_)) {
      resume(thread, wait_status_);
      continue;
    }
    note_end(thread, wait_status_);
    if (thread == first) return;
  }
}

void Tracer::resume(int thread, int status) {
  const int event = status >> 16;
  const int signal = WSTOPSIG(status);
  if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
    // Job control has stopped it, and it must stay stopped until it gets SIGCONT.
    ptrace(PTRACE_LISTEN, thread, nullptr, nullptr);
    return;
  }
  long signal_to_deliver = 0;
  if (event == 0) {  // no ptrace event, but a signal that is about to be delivered
    if (is_crash_signal(signal)) note_signal(thread, signal);
    signal_to_deliver = signal;
  } else if (event == PTRACE_EVENT_EXEC) {
    note_exec(thread);
  } else if (event != PTRACE_EVENT_STOP) {  // fork, vfork or clone
    note_new_thread_or_child(thread);
  }
  ptrace(PTRACE_CONT, thread, nullptr, signal_to_deliver);
}

void Tracer::note_exec(int pid) {
  exec_pids_[pid] = pid;
  known_[pid] = describe_process(pid, pid);
}

void Tracer::note_new_thread_or_child(int thread) {
  unsigned long child = 0;
  ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &child);
  exec_pids_.try_emplace(static_cast<int>(child), exec_pids_[thread]);
}

void Tracer::note_signal(int thread, int signal) {
  siginfo_t info{};
  ptrace(PTRACE_GETSIGINFO, thread, nullptr, &info);
  const int pid = process_of(thread);
  const bool is_fault = info.si_code > 0;  // from the kernel, and not from kill() or raise()
  if (!is_fault && info.si_pid != pid) return;
  if (!known_.contains(pid)) known_[pid] = describe_process(pid, exec_pids_[pid]);
  FailedProcess& process = known_[pid];
  // A crash handler raises the signal again when it is done, and the first stack is the one to keep. But a
  // new fault replaces it, since a handler may have recovered from the last, as a JVM's does.
  if (!is_fault && process.signal == signal) return;
  CapturedStack stack = capture_stack(thread);
  // The threads of a parallel loop fault together, and the first one's death ends the others in mid-capture.
  if (ptrace(PTRACE_GETSIGINFO, thread, nullptr, &info) != 0) return;
  process.signal = signal;
  process.stack = std::move(stack);
}

void Tracer::note_end(int thread, int status) {
  constexpr size_t kMostFailures = 1000;
  exec_pids_.erase(thread);
  auto known = known_.extract(thread);
  if (!known || status == 0) return;
  FailedProcess& process = known.mapped();
  const int signal = fatal_signal_of(status);
  if (process.signal != signal) process.stack = {};  // it survived the signal that this stack is from
  process.signal = signal;
  process.status = exit_status_of(status);
  if (failures_.size() == kMostFailures) failures_.erase(failures_.begin());
  failures_.push_back(std::move(process));
}

}  // namespace torchguard::tool
