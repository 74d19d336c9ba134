// The report on a pasted error. Nothing here looks at this machine, since the error is from another.
#include <unistd.h>

#include <iostream>

#include "base/paths.hpp"
#include "tool/manual/manual.hpp"
#include "tool/manual/pasted_text.hpp"
#include "tool/report/redact.hpp"
#include "tool/report/report.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kMostMegabytes = 8;
constexpr size_t kMostErrors = 3;

struct RecognisedError {
  std::string line;
  std::string file;
  std::string symbol;
  std::string usually_in;
  bool is_warning = false;
  TORCHGUARD_FIELDS(line, file, symbol, usually_in, is_warning)
};

struct ErrorExplanation {
  std::vector<RecognisedError> errors;
  std::vector<Reported> findings;  // the likeliest first
  std::string command;             // that would decide
  TORCHGUARD_FIELDS(errors, findings, command)
};

std::string text_from_standard_input() {
  if (isatty(STDIN_FILENO) != 0) tell("paste the error, and then press Enter and Ctrl-D");
  std::string text((kMostMegabytes << 20) + 1, '\0');
  std::cin.read(text.data(), std::ssize(text));
  if (std::cin.gcount() == std::ssize(text)) {
    throw BadInput(
        fmt::format("the text is longer than {} MB; give its end, as `tail -n 1000` does", kMostMegabytes));
  }
  text.resize(std::cin.gcount());
  return text;
}

std::string filled_in(const std::string& words, const PastedError& error) {
  const auto either = [](const std::string& known, const char* otherwise) {
    return known.empty() ? otherwise : known;
  };
  const std::string file = either(error.load.object, "a library");
  return fmt::format(fmt::runtime(words), fmt::arg("file", file), fmt::arg("name", base::base_name(file)),
                     fmt::arg("version", error.load.version),
                     fmt::arg("home", either(error.home, "the library with that symbol")),
                     fmt::arg("module", either(error.module, "the module")));
}

// A Python module or one of torch's libraries cannot be loaded into other programs, which a preload reaches
// too.
Fix preload_of(const std::string& file) {
  const std::string name = base::base_name(file);
  if (!file.starts_with('/') || !name.starts_with("lib") || base::import_name(file) == "torch") {
    const auto kind = installs::family_of(file).kind;
    if (kind != installs::Kind::gnu_openmp && kind != installs::Kind::llvm_openmp) return {};
  }
  return fix_by(EnvironmentEdit({}).put_first("LD_PRELOAD", {file}));
}

void add_supply_of_library(const std::string& file, Fault& fault) {
  const std::string name = file.empty() ? "it" : base::base_name(file);
  const installs::Family& family = installs::family_of(name);
  if (!family.remark.empty()) fault.explain(family.remark);
  if (family.fix.empty() && family.is_of_cuda()) {
    const std::string product = family.product.empty() ? "CUDA" : family.product;
    fault.explain("It is part of " + product + ". For pip's torch, a wheel named " + family.wheel +
                  "* has it; on a Jetson, only JetPack's will do.");
  }
  fault.fixes.push_back(advice(installs::how_to_get(name)));
}

// Anyone can publish a project under a module's name, so only the catalogue's are named.
void add_supply_of_module(const std::string& module, Fault& fault) {
  const installs::Catalogue& catalogue = installs::catalogue();
  if (const auto part = catalogue.python_parts.find(module); part != catalogue.python_parts.end()) {
    fault.explain("Python's own build leaves it out if some headers are absent.");
    fault.fixes.push_back(advice(part->second.commands() + ", and then build Python again"));
  } else if (catalogue.modules.contains(module)) {
    fault.fixes.push_back(advice("install the package " + catalogue.modules.at(module)));
  } else {
    fault.fixes.push_back(
        advice("if it is your own module, see that its directory is on Python's path; if it is a package's, "
               "install that under the name in its documentation"));
  }
}

void add_supply_for_native_importer(const std::string& line, Fault& fault) {
  const installs::Catalogue& catalogue = installs::catalogue();
  for (const installs::NativeImporter& importer : catalogue.native_importers) {
    if (!base::matches_any(importer.symptoms, line)) continue;
    Strings projects;
    for (const std::string& module : importer.modules) projects.push_back(catalogue.modules.at(module));
    fault.fixes.push_back(advice("install what " + importer.name + " needs: " + base::join(projects, " ")));
  }
}

void add_supply(const PastedError& error, Fault& fault) {
  if (error.load.kind == loader::ErrorKind::not_found) {
    add_supply_of_library(error.load.object, fault);
  } else if (!error.module.empty()) {
    add_supply_of_module(error.module, fault);
  } else {
    add_supply_for_native_importer(error.line, fault);
  }
}

Reported finding_for(const LikelyCause& cause, const PastedError& error) {
  const bool is_likeliest = &cause == error.known->causes.data();
  Fault fault{.code = cause.code,
              .summary = (is_likeliest ? "likely: " : "or else: ") + filled_in(cause.why, error)};
  if (cause.supply) add_supply(error, fault);
  if (cause.preload) fault.fixes.push_back(preload_of(error.load.object));
  std::erase_if(fault.fixes, std::mem_fn(&Fix::empty));
  if (fault.fixes.empty() && !cause.fix.empty()) fault.fixes.push_back(advice(filled_in(cause.fix, error)));
  Reported finding = reported({fault}).at(0);
  finding.tentative = true;
  return finding;
}

// `doctor` by itself imports torch, which is quicker than the whole command and does nothing else.
std::string deciding_command(const PastedError& error) {
  const std::string module = base::import_name(error.load.object);
  if (module == "torch" && !error.known->late) return "torchguard doctor";
  return "torchguard doctor -- COMMAND";
}

ErrorExplanation explanation_of(const std::vector<PastedError>& errors) {
  ErrorExplanation explanation{.command = "torchguard doctor -- COMMAND"};
  if (!errors.empty()) explanation.command = deciding_command(errors[0]);
  for (const PastedError& error : errors) {
    if (explanation.errors.size() == kMostErrors) break;
    explanation.errors.push_back({error.line, error.load.object, error.symbol, error.home, error.is_warning});
    for (const LikelyCause& cause : error.known->causes) {
      if (std::ranges::count(explanation.findings, cause.code, &Reported::code) == 0)
        explanation.findings.push_back(finding_for(cause, error));
    }
  }
  return explanation;
}

std::string verdict_of(const ErrorExplanation& explanation) {
  if (explanation.findings.empty()) return "this text has no error that torchguard knows on Linux";
  if (explanation.errors[0].is_warning) {
    return "torchguard knows only a warning in this text. Programs often work in spite of one, so if yours "
           "failed, "
           "the cause may lie elsewhere. These are the likely causes of the warning.";
  }
  return "likely " + base::name_of(explanation.findings[0].code) +
         ". The text alone cannot prove a cause, so these are only likely ones.";
}

Report report_of(const ErrorExplanation& explanation) {
  constexpr size_t kLongestQuotation = 400;
  Report report{.verdict = verdict_of(explanation),
                .findings = explanation.findings,
                .cases = {{"the pasted error"}},
                .json = trace::to_json(explanation)};
  for (const RecognisedError& error : explanation.errors) {
    report.rows.push_back({error.is_warning ? "warning" : "error", error.line.substr(0, kLongestQuotation)});
    if (!error.symbol.empty()) report.rows.push_back({"symbol", error.symbol});
    if (!error.usually_in.empty()) report.rows.push_back({"usually in", error.usually_in});
  }
  if (!explanation.findings.empty()) {
    report.next_steps = {"To read more: torchguard explain " + base::name_of(explanation.findings[0].code)};
  }
  const bool needs_command = explanation.command.ends_with("COMMAND");
  report.next_steps.push_back(fmt::format("To find the cause, run this where it failed{}: {}",
                                          needs_command ? ", with your command" : "", explanation.command));
  return report;
}

}  // namespace

bool explain_error(const std::string& text, const std::string& format, bool redact) {
  const std::string pasted = text == "-" ? text_from_standard_input() : text;
  if (base::trim(pasted).empty()) throw BadInput("--error was given no text");
  ErrorExplanation explanation = explanation_of(errors_in(pasted));
  if (redact) Redactor().apply(explanation);
  print_report(report_of(explanation), format);
  return !explanation.findings.empty();
}

}  // namespace torchguard::tool
