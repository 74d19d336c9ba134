#include "tests/support/fake_venv.hpp"

namespace torchguard::test {

FakeVenv::FakeVenv() : python(link("env/bin/python", kPython)) {
  file("env/pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n");
  site = path("env/lib/" + base::base_name(base::real_path(kPython)) + "/site-packages");
  file(site + "/pip/__init__.py", "");
  env.erase("PYTHONPATH");
}

string FakeVenv::installed(const string& name, const string& version, const Strings& files,
                           const Strings& requirements) {
  string info = site + "/" + base::replace_all(name, "-", "_") + "-" + version + ".dist-info";
  string metadata = "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n";
  for (const string& requirement : requirements) metadata += "Requires-Dist: " + requirement + "\n";
  file(info + "/METADATA", metadata);
  file(info + "/INSTALLER", "pip\n");
  string record;
  for (const string& owned : files) {
    const char* digest =
        "sha256sum <\"$0\" | head -c64 | tr a-f A-F | basenc -d --base16 | basenc --base64url";
    record += owned.substr(site.size() + 1) +
              ",sha256=" + run({"sh", "-c", digest, owned}).out.substr(0, 43) + "," +
              std::to_string(base::read_file(owned).value_or("").size()) + "\r\n";
  }
  file(info + "/RECORD", record);
  return info;
}

string FakeVenv::torch_wheel(const string& version, const string& cuda, const Strings& requirements) {
  const string package = torch();
  file(package + "/version.py",
       "__version__ = '" + version + "'\ncuda = " + (cuda.empty() ? "None" : "'" + cuda + "'") + "\n");
  return installed("torch", version, base::expand_glob(package + "/lib/*.so"), requirements);
}

Strings FakeVenv::loads(const string& library) const {
  return {python, "-c",
          (base::exists(site + "/torch") ? "import torch, ctypes; ctypes.CDLL('"
                                         : "import ctypes; ctypes.CDLL('") +
              library + "')"};
}

json FakeVenv::explained(const Strings& program, const string& unguarded, const string& code,
                         const string& culprit) {
  EXPECT_THAT(run(program), FailsWith(unguarded));
  return finding(run_guarded(program), code, culprit);
}

string first_command(const json& finding) {
  Strings words = finding["fixes"].empty() ? Strings() : finding["fixes"][0]["command"].get<Strings>();
  if (!words.empty()) words.erase(words.begin());
  return base::join(words, " ");
}

}  // namespace torchguard::test
