// A fatal signal outside any load, which nothing else explains.
#include <csignal>
#include "base/paths.hpp"
#include "tool/process/instructions.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"

namespace torchguard::diagnose {

void add_missing_instruction(Evidence& evidence, const Frame& frame, trace::Finding& finding) {
  const std::string holder = base::base_name(frame.module);
  if (is_deliberate_trap(evidence, frame)) {
    finding.details.push_back(
        {"", "The code of " + holder + " stopped itself with a trap; the CPU is not at fault."});
    return;
  }
  finding.details.push_back(
      {"", "The code of " + holder + " has an instruction that this CPU lacks, such as " +
               (evidence.log.process.arch == "aarch64" ? "LSE atomics on a Cortex-A57 or A72." : "AVX2.")});
  finding.fixes.push_back(advice("use a build of " + holder + " for this CPU"));
}

trace::Finding crash(Evidence& evidence, const Death& death) {
  const trace::Log& log = evidence.log;
  const std::string start = base::base_name(log.process.program) + " died of " + signal_name(death.signal);
  if (death.stack.empty()) return {trace::Code::crash, trace::Severity::note, start + ", outside any load"};

  const std::vector<Frame> frames = death.frames_below_runtime();
  const Frame& top = frames.empty() || death.signal == SIGILL ? death.stack.front() : frames.front();
  const trace::Object* object = log.object_at(top.module);
  const std::string culprit = shown(object != nullptr ? evidence.located(object->path) : top.module);
  trace::Finding finding{trace::Code::crash, trace::Severity::error,
                         start + (death.is_at_exit() ? " at exit, in " : " in ") + culprit, culprit};
  constexpr size_t kShownFrames = 5;
  for (size_t i = 0; i < std::min(frames.size(), kShownFrames); ++i) {
    finding.details.push_back({"backtrace", frames[i].text()});
    if (!is_runtime_frame(frames[i])) finding.files.push_back(frames[i].module);
  }
  for (const Frame& frame : death.stack) finding.stack.push_back(frame.text());
  if (death.signal == SIGILL) add_missing_instruction(evidence, top, finding);
  return finding;
}

}  // namespace torchguard::diagnose
