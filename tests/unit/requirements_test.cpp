// PEP 440 and 508, against Python's `packaging`.
#include "installs/requirements.hpp"

#include "installs/versions.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

json packaging_says(const string& lines) {
  const Run run = Sandbox().run({kPython, source_file("tests/support/packaging_oracle.py"), lines});
  EXPECT_THAT(run, Succeeds());
  return json::parse(run.out);
}

void expect_to_meet(const string& specifier, const json& verdicts) {
  for (const auto& [version, meets] : verdicts.items())
    EXPECT_EQ(installs::satisfies(version, specifier), meets.get<bool>()) << version << " " << specifier;
}

}  // namespace

TEST(Versions, AreOrderedAndMatchedAsPackagingDoes) {
  const json oracle = packaging_says("/dev/null");
  for (const json& text : oracle["invalid"])
    EXPECT_FALSE(installs::Version::parse(text.get<string>())) << text;
  for (const auto& [a, rank] : oracle["ranks"].items()) {
    for (const auto& [b, other] : oracle["ranks"].items()) {
      const auto first = installs::Version::parse(a);
      const auto second = installs::Version::parse(b);
      ASSERT_TRUE(first && second) << a << " " << b;
      EXPECT_EQ(installs::compare(*first, *second) < 0, rank < other) << a << " " << b;
    }
  }
  for (const auto& [specifier, verdicts] : oracle["specifiers"].items()) expect_to_meet(specifier, verdicts);
}

TEST(Requirements, OfRealWheelsAreReadAsPackagingDoes) {
  const json oracle = packaging_says(source_file("tests/unit/real_requirements.txt"));
  ASSERT_GT(oracle["requirements"].size(), 100);
  for (const json& expected : oracle["requirements"]) {
    SCOPED_TRACE(expected["line"]);
    const auto requirement = installs::Requirement::parse(expected["line"].get<string>());
    ASSERT_TRUE(requirement);
    EXPECT_EQ(requirement->name, expected["name"]);
    EXPECT_THAT(requirement->extras, testing::UnorderedElementsAreArray(expected["extras"].get<Strings>()));
    expect_to_meet(requirement->specifier, expected["meets"]);
    for (const json& row : expected["applies"])
      EXPECT_EQ(requirement->applies({row[1], row[2]}, row[0]), row[3]) << row;
  }
}

TEST(Requirements, WhatCannotBeReadAsksForNothing) {
  for (const char* line : {"", "==1", "torch >= two", "torch[a", "torch ?? 1"})
    EXPECT_FALSE(installs::Requirement::parse(line)) << line;
  for (const string& marker : Strings{"(", "os_name ==", "os_name == 'posix", "os_name == 'posix' and",
                                      "weather != 'fine'", string(100'000, '(')}) {
    EXPECT_FALSE((installs::Requirement{.name = "torch", .marker = marker}.applies({"3.11", "x86_64"})))
        << marker.substr(0, 40);
  }
}

}  // namespace torchguard::test
