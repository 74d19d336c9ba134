#include "policy/discovery.hpp"

#include <cerrno>

#include "base/files.hpp"
#include "base/ownership.hpp"
#include "base/paths.hpp"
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

Policy read_policy(const std::string& file, const std::string& profile) {
  const auto status = base::status(file);
  if (status && !S_ISREG(status->st_mode)) {
    throw InvalidPolicy(file + (S_ISDIR(status->st_mode) ? ": is a directory, not a policy file"
                                                         : ": is not a regular file"));
  }
  const auto text = base::read_file(file, kLargestPolicy + 4);
  if (!text) throw InvalidPolicy(file + ": cannot be read: " + base::error_text(errno));
  return parse_policy(*text, file, profile);
}

}  // namespace

std::string find_policy_file(const std::string& directory) {
  for (const std::string& parent : base::ancestors(base::join_path(directory, kFileName))) {
    std::string file = base::join_path(parent, kFileName);
    if (base::link_status(file)) return file;
  }
  return "";
}

Discovered discover(const std::string& named, const std::string& directory, const std::string& profile) {
  Discovered result;
  result.file = named.empty() ? find_policy_file(directory) : base::join_path(directory, named);
  if (named.empty() && !result.file.empty()) result.distrust = file_objection(result.file);
  try {
    if (!result.file.empty()) {
      Policy policy = read_policy(result.file, profile);
      policy.named = !named.empty();
      if (result.distrust.empty()) {
        result.policy = std::move(policy);
      } else {
        result.set_aside = std::move(policy.rules);
      }
    }
  } catch (const InvalidPolicy& error) {
    if (result.distrust.empty()) result.error = error;
  }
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
