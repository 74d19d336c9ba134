#include "shim/runtime/settings.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "shim/runtime/startup.hpp"

namespace torchguard::shim {
namespace {

template <class Enum>
std::optional<Enum> read_choice(Settings& settings, const std::string& name) {
  const std::string value = settings.get(name);
  if (const auto choice = base::named<Enum>(value)) return choice;
  constexpr auto kChoices = names_of(Enum());
  if (!value.empty()) {
    settings.complaints.emplace(name, name + "=" + value + " is ignored; it must be one of " +
                                          base::join({kChoices.begin(), kChoices.end()}, ", "));
  }
  return std::nullopt;
}

std::string read_path(const Settings& settings, const std::string& name) {
  const std::string value = settings.get(name);
  return value.empty() ? "" : base::join_path(settings.directory, value);
}

}  // namespace

Settings read_settings() {
  Settings settings;
  for (const std::string& entry : base::split(startup().environment, base::kNul)) {
    const size_t equals = entry.find('=');
    if (equals != std::string::npos) settings.environment[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  settings.environment = trace::with_preloads_restored(std::move(settings.environment));
  settings.handover = trace::Handover::in(settings.environment);
  settings.directory = startup().directory;
  settings.mode = read_choice<policy::Mode>(settings, "TORCHGUARD_MODE");
  settings.detail =
      read_choice<trace::BindingDetail>(settings, "TORCHGUARD_DETAIL").value_or(settings.detail);
  settings.verbosity =
      read_choice<trace::Verbosity>(settings, "TORCHGUARD_VERBOSITY").value_or(settings.verbosity);
  settings.log_directory = read_path(settings, "TORCHGUARD_LOG_DIR");
  if (const std::string torch = read_path(settings, "TORCHGUARD_TORCH");
      base::is_directory(torch + "/lib") && !torch.empty()) {
    settings.torch = base::normal_path(torch);
  } else if (!torch.empty()) {
    settings.complaints.emplace("TORCHGUARD_TORCH",
                                "TORCHGUARD_TORCH=" + torch + " is ignored; it has no lib directory");
  }
  return settings;
}

}  // namespace torchguard::shim
