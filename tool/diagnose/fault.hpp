// What a check found. It has facts and no severity, and its fixes are values; finding_of() words both, last.
// Its words are for people: nothing reads them.
#pragma once

#include "tool/diagnose/fixes/change.hpp"
#include "tool/diagnose/verdict.hpp"
#include "trace/log.hpp"

namespace torchguard::tool {

struct Fault {
  Code code{};
  Facts facts = kNonFatal;
  std::string summary;
  std::string culprit;
  std::vector<trace::Detail> details;
  Fixes fixes;
  Strings stack;
  trace::EventId event = 0;
  std::string cause;  // see causes.hpp
  Strings files;      // that it names besides the culprit
  std::vector<trace::OwnedFile> packages;
  std::string ignored_for;  // the policy's reason

  // Where it was found: in which package, and for which of its files.
  installs::PackageId package;
  Strings affects;

  // Its files were not built for each other, or for this system. The packages of those files are then among
  // `other_releases`.
  bool is_incompatible = false;
  // Its package loads, and cannot work on the accelerator.
  bool stops_device = false;
  // The packages of which another release may fix it, the likeliest first. `repair` walks their releases.
  std::vector<installs::PackageId> other_releases;

  // Faults with one key are one fault.
  std::pair<Code, std::string_view> key() const {
    if (cause.empty()) return {code, culprit};
    return {Code::unknown, cause};
  }

  bool has(Facts any) const { return (facts & any) != 0; }
  const VerdictRow& verdict() const { return verdict_on(facts); }
  bool is_error() const { return verdict().severity == Severity::error; }
  bool is_note() const { return verdict().severity == Severity::note; }

  // Whether a change of the environment's packages or files may fix it.
  bool has_install() const;

  void add(const std::string& label, std::string text) { details.push_back({label, std::move(text)}); }
  void explain(std::string sentence) { add("", std::move(sentence)); }
  // A line that shows a file, which is then one of the fault's.
  void add_file(const std::string& label, const std::string& path);
};
using Faults = std::vector<Fault>;
using MaybeFault = std::optional<Fault>;
using trace::has_error;

// The one with the same key, or null.
const Fault* find_fault(const Faults& faults, const Fault& like);

// Adds a fault unless the list has it. Of the two, the graver stays; or else that of a failed load, which
// says more; or else the earlier. Returns the one in the list.
Fault& add_fault(Faults& faults, Fault fault);
void add_faults(Faults& faults, Faults more);

void sort_by_severity(Faults& faults);
void apply_ignores(const std::vector<trace::Ignore>& ignores, Fault& fault);

trace::Finding finding_of(const Fault& fault);
// A finding that a log holds.
Fault fault_from(const trace::Finding& finding, const trace::Log& log = {});

}  // namespace torchguard::tool
