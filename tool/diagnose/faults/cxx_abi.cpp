// libstdc++ has two std::string types, and the choice is part of every mangled name. An extension
// built with the other _GLIBCXX_USE_CXX11_ABI asks for a name whose twin the library exports.
#include "base/paths.hpp"
#include "tool/launch/demangle.hpp"
#include "tool/process/overloads.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/diagnose/cures/install_commands.hpp"
#include "tool/process/replay.hpp"

namespace torchguard::diagnose {
namespace {

// Some vendors ship both builds side by side.
std::vector<trace::Fix> switch_directory(const FailedLoad& failure, const std::string& path, bool to_cxx11) {
  const base::Strings& names = installs::catalogue().layouts.abi_directories;
  const std::string other = base::replace_all(path, names.at(to_cxx11 ? 0 : 1), names.at(to_cxx11 ? 1 : 0));
  if (other == path || !base::exists(other)) return {};
  return that_work(failure.evidence, failure.load,
                   {put_first_on_library_path(failure.evidence, {base::directory_name(other)})}, path);
}

}  // namespace

MaybeFinding cxx_abi(const FailedLoad& failure) {
  const std::string& symbol = failure.error.symbol;
  const std::vector<Overload> overloads = overloads_of_missing_symbol(failure);
  const auto twin = std::find_if(overloads.begin(), overloads.end(), [&](const Overload& other) {
    return uses_cxx11_abi(other.symbol) != uses_cxx11_abi(symbol) && other.demangled == demangle(symbol);
  });
  if (twin == overloads.end())
    return ruled_out(trace::Code::cxx_abi, symbol.empty()
                                               ? "no symbol is missing"
                                               : "nothing in scope has the symbol under the other ABI");
  const std::string user = failure.blamed();
  const std::string has = uses_cxx11_abi(symbol) ? "1" : "0";
  const std::string needs = uses_cxx11_abi(symbol) ? "0" : "1";
  trace::Finding finding =
      failure.finding(trace::Code::cxx_abi, user,
                      base::base_name(user) + " was built with _GLIBCXX_USE_CXX11_ABI=" + has + ", and " +
                          base::base_name(twin->provider) + " with " + needs,
                      user);
  finding.details.insert(finding.details.begin(), {"library", shown(user)});
  failure.add_missing_symbols(finding);
  add_file(finding, "twin in", twin->provider);
  finding.fixes = switch_directory(failure, twin->provider, uses_cxx11_abi(symbol));
  if (finding.fixes.empty()) finding.fixes = switch_directory(failure, user, !uses_cxx11_abi(symbol));
  if (Evidence& evidence = failure.evidence; evidence.is_torch_file(twin->provider)) {
    for (trace::Fix& fix : fit_to_torch(evidence, evidence.distribution(user), user,
                                        uses_cxx11_abi(symbol) ? Age::too_new : Age::may_be_too_old)) {
      if (!fix.command.empty()) finding.fixes.push_back(std::move(fix));
    }
  }
  finding.fixes.push_back(advice("install its cxx11abi" + std::string(needs == "1" ? "TRUE" : "FALSE") +
                                 " build, or rebuild it with -D_GLIBCXX_USE_CXX11_ABI=" + needs));
  return finding;
}

}  // namespace torchguard::diagnose
