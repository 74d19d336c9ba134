#include "tool/diagnose/late_faults.hpp"

#include <csignal>
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/kinds.hpp"

namespace torchguard::diagnose {

std::vector<trace::Finding> clashes_behind(Evidence& evidence, const Death& death) {
  // A fork child's log does not say how its libraries were opened.
  if (!evidence.is_here() || evidence.log.process.forked) return {};
  LinkedProcess process(evidence, death.load);
  if (process.libraries().empty()) return {};
  const MaybeFinding allocators = death.is_crash() ? two_allocators(process, death) : std::nullopt;
  std::vector<trace::Finding> findings;
  if (!allocators || !allocators->is_error()) findings = symbol_clashes(process, death);
  if (allocators && !trace::has_error(findings)) findings.insert(findings.begin(), *allocators);
  findings.resize(std::min<size_t>(findings.size(), 2));
  for (trace::Finding& finding : findings) finding = completed(evidence, std::move(finding));
  return findings;
}

void add_late_faults(Evidence& evidence, const Death& death, std::vector<trace::Finding>& findings) {
  // An abort is often the program's answer to a failure that is known already.
  if (death.signal == SIGABRT && trace::has_error(findings)) return;
  std::vector<trace::Finding> late;
  for (const auto kind : {failed_lookup, two_copies}) {
    if (MaybeFinding finding = kind(evidence, death)) late.push_back(completed(evidence, *finding));
  }
  if (death.is_crash() && !trace::has_error(late)) {
    for (trace::Finding& clash : clashes_behind(evidence, death)) late.push_back(std::move(clash));
  }
  if (death.is_crash() && !trace::has_error(late))
    late.push_back(completed(evidence, crash(evidence, death)));
  for (trace::Finding& finding : late) add_finding(findings, std::move(finding));
}

}  // namespace torchguard::diagnose
