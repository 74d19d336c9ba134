#include "tool/activation/commands.hpp"
#include "tool/common/terminal.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

struct EnvReport {
  std::string library;
  base::Environment env;
  TORCHGUARD_FIELDS(library, env)
};

std::string escape_for_dockerfile(std::string text) {
  for (const std::string special : {"\\", "\"", "$"})
    text = base::replace_all(std::move(text), special, "\\" + special);
  return text;
}

// A list keeps the entries that the image already has. Ours go first, except in GLIBC_TUNABLES, where the
// last of two tunables with one name counts.
std::string dockerfile_value(const std::string& name, const std::string& value) {
  std::string ours = escape_for_dockerfile(value);
  if (name == "GLIBC_TUNABLES") return fmt::format("${{{0}:+${0}:}}{1}", name, ours);  // ${NAME:+$NAME:}OURS
  if (is_list_variable(name)) return fmt::format("{1}${{{0}:+:${0}}}", name, ours);    // OURS${NAME:+:$NAME}
  return ours;
}

}  // namespace

void print_exports(const GuardOptions& options) {
  // A Dockerfile's lines are for the image, whatever this shell has.
  EnvironmentEdit edit(options.format == "dockerfile" ? base::Environment() : environment());
  add_guard_and_policy(edit, options.policy, python_if_any(options.python));
  EnvReport report{shim_path(), {}};
  for (const std::string& name : edit.changed()) report.env[name] = base::value_of(edit.result(), name);
  if (options.format == "json") {
    print(trace::to_json(report));
  } else if (options.format == "shell") {
    for (const std::string& text : edit.shell_lines()) print(line("{}", text));
  } else {
    for (const auto& [name, value] : report.env) {
      print(line("ENV {}=\"{}\"", name, dockerfile_value(name, value)));
    }
  }
}

}  // namespace torchguard::tool
