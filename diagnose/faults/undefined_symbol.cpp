// A symbol is missing and no better cause is known. If a library outside the load's scope defines it,
// the user of the symbol was not linked against that library.
#include "base/paths.hpp"
#include "diagnose/evidence/demangle.hpp"
#include "diagnose/faults/kinds.hpp"
#include "diagnose/fixes/fixes.hpp"
#include "diagnose/fixes/replay.hpp"

namespace torchguard::diagnose {

base::Strings definers_out_of_scope(const FailedLoad& failure) {
  constexpr size_t kMostNeighbours = 300;
  base::Strings files;
  if (!failure.evidence.is_here()) return files;
  for (const trace::Object* object : failure.log.libraries()) files.push_back(object->realpath);
  files.insert(files.end(), failure.log.torch.files.begin(), failure.log.torch.files.end());
  const std::string directory =
      base::escape_glob(base::directory_name(failure.evidence.located(failure.blamed())));
  for (const char* pattern : {"/*.so*", "/lib/*.so*"}) {
    const base::Strings neighbours = base::expand_glob(directory + pattern);
    if (neighbours.size() <= kMostNeighbours) files.insert(files.end(), neighbours.begin(), neighbours.end());
  }
  const loader::LoadError& error = failure.error;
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

MaybeFinding undefined_symbol(const FailedLoad& failure) {
  if (failure.error.kind != loader::ErrorKind::undefined_symbol)
    return ruled_out(trace::Code::undefined_symbol, "the loader's error is of another kind");
  const std::string user = failure.blamed();
  trace::Finding finding =
      failure.finding(trace::Code::undefined_symbol, user,
                      base::base_name(user) + " needs " + short_name(failure.error.symbol) +
                          ", which none of its libraries defines",
                      user);
  finding.details.insert(finding.details.begin(), {"library", with_package(user)});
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
  finding.fixes = that_work(failure.evidence, failure.load, {preload(failure.evidence, {definers[0]})});
  finding.fixes.push_back(advice("link it with " + base::base_name(definers[0]) +
                                 ", or first load that with ctypes.CDLL(path, ctypes.RTLD_GLOBAL)"));
  return finding;
}

}  // namespace torchguard::diagnose
