#include "policy/preload.hpp"
#include "tool/apply/hook.hpp"
#include "tool/common/terminal.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/policy_commands/commands.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

struct ShownPath {
  std::string written;
  Strings expanded;
  std::string remark;
  TORCHGUARD_FIELDS(written, expanded, remark)
};

struct ShownRule {
  std::string source;
  Strings library;
  std::vector<ShownPath> from;
  std::vector<ShownPath> never;
  bool required = false;
  bool allow_bundled = false;
  policy::When when{};
  policy::Scope scope{};
  std::string reason;
  std::vector<ShownPath> whose;
  TORCHGUARD_FIELDS(source, library, from, never, required, allow_bundled, when, scope, reason, whose)
};

struct ShownPolicy {
  std::string file;
  bool named = false;
  std::string profile;
  std::string mode;
  Strings presets;
  base::Environment variables;
  std::vector<ShownPath> preload;
  std::vector<ShownRule> rules;
  std::vector<trace::Ignore> ignore;
  uint64_t static_tls = 0;
  Strings environment_files;
  bool enabled = false;
  TORCHGUARD_FIELDS(file, named, profile, mode, presets, variables, preload, rules, ignore, static_tls,
                    environment_files, enabled)
};

ShownPath shown_path(const std::string& path, const policy::Variables& variables) {
  const policy::Expansion expansion = policy::expand_path(path, variables);
  if (!expansion.usable()) {
    if (expansion.needs_torch) return {path, {}, "idle: no torch was found"};
    return {path, {}, expansion.unset + " is not set"};
  }
  Strings matches = base::expand_glob(expansion.pattern);
  if (matches.empty()) return {path, {base::unescape_glob(expansion.pattern)}, "not on this machine"};
  return {path, std::move(matches), ""};
}

std::vector<ShownPath> shown_paths(const Strings& paths, const policy::Variables& variables) {
  std::vector<ShownPath> result;
  for (const std::string& path : paths) result.push_back(shown_path(path, variables));
  return result;
}

base::Environment shown_variables(const policy::Policy& policy, const policy::Variables& variables) {
  const std::string site = variables.torch.empty() ? "" : base::directory_name(variables.torch);
  const std::string policy_directory = policy.file.empty() ? "" : variables.policy_directory;
  return {{"TORCH", variables.torch},
          {"SITE", site},
          {"PREFIX", variables.prefix},
          {"ARCH", variables.arch},
          {"POLICY_DIR", policy_directory}};
}

void print_paths(const char* label, const std::vector<ShownPath>& paths) {
  for (const ShownPath& path : paths) {
    std::string text = path.expanded.empty() ? path.written : base::list_some(path.expanded, 2);
    if (text != path.written) text += "  <- " + path.written;
    if (!path.remark.empty()) text += "  (" + path.remark + ")";
    print_entries(line("  {:9}{}", label, text));
  }
}

void print_rule(const ShownRule& rule) {
  print_entries("\n" + line("{}  [{}]", base::join(rule.library, " "), rule.source));
  print_paths("for", rule.whose);
  print_paths("from", rule.from);
  print_paths("never", rule.never);
  if (rule.when != policy::When::always) print_entries(line("  when     {}", base::name_of(rule.when)));
  if (rule.scope != policy::Scope::unchanged) print_entries(line("  scope    {}", base::name_of(rule.scope)));
  if (rule.allow_bundled) print("  except   a package's own bundled copy\n");
  if (rule.required) print("  required\n");
  if (!rule.reason.empty()) print_entries(line("  reason   {}", rule.reason));
}

void print_policy(const ShownPolicy& shown, const std::string& python) {
  if (shown.file.empty()) {
    print("policy: no file; the built-in presets\n");
  } else if (!base::includes(shown.environment_files, shown.file)) {
    print_entries(line("policy: {} ({})", shown.file, shown.named ? "named" : "found"));
  }
  for (const std::string& file : shown.environment_files)
    print_entries(line("policy: {} (the environment's)", file));
  print_entries(line("enabled: {}", enabled_text(python)));
  if (!shown.profile.empty()) print_entries(line("profile: {}", shown.profile));
  print_entries(line("mode: {}", shown.mode));
  for (const auto& [name, value] : shown.variables)
    print_entries(line("${{{}}} = {}", name, value.empty() ? "(none)" : value));
  print_paths("preload", shown.preload);
  if (shown.static_tls != 0) print_entries(line("static_tls: {}", base::count_of(shown.static_tls, "byte")));
  for (const trace::Ignore& ignore : shown.ignore)
    print_entries(
        line("ignore: {} about {}  ({})", base::name_of(ignore.code), ignore.culprit, ignore.reason));
  for (const ShownRule& rule : shown.rules) print_rule(rule);
}

}  // namespace

void show_policy(const PolicyOptions& options) {
  const std::string python = python_if_any(options.python);
  const policy::Policy policy = usable_policy(options.policy, prefix_of(python));
  const policy::Variables variables = variables_for(policy, python);
  const auto forced = base::named<policy::Mode>(base::value_of(environment(), "TORCHGUARD_MODE"));
  ShownPolicy shown{policy.file, policy.named, policy.profile, base::name_of(forced.value_or(policy.mode)),
                    policy.presets};
  shown.ignore = policy.ignores;
  shown.static_tls = policy.static_tls;
  shown.environment_files = policy.environment_files;
  shown.enabled = is_enabled(python);
  shown.variables = shown_variables(policy, variables);
  for (const policy::PreloadFile& file : policy::resolve_preloads(policy, variables)) {
    std::string remark = file.place;
    if (!file.objection.empty()) remark += "; not used: " + file.objection;
    shown.preload.push_back({file.path, {file.path}, remark});
  }
  for (const policy::Rule& rule : policy.rules) {
    shown.rules.push_back({rule.place, rule.library, shown_paths(rule.from, variables),
                           shown_paths(rule.never, variables), rule.required, rule.allow_bundled, rule.when,
                           rule.scope, rule.reason, shown_paths(rule.whose, variables)});
  }
  if (options.format == "json") {
    print(trace::to_json(shown));
  } else {
    print_policy(shown, python);
  }
}

}  // namespace torchguard::tool
