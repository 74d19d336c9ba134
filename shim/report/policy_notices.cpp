#include "shim/report/policy_notices.hpp"

namespace torchguard::shim {

trace::Finding unusable_policy(const std::string& file, const policy::InvalidPolicy& error, bool enforces) {
  trace::Finding finding{trace::Code::policy_invalid, trace::Severity::error, error.what(), file};
  if (!error.line.empty()) finding.details.push_back({"line", error.line});
  finding.details.push_back(
      {"", enforces
               ? "torch is not loaded until the policy is usable; TORCHGUARD_MODE=warn goes on without it."
               : "The file's rules are not applied."});
  finding.fixes.emplace_back().text =
      "correct it, then run: torchguard policy check " + base::shell_quote(file);
  return finding;
}

trace::Finding not_trusted(const std::string& file, const std::string& summary) {
  return {trace::Code::policy_invalid, trace::Severity::warning, summary, file};
}

trace::Finding not_preloaded(const policy::PreloadFile& file) {
  const std::string why =
      file.objection.empty()
          ? R"x(run `torchguard enable`, or start with `torchguard run -- COMMAND`, or after eval "$(torchguard env)")x"
          : file.objection;
  return {trace::Code::policy_violation, trace::Severity::warning,
          file.path + " is not preloaded, though " + file.place + " asks for it: " + why, file.path};
}

std::vector<trace::Finding> settings_not_in_force(const policy::Discovered& discovered,
                                                  const Settings& settings) {
  std::vector<trace::Finding> notices;
  const auto warn = [&](const std::string& culprit, const std::string& summary) {
    notices.push_back({trace::Code::policy_invalid, trace::Severity::warning, summary, culprit});
  };
  if (!discovered.distrust.empty()) {
    warn(discovered.file, discovered.file + " was not used, because " + discovered.distrust + "; " +
                              policy::how_to_trust(discovered.file));
  }
  for (const auto& [file, why] : discovered.unused) warn(file, file + " was not used, because " + why);
  const bool profile_is_idle =
      discovered.policy.profile.empty() && !settings.get("TORCHGUARD_PROFILE").empty();
  if (profile_is_idle && !discovered.error && discovered.distrust.empty()) {
    warn(policy::kFileName,
         "TORCHGUARD_PROFILE is set, but no torchguard.toml was found; " +
             (discovered.file.empty() ? "the built-in presets apply" : discovered.file + " applies"));
  }
  for (const auto& [variable, complaint] : settings.complaints) warn(variable, complaint);
  return notices;
}

}  // namespace torchguard::shim
