#include "policy/environment_policy.hpp"

#include "base/files.hpp"
#include "base/ownership.hpp"
#include "base/paths.hpp"
#include "policy/discovery.hpp"
#include "policy/variables.hpp"

namespace torchguard::policy {
namespace {

bool has_mode(const std::string& path, mode_t bit) {
  const auto status = base::status(path);
  return status && (status->st_mode & bit) != 0;
}

void anchor(std::string& path, const EnvironmentPolicy& place, const base::Environment& environment) {
  path = base::replace_all(path, "${POLICY_DIR}", place.directory);
  // Without a policy directory, a relative path stays relative.
  const Expansion expansion = expand_path(path, {"/site/torch", "/", "", "arch", &environment});
  if (expansion.usable() && !expansion.pattern.starts_with('/')) path = place.directory + "/" + path;
}

template <class Element>
void append(std::vector<Element>& list, const std::vector<Element>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

std::vector<EnvironmentPolicy> environment_policies(const std::string& prefix,
                                                    const base::Environment& environment) {
  if (prefix.empty()) return {};
  std::vector<EnvironmentPolicy> places = {
      {base::join_path(base::join_path(prefix, "etc"), kFileName), "${PREFIX}/etc", prefix}};
  std::string user = base::value_of(environment, "PYTHONUSERBASE");
  const std::string home = base::value_of(environment, "HOME");
  if (user.empty() && !home.empty()) user = base::join_path(home, ".local");
  if (!user.starts_with('/')) return places;
  // All of a user's interpreters share the user base.
  const std::string name = base::replace_all(base::real_path(prefix).substr(1), "/", "-") + ".toml";
  places.push_back({base::join_path(user, "etc/torchguard/" + name),
                    "${env:PYTHONUSERBASE:-~/.local}/etc/torchguard", user});
  return places;
}

std::string objection_to(const EnvironmentPolicy& place) {
  // In a sticky directory such as /tmp, others can add a policy but cannot change the programs.
  if (has_mode(place.root, S_IWOTH) && !has_mode(place.root, S_ISVTX)) return "";
  if (has_mode(place.file, S_IWOTH)) return "it is world-writable";
  const auto root = base::status(place.root);
  const auto is_a_strangers = [&](const std::optional<struct stat>& status) {
    return status && root && base::is_foreign(*status) && status->st_uid != root->st_uid;
  };
  const std::string directory = base::directory_name(place.file);
  const bool is_open = has_mode(place.root, S_IWOTH) || has_mode(directory, S_IWOTH);
  return is_open && (is_a_strangers(base::link_status(place.file)) || is_a_strangers(base::status(directory)))
             ? "it belongs to another user"
             : "";
}

void adopt(Policy& policy, const EnvironmentPolicy& place, const base::Environment& environment) {
  policy.environment_files = {place.file};
  for (Preload& entry : policy.preload) {
    entry.of_environment = true;
    anchor(entry.path, place, environment);
  }
  for (Rule& rule : policy.rules) {
    rule.of_environment = true;
    for (base::Strings* paths : {&rule.from, &rule.never, &rule.whose}) {
      for (std::string& path : *paths) anchor(path, place, environment);
    }
  }
}

void lay_over(Policy& upper, const Policy& lower) {
  append(upper.environment_files, lower.environment_files);
  append(upper.preload, lower.preload);
  append(upper.ignores, lower.ignores);
  append(upper.rules, lower.rules);
  upper.static_tls = std::max(upper.static_tls, lower.static_tls);
  if (upper.profile.empty()) upper.profile = lower.profile;
}

}  // namespace torchguard::policy
