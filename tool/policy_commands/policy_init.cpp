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
enum class RuleMotive { cuda_wheel, accelerator, redirected, start_up, library_path };

constexpr const char* kUnnamedDirectory = "${env:MY_LIBRARIES}";

const trace::Decision* redirect_of(const trace::Log& log, const trace::Object& object) {
  const auto found = std::ranges::find_if(log.decisions, [&](const trace::Decision& decision) {
    return decision.action == trace::Action::redirected && decision.name == object.name;
  });
  return found == log.decisions.end() ? nullptr : &*found;
}

// None if the library needs no rule.
std::optional<RuleMotive> motive_for(const trace::Log& log, const trace::Object& object) {
  const std::string name = base::base_name(object.name);
  // The presets cover torch, and a private copy under a hashed name cannot be mistaken for another.
  if (base::includes(log.torch.files, object.realpath) || base::has_hashed_name(name)) return std::nullopt;
  const installs::Family& family = installs::family_of(name);
  const bool is_in_site =
      !log.torch.directory.empty() &&
      base::is_within(base::normal_path(object.path), base::directory_name(log.torch.directory));
  if (family.is_of_cuda() && is_in_site) return RuleMotive::cuda_wheel;
  if (family.one_install || family.is_of_cuda() || !family.script.empty()) return RuleMotive::accelerator;
  if (const trace::Decision* redirect = redirect_of(log, object)) {
    if (!redirect->preset.empty()) return std::nullopt;  // the preset will do so again
    return RuleMotive::redirected;
  }
  if (object.search_step() != trace::Step::ld_library_path) return std::nullopt;
  return object.at_start() ? RuleMotive::start_up : RuleMotive::library_path;
}

std::string reason_for(RuleMotive motive, const trace::Log& log, const trace::Object& first,
                       const std::string& directory) {
  std::string product = installs::product_of(first.path);
  if (product.empty()) product = "the accelerator's libraries";
  switch (motive) {
    case RuleMotive::cuda_wheel:
      return "torch is tested with its own CUDA wheels, so no toolkit may replace them";
    case RuleMotive::accelerator:
      return product + " worked as installed in " + directory +
             ", and must not be mixed with another install";
    case RuleMotive::redirected:
      if (const std::string& reason = redirect_of(log, first)->reason; !reason.empty()) return reason;
      return "the search led to another copy than the one in " + directory;
    case RuleMotive::start_up:
      return "the program starts with the copy in " + directory + " only if LD_LIBRARY_PATH has it";
    default: return "only LD_LIBRARY_PATH led to the copy in " + directory;
  }
}

// A pattern for every version of the library, unless the run also loaded a version from another directory.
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
    if (is_preload && !path.empty()) {
      base::add_once(preloads_, path);
      return;
    }
    const std::optional<RuleMotive> motive = is_preload ? RuleMotive::start_up : motive_for(log_, object);
    if (!motive) return;
    std::string directory = lasting_directory(log_, object.path);
    if (directory.empty()) directory = base::directory_name(path);
    if (path.empty()) directory = kUnnamedDirectory;
    // All CUDA wheels share one rule. Otherwise each directory has its own.
    const std::string group = motive == RuleMotive::cuda_wheel ? "" : directory;
    const auto [entry, fresh] = rules_.try_emplace({*motive, group});
    if (fresh) entry->second = empty_rule(*motive, reason_for(*motive, log_, object, directory));
    base::add_once(entry->second.library, pattern_for(log_, object));
    base::add_once(entry->second.from, directory);
  }

  policy::Rule empty_rule(RuleMotive motive, std::string reason) const {
    policy::Rule rule{.allow_bundled = motive == RuleMotive::cuda_wheel, .reason = std::move(reason)};
    if (motive == RuleMotive::cuda_wheel) {
      for (const std::string& wheels : installs::catalogue().places.wheel_sets)
        rule.from.push_back("${SITE}" + wheels);
    }
    // Each tool that Python starts links such libraries too, and has another ${PREFIX}.
    if (motive == RuleMotive::start_up && base::base_name(log_.process.program).starts_with("python"))
      rule.whose = {"${PREFIX}/bin/python*"};
    return rule;
  }

  const trace::Log& log_;
  std::vector<NamedRoot> roots_;
  Strings preloads_;
  std::map<std::pair<RuleMotive, std::string>, policy::Rule> rules_;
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
