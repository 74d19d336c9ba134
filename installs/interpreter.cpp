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
  const size_t end = name.find_first_not_of("0123456789", start + 8);
  return end == start + 8 ? "" : name.substr(start + 6, end == std::string::npos ? end : end - start - 6);
}

// Its directory is python3.13t. conda's has that only, though its program is python3.13.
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
  const auto has_flag = [&](const char* letters) {
    return flags.find_first_of(letters) != std::string_view::npos;
  };
  const auto variable = [&](const char* name) {
    return has_flag("EI") ? "" : base::value_of(environment, name);
  };
  const auto grandparent = [](const std::string& file) {
    return base::directory_name(base::directory_name(file));
  };
  const std::string real = base::real_path(path);
  const std::string home = variable("PYTHONHOME");
  const auto venv = base::read_file(grandparent(path) + "/pyvenv.cfg", 1 << 16);
  std::string system_prefix = home.empty() ? grandparent(real) : base::split(home, ":")[0];
  // With --copies, the program is no link to its base.
  for (const std::string& line : base::split(venv.value_or(""), "\n")) {
    if (line.starts_with("home = ") && base::same_file(system_prefix, grandparent(path)))
      system_prefix = base::directory_name(base::trim(line.substr(7)));
  }

  Interpreter interpreter;
  interpreter.prefix = venv ? grandparent(path) : system_prefix;
  interpreter.base_prefix = system_prefix;
  const std::string& versioned = version_in(real).empty() ? version_hint : real;
  interpreter.version = version_in(versioned);
  for (const std::string& entry : base::split(variable("PYTHONPATH"), ":")) {
    if (!entry.empty())
      interpreter.python_path.push_back(base::normal_path(base::join_path(base::current_directory(), entry)));
  }
  interpreter.is_free_threaded =
      !interpreter.version.empty() && is_free_threaded(versioned, system_prefix, interpreter.version);
  if (has_flag("S")) return interpreter;
  const std::string python = interpreter.version.empty()
                                 ? "python3.*"
                                 : "python" + interpreter.version + (interpreter.is_free_threaded ? "t" : "");
  if (venv) add_site_candidates(interpreter.prefix, python, interpreter);
  if (venv && !base::contains(base::replace_all(*venv, " ", ""), "include-system-site-packages=true"))
    return interpreter;
  std::string user = base::value_of(environment, "PYTHONUSERBASE");
  if (user.empty() && environment.contains("HOME")) user = environment.at("HOME") + "/.local";
  if (!user.empty() && variable("PYTHONNOUSERSITE").empty() && !has_flag("sI")) {
    interpreter.user_site = user + "/lib/" + python + "/site-packages";
    interpreter.site_candidates.push_back(base::escape_glob(user) + "/lib/" + python + "/site-packages");
  }
  add_site_candidates(system_prefix, python, interpreter);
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
    // Among the interpreter's own directories, its order decides.
    const auto is_it = [&](const std::string& site) { return base::same_file(site, directory); };
    if (!is_torch_package(base::join_path(directory, "torch"))) continue;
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
