#include "tool/scan/tls_forecast.hpp"

#include "base/paths.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/process/replay.hpp"

namespace torchguard::scan {

void TlsForecast::add(const NativeFile& file, const Load& load, const Steps& steps) {
  const auto is_new = [&](const loader::TlsClaim& claim) {
    const auto known = claims_.find(claim.owner->file);
    return known == claims_.end() || (claim.mandatory && !known->second.mandatory);
  };
  if (std::ranges::none_of(load.tls_claims, is_new)) return;
  const bool mandatory = std::ranges::any_of(load.tls_claims, &loader::TlsClaim::mandatory);
  // Plug-ins and variants are not all loaded together.
  if (file.role != Role::module && !file.links_torch() && !(mandatory && source_.names(file))) return;
  for (const loader::TlsClaim& claim : load.tls_claims) {
    if (is_new(claim)) claims_[claim.owner->file] = claim;
  }
  takers_.push_back({&file, steps, mandatory});
}

// Counts the most padding that each block can have, and the whole budget for optional ones.
bool TlsForecast::fits_in_any_order() const {
  const Process start(target_, {});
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

void TlsForecast::report(Causes& causes) {
  constexpr size_t kMostOrders = 12;
  if (fits_in_any_order()) return;
  std::vector<Taker> order = takers_;
  const auto first_mandatory =
      std::stable_partition(order.begin(), order.end(), [](const Taker& taker) { return !taker.mandatory; });
  const size_t orders = std::min<size_t>(order.end() - first_mandatory, kMostOrders);
  for (size_t i = 0; i < orders && !report_order(order, causes); ++i)
    std::rotate(first_mandatory, first_mandatory + 1, order.end());
}

bool TlsForecast::report_order(const std::vector<Taker>& order, Causes& causes) const {
  Process process(target_, {});
  base::Strings earlier;
  for (const Taker& taker : order) {
    const std::string& package = taker.file->package->name;
    const uint64_t free = process.simulation().tls().free();
    for (const Step& step : taker.steps) {
      if (process.simulation().space().find(step.path)) continue;
      const Load load = process.open_the_rest(step, Checks::static_tls);
      if (load.failures.empty()) continue;
      trace::Finding finding = warning(process, load.failures[0]);
      std::erase(earlier, package);
      finding.summary =
          (earlier.empty() ? "with all of " + package + " imported, "
                           : "if " + package + " is imported after " + base::list_some(earlier) + ", ") +
          finding.summary;
      causes.add(std::move(finding), taker.file->package->label()).affects.push_back(step.path);
      return true;
    }
    if (process.simulation().tls().free() < free) base::add_once(earlier, package);
  }
  return false;
}

// In another order another library would be the one to fail, so the cure is to preload all that can.
trace::Finding TlsForecast::warning(Process& process, const loader::LoadError& error) const {
  diagnose::Evidence evidence(process.log());
  const trace::Load& load = process.log().loads.back();
  trace::Finding finding = diagnose::diagnose_failure({evidence, load, error});
  finding.severity = trace::Severity::warning;
  std::map<std::string, std::string> by_name;
  for (const auto& [id, claim] : claims_) {
    if (claim.mandatory) by_name[base::base_name(claim.owner->path)] = diagnose::shown(claim.owner->path);
  }
  base::Strings owners;
  for (const auto& [name, path] : by_name) owners.push_back(path);
  const std::vector<trace::Fix> for_all =
      diagnose::that_work(evidence, load, {diagnose::preload(evidence, owners)});
  const auto is_preload = [](const trace::Fix& fix) { return fix.env.contains("LD_PRELOAD"); };
  if (for_all.empty()) {
    std::stable_partition(finding.fixes.begin(), finding.fixes.end(), std::not_fn(is_preload));
  } else {
    std::erase_if(finding.fixes, is_preload);
    finding.fixes.insert(finding.fixes.begin(), for_all[0]);
  }
  return finding;
}

}  // namespace torchguard::scan
