#include "tests/support/scanned_venv.hpp"

namespace torchguard::test {

string ScannedVenv::module(const string& relative, const string& source, Strings flags) {
  // PyModuleDef, without Python's headers.
  const string init = R"(
      static struct { long references; void* base[4]; const char *name, *doc; long size; void* rest[5]; }
          definition = {1, {0}, "NAME", 0, -1};
      void* PyModule_Create2(void*, int);
      void* PyInit_NAME(void) { return PyModule_Create2(&definition, 3); })";
  const string name = base::split(base::base_name(relative), ".")[0];
  return library(site + "/" + relative, source + base::replace_all(init, "NAME", name), std::move(flags));
}

string ScannedVenv::package(const string& name, const string& source, Strings flags, const string& before) {
  file(site + "/" + name + "/__init__.py", before + "\nfrom . import _C\n");
  return module(name + "/_C.so", source, std::move(flags));
}

Run ScannedVenv::imports(const string& names, const base::Environment& more) {
  return run({python, "-B", "-c", "import " + names}, more);
}

Run ScannedVenv::scan(Strings arguments, const base::Environment& more) {
  arguments.insert(arguments.begin(), {"scan", "--python", python});
  return tool(arguments, more);
}

json ScannedVenv::report(Strings arguments, const base::Environment& more) {
  arguments.insert(arguments.begin(), {"--format", "json"});
  const Run done = scan(std::move(arguments), more);
  EXPECT_THAT(done.err, IsEmpty());
  json parsed = json::parse(done.out);
  EXPECT_EQ(done.status, parsed["passed"] ? 0 : 1);
  return parsed;
}

}  // namespace torchguard::test
