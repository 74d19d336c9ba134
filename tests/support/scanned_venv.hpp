// A virtual environment with importable packages, and what `torchguard scan` says of it.
#pragma once

#include "tests/support/fake_venv.hpp"

namespace torchguard::test {

inline constexpr const char* kRuns = "int run(void) { return 1; }\n";

class ScannedVenv : public FakeVenv {
 public:
  // An extension module at `relative` below the site. `source` is C.
  string module(const string& relative, const string& source, Strings flags = {});
  // A package whose __init__.py runs `before` and then imports its module _C, which this returns.
  string package(const string& name, const string& source, Strings flags = {}, const string& before = "");
  // A library with f() that is there to link against, but on no search path.
  string absent(const string& name) { return library("nowhere/" + name, defines_f(1)); }

  Run imports(const string& names, const base::Environment& more = {});
  Run scan(Strings arguments = {}, const base::Environment& more = {});
  json report(Strings arguments = {}, const base::Environment& more = {});
};

}  // namespace torchguard::test
