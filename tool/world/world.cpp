#include "tool/world/world.hpp"

#include <set>

#include "base/paths.hpp"

namespace torchguard::scan {
namespace {

std::string prefix_above(const std::string& program) {
  return base::directory_name(base::directory_name(program));
}

// A copied interpreter may have no version in its name, but its lib directory has.
installs::Interpreter interpreter_at(const std::string& python, const base::Environment& environment) {
  const base::Strings libraries =
      base::expand_glob(base::escape_glob(prefix_above(python)) + "/lib/python3.*");
  return installs::inspect_interpreter(python, environment, libraries.size() == 1 ? libraries[0] : "");
}

std::string standard_modules_of(const std::string& python, const std::string& versioned_name) {
  base::Strings prefixes = {prefix_above(base::real_path(python))};
  for (const std::string& line :
       base::split(base::read_file(prefix_above(python) + "/pyvenv.cfg", 1 << 16).value_or(""), "\n")) {
    if (line.starts_with("home = ")) prefixes.push_back(base::directory_name(base::trim(line.substr(7))));
  }
  for (const std::string& prefix : prefixes) {
    for (const char* lib : {"lib/", "lib64/"}) {
      std::string directory = base::join_path(prefix, lib + versioned_name + "/lib-dynload");
      if (base::is_directory(directory)) return directory;
    }
  }
  return "";
}

}  // namespace

std::string Target::objection_to(const std::string& python) {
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

Target::Target(const std::string& python, const base::Environment& environment)
    : program(std::make_shared<diagnose::ImaginedProgram>(python, environment)),
      interpreter(interpreter_at(python, environment)),
      import_path(interpreter.import_path()),
      torch(installs::TorchBuild::at(installs::torch_to_import("", import_path))) {
  program->process.interpreter = python;
  program->process.python = interpreter.version;
  program->process.prefix = interpreter.prefix;
  const bool free_threaded = base::real_path(python).ends_with(interpreter.version + "t");
  const std::string version = interpreter.version + (free_threaded ? "t" : "");
  standard_modules = standard_modules_of(python, "python" + version);
  if (!interpreter.version.empty()) abi_tag = "cpython-" + base::replace_all(version, ".", "");
  if (torch.directory.empty()) return;
  for (const std::string& file : base::expand_glob(base::escape_glob(torch.directory) + "/lib/*.so*"))
    torch_files.push_back(base::real_path(file, &program->links));
}

bool Target::is_torch_file(const std::string& path) const {
  return base::is_within(base::normal_path(path), torch.directory) ||
         base::includes(torch_files, base::real_path(path, &program->links));
}

base::Strings interpreters_in_root(const base::Environment& environment) {
  base::Strings directories;
  for (const std::string& entry : base::split(base::value_of(environment, "PATH"), ":")) {
    if (entry.starts_with('/')) directories.push_back(base::escape_glob(entry));
  }
  const base::Strings& usual = installs::catalogue().scan.interpreters;
  directories.insert(directories.end(), usual.begin(), usual.end());

  base::Strings found;
  std::set<std::pair<base::FileId, std::string>> environments;
  for (const std::string& directory : directories) {
    for (const char* name : {"/python3", "/python3.[0-9]", "/python3.[0-9][0-9]", "/python3.[0-9][0-9]t"}) {
      for (const std::string& python : base::expand_glob(directory + name)) {
        const installs::Interpreter interpreter = interpreter_at(python, environment);
        const bool is_wrapper = base::read_file(python, 2) == "#!";
        if (!is_wrapper &&
            environments.emplace(base::file_id(interpreter.prefix), interpreter.version).second)
          found.push_back(base::normal_path(python));
      }
    }
  }
  return found;
}

}  // namespace torchguard::scan
