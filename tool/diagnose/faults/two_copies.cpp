// Wheels bundle libraries under hashed names, so the loader takes two copies of one for different libraries.
// Most such pairs are harmless. One is reported only if the process fails, and then only if it died in a
// copy or the catalogue knows that there can be just one.
#include "installs/catalogue.hpp"
#include "tool/diagnose/fault_builders.hpp"

namespace torchguard::tool {
namespace {

const installs::LoneLibrary* single_instance_entry(const std::string& stem) {
  for (const installs::LoneLibrary& lone : installs::catalogue().lone_libraries) {
    if (base::matches_any(lone.stems, stem)) return &lone;
  }
  return nullptr;
}

// `lone` is the catalogue's entry for the library, or null.
Fault two_copies_fault(Process& process, const trace::Object& first, const trace::Object& later,
                       const installs::LoneLibrary* lone) {
  const std::string stem = base::library_stem(later.path);
  const trace::Object* bundled = &later;
  const trace::Object* other = &first;
  if (!base::has_hashed_name(later.path)) std::swap(bundled, other);
  Fault fault = fault_of_object(process.log, Code::duplicate_runtime, *bundled,
                                "two copies of " + stem + " were loaded, under different names");
  fault.details.insert(fault.details.begin(), {"bundled", shown(bundled->path)});
  fault.add_file("other copy", other->path);
  add_backtrace(process.death, fault);
  if (lone != nullptr) {
    fault.fixes.push_back(advice(lone->fix));
  } else {
    fault.fixes.push_back(advice("install both packages from one source, so that they share " + stem));
  }
  return fault;
}

}  // namespace

MaybeFault two_copies(Process& process) {
  const Death& death = process.death;
  const std::vector<StackFrame> frames = death.frames_below_runtime();
  const auto is_in = [&](const StackFrame& frame, const trace::Object* object) {
    return frame.module == object->path || frame.module == object->realpath;
  };
  std::map<std::string, const trace::Object*> firsts;
  MaybeFault best;
  for (const trace::Object* later : process.log.libraries()) {
    const std::string stem = base::library_stem(later->path);
    const trace::Object* first = firsts.try_emplace(stem, later).first->second;
    if (first->realpath == later->realpath ||
        !(base::has_hashed_name(first->path) || base::has_hashed_name(later->path)))
      continue;
    const installs::LoneLibrary* lone = single_instance_entry(stem);
    const bool died_there = !frames.empty() && (is_in(frames[0], first) || is_in(frames[0], later));
    if (!died_there && (lone == nullptr || best)) continue;
    best = two_copies_fault(process, *first, *later, lone);
    best->facts = died_there && lone != nullptr ? kFatal : kSuspected;
  }
  return best;
}

}  // namespace torchguard::tool
