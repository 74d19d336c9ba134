#include "installs/interpreter.hpp"

#include "base/files.hpp"
#include "base/ownership.hpp"
#include "base/paths.hpp"

namespace torchguard::installs {
namespace {

// "3.11" from ".../python3.11" or "libpython3.11.so.1.0".
std::string version_in(const std::string& path) {
  const std::string name = base::base_name(path);
  const size_t start = name.find("python3.");
  if (start == std::string::npos) return "";
  const size_t major = start + std::string_view("python").size();
  const size_t minor = major + std::string_view("3.").size();
  const size_t end = std::min(name.find_first_not_of("0123456789", minor), name.size());
  if (end == minor) return "";
  return name.substr(major, end - major);
}

// A free-threaded Python keeps its library in python3.13t. With conda that is the only sign, because the
// program is still named python3.13.
bool is_free_threaded(const std::string& path, const std::string& prefix, const std::string& version) {
  const std::string library = prefix + "/lib/python" + version;
  return base::contains(base::base_name(path), version + "t") ||
         (base::exists(library + "t/os.py") && !base::exists(library + "/os.py"));
}

// Debian and the RPM distributions put pip's /usr/local ahead of their own packages.
void add_site_candidates(const std::string& prefix, const std::string& python, Interpreter& interpreter) {
  for (const std::string& pattern :
       {"/local/lib/" + python + "/dist-packages", "/local/lib64/" + python + "/site-packages",
        "/local/lib/" + python + "/site-packages", "/lib64/" + python + "/site-packages",
        "/lib/" + python + "/site-packages", std::string("/lib/python3/dist-packages")}) {
    interpreter.site_candidates.push_back(base::escape_glob(prefix) + pattern);
  }
}

std::string grandparent_of(const std::string& file) {
  return base::directory_name(base::directory_name(file));
}

bool has_any_flag(std::string_view flags, const char* letters) {
  return flags.find_first_of(letters) != std::string_view::npos;
}

// With -E or -I, Python ignores its variables.
std::string python_variable(const base::Environment& environment, std::string_view flags, const char* name) {
  if (has_any_flag(flags, "EI")) return "";
  return base::value_of(environment, name);
}

// `real` is `path` with its links resolved, and `venv_config` is the text of its pyvenv.cfg, if it has one.
std::string base_prefix_of(const std::string& path, const std::string& real, const std::string& python_home,
                           const std::string& venv_config) {
  constexpr std::string_view kHome = "home = ";
  std::string prefix = python_home.empty() ? grandparent_of(real) : base::split(python_home, ":")[0];
  // In an environment made with --copies, the program is not a link, and only pyvenv.cfg names the base.
  for (const std::string& line : base::split(venv_config, "\n")) {
    if (line.starts_with(kHome) && base::same_file(prefix, grandparent_of(path)))
      prefix = base::directory_name(base::trim(line.substr(kHome.size())));
  }
  return prefix;
}

// "python3.13t", or a pattern if the version is not known.
std::string library_directory_name(const Interpreter& interpreter) {
  if (interpreter.version.empty()) return "python3.*";
  if (interpreter.is_free_threaded) return "python" + interpreter.version + "t";
  return "python" + interpreter.version;
}

void add_user_site(const base::Environment& environment, std::string_view flags, const std::string& python,
                   Interpreter& interpreter) {
  if (has_any_flag(flags, "sI") || !python_variable(environment, flags, "PYTHONNOUSERSITE").empty()) return;
  std::string user = base::value_of(environment, "PYTHONUSERBASE");
  if (user.empty() && environment.contains("HOME")) user = environment.at("HOME") + "/.local";
  if (user.empty()) return;
  interpreter.user_site = user + "/lib/" + python + "/site-packages";
  interpreter.site_candidates.push_back(base::escape_glob(user) + "/lib/" + python + "/site-packages");
}

}  // namespace

base::Strings Interpreter::site_directories() const {
  base::Strings directories;
  for (const std::string& pattern : site_candidates) {
    for (const std::string& directory : base::expand_glob(pattern)) {
      // A virtual environment's lib64 is a link to its lib.
      const auto same = std::find_if(directories.begin(), directories.end(), [&](const std::string& other) {
        return base::same_file(other, directory);
      });
      if (same == directories.end()) {
        directories.push_back(directory);
      } else if (base::contains(*same, "/lib64/")) {
        *same = directory;
      }
    }
  }
  return directories;
}

base::Strings Interpreter::import_path() const {
  base::Strings path = python_path;
  for (const std::string& site : site_directories()) {
    path.push_back(site);
    for (const std::string& file : base::expand_glob(base::escape_glob(site) + "/*.pth")) {
      for (const std::string& line : base::split(base::read_file(file, 1 << 16).value_or(""), "\r\n")) {
        if (!line.empty() && !line.starts_with('#') && !line.starts_with("import "))
          base::add_once(path, base::normal_path(base::join_path(site, line)));
      }
    }
  }
  return path;
}

Interpreter inspect_interpreter(const std::string& path, const base::Environment& environment,
                                const std::string& version_hint, std::string_view flags) {
  const std::string real = base::real_path(path);
  const auto venv = base::read_file(grandparent_of(path) + "/pyvenv.cfg", 1 << 16);

  Interpreter interpreter;
  interpreter.base_prefix =
      base_prefix_of(path, real, python_variable(environment, flags, "PYTHONHOME"), venv.value_or(""));
  interpreter.prefix = venv ? grandparent_of(path) : interpreter.base_prefix;
  const std::string& versioned = version_in(real).empty() ? version_hint : real;
  interpreter.version = version_in(versioned);
  for (const std::string& entry : base::split(python_variable(environment, flags, "PYTHONPATH"), ":")) {
    if (!entry.empty())
      interpreter.python_path.push_back(base::normal_path(base::join_path(base::current_directory(), entry)));
  }
  interpreter.is_free_threaded = !interpreter.version.empty() &&
                                 is_free_threaded(versioned, interpreter.base_prefix, interpreter.version);
  if (has_any_flag(flags, "S")) return interpreter;

  const std::string python = library_directory_name(interpreter);
  if (venv) {
    add_site_candidates(interpreter.prefix, python, interpreter);
    if (!base::contains(base::replace_all(*venv, " ", ""), "include-system-site-packages=true"))
      return interpreter;
  }
  add_user_site(environment, flags, python, interpreter);
  add_site_candidates(interpreter.base_prefix, python, interpreter);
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
  if (words[0].ends_with("/env") && words.size() > 1) return find_program(words[1], environment);
  return words[0];
}

std::string python_constant(const std::string& file, const std::string& name) {
  for (const std::string& line : base::split(base::read_file(file, 1 << 16).value_or(""), "\n")) {
    const base::Strings parts = base::split(line, "'\"");
    if (line.starts_with(name) && line.find_first_of(" :=") == name.size() && parts.size() >= 3)
      return parts[1];
  }
  return "";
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

std::string torch_to_import(const std::string& requester, const base::Strings& import_path) {
  constexpr size_t kDeepestPackage = 6;
  base::Strings near = base::ancestors(base::normal_path(requester));
  near.resize(std::min(near.size(), kDeepestPackage));
  for (const std::string& directory : near) {
    if (!is_torch_package(base::join_path(directory, "torch"))) continue;
    // If this directory is on the import path, the order of that path decides.
    const auto is_it = [&](const std::string& site) { return base::same_file(site, directory); };
    if (std::any_of(import_path.begin(), import_path.end(), is_it)) break;
    // Anyone can make a torch/ in a directory such as /tmp.
    if (base::writable_by_others(base::real_path(base::join_path(directory, "torch/lib/x"))).empty())
      return base::join_path(directory, "torch");
  }
  for (const std::string& directory : import_path) {
    if (is_torch_package(base::join_path(directory, "torch"))) return base::join_path(directory, "torch");
  }
  return "";
}

}  // namespace torchguard::installs
