// Two runtimes where the process should have one. Two copies of GNU's OpenMP are not counted: pip
// wheels bundle one each, and they coexist.
#include <csignal>

#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/process/link_map.hpp"

namespace torchguard::tool {
namespace {

using installs::Kind;

// This goes by the real file, because conda's libgomp.so.1 can be a link to LLVM's runtime.
Kind openmp_kind(const trace::Object& object) {
  const Kind kind = installs::family_of(object.realpath).kind;
  return kind == Kind::gnu_openmp || kind == Kind::llvm_openmp ? kind : Kind::other;
}

bool is_singleton(const trace::Object& object) {
  return base::includes(installs::catalogue().torch.singletons, base::library_stem(object.path));
}

// A runtime starts no thread if it came only as a dependency, and every call goes to the other.
bool is_idle(Process& process, const trace::Object& runtime) {
  if (runtime.opened || !process.has(runtime.path) || process.log.process.forked) return false;
  const LinkMap map(process, nullptr);
  const LinkMap::LoadedLibrary* own = map.at(runtime.path);
  const auto calls_it = [&](const LinkMap::LoadedLibrary* user) {
    return user != own && base::includes(*user->scope, own) &&
           std::ranges::any_of(user->file->imports(), [&](const loader::Import& import) {
             return own->file->defines(import.key()) &&
                    LinkMap::first_definition(*user->scope, import.key()).library == own;
           });
  };
  return own != nullptr && std::ranges::none_of(map.libraries(), calls_it);
}

MaybeFault two_openmp_runtimes(Process& process, const trace::Object& first, const trace::Object& later) {
  const bool both_llvm = openmp_kind(first) == Kind::llvm_openmp && openmp_kind(later) == Kind::llvm_openmp;
  // LLVM's runtime also has GNU's entry points, so when it is preloaded it serves everyone.
  for (const trace::Object* object : process.log.libraries()) {
    if (object->role == trace::Role::preload && openmp_kind(*object) == Kind::llvm_openmp)
      return std::nullopt;
  }
  if (openmp_kind(first) == Kind::other || openmp_kind(later) == Kind::other ||
      (openmp_kind(first) == openmp_kind(later) && !both_llvm) ||
      is_idle(process, first) != is_idle(process, later)) {
    return std::nullopt;
  }
  Fault fault = fault_of_object(process.log, Code::duplicate_runtime, later,
                                "a second OpenMP runtime was loaded: " + shown(later.path));
  fault.add("first",
            shown(first.path) + ", for " + base::base_name(process.log.object(first.needed_by).path));
  if (both_llvm) {
    fault.explain("Two LLVM or Intel runtimes stop the program with \"OMP: Error #15\" once both are used.");
    if (process.log.exit && process.log.exit->signal == SIGABRT) fault.facts |= kFatal;
  } else {
    fault.explain(
        "Each has its own threads, so cores are oversubscribed and set_num_threads reaches only one.");
  }
  const trace::Object& llvm = openmp_kind(first) == Kind::llvm_openmp ? first : later;
  Fix fix = preload(process, {llvm.realpath});
  if (!fix.empty()) fault.fixes.push_back(std::move(fix));
  fault.fixes.push_back(advice("install both packages from one source, so that they share a runtime"));
  return fault;
}

MaybeFault two_torches(Process& process, const trace::Object& first, const trace::Object& later) {
  const std::string stem = base::library_stem(first.path);
  if (!is_singleton(first) || base::library_stem(later.path) != stem) return std::nullopt;
  Fault fault = fault_of_object(process.log, Code::duplicate_runtime, later,
                                "a second copy of torch's " + stem + " was loaded: " + shown(later.path));
  fault.add("first", shown(first.path));
  fault.explain("Each copy has its own operator registry and allocators; tensors cannot pass between them.");
  fault.fixes.push_back(advice("use a build of the package that needs it which links the installed torch"));
  return fault;
}

using PairCheck = MaybeFault (*)(Process& process, const trace::Object& first, const trace::Object& later);

// The fault of the first two runtimes that `check` objects to and that were loaded at the same time.
MaybeFault first_conflict(Process& process, const std::vector<const trace::Object*>& runtimes,
                          PairCheck check) {
  for (size_t later = 1; later < runtimes.size(); ++later) {
    for (size_t first = 0; first < later; ++first) {
      if (runtimes[first]->realpath == runtimes[later]->realpath) continue;
      MaybeFault fault = check(process, *runtimes[first], *runtimes[later]);
      if (!fault) continue;
      if (were_loaded_together(process, *runtimes[first], *runtimes[later])) return fault;
      ruled_out(Code::duplicate_runtime, runtimes[first]->path + " was closed in time");
    }
  }
  return std::nullopt;
}

}  // namespace

Faults duplicate_runtime(Process& process) {
  std::vector<const trace::Object*> runtimes = process.log.libraries();
  std::erase_if(runtimes, [](const trace::Object* object) {
    return object->link_namespace != 0 || (openmp_kind(*object) == Kind::other && !is_singleton(*object));
  });
  Faults faults;
  for (const PairCheck check : {two_openmp_runtimes, two_torches}) {
    if (MaybeFault fault = first_conflict(process, runtimes, check)) faults.push_back(std::move(*fault));
  }
  return faults;
}

}  // namespace torchguard::tool
