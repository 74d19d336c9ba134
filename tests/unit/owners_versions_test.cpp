// Versions, markers and tags where their owners' rules are easy to misread.
#include "installs/conda_versions.hpp"
#include "installs/requirements.hpp"
#include "installs/versions.hpp"
#include "installs/wheel_tags.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::installs {

TEST(CondaVersions, AreInCondasOrder) {
  const base::Strings ascending = {"0.4",        "0.4.1.rc",
                                   "0.4.1",      "0.5a1",
                                   "0.5c1",      "0.5",
                                   "1.1dev1",    "1.1_",
                                   "1.1a1",      "1.1.0dev1",
                                   "1.1.a1",     "1.1",
                                   "1.1.0post1", "1.1.1a",
                                   "1.1.1l",     "1.1.1w",
                                   "1.1.1",      "1.1.1+2",
                                   "9c",         "9e",
                                   "9",          "99999999999999999999999",
                                   "1!0.4"};
  for (size_t i = 0; i < ascending.size(); ++i) {
    for (size_t j = 0; j < ascending.size(); ++j)
      EXPECT_EQ(meets_conda_constraint(ascending[i], "<" + ascending[j]), i < j)
          << ascending[i] << " " << ascending[j];
  }
}

TEST(CondaVersions, MeetConstraintsAsCondaHasIt) {
  const std::vector<std::tuple<const char*, const char*, std::optional<bool>>> rows = {
      {"1.1.1w", ">=1.1.1l,<1.1.2a", true},
      {"1.1.1k", ">=1.1.1l,<1.1.2a", false},
      {"3.0.1", ">=1.1.1l,<1.1.2a", false},
      {"9e", ">=9c,<10a", true},
      {"9b", ">=9c,<10a", false},
      {"3.6.15", "3.6*", true},
      {"3.60", "3.6*", false},
      {"3.7.1", "3.6*", false},
      {"3.6.15", "=3.6", true},
      {"3.6.15", "3.6", false},
      {"3.6.0", "3.6", true},
      {"3.6.1", "!=3.6.*", false},
      {"3.6.1", ">=3.6.*", true},
      {"1.4.3", "1.*.3", true},
      {"1.4.9", "~=1.4.2", true},
      {"1.5", "~=1.4.2", false},
      {"2.7.1", "2.7.*|>=3.5", true},
      {"3.1", "2.7.*|>=3.5", false},
      {"4", "(2.7.*|>=3.5),<4", false},
      {"1", "*", true},
      {"1", ">=", std::nullopt},
      {"1", "(1", std::nullopt},
      {"1..2", "1", std::nullopt}};
  for (const auto& [version, constraint, expected] : rows)
    EXPECT_EQ(meets_conda_constraint(version, constraint), expected) << version << " " << constraint;
}

TEST(Versions, ABoundLeavesOutOnlyItsOwnPreAndPostReleases) {
  EXPECT_EQ(satisfies("1.0.post1", ">1.0"), false);
  EXPECT_EQ(satisfies("1.0.post1", ">1.0rc1"), true);
  EXPECT_EQ(satisfies("1.0rc1.post1", ">1.0rc1"), false);
  EXPECT_EQ(satisfies("1.0rc1", "<1.0"), false);
  EXPECT_EQ(satisfies("1.0rc1", "<1.0.post1"), true);
  EXPECT_EQ(satisfies("1.0.post1.dev0", "<1.0.post1"), false);
}

TEST(Versions, ClausesCanBeMetTogetherOrNot) {
  for (const char* specifier : {"", "<2", ">1,<1.0.1", ">=1.21,<2,!=1.21.*", "==1.*,>1.5", "==2.8.0+cpu"})
    EXPECT_TRUE(can_be_met(specifier)) << specifier;
  for (const char* specifier : {"<2,>=2", "==1,==2", "~=1.4,>=2", "==1.*,!=1.*"})
    EXPECT_FALSE(can_be_met(specifier)) << specifier;
}

TEST(Requirements, MayAskForAKernel) {
  const auto applies = [](const char* marker, const char* release) {
    return Requirement{.name = "x", .marker = marker}.applies({"3.10.12", "aarch64", release});
  };
  EXPECT_TRUE(applies("'tegra' in platform_release", "5.15.148-tegra"));
  EXPECT_FALSE(applies("'tegra' not in platform_release", "5.15.148-tegra"));
  EXPECT_TRUE(applies("'tegra' not in platform_release", "6.1.0-13-arm64"));
  EXPECT_FALSE(applies("'tegra' not in platform_release", ""));  // not known
  EXPECT_TRUE(applies("platform_release >= '5.9'", "5.15.0"));
  EXPECT_FALSE(applies("platform_release >= '20'", "5.15.148-tegra"));
}

TEST(WheelTags, AreThoseThatPipTakes) {
  const auto is_taken = [](const std::string& tags, bool is_free_threaded = false) {
    return objection_to_wheel("x-1.0-" + tags + ".whl", {"3.13", is_free_threaded, "aarch64", "2.28"})
        .empty();
  };
  for (const char* tags :
       {"py2.py3-none-any", "1-py38-none-any", "cp313-cp313-linux_aarch64", "cp39-abi3-manylinux2014_aarch64",
        "cp313-none-manylinux_2_34_aarch64.manylinux_2_28_aarch64"})
    EXPECT_TRUE(is_taken(tags)) << tags;
  for (const char* tags :
       {"py2-none-any", "cp312-cp312-linux_aarch64", "cp314-abi3-linux_aarch64", "cp313-cp313t-linux_aarch64",
        "py3-none-manylinux_2_31_aarch64", "py3-none-musllinux_1_2_aarch64", "py3-none-linux_x86_64",
        "pp310-pypy310_pp73-linux_aarch64", "any"})
    EXPECT_FALSE(is_taken(tags)) << tags;
  EXPECT_TRUE(is_taken("cp313-cp313t-linux_aarch64", true));
  EXPECT_FALSE(is_taken("cp39-abi3-linux_aarch64", true));
}

}  // namespace torchguard::installs
