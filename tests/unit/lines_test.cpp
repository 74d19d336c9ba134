#include "trace/lines.hpp"

#include <gtest/gtest.h>

namespace torchguard::trace {
namespace {

const Terminal kNarrowTerminal{.width = 40, .home = "/home/ann"};

TEST(Lines, APipeGetsEachWhole) {
  const std::string text = "/home/ann/" + std::string(100, 'x') + " and more";
  EXPECT_EQ(render({{"  a: ", text, Style::fix}}), "  a: " + text + "\n");
}

TEST(Lines, ATerminalGetsBreaksBetweenWordsUnderTheText) {
  EXPECT_EQ(render({{"  fix: ", "take the first of these two directories off the path"}}, kNarrowTerminal),
            "  fix: take the first of these two\n       directories off the path\n");
}

TEST(Lines, ACommandIsNeitherBrokenNorShortened) {
  const std::string command = "torchguard doctor --save --python /home/ann/env/bin/python app";
  EXPECT_EQ(render({{"", command, Style::verbatim}}, kNarrowTerminal), command + "\n");
  EXPECT_EQ(render({{"", "To keep that: " + command}}, kNarrowTerminal), "To keep that:\n" + command + "\n");
}

TEST(Lines, TheOnlySiteDirectoryIsWrittenOnce) {
  EXPECT_EQ(render({{"", "/home/ann/e/site-packages/a.so"},
                    {"", "/home/ann/e/site-packages/b.so"},
                    {"", "/home/anne/c"}},
                   kNarrowTerminal),
            "~/e/site-packages/a.so\n.../site-packages/b.so\n/home/anne/c\n");
}

TEST(Lines, TwoSiteDirectoriesStayApart) {
  const Lines lines = {{"", "/a/site-packages/x"}, {"", "/b/site-packages/x"}, {"", "/a/site-packages/y"}};
  EXPECT_EQ(render(lines, kNarrowTerminal), render(lines));
}

TEST(Lines, OnlyOurOwnColoursReachTheTerminal) {
  EXPECT_EQ(render({{"", "a\x1b[2Jb", Style::verdict}}, Terminal{.has_colour = true}),
            "\x1b[1ma\\x1b[2Jb\x1b[0m\n");
}

}  // namespace
}  // namespace torchguard::trace
