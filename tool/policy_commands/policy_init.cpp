// A policy from a good run. It has a rule only where the presets would let another copy in, and names each
// place in a way that survives an upgrade.
#include "installs/catalogue.hpp"
#include "policy/presets.hpp"
#include "tool/common/terminal.hpp"
#include "tool/diagnose/fixes/outdated_rule.hpp"
#include "tool/diagnose/fixes/policy_lines.hpp"
#include "tool/diagnose/logged_faults.hpp"
#include "tool/logs/lock/origins.hpp"
#include "tool/policy_commands/commands.hpp"
#include "tool/process/select.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::tool {
namespace {

// Why a library gets a rule.
enum class Ground { cuda_wheel, accelerator, redirected, start_up, library_path };

constexpr const char* kUnnamedDirectory = "${env:MY_LIBRARIES}";

const trace::Decision* redirect_of(const trace::Log& log, const trace::Object& object) {
  const auto found = std::ranges::find_if(log.decisions, [&](const trace::Decision& decision) {
    return decision.action == trace::Action::redirected && decision.name == object.name;
  });
  return found == log.decisions.end() ? nullptr : &*found;
}

// A package's private copy under a hashed name cannot be mistaken for another.
std::optional<Ground> ground_for(const trace::Log& log, const trace::Object& object) {
  const std::string name = base::base_name(object.name);
  if (base::includes(log.torch.files, object.realpath) || base::has_hashed_name(name)) return std::nullopt;
  const installs::Family& family = installs::family_of(name);
  const bool is_in_site =
      !log.torch.directory.empty() &&
      base::is_within(base::normal_path(object.path), base::directory_name(log.torch.directory));
  if (family.is_of_cuda() && is_in_site) return Ground::cuda_wheel;
  if (family.one_install || family.is_of_cuda() || !family.script.empty()) return Ground::accelerator;
  if (const trace::Decision* redirect = redirect_of(log, object))
    return redirect->preset.empty() ? std::optional(Ground::redirected) : std::nullopt;
  if (object.search_step() != trace::Step::ld_library_path) return std::nullopt;
  return object.at_start() ? Ground::start_up : Ground::library_path;
}

std::string reason_for(Ground ground, const trace::Log& log, const trace::Object& first,
                       const std::string& directory) {
  const std::string product = installs::product_of(first.path);
  switch (ground) {
    case Ground::cuda_wheel:
      return "torch is tested with its own CUDA wheels, so no toolkit may replace them";
    case Ground::accelerator:
      return (product.empty() ? "the accelerator's libraries" : product) + " worked as installed in " +
             directory + ", and must not be mixed with another install";
    case Ground::redirected:
      if (const std::string& reason = redirect_of(log, first)->reason; !reason.empty()) return reason;
      return "the search led to another copy than the one in " + directory;
    case Ground::start_up:
      return "the program starts with the copy in " + directory + " only if LD_LIBRARY_PATH has it";
    default: return "only LD_LIBRARY_PATH led to the copy in " + directory;
  }
}

// Any version of the library, unless the run had another from somewhere else.
std::string pattern_for(const trace::Log& log, const trace::Object& object) {
  const std::string name = base::base_name(object.name);
  const std::string pattern = name.substr(0, name.find(".so")) + ".so*";
  const auto is_rival = [&](const trace::Object* other) {
    return base::glob_match(pattern, base::base_name(other->name)) &&
           base::directory_name(other->realpath) != base::directory_name(object.realpath);
  };
  return std::ranges::any_of(log.libraries(), is_rival) ? name : pattern;
}

Strings presets_for(const trace::Log& log) {
  Strings presets = {"torch", "cuda-wheels"};
  for (const trace::Object* object : log.libraries()) {
    for (const auto& [preset, paths] : installs::catalogue().platforms) {
      if (base::matches_any(paths, object->realpath)) base::add_once(presets, preset);
    }
  }
  return presets;
}

class PolicyDraft {
 public:
  explicit PolicyDraft(const trace::Log& log) : log_(log), roots_(named_roots(log, "")) {
    for (const trace::Object* object : log.libraries()) {
      const std::string name = base::base_name(object->name);
      if (base::contains(name, ".so") && fits_a_policy(name) && !base::contains(name, " ") &&
          !policy::is_off_limits_to_presets(name))
        add(*object);
    }
  }

  std::string text() const {
    std::string text =
        "# Where this project's native libraries may come from. `torchguard lock` records where they do.\n"
        "version = 1\nmode = \"enforce\"  # \"warn\" reports and changes no load\n"
        "presets = " +
        toml_list(presets_for(log_)) + "  # these pass over a stale copy of torch's libraries\n";
    if (!preloads_.empty())
      text +=
          "\n# Applied by `torchguard run`, `env` and `enable`.\npreload = " + toml_list(preloads_) + "\n";
    for (const auto& [key, rule] : rules_) {
      const std::string lines = rule_lines(rule, OneLibrary::as_list);
      if (rule.from[0] != kUnnamedDirectory) {
        text += "\n" + lines;
        continue;
      }
      text += "\n# These came from a directory that is particular to one machine. Name it with a variable:\n";
      for (const std::string& each : base::split(base::trim(lines), "\n")) text += "# " + each + "\n";
    }
    return text;
  }

 private:
  std::string portable(const std::string& path) const {
    return portable_path(base::normal_path(base::join_path(log_.process.cwd, path)), roots_,
                         log_.process.arch);
  }

  void add(const trace::Object& object) {
    const std::string path = portable(object.path);
    const bool is_preload = object.role == trace::Role::preload;
    if (is_preload && !path.empty()) return base::add_once(preloads_, path);
    const std::optional<Ground> ground = is_preload ? Ground::start_up : ground_for(log_, object);
    if (!ground) return;
    std::string directory = lasting_directory(log_, object.path);
    if (directory.empty()) directory = base::directory_name(path);
    if (path.empty()) directory = kUnnamedDirectory;
    const auto [entry, fresh] = rules_.try_emplace({*ground, ground == Ground::cuda_wheel ? "" : directory});
    if (fresh) entry->second = empty_rule(*ground, reason_for(*ground, log_, object, directory));
    base::add_once(entry->second.library, pattern_for(log_, object));
    base::add_once(entry->second.from, directory);
  }

  policy::Rule empty_rule(Ground ground, std::string reason) const {
    policy::Rule rule{.allow_bundled = ground == Ground::cuda_wheel, .reason = std::move(reason)};
    if (ground == Ground::cuda_wheel) {
      for (const std::string& wheels : installs::catalogue().places.wheel_sets)
        rule.from.push_back("${SITE}" + wheels);
    }
    // Each tool that Python starts links such libraries too, and has another ${PREFIX}.
    if (ground == Ground::start_up && base::base_name(log_.process.program).starts_with("python"))
      rule.whose = {"${PREFIX}/bin/python*"};
    return rule;
  }

  const trace::Log& log_;
  std::vector<NamedRoot> roots_;
  Strings preloads_;
  std::map<std::pair<Ground, std::string>, policy::Rule> rules_;
};

}  // namespace

bool init_policy(const PolicyOptions& options) {
  const trace::Log log = main_log(select_logs(options.log), trace::Depth::events);
  if (!log.damage.empty())
    throw BadInput("a policy needs a whole log, and in " + log.path + " " + log.damage);
  Process process(log);
  for (const Fault& fault : faults_of(process)) {
    if (!fault.is_error() && fault.code != Code::wrong_library) continue;
    tell("a policy needs a good run, and this one has " + trace::headline(finding_of(fault)));
    return false;
  }
  print(PolicyDraft(log).text());
  return true;
}

}  // namespace torchguard::tool
