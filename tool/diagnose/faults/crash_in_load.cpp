// The process died between the start of a load and its end: in a constructor, or by a kill.
#include <csignal>

#include "installs/catalogue.hpp"
#include "tool/diagnose/account.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

// The frames that the loader called, without those of the C and C++ runtimes.
std::vector<Frame> frames_of_the_load(const FailedLoad& failure, const std::vector<Frame>& stack) {
  std::vector<Frame> frames;
  // An exit is seen from the guard's exit handler.
  for (auto frame = std::find_if_not(stack.begin(), stack.end(), std::mem_fn(&Frame::in_guard));
       frame != stack.end(); ++frame) {
    if (frame->in_guard() || (frame->module == failure.log.process.loader.path && !frames.empty())) break;
    if (!frame->module.empty() && !installs::is_system_runtime(frame->module)) frames.push_back(*frame);
  }
  return frames;
}

// "" if that is not known. One that ends in a tail call to an older library leaves no frame.
std::string owner_of_constructor(const FailedLoad& failure, const std::vector<Frame>& frames) {
  if (frames.empty()) return "";
  const trace::Object* object = failure.log.object_at(frames.back().module);
  return object != nullptr && object->load < failure.load.open.id ? "" : frames.back().module;
}

Strings new_libraries(const FailedLoad& failure) {
  Strings names;
  for (const Member& member : failure.members) {
    if (member.loaded == nullptr && !member.path.empty() && !installs::is_system_runtime(member.path))
      base::add_once(names, base::base_name(member.path));
  }
  return names;
}

bool is_registration(const Frame& frame) {
  return base::matches_any(installs::catalogue().torch.registrars, frame.function);
}

std::string package_of(const std::string& path) { return base::base_name(base::directory_name(path)); }

void add_other_conflicts(const FailedLoad& failure, const std::string& victim,
                         const std::vector<Frame>& frames, Fault& fault) {
  for (const trace::Decision& decision : failure.log.decisions) {
    if (decision.action != trace::Action::allowed || failure.member(decision.found) == nullptr ||
        decision.chosen.empty())
      continue;
    fault.add("conflict",
              decision.name + " came from " + shown(decision.found) + ", not " + shown(decision.chosen));
    for (Fix& fix : ways_to_replace(failure.process, decision.found, decision.chosen)) {
      if (fault.fixes.empty()) fault.fixes.push_back(std::move(fix));
    }
    return;
  }
  const bool registering = std::ranges::any_of(frames, is_registration);
  const std::string build = loader::read_elf_info(failure.process.library(victim).image()).build_id;
  for (const trace::Object* other : failure.log.libraries()) {
    // Packages share names such as _C.so, so for those the package counts too.
    const std::string stem = base::library_stem(victim);
    const bool is_namesake = base::library_stem(other->path) == stem &&
                             (stem.starts_with("lib") || package_of(other->path) == package_of(victim));
    if (!(is_namesake || (!build.empty() && other->build_id == build)) ||
        other->realpath == base::real_path(failure.process.world.located(victim)))
      continue;
    fault.add("conflict",
              "another copy is already loaded, so things may be registered twice: " + shown(other->path));
    if (registering) fault.fixes.push_back(advice("load only one of the two copies"));
    return;
  }
  if (registering) {
    fault.explain(
        "It died while registering an operator or a protobuf file. Usually an earlier "
        "library has registered the same name.");
  }
}

}  // namespace

Fault crash_in_load(const FailedLoad& failure) {
  const trace::Exit exit = failure.log.exit.value_or(trace::Exit());
  const int signal = failure.process.death.signal;
  const std::string death = signal != 0   ? "died of " + signal_name(signal)
                            : exit.status ? "exited with status " + std::to_string(*exit.status)
                                          : "ended";
  const std::vector<Frame> frames = frames_of_the_load(failure, failure.process.death.stack);
  // An illegal instruction is the fault of the code that holds it; otherwise the constructor began it.
  const std::string constructor = owner_of_constructor(failure, frames);
  const std::string culprit = signal == SIGILL && !frames.empty() ? frames.front().module
                              : constructor.empty()               ? failure.load.target()
                                                                  : constructor;
  const std::string where = constructor.empty() ? " while loading " + shown(failure.load.target())
                                                : " in a constructor of " + shown(constructor);
  Fault fault = fault_of(failure, Code::crash_in_load, culprit, "the process " + death + where, culprit);
  for (const Frame& frame : frames) fault.files.push_back(frame.module);
  constexpr size_t kShownFrames = 5;
  for (size_t i = 0; i < frames.size(); ++i) {
    if (i + 1 < kShownFrames || i + 1 == frames.size()) fault.add("backtrace", frames[i].text());
  }
  const Strings suspects = frames.empty() ? new_libraries(failure) : Strings();
  const bool was_killed = signal == SIGKILL || (signal == 0 && !exit.status);
  if (!was_killed && failure.process.death.waited == 0 && !failure.process.world.is_torch_file(culprit))
    add_other_releases(failure.process, {culprit}, fault);
  if (suspects.size() > 1 && !was_killed) {
    fault.explain("There is no backtrace, so it could be any library of this load: " +
                  base::list_some(suspects, 4));
  }
  if (signal == SIGILL && !frames.empty()) {
    add_missing_instruction(failure.process, frames.front(), fault);
  } else if (signal == SIGILL) {
    fault.explain("Its code has an instruction that this CPU lacks, or a deliberate trap.");
    fault.fixes.push_back(advice("use builds that were made for this CPU"));
  } else if (const int waited = failure.process.death.waited; waited != 0) {
    fault.summary = fault.culprit + " was still loading after " + base::count_of(waited, "second");
    fault.explain("A constructor of this load may be waiting for a device, a lock or a slow file system.");
  } else if (was_killed) {
    fault.explain(
        std::string("Nothing was recorded after the load began. A kill (out of memory, a time limit) "
                    "looks like this") +
        (signal == 0 ? ", and so does a crash under another handler, such as Python's faulthandler." : "."));
  } else if (failure.process.has(culprit)) {
    add_other_conflicts(failure, culprit, frames, fault);
  }
  return fault;
}

}  // namespace torchguard::tool
