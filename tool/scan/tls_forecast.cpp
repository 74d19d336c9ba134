#include "tool/scan/tls_forecast.hpp"

#include "installs/catalogue.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

std::string describe_order(const std::string& package, Strings earlier) {
  std::erase(earlier, package);
  if (earlier.empty()) return "with all of " + package + " imported";
  return "if " + package + " is imported after " + base::list_some(earlier);
}

}  // namespace

// Plug-ins and variants are not all loaded together, so a library counts only with some evidence of its use.
bool TlsForecast::is_loaded_by_imports(const NativeFile& file, bool needs_static_tls) const {
  if (file.role == FileRole::module || file.links_torch()) return true;
  // What torch opens first is known, which spares reading all its code.
  if (world_.is_torch_file(file.path) && file.path.ends_with(installs::catalogue().scan.torch_imports.at(0)))
    return true;
  return needs_static_tls && code_.certainty_of(file) != Certainty::never;
}

void TlsForecast::add(const NativeFile& file, const SimulatedLoad& load, const DlopenCalls& steps) {
  const auto is_new = [&](const loader::TlsClaim& claim) {
    const auto known = claims_.find(claim.owner->file);
    return known == claims_.end() || (claim.mandatory && !known->second.mandatory);
  };
  if (std::ranges::none_of(load.tls_claims, is_new)) return;
  const bool mandatory = std::ranges::any_of(load.tls_claims, &loader::TlsClaim::mandatory);
  if (!is_loaded_by_imports(file, mandatory)) return;
  for (const loader::TlsClaim& claim : load.tls_claims) {
    if (is_new(claim)) claims_[claim.owner->file] = claim;
  }
  users_.push_back({&file, steps, mandatory});
}

// Counts the most padding that each block can have, and the whole budget for optional ones.
bool TlsForecast::fits_in_any_order() const {
  SimulatedRun start(world_, {});
  const loader::TlsArea& area = start.simulation().tls();
  uint64_t mandatory = 0;
  uint64_t optional = 0;
  for (const auto& [id, claim] : claims_) {
    const loader::ElfInfo& elf = claim.owner->elf;
    if (elf.tls_size > area.free()) continue;
    uint64_t& total = claim.mandatory ? mandatory : optional;
    total += elf.tls_size + elf.tls_alignment;
  }
  return mandatory == 0 || mandatory + std::min(optional, area.limits().optional) <= area.free();
}

MaybeFault TlsForecast::fault() const {
  constexpr size_t kMostOrders = 12;
  if (fits_in_any_order()) return std::nullopt;
  std::vector<TlsUser> order = users_;
  const auto first_mandatory =
      std::stable_partition(order.begin(), order.end(), [](const TlsUser& user) { return !user.mandatory; });
  const size_t orders = std::min<size_t>(order.end() - first_mandatory, kMostOrders);
  for (size_t i = 0; i < orders; ++i) {
    if (MaybeFault fault = fault_in_order(order)) return fault;
    std::rotate(first_mandatory, first_mandatory + 1, order.end());
  }
  return std::nullopt;
}

MaybeFault TlsForecast::fault_in_order(const std::vector<TlsUser>& order) const {
  SimulatedRun run(world_, {});
  Strings earlier;
  for (const TlsUser& user : order) {
    const std::string& package = user.file->package->name;
    const uint64_t free = run.simulation().tls().free();
    for (const DlopenCall& step : user.steps) {
      if (run.simulation().space().find(step.path)) continue;
      const SimulatedLoad load = run.open_the_rest(step, Checks::static_tls);
      if (load.failures.empty()) continue;
      Fault fault = warning(run, load.failures[0]);
      fault.summary = describe_order(package, earlier) + ", " + fault.summary;
      fault.package = user.file->package->id();
      fault.affects = {step.path};
      return fault;
    }
    if (run.simulation().tls().free() < free) base::add_once(earlier, package);
  }
  return std::nullopt;
}

// In another order another library would be the one to fail, so the fix is to preload all that can.
Fault TlsForecast::warning(SimulatedRun& run, const loader::LoadError& error) const {
  Process process = run.process();
  const trace::Load& load = run.log().loads.back();
  Fault fault = diagnose_failure({process, load, error});
  fault.facts = kNonFatal;
  std::map<std::string, std::string> by_name;
  for (const auto& [id, claim] : claims_) {
    if (claim.mandatory) by_name[base::base_name(claim.owner->path)] = shown(claim.owner->path);
  }
  Strings owners;
  for (const auto& [name, path] : by_name) owners.push_back(path);
  const Fixes for_all = fixes_that_work(process, load, {preload(process, owners)});
  const auto is_preload = [](const Fix& fix) { return fix.sets("LD_PRELOAD"); };
  if (for_all.empty()) {
    std::stable_partition(fault.fixes.begin(), fault.fixes.end(), std::not_fn(is_preload));
  } else {
    std::erase_if(fault.fixes, is_preload);
    fault.fixes.insert(fault.fixes.begin(), for_all[0]);
  }
  return fault;
}

}  // namespace torchguard::tool
