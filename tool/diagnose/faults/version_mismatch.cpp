// A library was built for another version of something that it uses: the function is gone, or its
// signature has changed.
#include "installs/catalogue.hpp"
#include "installs/guard_facts.hpp"
#include "tool/common/demangle.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/account.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/declared.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/diagnose/fixes/rebuild.hpp"
#include "tool/process/overloads.hpp"

namespace torchguard::tool {
namespace {

// "nccl" for ncclCommRegister, "mkl_" for mkl_lapack_dsyevd; "" when it is too short to mean much.
std::string c_prefix(const std::string& symbol) {
  const size_t start = std::min(symbol.find_first_not_of('_'), symbol.size());
  const size_t end = symbol.find_first_of("_ABCDEFGHIJKLMNOPQRSTUVWXYZ", start + 3);
  return end == std::string::npos || symbol.starts_with("_Z")
             ? ""
             : symbol.substr(0, end + (symbol[end] == '_' ? 1 : 0));
}

Fix fit_to_python(Process& process, const std::string& file) {
  return refit(process, file,
               "reinstall or rebuild it with " + base::shell_quote(process.log.process.interpreter) +
                   ", or use the Python that it was built for");
}

Fault for_another_python(const FailedLoad& failure) {
  const std::string file = failure.blamed();
  Fault fault = fault_of_library(
      failure, Code::version_mismatch, file,
      base::base_name(file) + " was built for another Python than " + failure.log.process.python);
  fault.is_misfit = true;
  add_missing_symbols(failure, fault);
  fault.fixes = {fit_to_python(failure.process, file)};
  return fault;
}

// Either may be the one to change. A product's release is the user's choice, and so comes first.
Fixes fit_together(Process& process, const std::string& user, const std::string& provider,
                   const installs::Package& other) {
  const installs::Package* of_user = process.owner(user);
  const std::string product = installs::product_of(provider);
  const std::string& hint = installs::family_of(provider).upgrade;
  Fixes fixes;
  for (const installs::Package* package : {process.distribution(provider), process.distribution(user)}) {
    if (std::optional<Fix> fix = upgrade(process, package)) fixes.push_back(*fix);
  }
  const Fix of_provider = advice("install another release of " + (product.empty() ? other.name : product) +
                                 (hint.empty() ? "" : " (" + hint + ")") + ": the one that " +
                                 process.label_of(user) + " was made for");
  const Fix of_its_user =
      advice(of_user != nullptr ? "install the " + of_user->name + " that was built for " + other.label() +
                                      ", or rebuild it from source"
                                : "rebuild it against " + other.label());
  fixes.insert(product.empty() ? fixes.end() : fixes.begin(), of_provider);
  fixes.insert(fixes.end() - (product.empty() ? 1 : 0), of_its_user);
  if (std::optional<Fix> again = rebuild_own(process, of_user, user)) fixes.insert(fixes.begin(), *again);
  return fixes;
}

}  // namespace

bool is_torch_symbol(const std::string& symbol) {
  const installs::Catalogue::Torch& torch = installs::catalogue().torch;
  return base::includes(torch.namespaces, outer_namespace(symbol)) ||
         base::matches_any(torch.c_symbols, symbol);
}

std::string expected_provider(const FailedLoad& failure) {
  const std::string space = outer_namespace(failure.error.symbol);
  const std::string prefix = c_prefix(failure.error.symbol);
  const bool is_torch_space = is_torch_symbol(failure.error.symbol);
  // Failing any likeness, a library is taken by its name, as libze_loader is for zeInit.
  const std::string letters =
      failure.error.symbol.substr(0, failure.error.symbol.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  std::string best;
  std::pair<size_t, size_t> best_score;
  for (const Member* member : failure.dependencies_of(failure.blamed())) {
    if (installs::is_system_runtime(member->path)) continue;
    const std::string& version = failure.error.version;
    if (!version.empty() && failure.process.library(member->path).symbols().defines_version(version.c_str()))
      return member->path;
    size_t count = is_torch_space && base::matches_any(installs::guard_facts().torch, member->name) ? 1 : 0;
    if (letters.size() >= 2 && letters != failure.error.symbol &&
        base::matches_any({"lib" + letters + "[._]*"}, member->name))
      count = 1;
    size_t likeness = 0;
    for (const loader::Export& offered : failure.process.library(member->path).exports()) {
      const bool akin = space.empty() ? !prefix.empty() && offered.name.starts_with(prefix)
                                      : outer_namespace(offered.name) == space;
      // A weak C++ function is an inline one that anyone may export; all of NCCL's C functions are weak.
      if (!akin || (offered.weak() && !space.empty())) continue;
      ++count;
      const std::string& symbol = failure.error.symbol;
      const auto differing =
          std::mismatch(offered.name.begin(), offered.name.end(), symbol.begin(), symbol.end()).first;
      likeness = std::max(likeness, static_cast<size_t>(differing - offered.name.begin()));
    }
    if (std::pair(likeness, count) > best_score) {
      best = member->path;
      best_score = {likeness, count};
    }
  }
  return best;
}

// Python never tries to load one whose name is tagged for another version.
Faults modules_for_other_pythons(Process& process, const Inventory& inventory) {
  const trace::Process& facts = process.world.facts();
  Faults faults;
  for (const NativePackage* package : inventory.chosen()) {
    for (const NativeFile* file : package->files) {
      const auto is_beside_it = [&](const std::string& suffix) {
        const std::string stem = base::join_path(base::directory_name(file->path), file->module_name());
        return !base::expand_glob(base::escape_glob(stem) + suffix).empty();
      };
      if (file->role != FileRole::other_python ||
          std::ranges::any_of(Strings{".so", ".abi3.so", "." + inventory.abi_tag() + "[-.m]*so"},
                              is_beside_it))
        continue;
      if (is_beside_it(".py")) {
        faults.push_back(remark_on(*file, Code::version_mismatch, file->path, "is for another Python",
                                   "its Python source is used instead"));
        continue;
      }
      const bool is_for_this_version = base::contains(file->path, "." + inventory.abi_tag() + "-");
      Fault fault{Code::version_mismatch, kCannotLoad,
                  base::base_name(file->path) + " was built for another " +
                      (is_for_this_version ? "system than " + facts.arch + " with glibc"
                                           : "Python than " + facts.python),
                  file->path};
      fault.is_misfit = true;
      fault.add_file("library", file->path);
      fault.fixes = {fit_to_python(process, file->path)};
      fault.affects = {file->path};
      faults.push_back(completed(process, std::move(fault)));
    }
  }
  return faults;
}

MaybeFault version_mismatch(const FailedLoad& failure) {
  const std::string& symbol = failure.error.symbol;
  const std::string user = failure.blamed();
  if (symbol.empty()) return ruled_out(Code::version_mismatch, "no symbol is missing");
  if (!failure.process.has(user)) return ruled_out(Code::version_mismatch, user + " is gone or has changed");
  if (const Strings definers = definers_out_of_scope(failure); !definers.empty())
    return ruled_out(Code::version_mismatch, definers[0] + " has the symbol");
  if ((symbol.starts_with("Py") || symbol.starts_with("_Py")) && !failure.log.process.interpreter.empty())
    return for_another_python(failure);
  const std::vector<Overload> overloads = overloads_of_missing_symbol(failure);
  const std::string provider = overloads.empty() ? expected_provider(failure) : overloads[0].provider;
  if (provider.empty()) return ruled_out(Code::version_mismatch, "no dependency has a symbol like it");

  Process& process = failure.process;
  const bool of_torch = process.world.is_torch_file(provider);
  if (const std::optional<WrongRelease> wrong =
          of_torch ? std::nullopt : wrong_release(failure, user, provider)) {
    Fault fault = fault_of_library(failure, Code::version_mismatch, wrong->file, wrong->statement);
    fault.is_misfit = true;
    add_missing_symbols(failure, fault);
    fault.fixes = {wrong->fix};
    return fault;
  }
  const std::string product = installs::product_of(provider);
  const bool is_too_new = of_torch && base::matches_any(installs::catalogue().torch.c_symbols, symbol);
  // conda and Debian keep torch's libraries in a package of another name.
  const installs::Package* of_user = process.owner(user);
  const installs::Package* owner = process.owner(provider);
  const installs::Package other =
      of_torch           ? installs::Package{"torch", process.world.torch().version}
      : owner != nullptr ? *owner
                         : installs::Package{product.empty() ? base::base_name(provider) : product};
  const bool same_package = (of_torch && process.world.is_torch_file(user)) ||
                            (of_user != nullptr && of_user->label() == other.label());
  const std::string summary = same_package
                                  ? base::base_name(user) + " and " + base::base_name(provider) +
                                        " are from different builds of " + other.name
                                  : (of_user != nullptr ? of_user->label() : base::base_name(user)) +
                                        (is_too_new ? " was built for a later " : " was built for another ") +
                                        other.name + (other.version.empty() ? "" : " than " + other.version);
  Fault fault = fault_of_library(failure, Code::version_mismatch, user, summary);
  fault.is_misfit = true;
  add_missing_symbols(failure, fault, overloads.empty() ? "" : overloads[0].symbol);
  for (size_t i = 0; i < overloads.size() && i < 2; ++i)
    fault.add("there is", short_name_beside(overloads[i].symbol, symbol));
  fault.add_file(overloads.empty() ? "expected in" : "in", provider);
  if (same_package) {
    fault.fixes = {reinstall(process, of_user, "reinstall " + other.name)};
  } else if (of_torch) {
    fault.fixes = fit_to_torch(process, process.distribution(user), user,
                               is_too_new ? Age::too_new : Age::may_be_too_old);
  } else {
    fault.fixes = fit_together(process, user, provider, other);
  }
  return fault;
}

}  // namespace torchguard::tool
