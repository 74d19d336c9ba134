// A library whose malloc, free, new or delete is not the one that the rest of the process has. It is a
// symbol-clash as soon as memory passes between them, which the C and C++ runtimes make hard to avoid.
//
// RTLD_DEEPBIND brings it about beside a preloaded allocator. So does an allocator that arrives late, as a
// dependency: libc's malloc is global already, but libstdc++'s operators may not be.
#include <dlfcn.h>
#include "base/paths.hpp"
#include "tool/launch/demangle.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::diagnose {
namespace {

struct Stray {
  const LinkedProcess::Library* user;
  const LinkedProcess::Library* allocator;
  const char* function;
};

// libstdc++'s operators pass the call on to its own malloc.
const LinkedProcess::Library* allocator_behind(const LinkedProcess::Library& user, const char* function) {
  const loader::SymbolName malloc_name("malloc");
  const LinkedProcess::Library* provider =
      LinkedProcess::first_definition(*user.scope, loader::SymbolName(function)).library;
  if (provider == nullptr || provider->file->defines(malloc_name)) return provider;
  return LinkedProcess::first_definition(*provider->scope, malloc_name).library;
}

std::vector<Stray> strays_from(const LinkedProcess::Library& usual, const LinkedProcess& process) {
  std::vector<Stray> strays;
  for (const LinkedProcess::Library* user : process.libraries()) {
    for (const char* function : {"free", "_ZdlPv", "_ZdlPvm", "malloc", "_Znwm"}) {
      const LinkedProcess::Library* allocator = allocator_behind(*user, function);
      if (allocator == nullptr || allocator == &usual) continue;
      const std::vector<loader::Import> imports = user->file->imports();
      const auto is_it = [&](const loader::Import& import) {
        return std::string_view(import.name) == function;
      };
      if (std::none_of(imports.begin(), imports.end(), is_it)) continue;
      strays.push_back({user, allocator, function});
      break;
    }
  }
  return strays;
}

trace::Finding stray_finding(LinkedProcess& process, const LinkedProcess::Library& usual,
                             const Stray& stray) {
  Evidence& evidence = process.evidence;
  const bool is_deep = stray.user->object->deep_bound && stray.allocator->object->at_start;
  trace::Finding finding{trace::Code::symbol_clash, trace::Severity::error,
                         stray.user->name + " takes " + function_name(demangle(stray.function)) + " from " +
                             stray.allocator->name + ", but the process allocates with " + usual.name,
                         shown(evidence.located((is_deep ? stray.user : stray.allocator)->path()))};
  add_file(finding, "user", stray.user->path());
  add_file(finding, "its allocator", stray.allocator->path());
  add_file(finding, "the process's", usual.path());
  const std::string root = process.root_of(*stray.user).name;
  finding.details.push_back({"because", is_deep
                                            ? root + " was opened with RTLD_DEEPBIND, which bypasses preloads"
                                            : stray.allocator->name + " arrived late, with " + root});
  const trace::Fix fix =
      is_deep ? stop_preloading(evidence, usual.path()) : preload(evidence, {stray.allocator->path()});
  if (!fix.env.empty()) finding.fixes.push_back(fix);
  finding.fixes.push_back(
      advice(is_deep ? "open " + root + " without RTLD_DEEPBIND"
                     : "use a build of " + root + " that does not link " + stray.allocator->name));
  return finding;
}

}  // namespace

const trace::Object* preloaded_allocator(Evidence& evidence) {
  for (const trace::Object* object : evidence.log.libraries()) {
    if (object->role == trace::Role::preload &&
        evidence.library(object->path).defines(loader::SymbolName("malloc")))
      return object;
  }
  return nullptr;
}

MaybeFinding two_allocators(LinkedProcess& process, const Death& death) {
  const LinkedProcess::Library* usual = allocator_behind(*process.libraries().front(), "malloc");
  const std::vector<Stray> strays = usual == nullptr ? std::vector<Stray>() : strays_from(*usual, process);
  if (strays.empty()) return ruled_out(trace::Code::symbol_clash, "every library has the same allocator");

  const LinkedProcess::Library* caller = nullptr;  // of the allocator, if that is where it died
  bool is_in_allocator = false;
  for (const Frame& frame : death.stack) {
    caller = process.at(frame.module);
    const bool is_allocator = caller != nullptr && caller->file->defines(loader::SymbolName("malloc"));
    if (!is_allocator && !is_runtime_frame(frame)) break;
    is_in_allocator = is_in_allocator || is_allocator;
  }
  if (!death.stack.empty() && !is_in_allocator)
    return ruled_out(trace::Code::symbol_clash, "there are two allocators, but it died in neither");
  const auto on_stack =
      std::find_if(strays.begin(), strays.end(), [&](const Stray& stray) { return stray.user == caller; });
  trace::Finding finding =
      stray_finding(process, *usual, on_stack != strays.end() ? *on_stack : strays.front());
  add_backtrace(death, finding);
  if (on_stack == strays.end()) trace::make_tentative(finding);
  return finding;
}

}  // namespace torchguard::diagnose
