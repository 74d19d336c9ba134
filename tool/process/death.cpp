#include "tool/process/death.hpp"

#include <csignal>

#include "installs/catalogue.hpp"
#include "tool/common/basics.hpp"
#include "tool/launch/tracer.hpp"

namespace torchguard::tool {

std::string signal_name(int signal) {
  static const std::map<int, std::string> names = {
      {SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"},   {SIGILL, "SIGILL"},   {SIGFPE, "SIGFPE"},
      {SIGABRT, "SIGABRT"}, {SIGTRAP, "SIGTRAP"}, {SIGKILL, "SIGKILL"}, {SIGTERM, "SIGTERM"},
      {SIGINT, "SIGINT"},   {SIGHUP, "SIGHUP"},   {SIGPIPE, "SIGPIPE"}};
  if (names.contains(signal)) return names.at(signal);
  return "signal " + std::to_string(signal);
}

bool is_runtime_frame(const StackFrame& frame) {
  return frame.in_guard() || installs::is_system_runtime(frame.module);
}

bool Death::is_crash() const { return is_crash_signal(signal); }

// It must be a crash, because a constructor that merely calls exit() has that on its stack too.
bool Death::is_at_exit() const {
  return is_crash() && std::ranges::any_of(stack, [](const StackFrame& frame) {
           return is_runtime_frame(frame) && (frame.function == "exit" || frame.function == "__cxa_finalize");
         });
}

// Only the end of the name is compared, so that aliases such as cfree and __libc_free count.
bool Death::is_directly_in(std::string_view function) const {
  return std::any_of(stack.begin(), std::find_if_not(stack.begin(), stack.end(), is_runtime_frame),
                     [&](const StackFrame& frame) { return frame.function.ends_with(function); });
}

std::vector<StackFrame> Death::frames_below_runtime() const {
  return {std::find_if_not(stack.begin(), stack.end(), is_runtime_frame), stack.end()};
}

std::string Death::stack_line() const {
  constexpr size_t kShown = 3;
  Strings parts;
  std::string module;
  for (const StackFrame& frame : frames_below_runtime()) {
    if (parts.size() == kShown) break;
    if (is_runtime_frame(frame) || frame.module == module) continue;
    module = frame.module;
    parts.push_back(frame.text());
  }
  return base::join(parts, " <- ");
}

}  // namespace torchguard::tool
