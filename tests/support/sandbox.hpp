// A scratch directory in which a scenario builds real libraries and runs real programs.
//
// scripts/matrix points the same scenarios at other loaders, through these variables:
//   TORCHGUARD_TEST_PREFIX    holds lib/libtorchguard.so and bin/torchguard
//   TORCHGUARD_TEST_CC        the compiler, with its flags
//   TORCHGUARD_TEST_LDFLAGS   more flags for programs
//   TORCHGUARD_TEST_EMULATOR  qemu, with its flags
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"

namespace torchguard::test {

using base::Strings;
using nlohmann::json;
using std::string;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

inline constexpr const char* kPython = "/usr/bin/python3";  // with Debian's python3-torch
// A sanitized tool is not, so the variables that break a test's program would act on the tool too.
inline constexpr bool kToolIsStatic = TORCHGUARD_STATIC_TOOL != 0;

string prefix();
string shim();
string source_file(const string& relative);
bool is_emulated();
// How many seeds a property test tries.
int graph_count();

// "/usr/lib/TRIPLET/NAME".
string system_library(const string& name);

inline string runpath(const string& list) { return "-Wl,--enable-new-dtags,-rpath," + list; }
inline string rpath(const string& list) { return "-Wl,--disable-new-dtags,-rpath," + list; }
inline string dir(const string& path) { return base::directory_name(path); }

// C sources.
inline string defines_f(int answer) { return "int f(void) { return " + std::to_string(answer) + "; }\n"; }
inline constexpr const char* kUsesF = "int f(void); int run(void) { return f(); }\n";
string defines_c10(int answer);
string uses_c10();

struct Run {
  Strings argv;
  base::Environment environment;
  int status = 0;  // minus the signal, if one ended it
  string out;
  string err;
  string logs;

  // The records of its log, or of all its logs; only those of `type` if given.
  std::vector<json> records(const string& type = "") const;
  json object_named(const string& name) const;
};

void PrintTo(const Run& run, std::ostream* out);

// Status 0, and exactly this on standard output.
testing::Matcher<const Run&> Prints(const string& out);
testing::Matcher<const Run&> Succeeds();
testing::Matcher<const Run&> FailsWith(const string& text);
testing::Matcher<const Run&> Says(const string& text);
testing::Matcher<const Run&> Shows(const string& text);
testing::Matcher<const Run&> IsSilent();

// "SEVERITY CODE FILE" for each finding of a report, with the file name of its culprit.
Strings headlines(const json& report);
Strings alarms_in(const json& report);

using Binding = std::tuple<string, string, string>;

class Sandbox {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  string root;
  string site;
  string cwd;
  base::Environment env;

  string path(const string& relative) const { return base::join_path(root, relative); }
  string file(const string& relative, const string& content) const;
  string link(const string& relative, const string& target) const;
  string policy(const string& body) const { return file(cwd + "/torchguard.toml", "version = 1\n" + body); }

  // The source is C, or C++ if it starts with "//c++". The SONAME is the file's name.
  string library(const string& relative, const string& source, Strings flags = {});
  string program(const string& relative, const string& source, Strings flags = {});
  string tls_library(const string& relative, int size, Strings flags = {});
  string version_script(const string& text);

  // Laid out like a source build: _C.so -> libtorch_cpu.so -> libc10.so. Returns the package.
  string torch(string (*search_path)(const string&) = runpath);
  // Puts a libc10.so that lacks torch's symbol on LD_LIBRARY_PATH.
  string stale_c10(const string& source = "int unrelated;");

  // The command line for these steps of support/host.c.
  Strings host(const Strings& steps);
  Strings calls(const string& library) { return host({"open", library, "call", "run"}); }
  Strings import_torch() { return calls(site + "/torch/_C.so"); }

  Run run(const Strings& argv, const base::Environment& more = {});
  Run run_guarded(const Strings& argv, base::Environment more = {});
  // Through `torchguard run`, or under an emulator with the variables that it would give.
  Run launch(const Strings& argv, base::Environment more = {});
  Run tool(const Strings& arguments, const base::Environment& more = {});
  json query(Strings arguments, const Run& run);

  // Expects the same status and output with and without the guard.
  Run unchanged(const Strings& argv, const base::Environment& more = {});

  // The finding of `explain`; a failure is recorded if there is none.
  json finding(const Run& run, const string& code, const string& culprit);
  Strings alarms(const Run& run);

  // Runs the program again, unguarded, after the first fix that sets variables: once with the new
  // values, and once by giving the printed line to a shell.
  void expect_fix(const Run& run, const json& finding, size_t skipped = 0);

  // As LD_DEBUG=bindings reported them into files that start with `output`, and as the log has them.
  static std::set<Binding> loader_bindings(const string& output, const string& program);
  std::set<Binding> logged_bindings(const Run& run);

 private:
  string compile(const string& relative, const string& source, const Strings& flags);

  int count_ = 0;
};

}  // namespace torchguard::test
