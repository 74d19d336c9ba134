#include "tool/scan/failures.hpp"

#include "installs/catalogue.hpp"
#include "installs/guard_facts.hpp"
#include "tool/common/demangle.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/load_facts.hpp"

namespace torchguard::tool {
namespace {

using loader::ErrorKind;

// The loader would stop at its first error. Here all are kept that may have a cause of their own.
loader::Failures errors_worth_reporting(loader::Failures errors) {
  const auto is_missing = [](const loader::LoadError& error) { return error.kind == ErrorKind::not_found; };
  const auto is_unknown = [&](const loader::LoadError& error) {
    return is_missing(error) && supplier_of(error.object) == error.object;
  };
  const auto is_optional = [&](const loader::LoadError& error) {
    return is_missing(error) && (facts_of_absence("", {error.object}) & kLacksOnlyOptional) != 0;
  };
  if (!std::ranges::all_of(errors, is_optional)) std::erase_if(errors, is_optional);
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
std::string describe_failure(const FailedFile& failure, const loader::LoadError& error) {
  if (!failure.file->is_usable()) return failure.file->probe->detail;
  if (error.kind == ErrorKind::not_found) return "lacks " + error.object;
  if (error.kind == ErrorKind::undefined_symbol) return "lacks the symbol " + short_name(error.symbol);
  return "cannot load: " + error.message();
}

class FailureReport {
 public:
  FailureReport(const World& world, Survey& survey, UsageAnalysis& usage, Faults& faults)
      : start_(world), process_(start_.process()), survey_(survey), usage_(usage), faults_(faults) {}

  void add(const FailedFile& failure) {
    const NativeFile& file = *failure.file;
    if (follows_from_broken_core(failure)) {
      add_affected_file(*broken_core_, file);
      return;
    }
    const Facts facts = usage_.facts_of(failure);
    const loader::Failures errors = errors_worth_reporting(failure.errors);
    bool lacks_only_libraries = true;
    if (const VerdictRow& verdict = verdict_on(facts); verdict.severity == Severity::note) {
      add_fault(faults_, note_on_file(file, code_of(failure, errors[0]), errors[0].object,
                                      describe_failure(failure, errors[0]), verdict.because));
    } else {
      for (const loader::LoadError& error : errors) {
        const Fault& fault = explain(failure, error, facts, false);
        lacks_only_libraries = lacks_only_libraries && fault.code == Code::missing_library;
        if (survey_.is_torch_import(file)) note_torch_failure(fault);
      }
    }
    if (lacks_only_libraries && (facts & (kVariantLoads | kCloserVariantExists | kOpenedIfCompatible)) == 0)
      report_hidden_failure(failure);
  }

  bool torch_fails() const { return torch_fails_; }

 private:
  using Key = std::pair<Code, std::string>;

  void add_affected_file(Fault fault, const NativeFile& file) {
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
    if (!broken_core_ || !failure.file->is_usable()) return false;
    if (error.kind == ErrorKind::not_found) return is_torch_library(error.object);
    return is_torch_symbol(error.symbol);
  }

  // An image has no driver while it is built, which must not hide a file that could not load with one either.
  void report_hidden_failure(const FailedFile& failure) {
    const auto may_be_of_torch = [](const loader::LoadError& error) {
      return error.kind != ErrorKind::not_found ||
             base::matches_any(installs::guard_facts().torch, error.object);
    };
    const NativeFile& file = *failure.file;
    if (!file.is_usable() || std::ranges::any_of(failure.errors, may_be_of_torch)) return;
    const FailedFile hidden{&file, hidden_errors(*survey_.attempt(file).first, file), failure.members};
    if (hidden.errors.empty() || follows_from_broken_core(hidden)) return;
    if (const Facts facts = usage_.facts_of(hidden); verdict_on(facts).severity != Severity::note)
      explain(hidden, hidden.errors[0], facts, true);
  }

  // The errors that would remain even if the missing libraries were there.
  loader::Failures hidden_errors(SimulatedRun& run, const NativeFile& file) {
    loader::Failures errors = run.open_the_rest({file.path, survey_.flags_for(file)}, Checks::all).failures;
    std::erase_if(errors, [](const loader::LoadError& error) {
      return error.kind == ErrorKind::undefined_symbol && !is_torch_symbol(error.symbol) &&
             !error.symbol.starts_with("Py") && !error.symbol.starts_with("_Py");
    });
    return errors;
  }

  // A diagnosis looks through the whole environment, so their number is limited. Errors that would be merged
  // into one fault even without a diagnosis share one.
  const Fault& explain(const FailedFile& failure, const loader::LoadError& error, Facts facts,
                       bool is_hidden) {
    constexpr int kMostDiagnoses = 60;
    const NativeFile& file = *failure.file;
    Fault bare{code_of(failure, error),
               facts,
               file.path + " " + describe_failure(failure, error),
               shown(error.object),
               {},
               {advice("scan " + file.package->name + " alone for the cause and a fix")}};
    if (bare.code == Code::missing_library) {
      bare.cause = cause_of_absence(process_, error.object, file.path, true);
    } else {
      bare.cause = usual_cause(process_, bare);
    }
    const auto [entry, is_new] = diagnosed_.try_emplace({file.package, Key(bare.key())}, bare);
    Fault& fault = entry->second;
    if ((is_new || fault.verdict().severity < bare.verdict().severity) && ++diagnoses_ <= kMostDiagnoses) {
      const std::unique_ptr<SimulatedRun> run = survey_.attempt(file).first;
      if (is_hidden) hidden_errors(*run, file);  // which makes that load the last in the run's log
      Process process = run->process();
      fault = diagnose_failure({process, process.log.loads.back(), error});
      fault.facts = facts;
      describe_usage(fault, file);
    }
    add_affected_file(fault, file);
    return fault;
  }

  void describe_usage(Fault& fault, const NativeFile& file) {
    if (fault.has(kNeededBySubmodule)) {
      const std::string importer = usage_.importer_of(file);
      if (!importer.empty()) fault.add("imported by", importer);
    }
    if (fault.has(kOnlyCpuVariantLoads)) {
      fault.explain("Only its variant without CUDA loads.");
    } else if (fault.has(kNoVariantLoads)) {
      fault.explain("None of its " + std::to_string(usage_.variants_of(file).size() + 1) +
                    " variants can load; this one comes nearest.");
    }
  }

  SimulatedRun start_;
  Process process_;
  Survey& survey_;
  UsageAnalysis& usage_;
  Faults& faults_;
  std::map<std::pair<const NativePackage*, Key>, Fault> diagnosed_;
  int diagnoses_ = 0;
  bool torch_fails_ = false;
  MaybeFault broken_core_;
};

}  // namespace

bool add_failures(const World& world, Survey& survey, UsageAnalysis& usage, Faults& faults) {
  FailureReport report(world, survey, usage, faults);
  for (const FailedFile& failure : survey.failures()) {
    report.add(failure);
    world.files().drop_unused();
  }
  return report.torch_fails();
}

}  // namespace torchguard::tool
