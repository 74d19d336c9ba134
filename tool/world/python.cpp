#include "tool/world/python.hpp"

#include <set>

#include "base/root.hpp"
#include "installs/catalogue.hpp"
#include "loader/elf_info.hpp"
#include "loader/linkage.hpp"
#include "tool/common/environment_edit.hpp"
#include "tool/launch/child.hpp"
#include "tool/world/project.hpp"

namespace torchguard::tool {
namespace {

std::string prefix_above(const std::string& program) {
  return base::directory_name(base::directory_name(program));
}

bool is_script(const std::string& program) { return base::read_file(program, 2) == "#!"; }

bool has_pythons_name(const std::string& program) {
  return base::matches_any({"*python*", "pypy*"}, base::base_name(program));
}

// A link to a Python that is gone counts, since it still tells where the environment is.
bool is_interpreter(const std::string& program) {
  const loader::LibraryFile file(program);
  return has_pythons_name(program) || has_pythons_name(base::real_path(program)) ||
         file.defines(loader::SymbolName("Py_Main")) ||
         std::ranges::any_of(loader::read_elf_info(file.image()).needed, has_pythons_name);
}

// `name` is an environment's directory, a path, or a command on PATH.
std::string program_named(const std::string& name) {
  for (const std::string& path : {name + "/bin/python3", name + "/bin/python"}) {
    if (!base::link_status(path)) continue;
    std::string program = installs::find_program(path, environment());
    if (!program.empty()) return program;
  }
  return installs::find_program(name, environment());
}

std::string ask_wrapper(const std::string& wrapper) {
  constexpr int kSeconds = 60;
  ChildSpec spec{wrapper,
                 {wrapper, "-I", "-S", "-c", "import sys; print('', sys.executable, '', sep='\\0')"},
                 EnvironmentEdit(environment()).take_out("LD_PRELOAD", is_guard).result()};
  spec.timeout = kSeconds;
  const Captured captured = capture(spec);
  const Strings fields = base::split(captured.output, base::kNul);
  if (!captured.ending.succeeded() || fields.size() != 3)
    throw BadInput(wrapper + " is a script that does not start Python 3; name the interpreter with --python");
  return fields[1];
}

}  // namespace

PythonChoice choose_python(const std::string& name) {
  if (!name.empty()) return {name, "named by --python"};
  const auto variable = [](const char* key) { return base::value_of(environment(), key); };
  if (!variable("TORCHGUARD_PYTHON").empty())
    return {variable("TORCHGUARD_PYTHON"), "named by TORCHGUARD_PYTHON"};
  // conda activates its base in every shell, so that is nobody's choice.
  const std::string conda = variable("CONDA_DEFAULT_ENV") == "base" ? "" : variable("CONDA_PREFIX");
  for (const std::string& prefix : {variable("VIRTUAL_ENV"), conda}) {
    if (!prefix.empty() && base::link_status(prefix + "/bin/python"))
      return {prefix, "the activated environment"};
  }
  const std::string of_project = environment_of_project_at(base::current_directory(), environment());
  if (!of_project.empty()) return {of_project, "the environment of this project"};
  return {"python3", "the python3 on PATH"};
}

std::string named_python(const std::string& name) {
  if (name.empty()) return named_python(choose_python(name).name);
  std::string program = program_named(name);
  if (!base::link_status(program) || base::is_directory(program))
    throw BadInput("there is no " + name + "; name the interpreter with --python");
  if (is_script(program) && !base::is_in_root()) return ask_wrapper(program);
  if (!is_interpreter(program))
    throw BadInput(program + " is not Python; name the interpreter with --python");
  return program;
}

std::string python_if_any(const std::string& name) {
  try {
    return named_python(name);
  } catch (const BadInput&) {
    return "";
  }
}

std::string python_of_command(const std::string& command) {
  const std::string program = installs::find_program(command, environment());
  if (program.empty()) return "";
  // Only a program with Python's name is asked. Any other script would take the question as its own
  // arguments.
  for (const std::string& each : {installs::executable_behind(program, environment()), program}) {
    if (base::matches_any({"python", "python[0-9]", "python[0-9].*", "python[0-9]?"}, base::base_name(each)))
      return python_if_any(each);
  }
  // pip and uv start a script through sh when the interpreter's path is long or may move.
  const std::string prefix = prefix_above(base::real_path(program));
  if (!base::exists(prefix + "/pyvenv.cfg") && !base::exists(prefix + "/conda-meta")) return "";
  return python_if_any(prefix + "/bin/python");
}

Strings interpreters_in_root() {
  Strings directories;
  for (const std::string& entry : base::split(base::value_of(environment(), "PATH"), ":")) {
    if (entry.starts_with('/')) directories.push_back(base::escape_glob(entry));
  }
  const Strings& usual = installs::catalogue().scan.interpreters;
  directories.insert(directories.end(), usual.begin(), usual.end());

  Strings found;
  std::set<std::pair<base::FileId, std::string>> environments;
  for (const std::string& directory : directories) {
    for (const char* name : {"/python3", "/python3.[0-9]", "/python3.[0-9][0-9]", "/python3.[0-9][0-9]t"}) {
      for (const std::string& python : base::expand_glob(directory + name)) {
        const installs::Interpreter interpreter = interpreter_at(python);
        if (!is_script(python) &&
            environments.emplace(base::file_id(interpreter.prefix), interpreter.version).second)
          found.push_back(base::normal_path(python));
      }
    }
  }
  return found;
}

// A copied interpreter may have no version in its name, but its lib directory has.
installs::Interpreter interpreter_at(const std::string& python, const base::Environment& variables) {
  if (python.empty()) return {"/usr"};
  const Strings libraries = base::expand_glob(base::escape_glob(prefix_above(python)) + "/lib/python3.*");
  return installs::inspect_interpreter(python, variables, libraries.size() == 1 ? libraries[0] : "");
}

std::string abi_version_of(const std::string& python) {
  const installs::Interpreter interpreter = interpreter_at(python);
  return interpreter.version + (interpreter.is_free_threaded ? "t" : "");
}

std::string standard_modules_of(const std::string& python) {
  for (const char* lib : {"lib/python", "lib64/python"}) {
    std::string directory = base::join_path(interpreter_at(python, {}).base_prefix,
                                            lib + abi_version_of(python) + "/lib-dynload");
    if (base::is_directory(directory)) return directory;
  }
  return "";
}

std::string objection_to_python(const std::string& python) {
  if (!base::exists(python) && base::exists(prefix_above(python) + "/pyvenv.cfg"))
    return "leads to " + base::real_path(python) +
           ", which does not exist: the environment has outlived its " +
           "Python, so install that again or make the environment anew";
  if (!base::exists(python)) return "does not exist";
  const loader::LibraryFile file(python);
  const unsigned machine = file.machine();
  if (machine == 0) return "is not an ELF program that can be read";
  if (machine != EM_X86_64 && machine != EM_AARCH64)
    return "is built for " + loader::machine_name(machine) + "; only x86_64 and aarch64 are supported";
  const std::string loader_path = loader::read_interpreter(file.image());
  if (loader_path.empty()) return "is linked statically or damaged, so it can load no library";
  if (installs::family_of(loader_path).kind == installs::Kind::musl)
    return "uses musl; only glibc's loader is modelled";
  if (loader::LibraryFile(loader_path).machine() == machine) return "";
  return "needs the " + loader::machine_name(machine) + " loader " + loader_path +
         ", which is not there; name the file system that it belongs to with --root";
}

}  // namespace torchguard::tool
