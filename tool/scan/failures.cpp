#include "tool/scan/failures.hpp"

#include "installs/catalogue.hpp"
#include "installs/guard_facts.hpp"
#include "tool/common/demangle.hpp"
#include "tool/diagnose/account.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/load_facts.hpp"

namespace torchguard::tool {
namespace {

using loader::ErrorKind;

// The loader would stop at its first error. Here all are kept that may have a cause of their own.
loader::Failures telling_errors(loader::Failures errors) {
  const auto is_missing = [](const loader::LoadError& error) { return error.kind == ErrorKind::not_found; };
  const auto is_unknown = [&](const loader::LoadError& error) {
    return is_missing(error) && supplier_of(error.object) == error.object;
  };
  const auto is_aside = [&](const loader::LoadError& error) {
    return is_missing(error) && (facts_of_absence("", {error.object}) & kLacksOnlyOptional) != 0;
  };
  if (!std::ranges::all_of(errors, is_aside)) std::erase_if(errors, is_aside);
  // A name that the catalogue lacks is most likely a part of a product that is missing too.
  if (!std::ranges::all_of(errors, is_unknown) && std::ranges::all_of(errors, is_missing))
    std::erase_if(errors, is_unknown);
  const auto is_same = [](const auto& a, const auto& b) { return a.object == b.object; };
  errors.erase(std::unique(errors.begin(), errors.end(), is_same), errors.end());
  return errors;
}

Code code_of(const FailedFile& failure, const loader::LoadError& error) {
  if (!failure.file->is_usable()) return Code::bad_file;
  switch (error.kind) {
    case ErrorKind::not_found: return Code::missing_library;
    case ErrorKind::undefined_symbol: return Code::undefined_symbol;
    case ErrorKind::missing_version: return Code::symbol_version;
    case ErrorKind::static_tls: return Code::static_tls;
    case ErrorKind::exec_stack: return Code::exec_stack;
    default: return Code::bad_file;
  }
}

// Completes "FILE ...".
std::string trouble_of(const FailedFile& failure, const loader::LoadError& error) {
  if (!failure.file->is_usable()) return failure.file->probe->detail;
  if (error.kind == ErrorKind::not_found) return "lacks " + error.object;
  if (error.kind == ErrorKind::undefined_symbol) return "lacks the symbol " + short_name(error.symbol);
  return "cannot load: " + error.message();
}

class FailureReport {
 public:
  FailureReport(const World& world, Survey& survey, Uses& uses, Faults& faults)
      : start_(world), process_(start_.process()), survey_(survey), uses_(uses), faults_(faults) {}

  void add(const FailedFile& failure) {
    const NativeFile& file = *failure.file;
    if (follows_from_broken_core(failure)) return affect(*broken_core_, file);
    const Facts facts = uses_.facts_of(failure);
    const loader::Failures errors = telling_errors(failure.errors);
    bool is_missing_all = true;
    if (const Verdict& verdict = verdict_on(facts); verdict.severity == Severity::note) {
      add_fault(faults_, remark_on(file, code_of(failure, errors[0]), errors[0].object,
                                   trouble_of(failure, errors[0]), verdict.because));
    } else {
      for (const loader::LoadError& error : errors) {
        const Fault& fault = explain(failure, error, facts, false);
        is_missing_all = is_missing_all && fault.code == Code::missing_library;
        if (survey_.is_torch_import(file)) note_torch_failure(fault);
      }
    }
    if (is_missing_all && (facts & (kVariantLoads | kVariantIsNearer | kOpenedIfItFits)) == 0)
      look_behind(failure);
  }

  bool torch_fails() const { return torch_fails_; }

 private:
  using Key = std::pair<Code, std::string>;

  void affect(Fault fault, const NativeFile& file) {
    fault.package = file.package->id();
    fault.affects = {file.path};
    add_fault(faults_, std::move(fault));
  }

  void note_torch_failure(const Fault& fault) {
    torch_fails_ = true;
    if (is_torch_library(fault.culprit) &&
        base::includes(
            std::array{Code::bad_file, Code::missing_library, Code::wrong_library, Code::overwritten_file},
            fault.code))
      broken_core_ = fault;
  }

  // Against a torch that lacks a library of its own, every extension would look as if built for another.
  bool follows_from_broken_core(const FailedFile& failure) const {
    const loader::LoadError& error = failure.errors[0];
    return broken_core_ && failure.file->is_usable() &&
           (error.kind == ErrorKind::not_found ? is_torch_library(error.object)
                                               : is_torch_symbol(error.symbol));
  }

  // An image has no driver while it is built, which must not hide a file that could not load with one either.
  void look_behind(const FailedFile& failure) {
    const auto may_be_torchs = [](const loader::LoadError& error) {
      return error.kind != ErrorKind::not_found ||
             base::matches_any(installs::guard_facts().torch, error.object);
    };
    const NativeFile& file = *failure.file;
    if (!file.is_usable() || std::ranges::any_of(failure.errors, may_be_torchs)) return;
    const FailedFile behind{&file, errors_behind(*survey_.attempt(file).first, file), failure.members};
    if (behind.errors.empty() || follows_from_broken_core(behind)) return;
    if (const Facts facts = uses_.facts_of(behind); verdict_on(facts).severity != Severity::note)
      explain(behind, behind.errors[0], facts, true);
  }

  // Only those that the missing libraries could not have prevented.
  loader::Failures errors_behind(SimulatedRun& run, const NativeFile& file) {
    loader::Failures errors = run.open_the_rest({file.path, survey_.flags_for(file)}, Checks::all).failures;
    std::erase_if(errors, [](const loader::LoadError& error) {
      return error.kind == ErrorKind::undefined_symbol && !is_torch_symbol(error.symbol) &&
             !error.symbol.starts_with("Py") && !error.symbol.starts_with("_Py");
    });
    return errors;
  }

  // A diagnosis looks through the whole environment. So errors that would be one fault even without it share
  // one, and their number is limited.
  const Fault& explain(const FailedFile& failure, const loader::LoadError& error, Facts facts, bool behind) {
    constexpr int kMostDiagnoses = 60;
    const NativeFile& file = *failure.file;
    Fault bare{code_of(failure, error),
               facts,
               file.path + " " + trouble_of(failure, error),
               shown(error.object),
               {},
               {advice("scan " + file.package->name + " alone for the cause and a fix")}};
    bare.cause = bare.code == Code::missing_library
                     ? cause_of_absence(process_, error.object, file.path, true)
                     : usual_cause(process_, bare);
    const auto [entry, is_new] = diagnosed_.try_emplace({file.package, Key(bare.key())}, bare);
    Fault& fault = entry->second;
    if ((is_new || fault.verdict().severity < bare.verdict().severity) && ++diagnoses_ <= kMostDiagnoses) {
      const std::unique_ptr<SimulatedRun> run = survey_.attempt(file).first;
      if (behind) errors_behind(*run, file);
      Process process = run->process();
      fault = diagnose_failure({process, process.log.loads.back(), error});
      fault.facts = facts;
      if (const std::string way = fault.has(kInSubmodule) ? uses_.way_to(file) : ""; !way.empty())
        fault.add("imported by", way);
      if (fault.has(kOnlyCpuVariantLoads)) {
        fault.explain("Only its variant without CUDA loads.");
      } else if (fault.has(kNoVariantLoads)) {
        fault.explain("None of its " + std::to_string(uses_.variants_of(file).size() + 1) +
                      " variants can load; this one comes nearest.");
      }
    }
    affect(fault, file);
    return fault;
  }

  SimulatedRun start_;
  Process process_;
  Survey& survey_;
  Uses& uses_;
  Faults& faults_;
  std::map<std::pair<const NativePackage*, Key>, Fault> diagnosed_;
  int diagnoses_ = 0;
  bool torch_fails_ = false;
  MaybeFault broken_core_;
};

}  // namespace

bool add_failures(const World& world, Survey& survey, Uses& uses, Faults& faults) {
  FailureReport report(world, survey, uses, faults);
  for (const FailedFile& failure : survey.failures()) {
    report.add(failure);
    world.files().drop_unused();
  }
  return report.torch_fails();
}

}  // namespace torchguard::tool
