#include "policy/discovery.hpp"

#include <cerrno>

#include "base/files.hpp"
#include "base/ownership.hpp"
#include "base/paths.hpp"
#include "policy/environment_policy.hpp"
#include "policy/parse.hpp"
#include "policy/presets.hpp"

namespace torchguard::policy {
namespace {

std::string file_objection(const std::string& file) {
  const auto link = base::link_status(file);
  const auto status = base::status(file);
  if ((link && base::is_foreign(*link)) || (status && base::is_foreign(*status)))
    return "it belongs to another user";
  return status && (status->st_mode & S_IWOTH) != 0 ? "it is world-writable" : "";
}

// A policy in a subdirectory of a repository could otherwise reach the rest of it with "..".
base::Strings own_trees(const std::string& policy_file) {
  base::Strings trees = {base::real_path(base::directory_name(policy_file)),
                         base::directory_name(base::real_path(policy_file))};
  for (const std::string& directory : base::ancestors(base::join_path(trees[0], kFileName))) {
    const auto marker = base::link_status(base::join_path(directory, ".git"));
    if (!marker) continue;
    trees.push_back(directory);
    if (S_ISDIR(marker->st_mode)) break;  // a file marks a submodule, which came with its parent
  }
  return trees;
}

Policy read_policy(const std::string& file, const std::string& profile, const Policy& under) {
  const auto status = base::status(file);
  if (status && !S_ISREG(status->st_mode)) {
    throw InvalidPolicy(file + (S_ISDIR(status->st_mode) ? ": is a directory, not a policy file"
                                                         : ": is not a regular file"));
  }
  const auto text = base::read_file(file, kLargestPolicy + 4);
  if (!text) throw InvalidPolicy(file + ": cannot be read: " + base::error_text(errno));
  return parse_policy(*text, file, profile, under);
}

// A profile is the team's choice, so an environment need not have it.
void add_environment_policy(Discovered& result, const EnvironmentPolicy& place, const std::string& profile,
                            const base::Environment& environment) {
  if (result.error || !base::link_status(place.file)) return;
  if (std::string why = objection_to(place); !why.empty()) {
    result.unused[place.file] = std::move(why);
    return;
  }
  result.file = place.file;
  try {
    Policy policy = read_policy(place.file, "", result.policy);
    if (base::includes(policy.profiles, profile)) policy = read_policy(place.file, profile, result.policy);
    adopt(policy, place, environment);
    lay_over(policy, result.policy);
    result.policy = std::move(policy);
  } catch (const InvalidPolicy& error) {
    result.error = error;
  }
}

void add_chosen_policy(Discovered& result, const std::string& file, bool named, const std::string& profile) {
  const auto is_it = [&](const std::string& other) { return base::same_file(other, file); };
  if (result.error || file.empty()) return;
  if (std::ranges::any_of(result.policy.environment_files, is_it) && !named) return;
  result.file = file;
  if (!named) result.distrust = file_objection(file);
  try {
    Policy policy = read_policy(file, profile, result.policy);
    policy.named = named;
    if (!result.distrust.empty()) {
      result.set_aside = std::move(policy.rules);
      return;
    }
    lay_over(policy, result.policy);
    result.policy = std::move(policy);
  } catch (const InvalidPolicy& error) {
    if (result.distrust.empty()) result.error = error;
  }
}

}  // namespace

std::string find_policy_file(const std::string& directory) {
  for (const std::string& parent : base::ancestors(base::join_path(directory, kFileName))) {
    std::string file = base::join_path(parent, kFileName);
    if (base::link_status(file)) return file;
  }
  return "";
}

Discovered discover_without_presets(const std::string& named, const std::string& directory,
                                    const std::string& profile, const std::string& prefix,
                                    const base::Environment& environment) {
  const std::string file = named.empty() ? find_policy_file(directory) : base::join_path(directory, named);
  Discovered result;
  for (const EnvironmentPolicy& place : environment_policies(prefix, environment)) {
    if (named.empty() || !base::same_file(place.file, file))
      add_environment_policy(result, place, profile, environment);
  }
  add_chosen_policy(result, file, !named.empty(), profile);
  if (const auto trial = environment.find(kTrialVariable); trial != environment.end()) {
    try {
      for (const Rule& rule : read_policy(trial->second, "", {}).rules)
        result.policy.rules.emplace_back(rule).of_environment = true;
    } catch (const InvalidPolicy& error) {
      result.error = error;
    }
  }
  return result;
}

Discovered discover(const std::string& named, const std::string& directory, const std::string& profile,
                    const std::string& prefix, const base::Environment& environment) {
  Discovered result = discover_without_presets(named, directory, profile, prefix, environment);
  add_presets(result.policy);
  return result;
}

std::string supply_objection(const Policy& policy, const std::string& file, const std::string& prefix) {
  if (policy.named || policy.file.empty()) return "";
  const std::string real = base::real_path(file);
  const std::string environment = prefix.empty() ? "" : base::real_path(prefix);
  for (const std::string& tree : own_trees(policy.file)) {
    // An environment inside the tree is one that the user already runs code from. /usr, around a
    // repository in /usr/src, is not.
    const bool in_environment = base::is_within(real, environment) && base::is_within(environment, tree);
    if (base::is_within(real, tree) && !in_environment) return "it lies in the policy's own directory tree";
  }
  const std::string writable = base::writable_by_others(real);
  return writable.empty()   ? ""
         : writable == real ? "it is world-writable"
                            : "others can write to " + writable;
}

std::string checked_path(const Policy& policy, const std::string& file) {
  return policy.named || policy.file.empty() ? file : base::real_path(file);
}

std::string how_to_trust(const std::string& policy_file) {
  return "to trust the policy, name it: export TORCHGUARD_POLICY=" + base::shell_quote(policy_file);
}

}  // namespace torchguard::policy
