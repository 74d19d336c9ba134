#include "tool/scan/failures.hpp"

#include "base/paths.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/launch/demangle.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/diagnose/cures/install_commands.hpp"
#include "installs/guard_facts.hpp"
#include "tool/scan/weigh.hpp"

namespace torchguard::scan {
namespace {

using loader::ErrorKind;
using trace::Code;

bool is_torch_symbol(const std::string& symbol) {
  return base::includes(installs::catalogue().torch.namespaces, diagnose::outer_namespace(symbol));
}

// Errors of one package that are alike in this would get the same diagnosis.
std::string symptom_of(const loader::LoadError& error) {
  if (error.kind == ErrorKind::not_found) return "lacks " + supplier_of(error.object);
  if (error.kind != ErrorKind::undefined_symbol) return error.object;
  const std::string space = diagnose::outer_namespace(error.symbol);
  return "needs " + (is_torch_symbol(error.symbol) ? "torch"
                     : space.empty()               ? error.symbol.substr(0, 3)
                                                   : space);
}

// One error for each thing that may be wrong. The loader would stop at the first.
loader::Failures distinct_errors(loader::Failures errors) {
  const auto is_unknown = [](const loader::LoadError& error) {
    return error.kind == ErrorKind::not_found && supplier_of(error.object) == error.object;
  };
  const auto is_aside = [](const loader::LoadError& error) {
    return lacks_only({error}, {installs::Kind::driver, installs::Kind::optional});
  };
  if (!std::ranges::all_of(errors, is_aside)) std::erase_if(errors, is_aside);
  // A name that the catalogue lacks is most likely a part of a product that is missing too.
  if (!std::ranges::all_of(errors, is_unknown) &&
      std::ranges::all_of(errors, [](const auto& error) { return error.kind == ErrorKind::not_found; }))
    std::erase_if(errors, is_unknown);
  std::set<std::string> seen;
  std::erase_if(errors, [&](const loader::LoadError& error) {
    return !seen.insert(error.kind == ErrorKind::undefined_symbol ? error.object : symptom_of(error)).second;
  });
  return errors;
}

Code code_of(const Failure& failure, const loader::LoadError& error) {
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
std::string trouble_of(const Failure& failure, const loader::LoadError& error) {
  if (!failure.file->is_usable()) return failure.file->probe->detail;
  if (error.kind == ErrorKind::not_found) return "lacks " + error.object;
  if (error.kind == ErrorKind::undefined_symbol)
    return "lacks the symbol " + diagnose::short_name(error.symbol);
  return "cannot load: " + error.message();
}

class FailureReport {
 public:
  FailureReport(const Target& target, Survey& survey, PythonSource& source, Causes& causes)
      : target_(target), survey_(survey), scales_(target, survey, source), causes_(causes) {}

  void add(const Failure& failure) {
    const NativeFile& file = *failure.file;
    if (broken_core_ != nullptr && follows_from_broken_core(failure)) return affect(*broken_core_, file);
    const Weight weight = scales_.weigh(failure);
    const loader::Failures errors = distinct_errors(failure.errors);
    bool is_missing_all = true;
    if (weight.severity == trace::Severity::note) {
      causes_.add_note(code_of(failure, errors[0]), errors[0].object, file, trouble_of(failure, errors[0]),
                       weight.remark);
    } else {
      for (const loader::LoadError& error : errors) {
        Finding& finding = explain(failure, error, weight, false);
        is_missing_all = is_missing_all && finding.code == Code::missing_library;
        if (survey_.is_torch_import(file)) note_torch_failure(finding);
      }
    }
    if (is_missing_all && !weight.has_stand_in) look_behind(failure);
  }

  void add_other_python(const NativeFile& file) {
    const std::optional<Weight> weight = scales_.weigh_other_python(file);
    if (!weight) return;
    if (weight->severity == trace::Severity::note)
      return causes_.add_note(Code::version_mismatch, file.path, file, "is for another Python",
                              weight->remark);
    trace::Finding finding = diagnose::built_for_another_python(file.path, target_.process().python,
                                                                target_.process().interpreter);
    finding.severity = weight->severity;
    affect(causes_.add(std::move(finding), file.package->label()), file);
  }

  bool torch_fails() const { return torch_fails_; }

 private:
  static void affect(Finding& finding, const NativeFile& file) {
    if (finding.affects.empty() || finding.affects.back() != file.path) finding.affects.push_back(file.path);
  }

  void note_torch_failure(Finding& finding) {
    torch_fails_ = true;
    if (is_torch_library(finding.culprit) &&
        base::includes(
            std::array{Code::bad_file, Code::missing_library, Code::wrong_library, Code::overwritten_file},
            finding.code))
      broken_core_ = &finding;
  }

  // Against a torch that lacks a library of its own, every extension would look as if built for another.
  static bool follows_from_broken_core(const Failure& failure) {
    const loader::LoadError& error = failure.errors[0];
    return failure.file->is_usable() && (error.kind == ErrorKind::not_found ? is_torch_library(error.object)
                                                                            : is_torch_symbol(error.symbol));
  }

  // An image has no driver while it is built, which must not hide a file that could not load with one either.
  void look_behind(const Failure& failure) {
    const auto may_be_torchs = [](const loader::LoadError& error) {
      return error.kind != ErrorKind::not_found ||
             base::matches_any(installs::guard_facts().torch, error.object);
    };
    const NativeFile& file = *failure.file;
    if (!file.is_usable() || std::ranges::any_of(failure.errors, may_be_torchs)) return;
    Failure behind{&file, errors_behind(*survey_.attempt(file).first, file), failure.members};
    if (behind.errors.empty() || (broken_core_ != nullptr && follows_from_broken_core(behind))) return;
    if (const Weight weight = scales_.weigh(behind); weight.severity != trace::Severity::note)
      explain(behind, behind.errors[0], weight, true);
  }

  // Only those that the missing libraries could not have prevented.
  loader::Failures errors_behind(Process& process, const NativeFile& file) {
    loader::Failures errors =
        process.open_the_rest({file.path, survey_.flags_for(file)}, Checks::all).failures;
    std::erase_if(errors, [](const loader::LoadError& error) {
      return error.kind == ErrorKind::undefined_symbol && !is_torch_symbol(error.symbol) &&
             !error.symbol.starts_with("Py") && !error.symbol.starts_with("_Py");
    });
    return errors;
  }

  Finding& explain(const Failure& failure, const loader::LoadError& error, const Weight& weight,
                   bool behind) {
    const NativeFile& file = *failure.file;
    const bool is_foreign = file.probe->verdict == loader::Verdict::wrong_machine;
    Finding*& known = explained_[{file.package, is_foreign ? "foreign" : symptom_of(error)}];
    if (known == nullptr || known->severity < weight.severity) {
      trace::Finding finding = diagnosis_of(failure, error, behind);
      finding.severity = weight.severity;
      if (!weight.remark.empty()) finding.details.push_back({"", weight.remark});
      known = &causes_.add(std::move(finding), file.package->label());
    }
    affect(*known, file);
    return *known;
  }

  // A diagnosis looks through the whole environment, so their number is limited.
  trace::Finding diagnosis_of(const Failure& failure, const loader::LoadError& error, bool behind) {
    constexpr int kMostDiagnoses = 60;
    const NativeFile& file = *failure.file;
    if (++diagnoses_ > kMostDiagnoses) {
      return {code_of(failure, error),
              {},
              file.path + " " + trouble_of(failure, error),
              error.object,
              {},
              {diagnose::advice("scan " + file.package->name + " alone for the cause and a fix")}};
    }
    const std::unique_ptr<Process> process = survey_.attempt(file).first;
    if (behind) errors_behind(*process, file);
    diagnose::Evidence evidence(process->log());
    return diagnose::diagnose_failure({evidence, process->log().loads.back(), error});
  }

  const Target& target_;
  Survey& survey_;
  Scales scales_;
  Causes& causes_;
  std::map<std::pair<const Package*, std::string>, Finding*> explained_;
  int diagnoses_ = 0;
  bool torch_fails_ = false;
  Finding* broken_core_ = nullptr;
};

}  // namespace

bool report_failures(const Target& target, Survey& survey, PythonSource& source,
                     const std::vector<const Package*>& packages, Causes& causes) {
  FailureReport report(target, survey, source, causes);
  for (const Failure& failure : survey.failures()) {
    report.add(failure);
    target.program->files.drop_unused();
  }
  for (const Package* package : packages) {
    for (const NativeFile* file : package->files) {
      if (file->role == Role::other_python) report.add_other_python(*file);
    }
  }
  return report.torch_fails();
}

}  // namespace torchguard::scan
