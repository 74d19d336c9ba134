// A library was built for another version of something that it uses: the function is gone, or its
// signature has changed.
#include <compare>

#include "installs/catalogue.hpp"
#include "installs/guard_facts.hpp"
#include "tool/common/demangle.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/fault_builders.hpp"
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
  if (end == std::string::npos || symbol.starts_with("_Z")) return "";
  if (symbol[end] == '_') return symbol.substr(0, end + 1);
  return symbol.substr(0, end);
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
  fault.is_incompatible = true;
  add_missing_symbols(failure, fault);
  fault.fixes = {fit_to_python(failure.process, file)};
  return fault;
}

Fix change_provider(Process& process, const std::string& user, const std::string& provider,
                    std::string name) {
  const std::string& hint = installs::family_of(provider).upgrade;
  if (!hint.empty()) name += " (" + hint + ")";
  return advice("install another release of " + name + ": the one that " + process.label_of(user) +
                " was made for");
}

Fix change_user(const installs::Package* of_user, const installs::Package& of_provider) {
  if (of_user == nullptr) return advice("rebuild it against " + of_provider.label());
  return advice("install the " + of_user->name + " that was built for " + of_provider.label() +
                ", or rebuild it from source");
}

// Either side may be the one to change. The release of a product such as CANN is the user's choice, so
// changing that comes first.
Fixes fit_together(Process& process, const std::string& user, const std::string& provider,
                   const installs::Package& of_provider) {
  const installs::Package* of_user = process.owner(user);
  const std::string product = installs::product_of(provider);
  Fixes fixes;
  if (!product.empty()) fixes.push_back(change_provider(process, user, provider, product));
  for (const installs::Package* package : {process.distribution(provider), process.distribution(user)}) {
    if (std::optional<Fix> fix = upgrade(process, package)) fixes.push_back(*fix);
  }
  fixes.push_back(change_user(of_user, of_provider));
  if (product.empty()) fixes.push_back(change_provider(process, user, provider, of_provider.name));
  if (std::optional<Fix> again = rebuild_if_built_here(process, of_user, user))
    fixes.insert(fixes.begin(), *again);
  return fixes;
}

// How much a library looks like the one that should have had a symbol. The greater is the likelier.
struct ProviderScore {
  size_t common_prefix = 0;  // the most characters that a related export shares with the symbol
  size_t related = 0;        // how many exports are in the symbol's namespace, or have its C prefix

  bool operator>(const ProviderScore& other) const {
    return std::tie(common_prefix, related) > std::tie(other.common_prefix, other.related);
  }
};

ProviderScore score_of_exports(const loader::LibraryFile& file, const std::string& symbol) {
  const std::string space = outer_namespace(symbol);
  const std::string prefix = c_prefix(symbol);
  const auto is_related = [&](const loader::Export& offered) {
    if (space.empty()) return !prefix.empty() && offered.name.starts_with(prefix);
    // A weak C++ function is an inline one that anyone may export. C differs: all of NCCL's are weak.
    return outer_namespace(offered.name) == space && !offered.weak();
  };
  ProviderScore score;
  for (const loader::Export& offered : file.exports()) {
    if (!is_related(offered)) continue;
    ++score.related;
    const auto differing =
        std::mismatch(offered.name.begin(), offered.name.end(), symbol.begin(), symbol.end()).first;
    score.common_prefix =
        std::max(score.common_prefix, static_cast<size_t>(differing - offered.name.begin()));
  }
  return score;
}

// Whether a library's name suggests the symbol, as libze_loader does zeInit, and as torch's libraries do any
// symbol of torch's. That decides when no library has a related export.
bool name_suggests(const std::string& library, const std::string& symbol) {
  if (is_torch_symbol(symbol) && base::matches_any(installs::guard_facts().torch, library)) return true;
  const std::string letters = symbol.substr(0, symbol.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  return letters.size() >= 2 && letters != symbol && base::matches_any({"lib" + letters + "[._]*"}, library);
}

// For a module whose name is tagged for another Python. It does no harm beside a build for this one.
MaybeFault module_for_other_python(Process& process, const Inventory& inventory, const NativeFile& file) {
  const auto is_beside_it = [&](const std::string& suffix) {
    const std::string stem = base::join_path(base::directory_name(file.path), file.module_name());
    return !base::expand_glob(base::escape_glob(stem) + suffix).empty();
  };
  if (std::ranges::any_of(Strings{".so", ".abi3.so", "." + inventory.abi_tag() + "[-.m]*so"}, is_beside_it))
    return std::nullopt;
  if (is_beside_it(".py")) {
    return note_on_file(file, Code::version_mismatch, file.path, "is for another Python",
                        "its Python source is used instead");
  }
  const trace::ProcessRecord& facts = process.world.facts();
  std::string summary = base::base_name(file.path) + " was built for another ";
  if (base::contains(file.path, "." + inventory.abi_tag() + "-")) {
    summary += "system than " + facts.arch + " with glibc";
  } else {
    summary += "Python than " + facts.python;
  }
  Fault fault{Code::version_mismatch, kCannotLoad, summary, file.path};
  fault.is_incompatible = true;
  fault.add_file("library", file.path);
  fault.fixes = {fit_to_python(process, file.path)};
  fault.affects = {file.path};
  return completed(process, std::move(fault));
}

// The package to name for a provider. One that no installer owns is named by its product or its file.
installs::Package package_of_provider(Process& process, const std::string& provider) {
  // conda and Debian keep torch's libraries in a package of another name.
  if (process.world.is_torch_file(provider)) return installs::Package{"torch", process.world.torch().version};
  if (const installs::Package* owner = process.owner(provider)) return *owner;
  const std::string product = installs::product_of(provider);
  if (!product.empty()) return installs::Package{product};
  return installs::Package{base::base_name(provider)};
}

// "USER was built for another PROVIDER than VERSION".
std::string built_for_another(const std::string& user, const installs::Package* of_user,
                              const installs::Package& of_provider, bool is_too_new) {
  std::string summary = of_user != nullptr ? of_user->label() : base::base_name(user);
  summary += is_too_new ? " was built for a later " : " was built for another ";
  summary += of_provider.name;
  if (!of_provider.version.empty()) summary += " than " + of_provider.version;
  return summary;
}

// Shows the missing symbol beside those of the same name that the provider does have.
void add_symbol_details(const FailedLoad& failure, const std::string& provider,
                        const std::vector<Overload>& overloads, Fault& fault) {
  if (overloads.empty()) {
    add_missing_symbols(failure, fault);
    fault.add_file("expected in", provider);
    return;
  }
  add_missing_symbols(failure, fault, overloads[0].symbol);
  for (size_t i = 0; i < overloads.size() && i < 2; ++i)
    fault.add("there is", short_name_beside(overloads[i].symbol, failure.error.symbol));
  fault.add_file("in", provider);
}

// For when the metadata rules out the installed release of one of the two.
Fault wrong_release_fault(const FailedLoad& failure, const WrongRelease& wrong) {
  Fault fault = fault_of_library(failure, Code::version_mismatch, wrong.file, wrong.statement);
  fault.is_incompatible = true;
  add_missing_symbols(failure, fault);
  fault.fixes = {wrong.fix};
  return fault;
}

// For when only the symbols show that the two were not built for each other.
Fault changed_symbol_fault(const FailedLoad& failure, const std::string& provider,
                           const std::vector<Overload>& overloads) {
  Process& process = failure.process;
  const std::string user = failure.blamed();
  const installs::Package* of_user = process.owner(user);
  const installs::Package of_provider = package_of_provider(process, provider);
  const bool is_torchs = process.world.is_torch_file(provider);
  Fault fault = fault_of_library(failure, Code::version_mismatch, user, "");
  fault.is_incompatible = true;
  add_symbol_details(failure, provider, overloads, fault);

  const bool is_one_package = (is_torchs && process.world.is_torch_file(user)) ||
                              (of_user != nullptr && of_user->label() == of_provider.label());
  if (is_one_package) {
    fault.summary = base::base_name(user) + " and " + base::base_name(provider) +
                    " are from different builds of " + of_provider.name;
    fault.fixes = {reinstall(process, of_user, "reinstall " + of_provider.name)};
    return fault;
  }
  // torch's C interface only grows, so a missing symbol of it is from a later release.
  const bool is_too_new =
      is_torchs && base::matches_any(installs::catalogue().torch.c_symbols, failure.error.symbol);
  fault.summary = built_for_another(user, of_user, of_provider, is_too_new);
  if (is_torchs) {
    const Age age = is_too_new ? Age::too_new : Age::may_be_too_old;
    fault.fixes = fit_to_torch(process, process.distribution(user), user, age);
  } else {
    fault.fixes = fit_together(process, user, provider, of_provider);
  }
  return fault;
}

}  // namespace

bool is_torch_symbol(const std::string& symbol) {
  const installs::Catalogue::TorchFacts& torch = installs::catalogue().torch;
  return base::includes(torch.namespaces, outer_namespace(symbol)) ||
         base::matches_any(torch.c_symbols, symbol);
}

std::string expected_provider(const FailedLoad& failure) {
  const std::string& version = failure.error.version;
  std::string best;
  ProviderScore best_score;
  for (const Member* member : failure.dependencies_of(failure.blamed())) {
    if (installs::is_system_runtime(member->path)) continue;
    const loader::LibraryFile& file = failure.process.library(member->path);
    if (!version.empty() && file.symbols().defines_version(version.c_str())) return member->path;
    ProviderScore score = score_of_exports(file, failure.error.symbol);
    if (name_suggests(member->name, failure.error.symbol)) ++score.related;
    if (score > best_score) {
      best = member->path;
      best_score = score;
    }
  }
  return best;
}

// Python never tries to load a module whose name is tagged for another version, so no load shows these.
Faults modules_for_other_pythons(Process& process, const Inventory& inventory) {
  Faults faults;
  for (const NativePackage* package : inventory.chosen()) {
    for (const NativeFile* file : package->files) {
      if (file->role != FileRole::other_python) continue;
      if (MaybeFault fault = module_for_other_python(process, inventory, *file))
        faults.push_back(std::move(*fault));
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

  if (!failure.process.world.is_torch_file(provider)) {
    if (const std::optional<WrongRelease> wrong = wrong_release(failure, user, provider))
      return wrong_release_fault(failure, *wrong);
  }
  return changed_symbol_fault(failure, provider, overloads);
}

}  // namespace torchguard::tool
