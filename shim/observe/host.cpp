#include "shim/observe/host.hpp"

#include <gnu/libc-version.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#include "base/paths.hpp"
#include "base/sys.hpp"
#include "shim/observe/ranks.hpp"
#include "trace/log_files.hpp"
#include "trace/planned.hpp"

namespace torchguard::shim {
namespace {

// What an interpreter's own arguments say.
struct PythonArguments {
  std::string flags;   // the letters of its options
  std::string target;  // the script or module; "" for a prompt, and "-c" for a command
};

PythonArguments read_python_arguments(const base::Strings& arguments) {
  PythonArguments result;
  for (size_t i = 1; i < arguments.size() && result.target.empty(); ++i) {
    const std::string& argument = arguments[i];
    if (!argument.starts_with('-') || argument == "-") return {result.flags, argument};
    if (argument.starts_with("--")) continue;
    const size_t last = std::min(argument.find_first_of("cmWX"), argument.size());
    result.flags += argument.substr(1, last - 1);
    if (last == argument.size()) continue;
    const std::string value =
        last + 1 < argument.size() || i + 1 == arguments.size() ? argument.substr(last + 1) : arguments[++i];
    if (argument[last] == 'c' || argument[last] == 'm')
      result.target = argument[last] == 'c' || value.empty() ? "-c" : value;
  }
  return result;
}

// Whether Python will show a prompt or serve a notebook, and so outlive a failed import.
bool is_interactive(const PythonArguments& arguments, const Settings& settings) {
  if (!settings.get("PYTHONINSPECT").empty() || base::contains(arguments.flags, "i")) return true;
  const std::string name = base::lower_case(base::base_name(arguments.target));
  winsize size{};
  return name.empty() ? syscall(SYS_ioctl, STDIN_FILENO, TIOCGWINSZ, &size) == 0
                      : name.starts_with("ipython") || name.starts_with("ipykernel") || name == "bpython" ||
                            name == "ptpython";
}

}  // namespace

trace::Packages installed_in(const std::string& directory) {
  trace::Packages packages{directory};
  for (std::string name : base::list_directory(directory)) {
    const bool of_conda = name.ends_with(".json") && directory.ends_with("/conda-meta");
    if (!of_conda && !name.ends_with(".dist-info")) continue;
    name.resize(std::min(name.rfind(of_conda ? '-' : '.'), name.size()));  // conda adds the build
    if (const size_t dash = name.rfind('-'); dash != std::string::npos)
      packages.versions[name.substr(0, dash)] = name.substr(dash + 1);
  }
  return packages;
}

void stamp(trace::ProcessRecord& process) {
  process.started = base::sys::microseconds(CLOCK_REALTIME);
  process.pid = base::sys::getpid();
  process.parent = static_cast<int>(syscall(SYS_getppid));
}

Host describe_host(const Settings& settings, LoadedObjects& objects) {
  Host host;
  trace::ProcessRecord& process = host.process;
  stamp(process);
  utsname system{};
  syscall(SYS_uname, &system);
  process.format = trace::kFormatVersion;
  process.torchguard = TORCHGUARD_VERSION;
  process.host = system.nodename;
  process.run = settings.get("TORCHGUARD_RUN");
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"}) {
    if (process.job.empty()) process.job = settings.get(name);
  }
  process.step = settings.get("SLURM_STEP_ID");
  process.rendezvous = settings.get("TORCHELASTIC_RUN_ID");
  process.restarts = count_in(settings.get("TORCHELASTIC_RESTART_COUNT")).value_or(0);
  process.program = objects.program().record.realpath;
  process.cwd = settings.directory;
  process.home = settings.get("HOME");
  process.user = settings.get(settings.get("USER").empty() ? "LOGNAME" : "USER");
  process.arch = loader::machine_name(loader::kHostMachine);
  process.glibc = gnu_get_libc_version();
  process.detail = settings.detail;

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
    // A program that embeds Python has options of its own.
    const PythonArguments arguments = read_python_arguments(invocation.arguments);
    const bool is_python = base::base_name(process.program).starts_with("python");
    host.interpreter = installs::inspect_interpreter(invocation.started_as, settings.environment,
                                                     mapped.record.path, is_python ? arguments.flags : "");
    process.interpreter = invocation.started_as;
    process.python = host.interpreter.version;
    process.interactive = is_interactive(arguments, settings);
    break;
  }
  process.prefix = host.interpreter.prefix;
  return host;
}

}  // namespace torchguard::shim
