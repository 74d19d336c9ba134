// The rulebook and the judge, on a list of files that need not exist.
#include "policy/judge.hpp"
#include "policy/listed_files.hpp"
#include "policy/parse.hpp"
#include "policy/presets.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::test {

class FakePolicy : public testing::Test {
 protected:
  FakePolicy() {
    for (const string path :
         {"/site/torch/lib/libc10.so", "/stale/libc10.so", "/a/libx.so", "/b/libx.so", "/c/libx.so"})
      files.add(path, path);
  }

  void use(const string& rules) {
    rules_in_force = policy::parse_policy("version = 1\n" + rules, "/repo/torchguard.toml");
    rules_in_force.named = true;
    policy::add_presets(rules_in_force);
  }

  policy::Rulebook book() { return {rules_in_force, variables, files}; }

  // "fine", or the copy to take instead, for a library that `user` needs. `found` is "" if there is none.
  string ruling(const string& name, const string& found, const string& user = "/app/ext.so",
                bool through_origin = false) {
    const auto object = [](const string& path) { return loader::make_object(path, {}, {}, {}, "/"); };
    const loader::Directory directory{dir(found) + "/", through_origin};
    loader::Prediction load = {{user, object("/program"), object(user), true}};
    load.push_back({name, load[0].object, found.empty() ? nullptr : object(found), !found.empty()});
    if (!found.empty())
      load[1].search.winner = {found, {loader::Step::runpath, &directory, load[0].object.get()}, nullptr};
    const policy::Ruling result =
        policy::Judge(rules_in_force, variables, files, space, bundled).rule_on(load[1], load);
    return result.breach ? result.chosen : "fine";
  }

  policy::Policy rules_in_force;
  policy::ListedFiles files;
  base::Environment environment;
  policy::Variables variables{"/site/torch", "/env", "/repo", "x86_64", &environment};
  loader::Namespace space;
  std::set<base::FileId> bundled;
};

TEST_F(FakePolicy, ThePresetCoversOnlyWhatTorchHolds) {
  use("");
  EXPECT_EQ(ruling("libc10.so", "/stale/libc10.so"), "/site/torch/lib/libc10.so");
  EXPECT_EQ(ruling("libc10.so", "/site/torch/lib/libc10.so"), "fine");
  EXPECT_EQ(ruling("libtorchvision.so", "/stale/libtorchvision.so"), "fine");
}

TEST_F(FakePolicy, ABundleIsLeftToItsPackageButNotToTorch) {
  use("");
  EXPECT_EQ(ruling("libc10.so", "/stale/libc10.so", "/stale/ext.so", true), "fine");
  EXPECT_EQ(ruling("libc10.so", "/stale/libc10.so", "/site/torch/_C.so", true), "/site/torch/lib/libc10.so");
}

TEST_F(FakePolicy, TheFirstFromDecidesAndEveryNeverApplies) {
  use("rule = [{library = 'libx.so', from = ['/a', '/b']}, {library = 'libx.so', from = '/c'}, {library = "
      "'lib*', never = '/a'}]");
  EXPECT_EQ(ruling("libx.so", "/b/libx.so"), "fine");
  EXPECT_EQ(ruling("libx.so", "/c/libx.so"), "/b/libx.so");
  EXPECT_EQ(ruling("libx.so", "/a/libx.so"), "/b/libx.so");
}

TEST_F(FakePolicy, AMissingLibraryIsSuppliedOrLeftToFail) {
  use("rule = [{library = 'lib*', from = '/a', when = 'missing'}]");
  EXPECT_EQ(ruling("libx.so", ""), "/a/libx.so");
  EXPECT_EQ(ruling("liby.so", ""), "fine");
  EXPECT_EQ(ruling("libx.so", "/b/libx.so"), "fine");
}

TEST_F(FakePolicy, NeverCatchesAPathByItsNameAndByItsTarget) {
  use("rule = [{library = 'libx.so', never = '/vendor'}]");
  files.add("/vendor/links/libx.so", "/a/libx.so");
  files.add("/innocent/libx.so", "/vendor/real/libx.so");
  EXPECT_TRUE(book().forbids("libx.so", "/vendor/links/libx.so"));
  EXPECT_TRUE(book().forbids("libx.so", "/innocent/libx.so"));
  EXPECT_FALSE(book().forbids("libx.so", "/a/libx.so"));
  EXPECT_FALSE(book().forbids("libx.so", "/vendor2/libx.so"));
}

TEST_F(FakePolicy, FromHoldsTheFileThatALinkThereLeadsTo) {
  use("rule = [{library = 'libx.so', from = '/links'}]");
  files.add("/links/libx.so.1", "/a/libx.so");
  EXPECT_TRUE(book().holds(rules_in_force.rules[0], "libx.so", {"/a/libx.so", files.id("/a/libx.so")}));
  EXPECT_FALSE(book().holds(rules_in_force.rules[0], "libx.so", {"/b/libx.so", files.id("/b/libx.so")}));
}

TEST_F(FakePolicy, ARuleIsUnusableWithoutItsVariableAndIdleWithoutTorch) {
  use("rule = [{library = 'libx.so', from = '${env:UNSET}'}, {library = 'liby.so', from = '${TORCH}'}]");
  EXPECT_TRUE(book().unusable_rule("libx.so"));
  EXPECT_NE(book().source_rule("liby.so", nullptr), nullptr);
  variables.torch.clear();
  EXPECT_EQ(book().source_rule("liby.so", nullptr), nullptr);
}

TEST_F(FakePolicy, NoPresetMovesADriverHoweverWideItsPattern) {
  use("rule = [{library = 'lib*', from = '/a'}]");
  files.add("/a/libcuda.so.1", "/a/libcuda.so.1");
  EXPECT_EQ(ruling("libcuda.so.1", "/usr/lib/libcuda.so.1"), "/a/libcuda.so.1");
  rules_in_force.rules[0].preset = "wide";
  EXPECT_EQ(ruling("libcuda.so.1", "/usr/lib/libcuda.so.1"), "fine");
  EXPECT_EQ(ruling("libx.so", "/b/libx.so"), "/a/libx.so");
}

}  // namespace torchguard::test
