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
  const std::string status = base::read_file(proc_file(thread, "status")).value_or("");
  const size_t line = status.find("\nTgid:");
  return line == std::string::npos ? thread : std::stoi(status.substr(line + 6));
}

FailedProcess describe_process(int pid, int image) {
  FailedProcess process{pid, image, base::link_target(proc_file(pid, "exe"))};
  for (const std::string& entry :
       base::split(base::read_file(proc_file(pid, "environ")).value_or(""), base::kNul)) {
    const std::string name = entry.substr(0, entry.find('='));
    if (name != entry && (trace::is_logged_variable(name) || name == trace::kRestoreVariable ||
                          name == trace::kHandoverVariable))
      process.environment[name] = entry.substr(name.size() + 1);
  }
  return process;
}

}  // namespace

bool is_crash_signal(int signal) {
  return base::includes(std::array{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}, signal);
}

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
  for (int thread = 0; (thread = waitpid(-1, &wait_status_, __WALL)) > 0 || errno == EINTR;) {
    if (thread < 0) continue;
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
  if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {  // job control, which must take its course
    ptrace(PTRACE_LISTEN, thread, nullptr, nullptr);
    return;
  }
  if (event == PTRACE_EVENT_EXEC) {
    known_[thread] = describe_process(thread, images_[thread] = thread);
  } else if (unsigned long child = 0; event != 0 && event != PTRACE_EVENT_STOP) {
    ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &child);
    images_.try_emplace(static_cast<int>(child), images_[thread]);
  } else if (event == 0 && is_crash_signal(signal)) {
    note_signal(thread, signal);
  }
  ptrace(PTRACE_CONT, thread, nullptr, static_cast<long>(event == 0 ? signal : 0));
}

void Tracer::note_signal(int thread, int signal) {
  siginfo_t info{};
  ptrace(PTRACE_GETSIGINFO, thread, nullptr, &info);
  const int pid = process_of(thread);
  const bool is_fault = info.si_code > 0;
  if (!is_fault && info.si_pid != pid) return;
  if (!known_.contains(pid)) known_[pid] = describe_process(pid, images_[pid]);
  FailedProcess& process = known_[pid];
  // A handler raises the signal again when it is done. A fault that it fixed, as a JVM's do, is forgotten.
  if (!is_fault && process.signal == signal) return;
  CapturedStack stack = capture_stack(thread);
  // The threads of a parallel loop fault together, and the first one's death ends the others in mid-capture.
  if (ptrace(PTRACE_GETSIGINFO, thread, nullptr, &info) != 0) return;
  process.signal = signal;
  process.stack = std::move(stack);
}

void Tracer::note_end(int thread, int status) {
  constexpr size_t kMostFailures = 1000;
  images_.erase(thread);
  auto known = known_.extract(thread);
  if (!known || status == 0) return;
  FailedProcess& process = known.mapped();
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (std::exchange(process.signal, signal) != signal) process.stack = {};
  process.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  if (failures_.size() == kMostFailures) failures_.erase(failures_.begin());
  failures_.push_back(std::move(process));
}

}  // namespace torchguard::tool
