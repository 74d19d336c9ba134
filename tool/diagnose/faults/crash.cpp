// A fatal signal outside any load, which nothing else explains.
#include <csignal>

#include "tool/diagnose/fault.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/process/instructions.hpp"

namespace torchguard::tool {

void add_missing_instruction(Process& process, const StackFrame& frame, Fault& fault) {
  const std::string holder = base::base_name(frame.module);
  if (is_deliberate_trap(process, frame)) {
    fault.explain("The code of " + holder + " stopped itself with a trap; the CPU is not at fault.");
    return;
  }
  const char* example = process.log.process.arch == "aarch64" ? "LSE atomics on a Cortex-A57 or A72" : "AVX2";
  fault.explain("The code of " + holder + " has an instruction that this CPU lacks, such as " + example +
                ".");
  fault.fixes.push_back(advice("use a build of " + holder + " for this CPU"));
}

Fault crash(Process& process, const Death& death) {
  const trace::Log& log = process.log;
  const std::string start = base::base_name(log.process.program) + " died of " + signal_name(death.signal);
  if (death.stack.empty()) return {Code::crash, kHarmless, start + ", outside any load"};

  const std::vector<StackFrame> frames = death.frames_below_runtime();
  const StackFrame& top = frames.empty() || death.signal == SIGILL ? death.stack.front() : frames.front();
  const trace::Object* object = log.object_at(top.module);
  const std::string culprit = shown(object != nullptr ? process.world.located(object->path) : top.module);
  const char* where = death.is_at_exit() ? " at exit, in " : " in ";
  Fault fault{Code::crash, kFatal, start + where + culprit, culprit};
  constexpr size_t kShownFrames = 5;
  for (size_t i = 0; i < std::min(frames.size(), kShownFrames); ++i) {
    fault.add("backtrace", frames[i].text());
    if (!is_runtime_frame(frames[i])) fault.files.push_back(frames[i].module);
  }
  for (const StackFrame& frame : death.stack) fault.stack.push_back(frame.text());
  if (death.signal == SIGILL) add_missing_instruction(process, top, fault);
  return fault;
}

}  // namespace torchguard::tool
