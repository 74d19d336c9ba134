#include "tool/common/environment_edit.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::test {

using tool::EnvironmentEdit;

TEST(EnvironmentEdit, MadeTwiceIsMadeOnce) {
  const auto edited = [](const base::Environment& before) {
    return EnvironmentEdit(before).put_first("LD_PRELOAD", {"/a", "/b"}).set_tunable("t", "2").result();
  };
  const base::Environment once = edited({{"LD_PRELOAD", "/c /b"}, {"GLIBC_TUNABLES", "t=1:u=1"}});
  EXPECT_EQ(once, (base::Environment{{"LD_PRELOAD", "/a:/b:/c"}, {"GLIBC_TUNABLES", "u=1:t=2"}}));
  EXPECT_EQ(edited(once), once);
}

TEST(EnvironmentEdit, ALineKeepsTheShellsValueWhereItCan) {
  const base::Environment before = {{"LD_LIBRARY_PATH", "/old:/b"}};
  EXPECT_EQ(EnvironmentEdit(before).put_first("LD_LIBRARY_PATH", {"/a b"}).shell_lines().at(0),
            R"(export LD_LIBRARY_PATH='/a b'${LD_LIBRARY_PATH:+":$LD_LIBRARY_PATH"})");
  EXPECT_EQ(EnvironmentEdit(before).put_first("LD_LIBRARY_PATH", {"/b"}).shell_lines().at(0),
            "export LD_LIBRARY_PATH=/b:/old");
  EXPECT_EQ(EnvironmentEdit(before)
                .take_out("LD_LIBRARY_PATH", [](const string&) { return true; })
                .shell_lines()
                .at(0),
            "unset LD_LIBRARY_PATH");
  EXPECT_THAT(EnvironmentEdit(before).put_first("LD_PRELOAD", {"/a b"}).changed(), IsEmpty());
}

}  // namespace torchguard::test
