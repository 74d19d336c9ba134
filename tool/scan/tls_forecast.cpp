#include "tool/scan/tls_forecast.hpp"

#include "installs/catalogue.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {

void TlsForecast::add(const NativeFile& file, const SimulatedLoad& load, const Steps& steps) {
  const auto is_new = [&](const loader::TlsClaim& claim) {
    const auto known = claims_.find(claim.owner->file);
    return known == claims_.end() || (claim.mandatory && !known->second.mandatory);
  };
  if (std::ranges::none_of(load.tls_claims, is_new)) return;
  const bool mandatory = std::ranges::any_of(load.tls_claims, &loader::TlsClaim::mandatory);
  // Plug-ins and variants are not all loaded together.
  // What torch opens first is known, which spares reading all its code.
  const bool is_torchs_first =
      world_.is_torch_file(file.path) && file.path.ends_with(installs::catalogue().scan.torch_imports.at(0));
  if (file.role != FileRole::module && !file.links_torch() && !is_torchs_first &&
      !(mandatory && code_.certainty_of(file) != Certainty::never))
    return;
  for (const loader::TlsClaim& claim : load.tls_claims) {
    if (is_new(claim)) claims_[claim.owner->file] = claim;
  }
  takers_.push_back({&file, steps, mandatory});
}

// Counts the most padding that each block can have, and the whole budget for optional ones.
bool TlsForecast::fits_in_any_order() const {
  SimulatedRun start(world_, {});
  const loader::TlsArea& area = start.simulation().tls();
  uint64_t mandatory = 0;
  uint64_t optional = 0;
  for (const auto& [id, claim] : claims_) {
    const loader::ElfInfo& elf = claim.owner->elf;
    if (elf.tls_size <= area.free())
      (claim.mandatory ? mandatory : optional) += elf.tls_size + elf.tls_alignment;
  }
  return mandatory == 0 || mandatory + std::min(optional, area.limits().optional) <= area.free();
}

MaybeFault TlsForecast::fault() const {
  constexpr size_t kMostOrders = 12;
  if (fits_in_any_order()) return std::nullopt;
  std::vector<Taker> order = takers_;
  const auto first_mandatory =
      std::stable_partition(order.begin(), order.end(), [](const Taker& taker) { return !taker.mandatory; });
  const size_t orders = std::min<size_t>(order.end() - first_mandatory, kMostOrders);
  for (size_t i = 0; i < orders; ++i) {
    if (MaybeFault fault = fault_in_order(order)) return fault;
    std::rotate(first_mandatory, first_mandatory + 1, order.end());
  }
  return std::nullopt;
}

MaybeFault TlsForecast::fault_in_order(const std::vector<Taker>& order) const {
  SimulatedRun run(world_, {});
  Strings earlier;
  for (const Taker& taker : order) {
    const std::string& package = taker.file->package->name;
    const uint64_t free = run.simulation().tls().free();
    for (const Step& step : taker.steps) {
      if (run.simulation().space().find(step.path)) continue;
      const SimulatedLoad load = run.open_the_rest(step, Checks::static_tls);
      if (load.failures.empty()) continue;
      Fault fault = warning(run, load.failures[0]);
      std::erase(earlier, package);
      fault.summary =
          (earlier.empty() ? "with all of " + package + " imported, "
                           : "if " + package + " is imported after " + base::list_some(earlier) + ", ") +
          fault.summary;
      fault.package = taker.file->package->id();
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
  fault.facts = kUnsound;
  std::map<std::string, std::string> by_name;
  for (const auto& [id, claim] : claims_) {
    if (claim.mandatory) by_name[base::base_name(claim.owner->path)] = shown(claim.owner->path);
  }
  Strings owners;
  for (const auto& [name, path] : by_name) owners.push_back(path);
  const Fixes for_all = that_work(process, load, {preload(process, owners)});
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
