#include "cli/commands/doctor/trial.hpp"

#include <filesystem>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "cli/embedded.hpp"
#include "cli/launch/finished_run.hpp"
#include "cli/launch/guard_environment.hpp"
#include "cli/logs/select.hpp"
#include "cli/output.hpp"
#include "diagnose/fixes/fixes.hpp"
#include "installs/interpreter.hpp"

namespace torchguard::cli {
namespace {

class Scratch {
 public:
  Scratch() : path_(make_scratch_directory()) {
    if (path_.empty()) throw BadInput("doctor needs a directory to write to; set TMPDIR");
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const char* name) const { return base::join_path(path_, name); }

 private:
  std::string path_;
};

// See probe.py.
Trial read_steps(const std::string& path) {
  Trial trial;
  const base::Strings fields = base::split(base::read_file(path).value_or(""), base::kNul);
  for (size_t i = 0; i + 4 < fields.size(); i += 4) {
    const std::string& kind = fields[i];
    if (kind == "shadowed") trial.shadows.push_back({fields[i + 1], fields[i + 2], fields[i + 3]});
    if (kind == "foreign") {
      trial.other_python = fields[i + 2];
      trial.python_version = fields[i + 3];
    }
    if (kind == "begin") trial.imports.push_back({fields[i + 1]});
    if (trial.imports.empty()) continue;
    if (kind == "imported")
      trial.imports.back() = {fields[i + 1], true, fields[i + 2],
                              fields[i + 3], "",   trial.imports.back().warnings};
    if (kind == "warning")
      base::add_once(trial.imports.back().warnings, fields[i + 1] + ": " + base::trim(fields[i + 2]));
    if (kind == "failed") trial.imports.back().error = base::trim("." + fields[i + 2]).substr(1);
  }
  return trial;
}

std::string death_text(const ChildExit& ending, const std::string& output, int timeout) {
  constexpr size_t kShownBytes = 1500;
  const std::string text = base::trim(base::read_file(output).value_or(""));
  const std::string death =
      ending.timed_out
          ? "It did not finish in " + base::count_of(timeout, "second") + "; --timeout allows more."
      : ending.signal != 0 ? fmt::format("Python was killed by signal {}.", ending.signal)
                           : fmt::format("Python exited with status {}.", ending.status);
  return text.substr(text.size() - std::min(text.size(), kShownBytes)) + (text.empty() ? "" : "\n") + death;
}

// For a user who does not run under the guard, as the child did.
void leave_out_guard(trace::Fix& fix, const base::Environment& own) {
  if (!fix.env.contains("LD_PRELOAD")) return;
  const trace::Fix plain = diagnose::EnvironmentEdit(own).apply(fix).take_out("LD_PRELOAD", is_guard).fix();
  fix.env = plain.env;
  fix.text = plain.text;
}

// The kill was ours, so the finding is about the wait.
void restate_as_hang(trace::Finding& finding, int timeout) {
  finding.summary =
      fmt::format("{} was still loading after {}", finding.culprit, base::count_of(timeout, "second"));
  std::erase_if(finding.details, [](const auto& detail) { return detail.label.empty(); });
  finding.details.push_back(
      {"", "A constructor of this load may be waiting for a device, a lock or a slow file system."});
}

}  // namespace

std::string Trial::last_error() const {
  constexpr size_t kLongest = 200;
  const std::string& error = imports.back().error;
  return error.substr(error.rfind('\n') + 1, kLongest);
}

TrialSetup TrialSetup::with(const trace::Fix& fix) const {
  TrialSetup changed = *this;
  changed.environment = diagnose::EnvironmentEdit(environment).apply(fix).result();
  if (!fix.import_first.empty()) changed.modules.insert(changed.modules.begin(), fix.import_first);
  changed.elsewhere = elsewhere || fix.change_directory;
  return changed;
}

Trial try_import(const TrialSetup& setup, bool show_progress) {
  const Scratch scratch;
  const std::string python = setup.python;
  ChildSpec spec{
      python, {python, "-c", std::string(embedded_file("probe")), scratch / "steps"}, setup.environment};
  spec.arguments.insert(spec.arguments.end(), setup.modules.begin(), setup.modules.end());
  const bool adds_guard = !is_guarded(setup.environment);
  diagnose::EnvironmentEdit edit(setup.environment);
  if (adds_guard) add_guard(edit);
  spec.environment = edit.result();
  spec.environment["TORCHGUARD_LOG_DIR"] = scratch / "logs";
  spec.environment["TORCHGUARD_VERBOSITY"] = "quiet";
  spec.environment["TORCHGUARD_DETAIL"] = "libraries";
  if (setup.elsewhere) spec.directory = scratch / "";
  spec.output = scratch / "output";
  spec.timeout = setup.timeout;
  size_t announced = 0;
  spec.while_waiting = [&] {
    const std::vector<ImportResult> imports = read_steps(scratch / "steps").imports;
    for (; show_progress && announced < imports.size(); ++announced)
      tell("importing " + imports[announced].module + " ...");
  };

  const ChildExit ending = run_child(spec);
  if (ending.exec_error != 0)
    throw BadInput("cannot run " + setup.python + ": " + base::error_text(ending.exec_error));
  Trial trial = read_steps(scratch / "steps");
  FinishedRun finished = examine(spec, ending, logs_in(scratch / "logs"),
                                 trial.imports.empty() ? "" : trial.imports.back().error);
  trial.findings = std::move(finished.findings);
  trial.python = python;
  for (trace::Finding& finding : trial.findings) {
    for (trace::Fix& fix : finding.fixes) {
      if (adds_guard) leave_out_guard(fix, setup.environment);
    }
    if (ending.timed_out && finding.code == trace::Code::crash_in_load && finding.stack.empty())
      restate_as_hang(finding, setup.timeout);
  }
  trial.libraries = finished.libraries;
  trial.ok = ending.succeeded() && !trial.imports.empty() && trial.imports.back().ok;
  if (trial.ok) return trial;
  if (trial.imports.empty()) trial.imports.push_back({setup.modules.front()});
  ImportResult& last = trial.imports.back();
  last.ok = false;
  if (last.error.empty()) last.error = death_text(ending, spec.output, setup.timeout);
  return trial;
}

}  // namespace torchguard::cli
