// libstdc++ has two std::string types, and the choice is part of every mangled name. An extension
// built with the other _GLIBCXX_USE_CXX11_ABI asks for a name whose twin the library exports.
#include "installs/catalogue.hpp"
#include "tool/common/demangle.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/process/overloads.hpp"

namespace torchguard::tool {
namespace {

// Some vendors ship both builds side by side, in directories that are named for the ABI.
Fixes switch_directory(const FailedLoad& failure, const std::string& path, bool to_cxx11) {
  const Strings& names = installs::catalogue().layouts.abi_directories;  // indexed by the macro's value
  const size_t wanted = to_cxx11 ? 1 : 0;
  const std::string other = base::replace_all(path, names.at(1 - wanted), names.at(wanted));
  if (other == path || !base::exists(other)) return {};
  return fixes_that_work(failure.process, failure.load,
                         {put_first_on_library_path(failure.process, {base::directory_name(other)})}, path);
}

// Offers to install a release of `user` that has the ABI of torch, which moved from the old to the new one.
void add_installs_for_torchs_abi(Process& process, const std::string& user, bool user_has_cxx11,
                                 Fault& fault) {
  const Age age = user_has_cxx11 ? Age::too_new : Age::may_be_too_old;
  for (Fix& fix : fit_to_torch(process, process.distribution(user), user, age)) {
    if (!fix.all<Install>().empty()) fault.fixes.push_back(std::move(fix));
  }
}

}  // namespace

MaybeFault cxx_abi(const FailedLoad& failure) {
  const std::string& symbol = failure.error.symbol;
  const std::vector<Overload> overloads = overloads_of_missing_symbol(failure);
  const auto twin = std::ranges::find_if(overloads, [&](const Overload& other) {
    return uses_cxx11_abi(other.symbol) != uses_cxx11_abi(symbol) && other.demangled == demangle(symbol);
  });
  if (twin == overloads.end()) {
    if (symbol.empty()) return ruled_out(Code::cxx_abi, "no symbol is missing");
    return ruled_out(Code::cxx_abi, "nothing in scope has the symbol under the other ABI");
  }
  const std::string user = failure.blamed();
  const bool user_has_cxx11 = uses_cxx11_abi(symbol);
  const std::string has = user_has_cxx11 ? "1" : "0";
  const std::string needs = user_has_cxx11 ? "0" : "1";
  Fault fault =
      fault_of_library(failure, Code::cxx_abi, user,
                       failure.process.label_of(user) + " was built with _GLIBCXX_USE_CXX11_ABI=" + has +
                           ", and " + failure.process.label_of(twin->provider) + " with " + needs);
  fault.is_incompatible = true;
  add_missing_symbols(failure, fault);
  fault.add_file("twin in", twin->provider);
  fault.fixes = switch_directory(failure, twin->provider, user_has_cxx11);
  if (fault.fixes.empty()) fault.fixes = switch_directory(failure, user, !user_has_cxx11);
  if (failure.process.world.is_torch_file(twin->provider))
    add_installs_for_torchs_abi(failure.process, user, user_has_cxx11, fault);
  const std::string build = user_has_cxx11 ? "cxx11abiFALSE" : "cxx11abiTRUE";
  fault.fixes.push_back(
      advice("install its " + build + " build, or rebuild it with -D_GLIBCXX_USE_CXX11_ABI=" + needs));
  return fault;
}

}  // namespace torchguard::tool
