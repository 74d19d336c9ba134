#include "tool/apply/layout.hpp"

#include "tool/common/embedded.hpp"
#include "tool/common/environment_edit.hpp"
#include "tool/launch/child.hpp"

namespace torchguard::tool {
namespace {

ChildSpec plain_python(const std::string& executable, const Strings& source_and_arguments,
                       PythonStart start) {
  constexpr int kSeconds = 120;
  ChildSpec spec{executable, {executable, "-B", "-c"}};
  spec.arguments.insert(spec.arguments.end(), source_and_arguments.begin(), source_and_arguments.end());
  spec.environment = EnvironmentEdit(environment()).take_out("LD_PRELOAD", is_guard).result();
  for (const char* name : {"PYTHONPATH", "PYTHONPYCACHEPREFIX", "PYTHONVERBOSE"})
    spec.environment.erase(name);
  std::erase_if(spec.environment, [&](const auto& variable) {
    const bool names_the_policy =
        variable.first == "TORCHGUARD_POLICY" || variable.first == "TORCHGUARD_PROFILE";
    return variable.first.starts_with("TORCHGUARD_") && !(names_the_policy && start == PythonStart::as_here);
  });
  if (start == PythonStart::unguarded) spec.environment["TORCHGUARD_MODE"] = "off";
  spec.timeout = kSeconds;
  return spec;
}

}  // namespace

PythonOutput run_python(const std::string& executable, const Strings& source_and_arguments,
                        PythonStart start) {
  ChildSpec spec = plain_python(executable, source_and_arguments, start);
  if (start != PythonStart::as_here) spec.directory = "/";
  const Captured captured = capture(spec);
  return {captured.ending.succeeded(), captured.output};
}

PythonLayout ask_layout(const std::string& python) {
  const Captured captured =
      capture(plain_python(python, {std::string(embedded_file("layout"))}, PythonStart::unguarded));
  const Strings fields = base::split(captured.output, base::kNul);
  const std::string complaint = python + " does not run as Python 3.5 or later";
  if (!captured.ending.succeeded()) throw BadInput(complaint + ": " + captured.cause());
  if (fields.size() < 5) throw BadInput(complaint);
  return {fields[1], fields[2], fields[3], {fields.begin() + 4, fields.end() - 1}};
}

}  // namespace torchguard::tool
