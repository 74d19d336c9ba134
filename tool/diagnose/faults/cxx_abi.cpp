// libstdc++ has two std::string types, and the choice is part of every mangled name. An extension
// built with the other _GLIBCXX_USE_CXX11_ABI asks for a name whose twin the library exports.
#include "installs/catalogue.hpp"
#include "tool/common/demangle.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/account.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/process/overloads.hpp"

namespace torchguard::tool {
namespace {

// Some vendors ship both builds side by side.
Fixes switch_directory(const FailedLoad& failure, const std::string& path, bool to_cxx11) {
  const Strings& names = installs::catalogue().layouts.abi_directories;
  const std::string other = base::replace_all(path, names.at(to_cxx11 ? 0 : 1), names.at(to_cxx11 ? 1 : 0));
  if (other == path || !base::exists(other)) return {};
  return that_work(failure.process, failure.load,
                   {put_first_on_library_path(failure.process, {base::directory_name(other)})}, path);
}

}  // namespace

MaybeFault cxx_abi(const FailedLoad& failure) {
  const std::string& symbol = failure.error.symbol;
  const std::vector<Overload> overloads = overloads_of_missing_symbol(failure);
  const auto twin = std::ranges::find_if(overloads, [&](const Overload& other) {
    return uses_cxx11_abi(other.symbol) != uses_cxx11_abi(symbol) && other.demangled == demangle(symbol);
  });
  if (twin == overloads.end())
    return ruled_out(Code::cxx_abi, symbol.empty() ? "no symbol is missing"
                                                   : "nothing in scope has the symbol under the other ABI");
  const std::string user = failure.blamed();
  const std::string has = uses_cxx11_abi(symbol) ? "1" : "0";
  const std::string needs = uses_cxx11_abi(symbol) ? "0" : "1";
  Fault fault =
      fault_of_library(failure, Code::cxx_abi, user,
                       failure.process.label_of(user) + " was built with _GLIBCXX_USE_CXX11_ABI=" + has +
                           ", and " + failure.process.label_of(twin->provider) + " with " + needs);
  fault.is_misfit = true;
  add_missing_symbols(failure, fault);
  fault.add_file("twin in", twin->provider);
  fault.fixes = switch_directory(failure, twin->provider, uses_cxx11_abi(symbol));
  if (fault.fixes.empty()) fault.fixes = switch_directory(failure, user, !uses_cxx11_abi(symbol));
  if (Process& process = failure.process; process.world.is_torch_file(twin->provider)) {
    for (Fix& fix : fit_to_torch(process, process.distribution(user), user,
                                 uses_cxx11_abi(symbol) ? Age::too_new : Age::may_be_too_old)) {
      if (!fix.all<Install>().empty()) fault.fixes.push_back(std::move(fix));
    }
  }
  fault.fixes.push_back(advice("install its cxx11abi" + std::string(needs == "1" ? "TRUE" : "FALSE") +
                               " build, or rebuild it with -D_GLIBCXX_USE_CXX11_ABI=" + needs));
  return fault;
}

}  // namespace torchguard::tool
