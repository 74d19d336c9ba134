#include "installs/interpreter.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"

namespace torchguard::installs {
namespace {

// "3.11" from ".../python3.11" or "libpython3.11.so.1.0".
std::string version_in(const std::string& path) {
  const std::string name = base::base_name(path);
  const size_t start = name.find("python3.");
  if (start == std::string::npos) return "";
  const size_t end = name.find_first_not_of("0123456789", start + 8);
  return end == start + 8 ? "" : name.substr(start + 6, end == std::string::npos ? end : end - start - 6);
}

void add_site_directories(const std::string& prefix, Interpreter& interpreter) {
  const std::string python = "python" + (interpreter.version.empty() ? "3.*" : interpreter.version + "*");
  for (const std::string& pattern :
       {"/lib/" + python + "/site-packages", "/lib64/" + python + "/site-packages",
        "/local/lib/" + python + "/dist-packages", "/local/lib*/" + python + "/site-packages",
        std::string("/lib/python3/dist-packages")}) {
    for (const std::string& directory : base::expand_glob(base::escape_glob(prefix) + pattern)) {
      base::add_once(interpreter.site_directories, directory);
    }
  }
}

}  // namespace

Interpreter inspect_interpreter(const std::string& path, const base::Environment& environment,
                                const std::string& version_hint) {
  const auto grandparent = [](const std::string& file) {
    return base::directory_name(base::directory_name(file));
  };
  const std::string real = base::real_path(path);
  const std::string home = base::value_of(environment, "PYTHONHOME");
  const std::string system_prefix = home.empty() ? grandparent(real) : base::split(home, ":")[0];
  const auto venv = base::read_file(grandparent(path) + "/pyvenv.cfg", 1 << 16);

  Interpreter interpreter;
  interpreter.prefix = venv ? grandparent(path) : system_prefix;
  interpreter.version = version_in(version_in(real).empty() ? version_hint : real);
  for (const std::string& entry : base::split(base::value_of(environment, "PYTHONPATH"), ":")) {
    if (!entry.empty())
      interpreter.site_directories.push_back(
          base::normal_path(base::join_path(base::current_directory(), entry)));
  }
  if (venv) add_site_directories(interpreter.prefix, interpreter);
  if (venv && !base::contains(base::replace_all(*venv, " ", ""), "include-system-site-packages=true"))
    return interpreter;
  if (base::value_of(environment, "PYTHONNOUSERSITE").empty() && environment.contains("HOME")) {
    add_site_directories(environment.at("HOME") + "/.local", interpreter);
  }
  add_site_directories(system_prefix, interpreter);
  return interpreter;
}

std::string find_program(const std::string& name, const base::Environment& environment) {
  if (base::contains(name, "/")) return base::normal_path(base::join_path(base::current_directory(), name));
  for (const std::string& directory : base::split(base::value_of(environment, "PATH"), ":")) {
    const std::string path = base::join_path(base::current_directory(), base::join_path(directory, name));
    const auto status = base::status(path);
    if (status && S_ISREG(status->st_mode) && (status->st_mode & 0111) != 0) return base::normal_path(path);
  }
  return "";
}

std::string executable_behind(const std::string& program, const base::Environment& environment) {
  const std::string start = base::read_file(program, 4096).value_or("");
  if (!start.starts_with("#!")) return program;
  base::Strings words = base::split(start.substr(2, start.find('\n') - 2), " \t\r");
  std::erase_if(words, [](const std::string& word) { return word.empty() || word.starts_with('-'); });
  if (words.empty()) return program;
  return words[0].ends_with("/env") && words.size() > 1 ? find_program(words[1], environment) : words[0];
}

std::string python_behind(const std::string& command, const base::Environment& environment) {
  const std::string program = find_program(command, environment);
  std::string executable = executable_behind(program, environment);
  if (base::base_name(executable).starts_with("python")) return executable;
  // pip and uv start a script through sh when the interpreter's path is long or may move.
  const std::string bin = base::directory_name(base::real_path(program));
  const bool in_environment = base::exists(bin + "/../pyvenv.cfg") || base::exists(bin + "/../conda-meta");
  return !program.empty() && in_environment && base::exists(bin + "/python") ? bin + "/python" : "";
}

bool is_torch_package(const std::string& directory) {
  // Frozen applications have the libraries without the Python files.
  return base::is_directory(directory + "/lib") &&
         (base::exists(directory + "/__init__.py") || base::exists(directory + "/lib/libtorch_python.so"));
}

std::string torch_package_of(const std::string& file) {
  if (!base::contains(file, "torch/")) return "";
  for (const std::string& directory : base::ancestors(base::normal_path(file))) {
    if (directory.ends_with("/torch") && is_torch_package(directory)) return directory;
    if (directory.ends_with("-packages")) break;
  }
  return "";
}

std::string torch_to_import(const std::string& requester, const base::Strings& site_directories) {
  constexpr size_t kDeepestPackage = 6;
  base::Strings near = base::ancestors(base::normal_path(requester));
  near.resize(std::min(near.size(), kDeepestPackage));
  for (const std::string& directory : near) {
    // Among the interpreter's own directories, its order decides.
    const auto is_it = [&](const std::string& site) { return base::same_file(site, directory); };
    if (!is_torch_package(base::join_path(directory, "torch"))) continue;
    if (std::any_of(site_directories.begin(), site_directories.end(), is_it)) break;
    return base::join_path(directory, "torch");
  }
  for (const std::string& directory : site_directories) {
    if (is_torch_package(base::join_path(directory, "torch"))) return base::join_path(directory, "torch");
  }
  return "";
}

}  // namespace torchguard::installs
