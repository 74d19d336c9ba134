#include "tool/diagnose/fault.hpp"

#include "tool/process/failed_load.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {

void Fault::add_file(const std::string& label, const std::string& path) {
  add(label, shown(path));
  files.push_back(path);
}

bool Fault::has_install() const {
  return !other_releases.empty() || std::ranges::any_of(fixes, &Fix::changes_files);
}

const Fault* find_fault(const Faults& faults, const Fault& like) {
  const auto found = std::ranges::find(faults, like.key(), &Fault::key);
  return found == faults.end() ? nullptr : &*found;
}

Fault& add_fault(Faults& faults, Fault fault) {
  const auto known = std::ranges::find(faults, fault.key(), &Fault::key);
  if (known == faults.end()) return faults.emplace_back(std::move(fault));
  const auto rank = [](const Fault& one) { return std::pair(one.verdict().severity, one.has(kCannotLoad)); };
  if (rank(fault) > rank(*known)) {
    std::swap(*known, fault);
    std::swap(known->affects, fault.affects);
  }
  for (const std::string& file : fault.affects) {
    if (known->affects.empty() || known->affects.back() != file) known->affects.push_back(file);
  }
  // A log shows only that ctypes asked, where a scan knows the package.
  for (const installs::PackageId& id : fault.other_releases) base::add_once(known->other_releases, id);
  if (fault.has(kBreaksRule) && fault.code != known->code && !known->has(kBreaksRule)) {
    known->facts |= kBreaksRule;
    known->add("policy", fault.summary);
  }
  return *known;
}

void add_faults(Faults& faults, Faults more) {
  for (Fault& fault : more) add_fault(faults, std::move(fault));
}

void sort_by_severity(Faults& faults) {
  std::ranges::stable_sort(faults, std::greater(),
                           [](const Fault& fault) { return fault.verdict().severity; });
}

void apply_ignores(const std::vector<trace::Ignore>& ignores, Fault& fault) {
  const trace::Ignore* ignore = trace::ignore_for(ignores, fault.code, fault.culprit);
  if (ignore == nullptr || fault.is_note()) return;
  fault.facts |= kIgnored;
  fault.ignored_for = ignore->reason;
}

trace::Finding finding_of(const Fault& fault) {
  const VerdictRow& verdict = fault.verdict();
  trace::Finding finding{fault.code,  verdict.severity, fault.summary,  fault.culprit,     fault.details, {},
                         fault.stack, fault.event,      fault.packages, verdict.tentative, fault.cause};
  for (const Fix& fix : fault.fixes) finding.fixes.push_back(record_of(fix));
  if (fault.has(kIgnored)) {
    finding.summary += " (ignored: " + fault.ignored_for + ")";
  } else if (verdict.tentative) {
    finding.statement = fault.summary;
    finding.summary += "; this may be related to the failure";
  } else if (fault.is_note() && fault.has(kCannotLoad) && !fault.has(kStoredInLog)) {
    const char* reason = fault.has(kProgramContinued | kRunFailed) ? "the program went on" : verdict.because;
    finding.summary += std::string("; ") + reason;
  }
  return finding;
}

Fault fault_from(const trace::Finding& finding, const trace::Log& log) {
  const trace::Load* load = log.load(finding.event);
  const bool breaks_a_rule = finding.code == Code::policy_violation ||
                             (finding.code == Code::wrong_library && finding.event != 0 && load == nullptr);
  const bool is_doubted = !finding.statement.empty();
  Fault fault{finding.code,
              kStoredInLog | when(finding.is_note(), kHarmless) | when(finding.is_error(), kFatal) |
                  when(is_doubted, kSuspected) | when(breaks_a_rule && !finding.is_note(), kBreaksRule) |
                  when(load != nullptr && load->failed(), kCannotLoad),
              is_doubted ? finding.statement : finding.summary,
              finding.culprit,
              finding.details,
              {},
              finding.stack,
              finding.event,
              finding.cause};
  // The guard may have several things to say of one policy file.
  if (finding.code == Code::policy_invalid && finding.event == 0) fault.cause = finding.summary;
  fault.packages = finding.packages;
  for (const trace::FixRecord& record : finding.fixes)
    fault.fixes.push_back(fix_from(record, log.process.environment));
  return fault;
}

}  // namespace torchguard::tool
