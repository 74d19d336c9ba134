#include <sys/ioctl.h>
#include <unistd.h>

#include "base/root.hpp"
#include "tool/process/objections.hpp"
#include "tool/cli/commands.hpp"
#include "tool/apply/hook.hpp"
#include "tool/scan/report.hpp"
#include "tool/launch/capture.hpp"
#include "tool/world/guard_environment.hpp"
#include "tool/launch/terminal.hpp"
#include "policy/environment_policy.hpp"
#include "policy/presets.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::cli {
namespace {

struct ScanOptions {
  PolicyChoice policy;
  std::string python;
  std::string root;
  std::string format;
  bool strict = false;
  bool notes = false;
  base::Strings packages;
};

// One line on a terminal, which is gone again before anything else is printed.
class ProgressLine {
 public:
  ProgressLine() { draw("scanning: finding the native files"); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { draw(""); }

  void show(size_t done, size_t total, const std::string& package) {
    const size_t percent = 100 * done / total;
    if (std::exchange(percent_, percent) != percent) draw(fmt::format("scanning: {}% {}", percent, package));
  }

 private:
  void draw(const std::string& text) const {
    if (!is_wanted_) return;
    winsize size{};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    const size_t room = size.ws_col == 0 ? 79 : size.ws_col - 1;  // a line that wraps cannot be erased
    base::write_quietly(STDERR_FILENO, "\r\033[K" + base::printable(text.substr(0, room)));
  }

  const bool is_wanted_ = isatty(STDERR_FILENO) != 0 && base::value_of(environment(), "TERM") != "dumb";
  size_t percent_ = SIZE_MAX;
};

// The present ones without the guard. An enabled interpreter sets more for itself.
base::Environment variables_of_a_start(const std::string& python, const policy::Policy& policy) {
  diagnose::EnvironmentEdit edit(environment());
  edit.take_out("LD_PRELOAD", is_guard);
  if (is_enabled(python) && base::value_of(environment(), "TORCHGUARD_MODE") != "off") {
    for (const std::string& objection : add_preloads(edit, policy, python)) tell(objection);
    add_static_tls(edit, policy, python);
  }
  return edit.result();
}

// `chosen` was read on this machine, and the environment's own policy is in the root.
policy::Policy policy_in_root(policy::Policy chosen, const std::string& python) {
  const policy::Discovered own = policy::discover("", "", chosen.profile, prefix_of(python), environment());
  if (own.error) throw BadInput(own.error->what());
  if (chosen.file.empty()) return own.policy;
  policy::lay_over(chosen, own.policy);
  std::erase_if(chosen.rules, [](const policy::Rule& rule) { return !rule.preset.empty(); });
  policy::add_presets(chosen);
  return chosen;
}

// Only a wrapper such as pyenv's knows which interpreter it starts. With -I -S no code of a package runs.
std::string behind_wrapper(const std::string& python) {
  constexpr int kSeconds = 60;
  if (base::read_file(python, 2) != "#!") return python;
  ChildSpec spec{python,
                 {python, "-I", "-S", "-c", "import sys; print('', sys.executable, '', sep='\\0')"},
                 diagnose::EnvironmentEdit(environment()).take_out("LD_PRELOAD", is_guard).result()};
  spec.timeout = kSeconds;
  const Captured captured = capture(spec);
  const base::Strings fields = base::split(captured.output, base::kNul);
  if (!captured.ending.succeeded() || fields.size() != 3)
    throw BadInput(python + " is a script that does not start Python 3; name the interpreter with --python");
  return fields[1];
}

base::Strings interpreters_to_scan(const ScanOptions& options) {
  if (!options.root.empty() && options.python.empty()) {
    base::Strings found = scan::interpreters_in_root(environment());
    if (found.empty())
      throw BadInput("no Python was found in " + options.root +
                     "; name its path inside that root with --python");
    // One that cannot be scanned stops the scan only if there is no other.
    const auto is_unfit = [](const std::string& python) {
      return !scan::Target::objection_to(python).empty();
    };
    if (std::ranges::all_of(found, is_unfit)) return found;
    for (const std::string& python : found) {
      if (is_unfit(python)) tell(python + " is left out: it " + scan::Target::objection_to(python));
    }
    std::erase_if(found, is_unfit);
    return found;
  }
  const std::string name = options.python.empty() ? "python3" : options.python;
  const std::string python = installs::find_python(name, environment());
  if (!base::exists(python)) {
    throw BadInput("there is no " + name + (options.root.empty() ? "" : " in " + options.root) +
                   "; name the interpreter with --python");
  }
  return {options.root.empty() ? behind_wrapper(python) : python};
}

// Returns the names of the request that this environment lacks.
base::Strings scan_environment(const std::string& python, const policy::Policy& policy,
                               const ScanOptions& options, ScanReport& report) {
  const scan::Target target(python, variables_of_a_start(python, policy));
  const trace::Process& process = target.process();
  report.environments.push_back(
      {python, process.python, process.arch, process.glibc, target.torch.version, policy.file});
  ProgressLine progress;
  scan::Outcome outcome = scan::scan(
      target, {options.packages, policy, breaches, std::bind_front(&ProgressLine::show, &progress)});
  for (scan::Finding& finding : outcome.findings) {
    trace::apply_ignores(policy.ignores, finding);
    for (trace::Fix& fix : finding.fixes) {
      if (!options.root.empty()) fix.command.clear();  // run as it stands, it would change this machine
    }
    report.findings.push_back(std::move(finding));
  }
  report.packages.insert(report.packages.end(), outcome.packages.begin(), outcome.packages.end());
  report.files.insert(report.files.end(), outcome.files.begin(), outcome.files.end());
  return outcome.unknown;
}

ScanReport scan_all(const ScanOptions& options) {
  ScanReport report;
  policy::Policy chosen;
  std::optional<base::Root> root;
  if (!options.root.empty()) {
    if (!base::directory_entries(options.root))
      throw BadInput("--root " + options.root + " cannot be read: " + base::error_text(errno));
    report.root = base::real_path(options.root);
    chosen = usable_policy(options.policy);
    root.emplace(options.root);
  }
  base::Strings unknown = options.packages;
  for (const std::string& python : interpreters_to_scan(options)) {
    if (const std::string objection = scan::Target::objection_to(python); !objection.empty())
      throw BadInput(python + " " + objection);
    const base::Strings lacking = scan_environment(
        python, root ? policy_in_root(chosen, python) : usable_policy(options.policy, prefix_of(python)),
        options, report);
    std::erase_if(unknown, [&](const std::string& name) { return !base::includes(lacking, name); });
  }
  if (!unknown.empty())
    throw BadInput("no package `" + unknown[0] + "` is installed for " + report.environments[0].python);
  report.conclude(options.strict);
  return report;
}

int scan_and_report(const ScanOptions& options) {
  refuse_distrusted_policy(options.policy);
  const ScanReport report = scan_all(options);
  if (options.format == "text") {
    print_scan(report, options.notes);
  } else {
    print(options.format == "json"    ? trace::to_json(report)
          : options.format == "junit" ? scan_as_junit(report, options.strict)
          : options.format == "html"  ? scan_as_html(report)
                                      : scan_as_markdown(report));
  }
  return report.passed ? kFine : kFound;
}

}  // namespace

Command scan_command() {
  return make_command(
      "scan", "Judge every native file of an environment, without running it", scan_and_report,
      [](ScanOptions& o) {
        const Option python = python_option(o.python);
        o.python.clear();  // with --root, the default is every interpreter
        return OptionList{
            format_option(o.format, {"text", "json", "junit", "markdown", "html"}),
            python,
            {"--root", "An unpacked image or a mounted file system; --python is a path inside it", &o.root},
            policy_option(o.policy),
            profile_option(o.policy),
            strict_option(o.strict),
            {"--notes", "List the notes too", &o.notes},
            {"PACKAGE", "Packages to judge (default: all)", &o.packages}};
      });
}

}  // namespace torchguard::cli
