#include "policy/parse.hpp"

#include "policy/presets.hpp"
#include "policy/variables.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::test {
namespace {

string parse_error(const string& text, const string& profile = "") {
  try {
    policy::parse_policy(text, "p.toml", profile);
  } catch (const policy::InvalidPolicy& error) {
    return error.what();
  }
  return "";
}

string repeated(const string& text, int times) { return base::join(Strings(times, text), ""); }

}  // namespace

TEST(Parse, AFileSavedOnWindowsReadsAsACleanOne) {
  const policy::Policy policy = policy::parse_policy(
      "\xef\xbb\xbfversion = 1\r\n# 说明 [[[[[[[[[[ .........\r\n[[rule]]\r\nlibrary = \"libomp.so\"\r\nfrom "
      "= '/opt/昇腾 工具/'\r\n",
      "p.toml");
  ASSERT_EQ(policy.rules.size(), 1);
  EXPECT_EQ(policy.rules[0].place, "p.toml:3");
  EXPECT_EQ(policy::expand_path(policy.rules[0].from[0], {}).pattern, "/opt/昇腾 工具");
}

TEST(Parse, EachSlipNamesItsPlaceAndCause) {
  const string rule = "version = 1\n[[rule]]\nlibrary = \"libx.so\"\n";
  for (const auto& [text, expected] : std::vector<std::pair<string, string>>{
           {"", "p.toml:1:1: `version` is missing"},
           {"verison = 1", "p.toml:1:1: unknown key `verison`; did you mean `version`?"},
           {"version = 2\nnew_key = 1",
            "p.toml:1:11: this policy is version 2, and this torchguard reads up to version 1: upgrade "
            "torchguard"},
           {"version = \"1\"", "without quotes"},
           {"version = 1\npresets = [\"torch\", \"acsend\"]",
            "p.toml:2:21: unknown preset `acsend`; did you mean `ascend`?"},
           {"version = 1\nmode = \"off\"", "cannot turn the guard off"},
           {"version = 1\n[[规则]]", "p.toml:2:3: not valid TOML"},
           {"version = 1\npresets = [\"torch\"、é]", "p.toml:2:19: not valid TOML"},
           {"version = 1\nmode = warn", "text needs quotes"},
           {"version = 1\nmode = “warn”", "curly quotes"},
           {"version = 1\npresets = [\"torch\"，\"ascend\"]", "full-width punctuation"},
           {"version = 1\n[rule]\nlibrary = \"a.so\"", "two brackets"},
           {"version = 1\n[profile.ci]\nmdoe = \"warn\"",
            "p.toml:3:1: unknown key `mdoe`; did you mean `mode`?"},
           {string("\xff\xfev\0e\0", 6), "UTF-16"},
           {"version = 1\n# \xcb\xb5\xc3\xf7", "p.toml:2:4: this is not UTF-8"},
           {rule, "p.toml:2:1: this rule does nothing"},
           {rule + "mode = \"warn\"", "move it above"},
           {rule + "required = \"yes\"", "true or false"},
           {rule + "from = \"${TOCRH}/lib\"", "did you mean ${TORCH}?"},
           {rule + "from = \"$HOME/lib\"", "needs braces"},
           {rule + "from = \"/a:/b\"", "one path per entry"},
           {rule + "from = \"/a \"", "ends with a space"},
           {rule + "from = 'C:\\lib'", "backslash"},
           {rule + "from = []", "`from` is empty"},
           {"version = 1\n[[rule]]\nlibrary = \"libc10\"", "did you mean `libc10.so*`?"},
           {"version = 1\n[[rule]]\nlibrary = \"/lib/a.so\"", "takes a file name"}}) {
    EXPECT_THAT(parse_error(text), HasSubstr(expected)) << text;
  }
  EXPECT_THAT(parse_error("version = 1\n[profile.cluster]", "clutser"), HasSubstr("did you mean `cluster`?"));
}

TEST(Parse, LimitsAreRefusedByName) {
  EXPECT_THAT(parse_error("version = 1\n" + string(policy::kLargestPolicy, '#')), HasSubstr("256 KB"));
  EXPECT_THAT(parse_error("version = 1\na = " + string(100'000, '[')), HasSubstr("8 levels"));
  EXPECT_THAT(parse_error("version = 1\n" + repeated("a.", 50'000) + "a = 1"), HasSubstr("8 levels"));
  const string rule = "[[rule]]\nlibrary = \"a.so\"\nrequired = true\n";
  EXPECT_EQ(parse_error("version = 1\n" + repeated(rule, 1000)), "");
  EXPECT_THAT(parse_error("version = 1\n" + repeated(rule, 1001)), HasSubstr("1000 rules"));
}

TEST(Variables, ExpandAndKeepWildcardsInValuesLiteral) {
  const base::Environment environment = {{"HOME", "/home/u"}, {"ODD", "/a[1]*"}, {"EMPTY", ""}};
  const policy::Variables variables{"/site/torch", "/env", "/repo", "aarch64", &environment};
  for (const auto& [path, pattern] : {std::pair{"${TORCH}/lib", "/site/torch/lib"},
                                      {"${SITE}/n*/lib/", "/site/n*/lib"},
                                      {"${PREFIX}/${ARCH}", "/env/aarch64"},
                                      {"~/x", "/home/u/x"},
                                      {"third_party", "/repo/third_party"},
                                      {"${POLICY_DIR}/..", "/repo/.."},
                                      {"${env:ODD}", R"(/a\[1]\*)"},
                                      {"${env:EMPTY:-${PREFIX}/opt}/lib", "/env/opt/lib"}}) {
    EXPECT_EQ(policy::expand_path(path, variables).pattern, pattern);
  }
  EXPECT_EQ(policy::expand_path("${env:EMPTY}/lib", variables).unset, "EMPTY");
  EXPECT_TRUE(policy::expand_path("${SITE}", {}).needs_torch);
}

TEST(Presets, AllParseAndNoneNamesADriverOrARuntime) {
  policy::Policy all;
  all.presets = policy::preset_names();
  policy::add_presets(all);
  EXPECT_THAT(all.presets, ElementsAre("torch", "cuda-wheels", "ascend", "kunpeng", "jetson"));
  const policy::Rule wide{.library = {"*"}, .preset = "wide"};
  EXPECT_TRUE(wide.matches("libc10.so"));
  for (const char* name :
       {"libcuda.so.1", "libnvidia-ml.so.1", "libnvrm_gpu.so", "libascend_hal.so", "libhsa-runtime64.so.1",
        "libc.so.6", "libpython3.11.so.1.0", "libGL.so.1", "libmpi.so.40", "libibverbs.so.1"}) {
    EXPECT_FALSE(wide.matches(name)) << name;
  }
  for (const policy::Rule& rule : all.rules)
    EXPECT_FALSE(rule.matches("libstdc++.so.6") || rule.matches("libgomp.so.1")) << rule.place;
}

}  // namespace torchguard::test
