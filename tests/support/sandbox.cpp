#include "tests/support/sandbox.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tool/world/start_redirect.hpp"

namespace torchguard::test {
namespace {

constexpr const char* kC10Declaration =
    "int release(void) __asm__(\"_ZN3c1011StorageImpl17release_resourcesEv\");\n";

string setting(const char* name, const string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

[[noreturn]] void execute(Strings argv, const base::Environment& environment, const string& cwd,
                          const string& output) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  alarm(240);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(creat((output + ".out").c_str(), 0600), STDOUT_FILENO);
  dup2(creat((output + ".err").c_str(), 0600), STDERR_FILENO);
  closefrom(3);
  // The loader's variables are for the emulated program, not for the emulator.
  const bool emulate =
      is_emulated() && base::read_file(argv[0], 20).value_or("").ends_with(string("\xb7\0", 2));
  Strings emulator = emulate ? base::split(setting("TORCHGUARD_TEST_EMULATOR"), " ") : Strings();
  clearenv();
  for (const auto& [name, value] : environment) {
    if (emulate && name.starts_with("LD_")) {
      emulator = emulator + Strings{"-E", name + "=" + value};
    } else {
      setenv(name.c_str(), value.c_str(), 1);
    }
  }
  argv = emulator + argv;
  std::vector<char*> pointers(argv.size() + 1);
  std::transform(argv.begin(), argv.end(), pointers.begin(), [](string& word) { return word.data(); });
  if (chdir(cwd.c_str()) == 0) execvp(pointers[0], pointers.data());
  _exit(126);
}

}  // namespace

string prefix() { return setting("TORCHGUARD_TEST_PREFIX", TORCHGUARD_BUILD_DIR); }
string shim() { return prefix() + "/lib/libtorchguard.so"; }
string source_file(const string& relative) { return base::join_path(TORCHGUARD_SOURCE_DIR, relative); }
bool is_emulated() { return !setting("TORCHGUARD_TEST_EMULATOR").empty(); }

int graph_count() {
  const char* count = std::getenv("TORCHGUARD_TEST_GRAPHS");
  return count != nullptr ? std::stoi(count) : 10;
}

string system_library(const string& name) {
  utsname system{};
  uname(&system);
  return string("/usr/lib/") + system.machine + "-linux-gnu/" + name;
}

string defines_c10(int answer) {
  return kC10Declaration + ("int release(void) { return " + std::to_string(answer) + "; }\n");
}
string uses_c10() { return kC10Declaration + string("int run(void) { return release(); }\n"); }

std::vector<json> Run::records(const string& type) const {
  std::vector<json> result;
  for (const string& log : base::expand_glob(base::escape_glob(logs) + "/*.jsonl")) {
    for (const string& line : base::split(base::read_file(log).value_or(""), "\n")) {
      if (!line.empty() && (type.empty() || line.starts_with(R"({"type":")" + type + '"')))
        result.push_back(json::parse(line));
    }
  }
  return result;
}

json Run::object_named(const string& name) const {
  for (const json& object : records("object")) {
    if (base::base_name(object.value("path", "")) == name) return object;
  }
  return json::object();
}

void PrintTo(const Run& run, std::ostream* out) {
  *out << base::join(run.argv, " ").substr(0, 400) << "\nstatus " << run.status
       << "\nstdout: " << run.out.substr(0, 2500) << "\nstderr: " << run.err.substr(0, 2500);
}

testing::Matcher<const Run&> Succeeds() { return testing::Field("status", &Run::status, 0); }
testing::Matcher<const Run&> Says(const string& text) {
  return testing::Field("stderr", &Run::err, HasSubstr(text));
}
testing::Matcher<const Run&> Shows(const string& text) {
  return testing::Field("stdout", &Run::out, HasSubstr(text));
}
testing::Matcher<const Run&> Prints(const string& out) {
  return AllOf(Succeeds(), testing::Field("stdout", &Run::out, out + "\n"));
}
testing::Matcher<const Run&> FailsWith(const string& text) { return AllOf(Not(Succeeds()), Says(text)); }
testing::Matcher<const Run&> IsSilent() { return Not(Says("torchguard:")); }

Strings headlines(const json& report) {
  Strings lines;
  for (const json& finding : report["findings"]) {
    lines.push_back(finding["severity"].get<string>() + " " + finding["code"].get<string>() + " " +
                    base::base_name(finding["culprit"].get<string>()));
  }
  return lines;
}

Strings alarms_in(const json& report) {
  Strings lines = headlines(report);
  std::erase_if(lines, [](const string& line) { return line.starts_with("note "); });
  return lines;
}

Sandbox::Sandbox() : root("/tmp/tg-test-XXXXXX") {
  if (mkdtemp(root.data()) == nullptr) throw std::runtime_error("cannot make a directory in /tmp");
  site = path("venv/lib/site-packages");
  cwd = path("project");
  base::make_directories(cwd, 0755);
  env = {{"PATH", "/usr/bin:/bin"},
         {"HOME", path("home")},
         {"PYTHONPATH", site},
         {"PYTHONDONTWRITEBYTECODE", "1"},
         {"LANG", "C.UTF-8"}};
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  if (setting("TORCHGUARD_TEST_KEEP").empty()) std::filesystem::remove_all(root, ignored);
}

string Sandbox::file(const string& relative, const string& content) const {
  base::make_directories(dir(path(relative)), 0755);
  std::ofstream(path(relative), std::ios::binary) << content;
  return path(relative);
}

string Sandbox::link(const string& relative, const string& target) const {
  base::make_directories(dir(path(relative)), 0755);
  std::filesystem::remove(path(relative));
  std::filesystem::create_symlink(target, path(relative));
  return path(relative);
}

string Sandbox::compile(const string& relative, const string& source, const Strings& flags) {
  const string headers =
      "#define _GNU_SOURCE 1\n#include <dlfcn.h>\n#include <signal.h>\n#include <stdio.h>\n#include "
      "<stdlib.h>\n#include <unistd.h>\n";
  const string input = file(string("src/fixture") + (source.starts_with("//c++") ? ".cpp" : ".c"),
                            headers + "#line 1\n" + source);
  string output = file(relative, "");
  const Strings command = base::split(setting("TORCHGUARD_TEST_CC", "gcc"), " ") +
                          Strings{input, "-w", "-o", output, "-Wl,--no-as-needed"};
  const Run result = run(command + flags, {{"LD_LIBRARY_PATH", ""}, {"LD_PRELOAD", ""}, {"TMPDIR", root}});
  if (result.status != 0) throw std::runtime_error("cannot build " + relative + ": " + result.err);
  return output;
}

string Sandbox::library(const string& relative, const string& source, Strings flags) {
  flags.insert(flags.begin(), {"-shared", "-fPIC", "-Wl,-soname," + base::base_name(relative)});
  return compile(relative, source, flags);
}

string Sandbox::program(const string& relative, const string& source, Strings flags) {
  return compile(
      relative, source,
      std::move(flags) + Strings{"-ldl", "-pthread"} + base::split(setting("TORCHGUARD_TEST_LDFLAGS"), " "));
}

string Sandbox::tls_library(const string& relative, int size, Strings flags) {
  flags.insert(flags.begin(), "-ftls-model=initial-exec");
  return library(
      relative,
      "static __thread char block[" + std::to_string(size) + "]; int run(void) { return ++block[0]; }",
      flags);
}

string Sandbox::version_script(const string& text) {
  return "-Wl,--version-script=" + file("src/" + std::to_string(++count_) + ".map", text);
}

string Sandbox::torch(string (*search_path)(const string&)) {
  string package = site + "/torch";
  const string c10 = library(package + "/lib/libc10.so", defines_c10(1));
  const string cpu = library(package + "/lib/libtorch_cpu.so", uses_c10(), {c10, search_path("$ORIGIN")});
  library(package + "/_C.so", "", {cpu, search_path("$ORIGIN/lib")});
  file(package + "/version.py", "__version__ = '1.5.0'\n");
  file(package + "/__init__.py",
       "import ctypes\nfrom .version import __version__\nrun = ctypes.CDLL(__path__[0] + '/_C.so').run\n");
  return package;
}

string Sandbox::stale_c10(const string& source) {
  string stale = library("usr/lib64/aicpu_kernels/libc10.so", source);
  env["LD_LIBRARY_PATH"] = dir(stale);
  return stale;
}

Strings Sandbox::host(const Strings& steps) {
  if (!base::exists(path("bin/host")))
    program("bin/host", base::read_file(source_file("tests/support/host.c")).value_or(""));
  return Strings{path("bin/host")} + steps;
}

Run Sandbox::run(const Strings& argv, const base::Environment& more) {
  Run result{argv, more};
  result.environment.insert(env.begin(), env.end());
  std::erase_if(result.environment, [](const auto& entry) { return entry.second.empty(); });
  const pid_t child = fork();
  if (child == 0) execute(argv, result.environment, cwd, path("last"));
  int status = 0;
  waitpid(child, &status, 0);
  result.status = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
  result.out = base::read_file(path("last.out"), 1 << 28).value_or("");
  result.err = base::read_file(path("last.err")).value_or("");
  result.logs = base::value_of(result.environment, "TORCHGUARD_LOG_DIR");
  return result;
}

Run Sandbox::run_guarded(const Strings& argv, base::Environment more) {
  more.emplace("TORCHGUARD_LOG_DIR", path("logs/" + std::to_string(++count_)));
  const string others = base::value_of(more, "LD_PRELOAD");
  if (!base::contains(others, "libtorchguard"))
    more["LD_PRELOAD"] = shim() + (others.empty() ? "" : ":" + others);
  return run(argv, more);
}

Run Sandbox::launch(const Strings& argv, base::Environment more) {
  more.emplace("TORCHGUARD_LOG_DIR", path("logs/" + std::to_string(++count_)));
  if (!is_emulated()) return tool(Strings{"run", "--"} + argv, more);
  // The kernel may not know the emulator, and then no program can start another.
  more.insert(env.begin(), env.end());
  tool::EnvironmentEdit edit(more);
  edit.put_first("LD_PRELOAD", {shim()});
  tool::ask_for_a_log(edit);
  const tool::StartRedirect redirect(argv[0], edit);
  return run(argv, edit.result());
}

Run Sandbox::tool(const Strings& arguments, const base::Environment& more) {
  return run(Strings{prefix() + "/bin/torchguard"} + arguments, more);
}

json Sandbox::query(Strings arguments, const Run& run) {
  const Run result =
      tool(std::move(arguments) + Strings{"--format", "json", run.logs}, {{"LD_LIBRARY_PATH", ""}});
  if (result.out.empty()) throw std::runtime_error("the tool printed no JSON: " + result.err);
  return json::parse(result.out);
}

Run Sandbox::unchanged(const Strings& argv, const base::Environment& more) {
  const Run before = run(argv, more);
  Run after = run_guarded(argv, more);
  EXPECT_EQ(after.status, before.status);
  EXPECT_EQ(after.out, before.out);
  EXPECT_EQ(after.err, before.err);
  EXPECT_THAT(after.records("open"), Not(IsEmpty()));
  return after;
}

json Sandbox::finding(const Run& run, const string& code, const string& culprit) {
  const json findings = query({"explain"}, run)["findings"];
  for (const json& found : findings) {
    if (found["code"] == code && found["culprit"] == culprit) return found;
  }
  ADD_FAILURE() << "no " << code << " about " << culprit << " in " << findings.dump(1) << "\n" << run.err;
  return {{"fixes", json::array()}, {"severity", ""}, {"summary", ""}};
}

Strings Sandbox::alarms(const Run& run) {
  Strings summaries;
  const json findings = query({"explain"}, run)["findings"];
  for (const json& found : findings) {
    if (found["severity"] != "note") summaries.push_back(found["summary"]);
  }
  return summaries;
}

void Sandbox::expect_fix(const Run& run, const json& finding, size_t skipped) {
  for (const json& fix : finding["fixes"]) {
    if (fix["env"].empty() || skipped-- > 0) continue;
    base::Environment before = run.environment;
    before["TORCHGUARD_MODE"] = "off";
    base::Environment after = before;
    for (const auto& [name, value] : fix["env"].items())
      after[name] = value.is_null() ? "" : value.get<string>();
    EXPECT_THAT(this->run(run.argv, after), Succeeds()) << fix["text"];
    if (!setting("TORCHGUARD_TEST_CC").empty()) return;  // the shell would be for another loader
    EXPECT_THAT(
        this->run(Strings{"/bin/bash", "-c", fix["text"].get<string>() + "\nexec \"$@\"", "sh"} + run.argv,
                  before),
        Succeeds())
        << fix["text"];
    return;
  }
  ADD_FAILURE() << "no fix that sets variables: " << finding.dump(1);
}

std::set<Binding> Sandbox::loader_bindings(const string& output, const string& program) {
  string text;
  for (const string& file : base::expand_glob(output + ".*")) {
    string content = base::read_file(file, 1 << 30).value_or("");
    if (content.size() > text.size()) text = std::move(content);
  }
  std::map<string, string> real;
  const auto resolved = [&](const string& path) {
    return real.contains(path) ? real[path] : real[path] = base::real_path(path.empty() ? program : path);
  };
  std::set<Binding> bindings;
  for (size_t at = 0; (at = text.find("binding file ", at)) != string::npos;) {
    const auto until = [&](std::string_view start, std::string_view end) {
      at = text.find(start, at) + start.size();
      return text.substr(at, text.find(end, at) - at);
    };
    const string from = until("binding file ", " [");
    const string to = until("] to ", " [");
    const string symbol = until("symbol `", "'");
    if (!base::contains(base::base_name(from) + base::base_name(to), "torchguard"))
      bindings.emplace(resolved(from), symbol, resolved(to));
  }
  return bindings;
}

std::set<Binding> Sandbox::logged_bindings(const Run& run) {
  std::set<Binding> bindings;
  for (const string& line : base::split(tool({"symbols", "--format", "tsv", run.logs}).out, "\n")) {
    const Strings row = base::split(line, "\t");
    if (row.size() == 3 && !base::contains(base::base_name(row[0]) + base::base_name(row[2]), "torchguard"))
      bindings.emplace(row[0], row[1], row[2]);
  }
  return bindings;
}

}  // namespace torchguard::test
