// A library whose malloc, free, new or delete is not the one that the rest of the process has. It is a
// symbol-clash as soon as memory passes between them, which the C and C++ runtimes make hard to avoid.
//
// RTLD_DEEPBIND brings it about beside a preloaded allocator. So does an allocator that arrives late, as a
// dependency: libc's malloc is global already, but libstdc++'s operators may not be.
#include "tool/common/demangle.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/process/link_map.hpp"

namespace torchguard::tool {
namespace {

// A library that takes `function` from another allocator than the process does.
struct AllocatorMismatch {
  const LinkMap::LoadedLibrary* user;
  const LinkMap::LoadedLibrary* allocator;
  const char* function;
};

// libstdc++'s operators pass the call on to its own malloc.
const LinkMap::LoadedLibrary* allocator_behind(const LinkMap::LoadedLibrary& user, const char* function) {
  const loader::SymbolName malloc_name("malloc");
  const LinkMap::LoadedLibrary* provider =
      LinkMap::first_definition(*user.scope, loader::SymbolName(function)).library;
  if (provider == nullptr || provider->file->defines(malloc_name)) return provider;
  return LinkMap::first_definition(*provider->scope, malloc_name).library;
}

std::vector<AllocatorMismatch> allocator_mismatches(const LinkMap::LoadedLibrary& usual, const LinkMap& map) {
  std::vector<AllocatorMismatch> mismatches;
  for (const LinkMap::LoadedLibrary* user : map.libraries()) {
    for (const char* function : {"free", "_ZdlPv", "_ZdlPvm", "malloc", "_Znwm"}) {
      const LinkMap::LoadedLibrary* allocator = allocator_behind(*user, function);
      if (allocator == nullptr || allocator == &usual) continue;
      const std::vector<loader::Import> imports = user->file->imports();
      const auto is_it = [&](const loader::Import& import) {
        return std::string_view(import.name) == function;
      };
      if (std::ranges::none_of(imports, is_it)) continue;
      mismatches.push_back({user, allocator, function});
      break;
    }
  }
  return mismatches;
}

Fault allocator_fault(LinkMap& map, const LinkMap::LoadedLibrary& usual, const AllocatorMismatch& mismatch) {
  Process& process = map.process;
  const LinkMap::LoadedLibrary& user = *mismatch.user;
  const LinkMap::LoadedLibrary& allocator = *mismatch.allocator;
  Fault fault{Code::symbol_clash, kFatal,
              user.name + " takes " + function_name(demangle(mismatch.function)) + " from " + allocator.name +
                  ", but the process allocates with " + usual.name};
  fault.add_file("user", user.path());
  fault.add_file("its allocator", allocator.path());
  fault.add_file("the process's", usual.path());
  const std::string root = map.root_of(user).name;
  if (user.object->deep_bound && allocator.object->at_start) {
    fault.culprit = shown(process.world.located(user.path()));
    fault.add("because", root + " was opened with RTLD_DEEPBIND, which bypasses preloads");
    if (const Fix fix = stop_preloading(process, usual.path()); !fix.empty()) fault.fixes.push_back(fix);
    fault.fixes.push_back(advice("open " + root + " without RTLD_DEEPBIND"));
  } else {
    fault.culprit = shown(process.world.located(allocator.path()));
    fault.add("because", allocator.name + " arrived late, with " + root);
    if (const Fix fix = preload(process, {allocator.path()}); !fix.empty()) fault.fixes.push_back(fix);
    fault.fixes.push_back(advice("use a build of " + root + " that does not link " + allocator.name));
  }
  return fault;
}

}  // namespace

const trace::Object* preloaded_allocator(Process& process) {
  for (const trace::Object* object : process.log.libraries()) {
    if (object->role == trace::Role::preload &&
        process.library(object->path).defines(loader::SymbolName("malloc")))
      return object;
  }
  return nullptr;
}

MaybeFault two_allocators(LinkMap& map, const Death& death) {
  const LinkMap::LoadedLibrary* usual = allocator_behind(*map.libraries().front(), "malloc");
  std::vector<AllocatorMismatch> mismatches;
  if (usual != nullptr) mismatches = allocator_mismatches(*usual, map);
  if (mismatches.empty()) return ruled_out(Code::symbol_clash, "every library has the same allocator");

  const LinkMap::LoadedLibrary* caller = nullptr;  // of the allocator, if that is where it died
  bool is_in_allocator = false;
  for (const StackFrame& frame : death.stack) {
    caller = map.at(frame.module);
    const bool is_allocator = caller != nullptr && caller->file->defines(loader::SymbolName("malloc"));
    if (!is_allocator && !is_runtime_frame(frame)) break;
    is_in_allocator = is_in_allocator || is_allocator;
  }
  if (!death.stack.empty() && !is_in_allocator)
    return ruled_out(Code::symbol_clash, "there are two allocators, but it died in neither");
  const auto on_stack = std::ranges::find_if(
      mismatches, [&](const AllocatorMismatch& mismatch) { return mismatch.user == caller; });
  Fault fault = allocator_fault(map, *usual, on_stack != mismatches.end() ? *on_stack : mismatches.front());
  add_backtrace(death, fault);
  if (on_stack == mismatches.end()) fault.facts |= kSuspected;
  return fault;
}

}  // namespace torchguard::tool
