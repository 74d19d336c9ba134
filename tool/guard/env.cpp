#include "tool/cli/commands.hpp"
#include "tool/world/guard_environment.hpp"
#include "tool/launch/terminal.hpp"

namespace torchguard::cli {
namespace {

struct EnvOptions {
  PolicyChoice policy;
  std::string python;
  std::string format;
};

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

// A list keeps what the image has in it. Of two tunables with one name, the last counts.
std::string dockerfile_value(const std::string& name, const std::string& value) {
  if (name == "GLIBC_TUNABLES") return fmt::format("${{{0}:+${0}:}}{1}", name, dockerfile_text(value));
  return dockerfile_text(value) +
         (diagnose::is_list_variable(name) ? fmt::format("${{{0}:+:${0}}}", name) : "");
}

int env(const EnvOptions& options) {
  // A Dockerfile's lines are for the image, whatever this shell has.
  diagnose::EnvironmentEdit edit(options.format == "dockerfile" ? base::Environment() : environment());
  add_guard_and_policy(edit, options.policy, options.python);
  EnvReport report{shim_path(), {}};
  for (const auto& [name, value] : edit.fix().env) report.env[name] = value.value_or("");
  if (options.format == "json") {
    print(trace::to_json(report));
  } else if (options.format == "shell") {
    for (const std::string& text : edit.shell_lines()) print(line("{}", text));
  } else {
    for (const auto& [name, value] : report.env) {
      print(line("ENV {}=\"{}\"", name, dockerfile_value(name, value)));
    }
  }
  return kFine;
}

}  // namespace

Command env_command() {
  return make_command("env", "Print the variables that turn the guard on", env, [](EnvOptions& o) {
    return OptionList{format_option(o.format, {"shell", "dockerfile", "json"}), policy_option(o.policy),
                      profile_option(o.policy), python_option(o.python)};
  });
}

}  // namespace torchguard::cli
