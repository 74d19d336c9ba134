// A symbol is missing and no better cause is known. If a library outside the load's scope defines it,
// the user of the symbol was not linked against that library.
#include "installs/catalogue.hpp"
#include "tool/common/demangle.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/world/likely_directories.hpp"

namespace torchguard::tool {
namespace {

// The files that define the missing symbol, among the loaded libraries, torch's, and those near `user`.
Strings definers_near(const FailedLoad& failure, const std::string& user, const loader::LoadError& error) {
  constexpr size_t kMostNeighbours = 300;
  Strings files;
  if (!failure.process.world.is_here()) return files;
  for (const trace::Object* object : failure.log.libraries()) files.push_back(object->realpath);
  files.insert(files.end(), failure.log.torch.files.begin(), failure.log.torch.files.end());
  if (const std::string& torch = failure.process.world.torch().directory;
      !torch.empty() && is_torch_symbol(error.symbol))
    files = files + base::expand_glob(base::escape_glob(torch) + "/lib/*.so*");
  const std::string directory = base::escape_glob(base::directory_name(failure.process.world.located(user)));
  // In a large directory, such as conda's lib, only files with a name like the user's are read.
  const std::string stem = base::library_stem(user);
  Strings patterns = {directory + "/*.so*", directory + "/lib/*.so*",
                      directory + "/" + base::escape_glob(stem.substr(0, stem.find('_'))) + "*.so*"};
  for (const std::string& own : run_path_of(failure.process.world, user))
    patterns.push_back(base::escape_glob(base::normal_path(own)) + "/*.so*");
  for (const std::string& pattern : patterns) {
    const Strings neighbours = base::expand_glob(pattern);
    if (neighbours.size() <= kMostNeighbours) files.insert(files.end(), neighbours.begin(), neighbours.end());
  }

  const loader::SymbolName symbol(error.symbol.c_str(),
                                  error.version.empty() ? nullptr : error.version.c_str());
  Strings definers;
  for (const std::string& file : files) {
    // An inline function that some other library happens to export is no sign of a missing link.
    const Elf64_Sym* definition = failure.process.library(file).symbols().find(symbol);
    if (definition != nullptr && ELF64_ST_BIND(definition->st_info) == STB_GLOBAL)
      add_file_once(definers, file);
  }
  return definers;
}

// What would still fail if `fix` preloaded `files`: the load itself, or else a call that one of them makes.
loader::Failures failures_after_preload(const FailedLoad& failure, const Fix& fix, const Strings& files) {
  Replay replay(failure.process, fix.applied_to(failure.process.world.variables()));
  replay.run(failure.load);
  loader::Failures failures = replay.failures();
  for (size_t i = 0; i < files.size() && failures.empty(); ++i) {
    if (const loader::ObjectPtr object = replay.simulation().space().find(base::file_id(files[i])))
      failures = replay.simulation().failing_calls(object);
  }
  return failures;
}

// A definer may need symbols of other libraries in turn, as the layers of MKL do. They work only if all are
// global, so all are preloaded.
Fixes preload_with_partners(const FailedLoad& failure, const std::string& definer) {
  constexpr size_t kMostPreloads = 6;
  for (Strings files = {definer}; files.size() <= kMostPreloads;) {
    const Fix fix = preload(failure.process, files);
    if (fix.empty()) break;
    const loader::Failures failures = failures_after_preload(failure, fix, files);
    Strings more;
    if (!failures.empty() && !failures[0].symbol.empty())
      more = definers_near(failure, failures[0].object, failures[0]);
    if (more.empty() || base::includes(files, more[0]))
      return fixes_that_work(failure.process, failure.load, {fix});
    files.push_back(more[0]);
  }
  return {};
}

}  // namespace

Strings definers_out_of_scope(const FailedLoad& failure) {
  return definers_near(failure, failure.blamed(), failure.error);
}

MaybeFault undefined_symbol(const FailedLoad& failure) {
  if (failure.error.kind != loader::ErrorKind::undefined_symbol)
    return ruled_out(Code::undefined_symbol, "the loader's error is of another kind");
  const std::string user = failure.blamed();
  Fault fault =
      fault_of_library(failure, Code::undefined_symbol, user,
                       failure.process.label_of(user) + " needs " + short_name(failure.error.symbol) +
                           ", which none of its libraries defines");
  fault.is_incompatible = true;
  add_missing_symbols(failure, fault);
  if (!failure.process.has(user)) return fault;
  const Strings definers = definers_out_of_scope(failure);
  if (definers.empty()) {
    fault.explain("No loaded library defines it, nor any beside this one, on its RUNPATH or in torch.");
    if (is_torch_symbol(failure.error.symbol) && !failure.process.world.torch().directory.empty() &&
        !failure.process.world.is_torch_file(user)) {
      const bool is_stable = base::matches_any(installs::catalogue().torch.c_symbols, failure.error.symbol);
      fault.fixes = fit_to_torch(failure.process, failure.process.distribution(user), user,
                                 is_stable ? Age::too_new : Age::may_be_too_old);
      return fault;
    }
    fault.fixes.push_back(advice("rebuild it, linked with the source file or library that has this symbol"));
    return fault;
  }
  fault.add("defined in", base::list_some(definers, 2));
  fault.explain(base::base_name(user) +
                " was not linked against that library, which is not in the global scope either.");
  fault.files.push_back(definers[0]);
  fault.fixes = preload_with_partners(failure, definers[0]);
  if (failure.process.world.is_python() && !failure.log.torch.loaded &&
      failure.process.world.is_torch_file(definers[0]))
    fault.fixes.insert(fault.fixes.begin(), Fix{{ImportFirst{"torch", "this module"}}});
  const char* how =
      failure.process.world.is_python() ? "ctypes.CDLL(path, ctypes.RTLD_GLOBAL)" : "RTLD_GLOBAL";
  fault.fixes.push_back(
      advice("link it with " + base::base_name(definers[0]) + ", or first load that with " + how));
  return fault;
}

}  // namespace torchguard::tool
