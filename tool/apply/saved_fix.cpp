#include "tool/apply/saved_fix.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <set>

#include "base/files.hpp"
#include "installs/catalogue.hpp"
#include "policy/environment_policy.hpp"
#include "policy/parse.hpp"
#include "tool/apply/portable_path.hpp"
#include "tool/diagnose/fixes/policy_lines.hpp"
#include "tool/world/guard_environment.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

constexpr const char* kNewTeamPolicy = "version = 1\n";
constexpr const char* kNewOwnPolicy =
    "# This environment's own policy. `torchguard doctor --save` adds to it, and so may you.\nversion = 1\n";

std::string own_policy_to_write(const std::string& prefix) {
  const std::vector<policy::EnvironmentPolicy> places = policy::environment_policies(prefix, environment());
  for (const policy::EnvironmentPolicy& place : places) {
    if (can_write(place.file) && can_write(base::directory_name(place.file))) return place.file;
  }
  return places.at(0).file;
}

std::string text_to_add_to(const std::string& file, const char* if_missing) {
  const auto status = base::status(file);
  if (!status) return if_missing;
  if (!S_ISREG(status->st_mode)) throw BadInput(file + " is not a regular file");
  const auto text = base::read_file(file);
  if (!text) throw BadInput("cannot read " + file + ": " + base::error_text(errno));
  return text->empty() ? if_missing : *text;
}

// An environment's own policy must hold in a service too, so it goes by no variable of the shell.
std::vector<NamedRoot> own_roots(const policy::Variables& variables) {
  if (variables.prefix == "/usr" || variables.prefix == "/") return {};
  return {{variables.prefix, "${PREFIX}"}};
}

// Others on the team have another home, another checkout and perhaps another version of Python.
std::vector<NamedRoot> team_roots(const policy::Variables& variables, const std::string& python) {
  std::vector<NamedRoot> roots;
  if (!variables.torch.empty())
    roots = {{variables.torch, "${TORCH}"}, {base::directory_name(variables.torch), "${SITE}"}};
  for (const NamedRoot& prefix : own_roots(variables)) {
    for (const std::string& site : interpreter_at(python).site_directories()) {
      if (base::directory_name(base::directory_name(site)) == prefix.directory + "/lib")
        roots.push_back({site, "${PREFIX}/lib/python3*/" + base::base_name(site)});
    }
    roots.push_back(prefix);
  }
  const NamedRoot home{base::normal_path(base::value_of(environment(), "HOME")), "~"};
  for (const std::string& name : installs::catalogue().layouts.portable_variables) {
    const std::string value = base::normal_path(base::value_of(environment(), name));
    const std::string usual = portable_path(value, {home}, variables.arch);
    const std::string fallback = usual.empty() ? "" : ":-" + usual;
    roots.push_back({value, "${env:" + name + fallback + "}"});
  }
  if (!base::is_within(home.directory, variables.policy_directory))
    roots.push_back({variables.policy_directory, "${POLICY_DIR}"});
  roots.push_back(home);
  return roots;
}

// How a path is written in the policy. The loader reports a file by its real path, or by one with "..", so
// both the path and the roots are normalised first.
std::string written_path(const std::string& path, std::vector<NamedRoot> roots, const std::string& arch) {
  std::erase_if(
      roots, [](const NamedRoot& root) { return root.directory == "/" || !root.directory.starts_with('/'); });
  std::vector<NamedRoot> spellings;
  for (const NamedRoot& root : roots) {
    spellings.push_back(root);
    spellings.push_back({base::real_path(root.directory), root.written});
  }
  const std::string normal = base::normal_path(path);
  const std::string plain = base::real_path(normal) == base::real_path(path) ? normal : base::real_path(path);
  const std::string portable = portable_path(plain, spellings, arch);
  return portable.empty() ? literal_pattern(plain) : portable;
}

// What these paths come to on this machine, so that two spellings compare equal.
std::set<std::string> files_meant_by(const Strings& paths, const policy::Variables& variables) {
  std::set<std::string> files;
  for (const std::string& path : paths) {
    const policy::Expansion expansion = policy::expand_path(path, variables);
    if (!expansion.usable()) continue;
    const Strings matches = base::expand_glob(expansion.pattern);
    if (matches.empty()) files.insert(expansion.pattern);
    for (const std::string& match : matches) files.insert(base::real_path(match));
  }
  return files;
}

bool has_rule(const policy::Policy& policy, const policy::Rule& rule, const policy::Variables& variables) {
  return std::ranges::any_of(policy.rules, [&](const policy::Rule& other) {
    return other.library == rule.library && other.scope == rule.scope && other.when == rule.when &&
           files_meant_by(other.whose, variables) == files_meant_by(rule.whose, variables) &&
           files_meant_by(other.from, variables) == files_meant_by(rule.from, variables) &&
           files_meant_by(other.never, variables) == files_meant_by(rule.never, variables);
  });
}

// Adds what `kept`, the policy of that text, does not have yet.
template <class Written>
std::string add_fix(PolicyText& text, policy::Policy kept, const PolicyFix& fix, const std::string& reason,
                    const policy::Variables& variables, const Written& written) {
  Strings all_preloads;
  Strings new_preloads;
  for (const policy::Preload& entry : kept.preload) all_preloads.push_back(entry.path);
  for (const std::string& path : fix.preloads) {
    if (std::ranges::includes(files_meant_by(all_preloads, variables),
                              files_meant_by({written(path)}, variables)))
      continue;
    new_preloads.push_back(all_preloads.emplace_back(written(path)));
  }
  std::string added;
  if (!new_preloads.empty()) added = text.add_preloads(new_preloads, reason);
  if (fix.static_tls > kept.static_tls) added += text.set_static_tls(fix.static_tls, reason);
  for (policy::Rule rule : fix.rules) {
    for (Strings* paths : {&rule.whose, &rule.from, &rule.never})
      std::ranges::transform(*paths, paths->begin(), written);
    if (has_rule(kept, rule, variables)) continue;
    if (rule.reason.empty()) rule.reason = reason;
    added += text.add_rule(kept.rules.emplace_back(rule));
  }
  return added;
}

policy::Policy parse_or_refuse(const std::string& text, const std::string& file, const std::string& profile,
                               const char* trouble) {
  try {
    policy::Policy policy = policy::parse_policy(text, file);
    if (!base::includes(policy.profiles, profile)) return policy;
    return policy::parse_policy(text, file, profile);
  } catch (const policy::InvalidPolicy& error) {
    throw BadInput(fmt::format("the fix was not saved, because {}: {}", trouble, error.what()));
  }
}

}  // namespace

SavedFix plan_saving(const PolicyFix& fix, const std::string& reason, const std::string& python,
                     const std::string& team_file) {
  const std::string file = team_file.empty() ? own_policy_to_write(prefix_of(python))
                                             : base::join_path(base::current_directory(), team_file);
  const std::string profile = base::value_of(environment(), "TORCHGUARD_PROFILE");
  const std::string before = text_to_add_to(file, team_file.empty() ? kNewOwnPolicy : kNewTeamPolicy);
  const policy::Policy kept = parse_or_refuse(before, file, profile, "the policy is unusable");
  policy::Variables variables = variables_for(kept, python);
  variables.policy_directory = base::real_path(variables.policy_directory);
  const std::vector<NamedRoot> roots =
      team_file.empty() ? own_roots(variables) : team_roots(variables, python);

  PolicyText text(before, profile);
  const std::string added = add_fix(text, kept, fix, reason, variables, [&](const std::string& path) {
    return written_path(path, roots, variables.arch);
  });
  if (added.empty()) return {file};
  parse_or_refuse(text.text(), file, profile, "the policy would be unusable with it");
  SavedFix saved{.file = file, .added = added, .hunks = text.edits()};
  add_text(saved.edits, file, text.text());
  return saved;
}

}  // namespace torchguard::tool
