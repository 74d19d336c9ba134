// A symbol is missing and no better cause is known. If a library outside the load's scope defines it,
// the user of the symbol was not linked against that library.
#include "base/paths.hpp"
#include "tool/launch/demangle.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/process/replay.hpp"

namespace torchguard::diagnose {

namespace {

base::Strings definers_near(const FailedLoad& failure, const std::string& user,
                            const loader::LoadError& error) {
  constexpr size_t kMostNeighbours = 300;
  base::Strings files;
  if (!failure.evidence.is_here()) return files;
  for (const trace::Object* object : failure.log.libraries()) files.push_back(object->realpath);
  files.insert(files.end(), failure.log.torch.files.begin(), failure.log.torch.files.end());
  const std::string directory = base::escape_glob(base::directory_name(failure.evidence.located(user)));
  // In a large directory, such as conda's lib, only files with a name like the user's are read.
  const std::string stem = base::library_stem(user);
  for (const std::string& pattern : base::Strings{
           "/*.so*", "/lib/*.so*", "/" + base::escape_glob(stem.substr(0, stem.find('_'))) + "*.so*"}) {
    const base::Strings neighbours = base::expand_glob(directory + pattern);
    if (neighbours.size() <= kMostNeighbours) files.insert(files.end(), neighbours.begin(), neighbours.end());
  }

  const loader::SymbolName symbol(error.symbol.c_str(),
                                  error.version.empty() ? nullptr : error.version.c_str());
  base::Strings definers;
  for (const std::string& file : files) {
    // An inline function that some other library happens to export is no sign of a missing link.
    const Elf64_Sym* definition = failure.evidence.library(file).symbols().find(symbol);
    const auto is_same = [&](const std::string& other) { return base::same_file(other, file); };
    if (definition != nullptr && ELF64_ST_BIND(definition->st_info) == STB_GLOBAL &&
        std::none_of(definers.begin(), definers.end(), is_same)) {
      definers.push_back(file);
    }
  }
  return definers;
}

// A definer may lean on others in turn, as the layers of MKL do. They work only if all are global.
std::vector<trace::Fix> preload_with_partners(const FailedLoad& failure, const std::string& definer) {
  constexpr size_t kMostPreloads = 6;
  for (base::Strings files = {definer}; files.size() <= kMostPreloads;) {
    const trace::Fix fix = preload(failure.evidence, files);
    Replay replay(failure.evidence, fix);
    replay.run(failure.load);
    loader::Failures failures = replay.failures();
    for (size_t i = 0; i < files.size() && failures.empty(); ++i) {
      if (const loader::ObjectPtr object = replay.simulation().space().find(base::file_id(files[i])))
        failures = replay.simulation().failing_calls(object);
    }
    const base::Strings more = failures.empty() || failures[0].symbol.empty()
                                   ? base::Strings()
                                   : definers_near(failure, failures[0].object, failures[0]);
    if (more.empty() || base::includes(files, more[0]))
      return that_work(failure.evidence, failure.load, {fix});
    files.push_back(more[0]);
  }
  return {};
}

}  // namespace

base::Strings definers_out_of_scope(const FailedLoad& failure) {
  return definers_near(failure, failure.blamed(), failure.error);
}

MaybeFinding undefined_symbol(const FailedLoad& failure) {
  if (failure.error.kind != loader::ErrorKind::undefined_symbol)
    return ruled_out(trace::Code::undefined_symbol, "the loader's error is of another kind");
  const std::string user = failure.blamed();
  trace::Finding finding =
      failure.finding(trace::Code::undefined_symbol, user,
                      base::base_name(user) + " needs " + short_name(failure.error.symbol) +
                          ", which none of its libraries defines",
                      user);
  finding.details.insert(finding.details.begin(), {"library", shown(user)});
  failure.add_missing_symbols(finding);
  if (!failure.evidence.has(user)) return finding;
  const base::Strings definers = definers_out_of_scope(failure);
  if (definers.empty()) {
    finding.details.push_back({"", "No loaded library defines it, nor any beside this one or in torch."});
    finding.fixes.push_back(
        advice("rebuild it, linked with the source file or library that has this symbol"));
    return finding;
  }
  finding.details.push_back({"defined in", base::list_some(definers, 2)});
  finding.details.push_back(
      {"", base::base_name(user) +
               " was not linked against that library, which is not in the global scope either."});
  finding.files.push_back(definers[0]);
  finding.fixes = preload_with_partners(failure, definers[0]);
  finding.fixes.push_back(
      advice("link it with " + base::base_name(definers[0]) + ", or first load that with " +
             (failure.evidence.is_python() ? "ctypes.CDLL(path, ctypes.RTLD_GLOBAL)" : "RTLD_GLOBAL")));
  return finding;
}

}  // namespace torchguard::diagnose
