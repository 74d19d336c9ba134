// What an import reaches, from Python text alone.
#include "tool/world/reach.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

using tool::Certainty;

struct Sample {
  const char* name;
  const char* source;   // of pkg/__init__.py
  Certainty certainty;  // of pkg._C
};

class Importing : public testing::TestWithParam<Sample> {};

}  // namespace

TEST_P(Importing, ReachesTheModule) {
  const Sandbox box;
  box.file(box.site + "/pkg/__init__.py", GetParam().source);
  box.file(box.site + "/pkg/inner.py", "from pkg._C import run\n");
  tool::PythonFiles files;
  tool::Reach reach(files, {box.site}, {box.site + "/pkg"});
  reach.import(box.site + "/pkg");
  EXPECT_EQ(reach.of_module(box.site + "/pkg/_C"), GetParam().certainty);
}

TEST(PythonText, BlocksDeeperThanPythonAllowsAreNotRead) {
  string source;
  for (int i = 0; i < 100'000; ++i) source += "if a: ";
  EXPECT_EQ(tool::statements_of(source).size(), 101);
}

INSTANTIATE_TEST_SUITE_P(
    Reach, Importing,
    testing::Values(
        Sample{"Relative", "from . import (a,\n  _C as c)", Certainty::always},
        Sample{"Dotted", "import os, pkg._C", Certainty::always},
        Sample{"ThroughAnother", "from .inner import run", Certainty::always},
        Sample{"ByName", "importlib.import_module('pkg._C')", Certainty::always},
        Sample{"InACalledFunction", "def f():\n  from . import _C\nf()", Certainty::always},
        Sample{"InAnotherFunction", "def f():\n  from . import _C", Certainty::never},
        Sample{"InText", "'''\nfrom . import _C\n'''  # from . import _C", Certainty::never},
        Sample{"Swallowed", "try: from . import _C\nexcept ImportError: pass", Certainty::tried},
        Sample{"RaisedAgain", "try: from . import _C\nexcept ImportError: raise", Certainty::always},
        Sample{"RaisedAgainOnLinux",
               "try: from . import _C\nexcept OSError:\n  if os.name == 'nt': pass\n  else: raise",
               Certainty::always},
        Sample{"OnWindows", "if sys.platform == 'win32':\n  from . import _C", Certainty::never},
        Sample{"NotOnWindows", "if IS_WINDOWS: pass\nelse: from . import _C", Certainty::always},
        Sample{"ForTypeCheckers", "if TYPE_CHECKING:\n  from . import _C", Certainty::never},
        Sample{"UnderACondition", "if has_gpu():\n  from . import _C", Certainty::sometimes},
        Sample{"AfterNamesThatAreNone", "import pkg..a\nfrom . import ., _C", Certainty::always},
        Sample{"InBrokenText", "x = ('\nfrom . import _C", Certainty::never}),
    [](const auto& info) { return info.param.name; });

}  // namespace torchguard::test
