#include "shim/runtime/invocation.hpp"

#include <sys/auxv.h>

#include <cerrno>

#include "base/files.hpp"
#include "base/paths.hpp"

namespace torchguard::shim {

Invocation read_invocation(const Settings& settings) {
  Invocation result;
  result.arguments = base::split(base::read_file("/proc/self/cmdline", 1 << 16).value_or(""), base::kNul);
  if (!result.arguments.empty()) result.arguments.pop_back();
  result.library_path = settings.get("LD_LIBRARY_PATH");

  // For a script, the kernel names the script and argv[0] names its interpreter.
  const std::string first = program_invocation_name != nullptr ? program_invocation_name : "";
  const auto* executed = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const std::string by_argument = base::join_path(settings.directory, first);
  const std::string by_kernel = base::join_path(settings.directory, executed != nullptr ? executed : "");
  const bool through_loader = getauxval(AT_BASE) == 0;  // "ld.so [OPTIONS] PROGRAM"
  if (through_loader) {
    auto& arguments = result.arguments;
    const auto program = std::find(arguments.begin(), arguments.end(), first);
    const auto option = std::find(arguments.begin(), program, "--library-path");
    if (option != program && option + 1 != program) result.library_path = option[1];
    arguments.erase(arguments.begin(), program);
  } else {
    result.program = base::link_target("/proc/self/exe");
  }
  const bool argument_fits = base::contains(first, "/") && base::exists(by_argument) &&
                             (result.program.empty() || base::same_file(by_argument, result.program));
  result.started_as = base::normal_path(argument_fits ? by_argument : by_kernel);
  if (result.program.empty())
    result.program = through_loader ? result.started_as : base::real_path(result.started_as);
  return result;
}

}  // namespace torchguard::shim
