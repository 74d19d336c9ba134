#include "shim/runtime/settings.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "shim/runtime/startup.hpp"

namespace torchguard::shim {
namespace {

base::Strings detail_names() { return {"libraries", "symbols", "all"}; }

template <class Enum>
std::optional<Enum> read_choice(Settings& settings, const std::string& name, const base::Strings& choices) {
  const std::string value = settings.get(name);
  const auto found = std::find(choices.begin(), choices.end(), value);
  if (found != choices.end()) return static_cast<Enum>(found - choices.begin());
  if (!value.empty()) {
    settings.complaints.push_back(name + "=" + value + " is ignored; it must be one of " +
                                  base::join(choices, ", "));
  }
  return std::nullopt;
}

std::string read_path(const Settings& settings, const std::string& name) {
  const std::string value = settings.get(name);
  return value.empty() ? "" : base::join_path(settings.directory, value);
}

}  // namespace

std::string Settings::detail_name() const { return detail_names()[static_cast<size_t>(detail)]; }

Settings read_settings() {
  Settings settings;
  for (const std::string& entry : base::split(startup().environment, base::kNul)) {
    const size_t equals = entry.find('=');
    if (equals != std::string::npos) settings.environment[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  settings.directory = startup().directory;
  settings.mode = read_choice<policy::Mode>(settings, "TORCHGUARD_MODE", {"enforce", "warn", "off"});
  settings.detail =
      read_choice<Detail>(settings, "TORCHGUARD_DETAIL", detail_names()).value_or(settings.detail);
  settings.verbosity =
      read_choice<trace::Verbosity>(settings, "TORCHGUARD_VERBOSITY", {"quiet", "normal", "trace"})
          .value_or(settings.verbosity);
  settings.log_directory = read_path(settings, "TORCHGUARD_LOG_DIR");
  if (const std::string torch = read_path(settings, "TORCHGUARD_TORCH");
      base::is_directory(torch + "/lib") && !torch.empty()) {
    settings.torch = base::normal_path(torch);
  } else if (!torch.empty()) {
    settings.complaints.push_back("TORCHGUARD_TORCH=" + torch + " is ignored; it has no lib directory");
  }
  return settings;
}

}  // namespace torchguard::shim
