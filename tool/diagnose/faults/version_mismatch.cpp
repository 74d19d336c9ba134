// A library was built for another version of something that it uses: the function is gone, or its
// signature has changed.
#include "base/paths.hpp"
#include "tool/launch/demangle.hpp"
#include "tool/process/overloads.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/diagnose/cures/install_commands.hpp"
#include "installs/guard_facts.hpp"
#include "installs/interpreter.hpp"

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

// The installer picks the wheel that fits the interpreter.
trace::Fix fit_to_python(Evidence& evidence, const std::string& file) {
  const installs::Package* package = evidence.owner(file);
  if (package != nullptr && package->is_wheel() && installs::index_of(*package))
    return reinstall(evidence, package);
  return advice("reinstall or rebuild it with " + base::shell_quote(evidence.log.process.interpreter) +
                ", or use the Python that it was built for");
}

trace::Finding for_another_python(const FailedLoad& failure) {
  const std::string file = failure.blamed();
  trace::Finding finding = failure.finding(
      trace::Code::version_mismatch, file,
      base::base_name(file) + " was built for another Python than " + failure.log.process.python, file);
  finding.details.insert(finding.details.begin(), {"library", shown(file)});
  failure.add_missing_symbols(finding);
  finding.fixes = {fit_to_python(failure.evidence, file)};
  return finding;
}

// The provider is at fault if the user's package asks for another release of it.
MaybeFinding wrong_release(const FailedLoad& failure, const std::string& user, const std::string& provider) {
  Evidence& evidence = failure.evidence;
  for (const installs::Need& unmet : evidence.unmet_requirements(evidence.distribution(user))) {
    if (unmet.installed == nullptr || unmet.installed != evidence.distribution(provider)) continue;
    trace::Finding finding = failure.finding(trace::Code::version_mismatch, provider,
                                             unmet.by->label() + " requires " + unmet.requirement.text() +
                                                 ", and " + unmet.installed->version + " is installed",
                                             provider);
    finding.details.insert(finding.details.begin(), {"library", shown(provider)});
    failure.add_missing_symbols(finding);
    finding.fixes = {install_beside(evidence, *unmet.installed, {unmet.requirement.text()})};
    return finding;
  }
  return std::nullopt;
}

}  // namespace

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

trace::Finding built_for_another_python(const std::string& file, const std::string& version,
                                        const std::string& interpreter,
                                        const base::Environment& environment) {
  trace::Log log;
  log.process = {.program = base::real_path(interpreter),
                 .interpreter = interpreter,
                 .python = version,
                 .prefix = installs::inspect_interpreter(interpreter, environment).prefix,
                 .home = base::value_of(environment, "HOME"),
                 .arch = loader::machine_name(loader::kHostMachine),
                 .environment = environment};
  Evidence evidence(log);
  const bool for_this_version = base::contains(file, ".cpython-" + base::replace_all(version, ".", "") + "-");
  trace::Finding finding{
      trace::Code::version_mismatch, trace::Severity::error,
      base::base_name(file) + " was built for another " +
          (for_this_version ? "system than " + log.process.arch + " with glibc" : "Python than " + version),
      file};
  add_file(finding, "library", file);
  finding.fixes = {fit_to_python(evidence, file)};
  add_packages(evidence, finding);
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

  Evidence& evidence = failure.evidence;
  const bool of_torch = evidence.is_torch_file(provider);
  if (MaybeFinding finding = of_torch ? std::nullopt : wrong_release(failure, user, provider)) return finding;
  // conda and Debian keep torch's libraries in a package of another name.
  const installs::Package* of_user = evidence.owner(user);
  const installs::Package* owner = evidence.owner(provider);
  const installs::Package other = of_torch           ? installs::Package{"torch", evidence.torch().version}
                                  : owner != nullptr ? *owner
                                                     : installs::Package{base::base_name(provider)};
  const bool same_package =
      (of_torch && evidence.is_torch_file(user)) || (of_user != nullptr && of_user->label() == other.label());
  const std::string summary = same_package ? base::base_name(user) + " and " + base::base_name(provider) +
                                                 " are from different builds of " + other.name
                                           : (of_user != nullptr ? of_user->label() : base::base_name(user)) +
                                                 " was built for another " + other.name +
                                                 (other.version.empty() ? "" : " than " + other.version);
  trace::Finding finding = failure.finding(trace::Code::version_mismatch, user, summary, user);
  finding.details.insert(finding.details.begin(), {"library", shown(user)});
  failure.add_missing_symbols(finding, overloads.empty() ? "" : overloads[0].symbol);
  for (size_t i = 0; i < overloads.size() && i < 2; ++i)
    finding.details.push_back({"there is", short_name_beside(overloads[i].symbol, symbol)});
  add_file(finding, overloads.empty() ? "expected in" : "in", provider);
  if (same_package) {
    finding.fixes = {reinstall(evidence, of_user, "reinstall " + other.name)};
  } else if (of_torch) {
    finding.fixes = fit_to_torch(evidence, evidence.distribution(user), user);
  } else {
    finding.fixes = {advice((of_user != nullptr ? "install the " + of_user->name + " that was built for " +
                                                      other.label() + ", or rebuild it from source"
                                                : "rebuild it against " + other.label()))};
  }
  return finding;
}

}  // namespace torchguard::diagnose
