#include "cli/launch/guard_environment.hpp"
#include "cli/output.hpp"

namespace torchguard::cli {
namespace {

struct EnvReport {
  std::string library;
  base::Environment env;
  TORCHGUARD_FIELDS(library, env)
};

std::string dockerfile_text(std::string text) {
  for (const std::string special : {"\\", "\"", "$"})
    text = base::replace_all(std::move(text), special, "\\" + special);
  return text;
}

}  // namespace

int env(const Options& options) {
  const std::vector<Setting> settings = guard_settings(options, options.python);
  if (options.format == "json") {
    EnvReport report{shim_path(), {}};
    const base::Environment whole = with_settings(environment(), settings);
    for (const Setting& setting : settings) report.env[setting.name] = whole.at(setting.name);
    print(trace::to_json(report));
    return kFine;
  }
  for (const Setting& setting : settings) {
    const std::string rest = setting.goes_in_front ? fmt::format("${{{0}:+:${0}}}", setting.name) : "";
    if (options.format == "dockerfile") {
      print(line("ENV {}=\"{}{}\"", setting.name, dockerfile_text(setting.value), rest));
    } else {
      print(line("export {}={}{}", setting.name, base::shell_quote(setting.value),
                 rest.empty() ? "" : '"' + rest + '"'));
    }
  }
  return kFine;
}

}  // namespace torchguard::cli
