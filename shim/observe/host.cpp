#include "shim/observe/host.hpp"

#include <gnu/libc-version.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#include "base/paths.hpp"
#include "base/sys.hpp"
#include "trace/log_files.hpp"
#include "trace/planned.hpp"

namespace torchguard::shim {
namespace {

void read_rank(const Settings& settings, trace::Process& process) {
  const auto number = [&](const char* name) {
    const auto value = base::parse_integer(settings.get(name));
    return value && *value >= 0 && *value <= INT32_MAX ? std::optional(static_cast<int>(*value))
                                                       : std::nullopt;
  };
  for (const auto& [rank, size] : trace::kRankVariables) {
    process.rank = number(rank);
    if (!process.rank) continue;
    process.rank_from = rank;
    process.world_size = number(size).value_or(0);
    return;
  }
}

// Whether Python will show a prompt or serve a notebook, and so outlive a failed import.
bool is_interactive(const base::Strings& arguments, const Settings& settings) {
  if (!settings.get("PYTHONINSPECT").empty()) return true;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const bool is_option = argument.starts_with('-') && argument != "-";
    if (!is_option || argument == "-m") {
      const std::string name = base::lower_case(
          base::base_name(is_option && i + 1 < arguments.size() ? arguments[i + 1] : argument));
      return name.starts_with("ipython") || name.starts_with("ipykernel") || name == "bpython" ||
             name == "ptpython";
    }
    if (argument.starts_with("--")) continue;
    const size_t last = argument.find_first_of("cmWX");
    if (argument.find('i') < last) return true;
    if (last != std::string::npos && (argument[last] == 'c' || argument[last] == 'm')) return false;
    if (last + 1 == argument.size()) ++i;
  }
  winsize size{};
  return syscall(SYS_ioctl, STDIN_FILENO, TIOCGWINSZ, &size) == 0;
}

}  // namespace

void stamp(trace::Process& process) {
  process.started = base::sys::microseconds(CLOCK_REALTIME);
  process.pid = base::sys::getpid();
  process.parent = static_cast<int>(syscall(SYS_getppid));
}

Host describe_host(const Settings& settings, LoadedObjects& objects) {
  Host host;
  trace::Process& process = host.process;
  stamp(process);
  utsname system{};
  syscall(SYS_uname, &system);
  process.format = trace::kFormatVersion;
  process.torchguard = TORCHGUARD_VERSION;
  process.host = system.nodename;
  process.run = settings.get("TORCHGUARD_RUN");
  process.program = objects.program().record.realpath;
  process.cwd = settings.directory;
  process.home = settings.get("HOME");
  process.user = settings.get(settings.get("USER").empty() ? "LOGNAME" : "USER");
  process.arch = loader::machine_name(loader::kHostMachine);
  process.glibc = gnu_get_libc_version();
  process.detail = settings.detail;
  read_rank(settings, process);
  process.loader = trace::loader_facts(objects.loader_path(), objects.search().platform(),
                                       objects.invocation().library_path);
  for (const auto& [name, value] : settings.environment) {
    if (trace::is_logged_variable(name)) process.environment.emplace(name, value);
  }

  host.interpreter.prefix = base::directory_name(base::directory_name(process.program));
  const loader::SymbolName marker("Py_Initialize");
  for (const Mapped& mapped : objects.all()) {
    if (!mapped.startup || mapped.symbols.find(marker) == nullptr) continue;
    const Invocation& invocation = objects.invocation();
    host.python = mapped.id();
    host.interpreter =
        installs::inspect_interpreter(invocation.started_as, settings.environment, mapped.record.path);
    process.interpreter = invocation.started_as;
    process.python = host.interpreter.version;
    process.interactive = is_interactive(invocation.arguments, settings);
    break;
  }
  process.prefix = host.interpreter.prefix;
  return host;
}

}  // namespace torchguard::shim
