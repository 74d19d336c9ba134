// A library was built for another version of something that it uses: the function is gone, or its
// signature has changed.
#include "base/paths.hpp"
#include "diagnose/evidence/demangle.hpp"
#include "diagnose/evidence/overloads.hpp"
#include "diagnose/faults/kinds.hpp"
#include "diagnose/fixes/fixes.hpp"
#include "installs/guard_facts.hpp"
#include "installs/packages.hpp"

namespace torchguard::diagnose {
namespace {

// "nccl" for ncclCommRegister, "mkl_" for mkl_lapack_dsyevd; "" when it is too short to mean much.
std::string c_prefix(const std::string& symbol) {
  const size_t start = std::min(symbol.find_first_not_of('_'), symbol.size());
  const size_t end = symbol.find_first_of("_ABCDEFGHIJKLMNOPQRSTUVWXYZ", start + 3);
  return end == std::string::npos || symbol.starts_with("_Z")
             ? ""
             : symbol.substr(0, end + (symbol[end] == '_' ? 1 : 0));
}

// The dependency that should have had the symbol: the one that it is versioned against, or the one
// with the most similar name in its namespace or with its prefix, and then with the most of those.
std::string expected_provider(const FailedLoad& failure) {
  const std::string space = outer_namespace(failure.error.symbol);
  const std::string prefix = c_prefix(failure.error.symbol);
  const bool is_torch_space = base::includes(installs::catalogue().torch.namespaces, space);
  std::string best;
  std::pair<size_t, size_t> best_score;
  for (const Member* member : failure.dependencies_of(failure.blamed())) {
    if (installs::is_system_runtime(member->path)) continue;
    const std::string& version = failure.error.version;
    if (!version.empty() && failure.evidence.library(member->path).symbols().defines_version(version.c_str()))
      return member->path;
    size_t count = is_torch_space && base::matches_any(installs::guard_facts().torch, member->name) ? 1 : 0;
    size_t likeness = 0;
    for (const loader::Export& offered : failure.evidence.library(member->path).exports()) {
      const bool akin = space.empty() ? !prefix.empty() && offered.name.starts_with(prefix)
                                      : outer_namespace(offered.name) == space;
      if (!akin || offered.weak()) continue;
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

trace::Finding for_another_python(const FailedLoad& failure) {
  const trace::Process& process = failure.log.process;
  const trace::Finding facts =
      built_for_another_python(failure.blamed(), process.python, process.interpreter);
  trace::Finding finding =
      failure.finding(trace::Code::version_mismatch, facts.culprit, facts.summary, facts.culprit);
  finding.details.insert(finding.details.begin(), facts.details.begin(), facts.details.end());
  failure.add_missing_symbols(finding);
  finding.fixes = facts.fixes;
  return finding;
}

std::vector<trace::Fix> ways_to_match(const std::optional<installs::Package>& user,
                                      const installs::Package& provider) {
  if (!user) return {advice("rebuild it against " + provider.label())};
  if (user->label() == provider.label()) {
    const std::string command = user->reinstall_command();
    return {advice(command.empty() ? "reinstall " + user->label() : command)};
  }
  const bool for_torch = provider.name == "torch" && !provider.version.empty();
  std::vector<trace::Fix> fixes;
  if (for_torch && provider.manager == installs::Package::Manager::pip && !user->wanted_torch.empty() &&
      !provider.version.starts_with(user->wanted_torch)) {
    // Its releases pin torch exactly, so pip can pick the one that fits.
    fixes.push_back(advice("pip install --upgrade " + base::shell_quote(user->name) + " " +
                           base::shell_quote("torch==" + provider.version)));
    fixes.push_back(advice("pip install " + base::shell_quote("torch==" + user->wanted_torch)));
  }
  fixes.push_back(advice("install the " + user->name + " that was built for " + provider.label() +
                         ", or rebuild it from source"));
  return fixes;
}

}  // namespace

trace::Finding built_for_another_python(const std::string& file, const std::string& version,
                                        const std::string& interpreter) {
  trace::Finding finding{trace::Code::version_mismatch, trace::Severity::error,
                         base::base_name(file) + " was built for another Python than " + version, file};
  finding.details.push_back({"library", with_package(file)});
  finding.fixes.push_back(advice("reinstall or rebuild it with " + base::shell_quote(interpreter) +
                                 ", or use the Python that it was built for"));
  return finding;
}

MaybeFinding version_mismatch(const FailedLoad& failure) {
  const std::string& symbol = failure.error.symbol;
  const std::string user = failure.blamed();
  if (symbol.empty()) return ruled_out(trace::Code::version_mismatch, "no symbol is missing");
  if (!failure.evidence.has(user))
    return ruled_out(trace::Code::version_mismatch, user + " is gone or has changed");
  if (const base::Strings definers = definers_out_of_scope(failure); !definers.empty())
    return ruled_out(trace::Code::version_mismatch, definers[0] + " has the symbol");
  if ((symbol.starts_with("Py") || symbol.starts_with("_Py")) && !failure.log.process.interpreter.empty())
    return for_another_python(failure);
  const std::vector<Overload> overloads = overloads_of_missing_symbol(failure);
  const std::string provider = overloads.empty() ? expected_provider(failure) : overloads[0].provider;
  if (provider.empty()) return ruled_out(trace::Code::version_mismatch, "no dependency has a symbol like it");

  // conda and Debian keep torch's libraries in a package of another name.
  const bool is_torch = base::includes(failure.log.torch.files, base::real_path(provider));
  const auto of_user = installs::owner_of(user);
  installs::Package of_provider =
      installs::owner_of(is_torch ? failure.log.torch.directory + "/__init__.py" : provider)
          .value_or(installs::Package{base::base_name(provider)});
  const bool same_package = of_user && of_user->label() == of_provider.label();
  if (is_torch && !same_package) of_provider.name = "torch";
  const std::string summary = same_package
                                  ? base::base_name(user) + " and " + base::base_name(provider) +
                                        " are from different builds of " + of_provider.name
                                  : (of_user ? of_user->label() : base::base_name(user)) +
                                        " was built for another " + of_provider.name +
                                        (of_provider.version.empty() ? "" : " than " + of_provider.version);
  trace::Finding finding = failure.finding(trace::Code::version_mismatch, user, summary, user);
  finding.details.insert(finding.details.begin(), {"library", shown(user)});
  failure.add_missing_symbols(finding, overloads.empty() ? "" : overloads[0].symbol);
  for (size_t i = 0; i < overloads.size() && i < 2; ++i)
    finding.details.push_back({"there is", short_name_beside(overloads[i].symbol, symbol)});
  finding.details.push_back({overloads.empty() ? "expected in" : "in", shown(provider)});
  if (is_torch && of_user && !of_user->wanted_torch.empty())
    finding.details.push_back({"", of_user->label() + " requires torch " + of_user->wanted_torch + "."});
  finding.fixes = ways_to_match(of_user, of_provider);
  return finding;
}

}  // namespace torchguard::diagnose
