#include "tool/scan/environments.hpp"

#include "base/root.hpp"
#include "policy/environment_policy.hpp"
#include "policy/presets.hpp"
#include "tool/apply/hook.hpp"
#include "tool/common/read_failures.hpp"
#include "tool/common/terminal.hpp"
#include "tool/diagnose/fixes/joint_install.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/report/report.hpp"
#include "tool/scan/bundle.hpp"
#include "tool/scan/installed_files.hpp"
#include "tool/scan/programs.hpp"
#include "tool/scan/scan.hpp"
#include "tool/world/accelerators.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

struct ScannedEnvironment {
  std::string python;
  std::string version;
  std::string arch;
  std::string glibc;
  std::string torch;
  std::string policy;
  TORCHGUARD_FIELDS(python, version, arch, glibc, torch, policy)
};

struct ScanResult {
  bool passed = true;
  std::string root;
  std::vector<ScannedEnvironment> environments;
  std::vector<Reported> findings;  // by package; the packages with the gravest first
  Strings packages;
  std::vector<JudgedFile> files;
  std::vector<JudgedProgram> programs;
  std::string policy;  // under which the paths were judged
  std::string device;  // for which they were judged, with its driver
  TORCHGUARD_FIELDS(passed, root, environments, findings, packages, files, programs, policy, device)

  Strings for_repair;  // the interpreters that an install may fix
};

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

policy::Policy policy_of_environment(const std::string& python, const policy::Policy& chosen,
                                     const ScanOptions& options) {
  if (!options.root.empty()) return policy_in_root(chosen, python);
  return usable_policy(options.policy, prefix_of(python));
}

Strings interpreters_to_scan(const ScanOptions& options) {
  if (options.root.empty() || !options.python.empty()) return {named_python(options.python)};
  Strings found = interpreters_in_root();
  // One that cannot be scanned stops the scan only if there is no other.
  const auto is_unfit = [](const std::string& python) { return !objection_to_python(python).empty(); };
  if (std::ranges::all_of(found, is_unfit)) return found;
  for (const std::string& python : found) {
    if (is_unfit(python)) tell(python + " is left out: it " + objection_to_python(python));
  }
  std::erase_if(found, is_unfit);
  return found;
}

void add_findings(Faults faults, const ScanOptions& options, ScanResult& result) {
  if (const Strings failures = failed_reads(); !failures.empty())
    throw BadInput("nothing was judged: " + base::list_some(failures));
  offer_joint_install(faults);
  for (Reported& finding : reported(faults)) {
    for (trace::FixRecord& fix : finding.fixes) {
      if (!options.root.empty()) fix.command.clear();  // run as it stands, it would change this machine
    }
    result.passed = result.passed && !fails_the_gate(finding, options.strict);
    result.findings.push_back(std::move(finding));
  }
}

void scan_paths(const Strings& paths, const policy::Policy& policy, const ScanOptions& options,
                ScanResult& result) {
  ProgressLine progress;
  progress.show("looking for programs and libraries");
  Targets targets = find_targets(paths);
  progress.show("scanning " + base::count_of(targets.programs.size() + targets.libraries.size(), "file"));
  for (const auto& [python, files] : take_installed_files(targets.libraries)) {
    const policy::Policy own = policy_of_environment(python, policy, options);
    const Scanned scanned = scan_installed_files(world_of_a_start(python, own), own, files);
    add_findings(scanned.faults, options, result);
    result.files.insert(result.files.end(), scanned.files.begin(), scanned.files.end());
  }
  const ScannedPrograms scanned = scan_programs(targets, policy);
  add_findings(scanned.faults, options, result);
  result.programs = scanned.programs;
  result.policy = policy.file;
  result.files.insert(result.files.end(), scanned.libraries.begin(), scanned.libraries.end());
}

// The program that an image starts, unless that is a script or one of these interpreters.
Strings program_of_image(const Bundle& bundle, const Strings& pythons) {
  const std::string program = installs::find_program(bundle.command, environment());
  const auto is_it = [&](const std::string& python) { return base::same_file(python, program); };
  if (base::read_file(program, SELFMAG) != ELFMAG || std::ranges::any_of(pythons, is_it)) return {};
  if (!pythons.empty() && !objection_to_python(program).empty()) return {};
  return {base::normal_path(program)};
}

// Returns the names of the request that this environment lacks.
Strings scan_environment(const std::string& python, const policy::Policy& policy, const ScanOptions& options,
                         ScanResult& result) {
  const World world = world_of_a_start(python, policy);
  const trace::ProcessRecord& facts = world.facts();
  result.environments.push_back(
      {python, facts.python, facts.arch, facts.glibc, world.torch().version, policy.file});
  result.device = accelerators_for(world).text();
  ProgressLine progress;
  const Scanned scanned =
      scan(world, policy, options.packages, [&](size_t done, size_t total, const std::string& package) {
        progress.show(fmt::format("scanning: {}% {}", 100 * done / total, package));
      });
  if (options.root.empty() && is_for_repair(scanned.faults)) result.for_repair.push_back(python);
  add_findings(scanned.faults, options, result);
  result.packages = result.packages + scanned.packages;
  result.files.insert(result.files.end(), scanned.files.begin(), scanned.files.end());
  return scanned.unknown;
}

// Takes the words with a slash out of `words`, and returns them as absolute paths.
Strings take_paths(Strings& words) {
  Strings paths;
  const auto is_path = [](const std::string& word) { return base::contains(word, "/"); };
  for (const std::string& word : words) {
    if (is_path(word)) paths.push_back(shown(base::join_path(base::current_directory(), word)));
  }
  std::erase_if(words, is_path);
  return paths;
}

void scan_interpreters(const Strings& pythons, const policy::Policy& chosen, const ScanOptions& options,
                       ScanResult& result) {
  Strings unknown = options.packages;
  for (const std::string& python : pythons) {
    if (const std::string objection = objection_to_python(python); !objection.empty())
      throw BadInput(python + " " + objection);
    const Strings lacking =
        scan_environment(python, policy_of_environment(python, chosen, options), options, result);
    std::erase_if(unknown, [&](const std::string& name) { return !base::includes(lacking, name); });
  }
  if (unknown.empty()) return;
  std::string complaint = "no package `" + unknown[0] + "` is installed for " + result.environments[0].python;
  if (base::exists(unknown[0])) complaint += "; for the file of that name, write ./" + unknown[0];
  throw BadInput(complaint);
}

void sort_by_package(std::vector<Reported>& findings) {
  std::map<std::string, Severity> gravest;
  for (const Reported& finding : findings)
    gravest[finding.package] = std::max(gravest[finding.package], finding.severity);
  std::ranges::stable_sort(findings, [&](const Reported& a, const Reported& b) {
    return std::tie(gravest[b.package], a.package, b.severity) <
           std::tie(gravest[a.package], b.package, a.severity);
  });
}

// While it lives, paths and variables are those of the image that --root names.
struct EnteredImage {
  explicit EnteredImage(const ScanOptions& options) {
    if (!base::directory_entries(options.root))
      throw BadInput("--root " + options.root + " cannot be read: " + base::error_text(errno));
    bundle = read_bundle(options.root);
    path = base::real_path(bundle ? bundle->root : options.root);
    policy = usable_policy(options.policy);
    if (bundle) take_environment_of_image(bundle->variables);
    root.emplace(path, bundle ? bundle->directory : "/");
  }

  std::optional<Bundle> bundle;
  std::string path;
  policy::Policy policy;  // as it was read on this machine
  std::optional<base::Root> root;
};

ScanResult scan_all(ScanOptions options) {
  ScanResult result;
  std::optional<EnteredImage> image;
  if (!options.root.empty()) {
    if (options.python.empty()) options.python = base::value_of(environment(), "TORCHGUARD_PYTHON");
    result.root = image.emplace(options).path;
  }
  Strings paths = take_paths(options.packages);
  const bool needs_python = paths.empty() || !options.packages.empty();
  const Strings pythons = needs_python ? interpreters_to_scan(options) : Strings();
  const bool is_nothing_named = paths.empty() && options.packages.empty() && options.python.empty();
  if (image && image->bundle && is_nothing_named) paths = program_of_image(*image->bundle, pythons);
  if (pythons.empty() && (paths.empty() || !options.packages.empty())) {
    throw BadInput(
        "no Python was found in " + options.root +
        "; name its path inside that root with --python, or give the path of a program or directory in it");
  }
  if (!paths.empty())
    scan_paths(paths, image ? image->policy : usable_policy(options.policy), options, result);
  scan_interpreters(pythons, image ? image->policy : policy::Policy(), options, result);
  sort_by_package(result.findings);
  return result;
}

std::string extent_of(const ScanResult& result) {
  Strings parts;
  if (!result.programs.empty()) parts.push_back(base::count_of(result.programs.size(), "program"));
  if (!result.environments.empty()) {
    parts.push_back(base::count_of(result.files.size(), "native file") + " of " +
                    base::count_of(result.packages.size(), "package"));
  } else if (!result.files.empty()) {
    parts.push_back(base::count_of(result.files.size(), "library", "libraries"));
  }
  return base::join(parts, " and ");
}

// The packages, and the files that were named by path.
Strings names_scanned(const ScanResult& result) {
  Strings names = result.packages;
  for (const JudgedProgram& program : result.programs) names.push_back(base::base_name(program.path));
  for (const JudgedFile& file : result.files) {
    if (file.package.empty()) names.push_back(base::base_name(file.path));
  }
  return names;
}

Report report_of(const ScanResult& result, const ScanOptions& options) {
  const Strings names = names_scanned(result);
  Report report{
      .title = "scan",
      .kind = Report::Kind::gate,
      .verdict = fmt::format("{}: {}: {}", result.passed ? "passed" : "FAILED", extent_of(result),
                             tally(result.findings)),
      .findings = result.findings,
      .is_strict = options.strict,
      .notes = options.notes ? Report::Notes::all : Report::Notes::none,
      .json = trace::to_json(result),
      .more_html = "<h2>Scanned</h2>\n<p class=\"dim\">" + markup_text(base::join(names, ", ")) + "</p>\n"};
  if (!result.root.empty())
    report.rows.push_back({"root", result.root + "; the paths and fixes below are for inside it"});
  for (const ScannedEnvironment& scanned : result.environments) {
    Strings facts = {scanned.version, scanned.arch};
    std::erase(facts, "");
    if (!scanned.glibc.empty()) facts.push_back("glibc " + scanned.glibc);
    if (!scanned.torch.empty()) facts.push_back("torch " + scanned.torch);
    const std::string reason = options.root.empty() ? ", " + choose_python(options.python).reason : "";
    report.rows.push_back({"python", scanned.python + " (" + base::join(facts, ", ") + ")" + reason});
    if (!scanned.policy.empty()) report.rows.push_back({"policy", scanned.policy});
  }
  if (!result.device.empty()) report.rows.push_back({"device", result.device});
  for (const std::string& python : result.for_repair)
    report.next_steps.push_back("To find the releases that work, and install them: " +
                                base::shell_words({"torchguard", "repair", "--python", python}));
  if (result.programs.size() == 1) {
    const JudgedProgram& only = result.programs[0];
    const std::string glibc = only.glibc.empty() ? "" : ", glibc " + only.glibc;
    report.rows.push_back({"program", only.path + " (" + only.arch + glibc + ")"});
  }
  if (result.environments.empty() && !result.policy.empty()) report.rows.push_back({"policy", result.policy});
  std::set<std::string> packages(names.begin(), names.end());
  for (const Reported& finding : result.findings) packages.insert(finding.package);
  for (const std::string& package : packages) report.cases.push_back({package});
  return report;
}

}  // namespace

World world_of_a_start(const std::string& python, const policy::Policy& policy,
                       const base::Environment& variables, const std::string& first) {
  EnvironmentEdit edit(variables);
  edit.take_out("LD_PRELOAD", is_guard);
  if (is_enabled(python) && base::value_of(variables, "TORCHGUARD_MODE") != "off") {
    for (const std::string& objection : add_preloads(edit, policy, python)) tell(objection);
    add_static_tls(edit, policy, python);
  }
  return World::of_python(python, edit.result(), first);
}

bool scan_environments(const ScanOptions& options) {
  refuse_distrusted_policy(options.policy);
  const ScanResult result = scan_all(options);
  print_report(report_of(result, options), options.format);
  return result.passed;
}

}  // namespace torchguard::tool
