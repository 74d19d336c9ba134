#include "tool/process/traceback.hpp"

#include "tests/support/sandbox.hpp"

namespace torchguard::tool {

TEST(Traceback, HasEachExceptionOfAChainWithTheLastFirst) {
  const std::vector<Traceback> chain = parse_tracebacks(R"(Traceback (most recent call last):
  File "/site/a, in b/x.py", line 3
    def f(:
          ^
SyntaxError: invalid syntax

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "<string>", line 1, in <module>
  File "/site/y.py", line 9, in load
    raise RuntimeError(text) from error
    ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
RuntimeError: failed: see

  File "above")");
  ASSERT_EQ(chain.size(), 2);
  EXPECT_EQ(chain[0].message, "failed: see\n  File \"above\"");
  ASSERT_EQ(chain[0].frames.size(), 2);
  EXPECT_EQ(chain[0].frames[1].function, "load");
  EXPECT_EQ(chain[0].frames[1].source, "raise RuntimeError(text) from error");
  EXPECT_EQ(chain[1].type, "SyntaxError");
  EXPECT_EQ(chain[1].frames.at(0).file, "/site/a, in b/x.py");
  EXPECT_EQ(chain[1].frames.at(0).function, "<module>");
  EXPECT_TRUE(parse_tracebacks("  File \"").empty());
}

TEST(Traceback, MentionsOnlyAWholeName) {
  EXPECT_TRUE(mentions("Numba needs NumPy 2.0 or less", "numpy"));
  EXPECT_TRUE(mentions("from 'typing_extensions'", "typing-extensions"));
  EXPECT_TRUE(mentions("failed to open libx.so.12.", "libx.so.12"));
  EXPECT_FALSE(mentions("failed to open libx.so.12.1", "libx.so.12"));
  EXPECT_FALSE(mentions("torchvision", "torch"));
  EXPECT_FALSE(mentions("any", ""));
}

}  // namespace torchguard::tool
