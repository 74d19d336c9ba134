// The process died between the start of a load and its end: in a constructor, or by a kill.
#include <csignal>

#include "installs/catalogue.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

// The frames that the loader called, without those of the C and C++ runtimes.
std::vector<StackFrame> frames_of_the_load(const FailedLoad& failure, const std::vector<StackFrame>& stack) {
  std::vector<StackFrame> frames;
  // An exit is seen from the guard's exit handler.
  for (auto frame = std::find_if_not(stack.begin(), stack.end(), std::mem_fn(&StackFrame::in_guard));
       frame != stack.end(); ++frame) {
    if (frame->in_guard() || (frame->module == failure.log.process.loader.path && !frames.empty())) break;
    if (!frame->module.empty() && !installs::is_system_runtime(frame->module)) frames.push_back(*frame);
  }
  return frames;
}

// The library whose constructor was running, or "" if that is not known. A constructor that ends in a tail
// call to a library which was loaded earlier leaves no frame of its own.
std::string owner_of_constructor(const FailedLoad& failure, const std::vector<StackFrame>& frames) {
  if (frames.empty()) return "";
  const trace::Object* object = failure.log.object_at(frames.back().module);
  if (object != nullptr && object->load < failure.load.open.id) return "";
  return frames.back().module;
}

Strings new_libraries(const FailedLoad& failure) {
  Strings names;
  for (const Member& member : failure.members) {
    if (member.loaded == nullptr && !member.path.empty() && !installs::is_system_runtime(member.path))
      base::add_once(names, base::base_name(member.path));
  }
  return names;
}

bool is_registration(const StackFrame& frame) {
  return base::matches_any(installs::catalogue().torch.registrars, frame.function);
}

std::string package_of(const std::string& path) { return base::base_name(base::directory_name(path)); }

// Says whether the policy wanted another copy of one of the load's libraries, and adds that to the fault.
bool add_wrong_copy_conflict(const FailedLoad& failure, Fault& fault) {
  for (const trace::Decision& decision : failure.log.decisions) {
    if (decision.action != trace::Action::allowed || failure.member(decision.found) == nullptr ||
        decision.chosen.empty())
      continue;
    fault.add("conflict",
              decision.name + " came from " + shown(decision.found) + ", not " + shown(decision.chosen));
    const Fixes ways = ways_to_replace(failure.process, decision.found, decision.chosen);
    if (fault.fixes.empty() && !ways.empty()) fault.fixes.push_back(ways[0]);
    return true;
  }
  return false;
}

// A loaded library that is another file with the same name or build id, or null.
const trace::Object* other_loaded_copy(const FailedLoad& failure, const std::string& library) {
  const std::string build = loader::read_elf_info(failure.process.library(library).image()).build_id;
  const std::string stem = base::library_stem(library);
  for (const trace::Object* other : failure.log.libraries()) {
    // Packages share names such as _C.so, so for those the package counts too.
    const bool has_same_name = base::library_stem(other->path) == stem &&
                               (stem.starts_with("lib") || package_of(other->path) == package_of(library));
    const bool has_same_build = !build.empty() && other->build_id == build;
    if ((has_same_name || has_same_build) &&
        other->realpath != base::real_path(failure.process.world.located(library)))
      return other;
  }
  return nullptr;
}

void add_conflicts(const FailedLoad& failure, const std::string& library,
                   const std::vector<StackFrame>& frames, Fault& fault) {
  if (add_wrong_copy_conflict(failure, fault)) return;
  const bool registering = std::ranges::any_of(frames, is_registration);
  if (const trace::Object* other = other_loaded_copy(failure, library)) {
    fault.add("conflict",
              "another copy is already loaded, so things may be registered twice: " + shown(other->path));
    if (registering) fault.fixes.push_back(advice("load only one of the two copies"));
  } else if (registering) {
    fault.explain(
        "It died while registering an operator or a protobuf file. Usually an earlier "
        "library has registered the same name.");
  }
}

std::optional<int> exit_status_of(const trace::Log& log) {
  if (!log.exit) return std::nullopt;
  return log.exit->status;
}

// A log that has neither a signal nor an exit status looks the same as one that SIGKILL cut off.
bool seems_killed(const Process& process) {
  const int signal = process.death.signal;
  return signal == SIGKILL || (signal == 0 && !exit_status_of(process.log));
}

std::string how_it_ended(const Process& process) {
  if (process.death.signal != 0) return "died of " + signal_name(process.death.signal);
  if (const std::optional<int> status = exit_status_of(process.log))
    return "exited with status " + std::to_string(*status);
  return "ended";
}

// An illegal instruction is the fault of the library that holds it. Any other death is blamed on the library
// whose constructor was running.
std::string culprit_of_death(const FailedLoad& failure, const std::vector<StackFrame>& frames,
                             const std::string& constructor) {
  if (failure.process.death.signal == SIGILL && !frames.empty()) return frames.front().module;
  if (!constructor.empty()) return constructor;
  return failure.load.target();
}

void explain_death_in_load(const FailedLoad& failure, const std::string& culprit,
                           const std::vector<StackFrame>& frames, Fault& fault) {
  const Death& death = failure.process.death;
  if (death.signal == SIGILL && !frames.empty()) {
    add_missing_instruction(failure.process, frames.front(), fault);
  } else if (death.signal == SIGILL) {
    fault.explain("Its code has an instruction that this CPU lacks, or a deliberate trap.");
    fault.fixes.push_back(advice("use builds that were made for this CPU"));
  } else if (death.waited != 0) {
    fault.summary = fault.culprit + " was still loading after " + base::count_of(death.waited, "second");
    fault.explain("A constructor of this load may be waiting for a device, a lock or a slow file system.");
  } else if (seems_killed(failure.process)) {
    std::string sentence =
        "Nothing was recorded after the load began. A kill (out of memory, a time limit) looks like this";
    if (death.signal == 0)
      sentence += ", and so does a crash under another handler, such as Python's faulthandler";
    fault.explain(sentence + ".");
  } else if (failure.process.has(culprit)) {
    add_conflicts(failure, culprit, frames, fault);
  }
}

}  // namespace

Fault crash_in_load(const FailedLoad& failure) {
  Process& process = failure.process;
  const std::vector<StackFrame> frames = frames_of_the_load(failure, process.death.stack);
  const std::string constructor = owner_of_constructor(failure, frames);
  const std::string culprit = culprit_of_death(failure, frames, constructor);
  std::string summary = "the process " + how_it_ended(process);
  if (constructor.empty()) {
    summary += " while loading " + shown(failure.load.target());
  } else {
    summary += " in a constructor of " + shown(constructor);
  }
  Fault fault = fault_of(failure, Code::crash_in_load, culprit, summary, culprit);
  for (const StackFrame& frame : frames) fault.files.push_back(frame.module);
  constexpr size_t kShownFrames = 5;
  for (size_t i = 0; i < frames.size(); ++i) {
    if (i + 1 < kShownFrames || i + 1 == frames.size()) fault.add("backtrace", frames[i].text());
  }
  const bool was_killed = seems_killed(process);
  if (!was_killed && process.death.waited == 0 && !process.world.is_torch_file(culprit))
    add_other_releases(process, {culprit}, fault);
  if (!was_killed && frames.empty()) {
    if (const Strings suspects = new_libraries(failure); suspects.size() > 1) {
      fault.explain("There is no backtrace, so it could be any library of this load: " +
                    base::list_some(suspects, 4));
    }
  }
  explain_death_in_load(failure, culprit, frames, fault);
  return fault;
}

}  // namespace torchguard::tool
