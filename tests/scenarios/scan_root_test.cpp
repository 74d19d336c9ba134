// `scan --root`, on an image that is made of this machine's loader and a few small files.
#include <filesystem>

#include "base/root.hpp"
#include "loader/elf_info.hpp"
#include "loader/linkage.hpp"
#include "tests/support/scanned_venv.hpp"

namespace torchguard::test {
namespace {

struct UnpackedImage : ScannedVenv {
  const string image = path("image");
  const string loader_path = loader::read_interpreter(loader::LibraryFile(kPython).image());

  UnpackedImage() {
    site = image + "/usr/lib/python3/dist-packages";
    program(image + "/usr/bin/python3.9", "void* PyModule_Create2(void) { return 0; } int main(void) {}",
            {"-rdynamic"});
    copy_in(system_library("libc.so.6"), system_library("libc.so.6"));
    copy_in(loader_path, "/loader/ld.so");
    link(image + loader_path, "/loader/ld.so");
  }

  void copy_in(const string& source, const string& target) const {
    file(image + target, base::read_file(source).value_or(""));
  }

  // No code runs, so only the marks need to be those of the other architecture.
  void change_architecture() const {
    const bool to_arm = loader::kHostMachine == EM_X86_64;
    const string x86_flags("\x03\x03\0\0", 4);
    const string arm_flags("\x03\x0a\0\0", 4);
    for (const auto& entry : std::filesystem::recursive_directory_iterator(image)) {
      if (entry.is_symlink() || !entry.is_regular_file()) continue;
      string bytes = base::read_file(entry.path()).value_or("");
      if (bytes.starts_with(ELFMAG)) {
        bytes[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(to_arm ? EM_AARCH64 : EM_X86_64);
      } else {
        bytes = base::replace_all(bytes, to_arm ? x86_flags : arm_flags, to_arm ? arm_flags : x86_flags);
      }
      file(entry.path(), bytes);
    }
  }

  json judged() { return json::parse(tool({"scan", "--format", "json", "--root", image}).out); }
};

TEST(ScanRoot, UsesTheRootsOwnLinksAndCacheForEitherArchitecture) {
  UnpackedImage box;
  box.package("cached", kUsesF, {box.library(box.image + "/opt/vendor/libcached.so.1", defines_f(1))});
  box.file(box.image + "/etc/ld.so.conf", "/opt/vendor\n");
  ASSERT_THAT(box.run({"/sbin/ldconfig", "-X", "-r", box.image}), Succeeds());
  box.package("linked", kUsesF,
              {box.library(box.image + "/store/liblinked.so", defines_f(1)), runpath("$ORIGIN")});
  box.link(box.site + "/linked/liblinked.so", "/store/liblinked.so");
  // This machine has that library, and the image does not.
  box.package("zipped", kRuns, {system_library("libz.so.1")});
  EXPECT_THAT(headlines(box.judged()), ElementsAre("error missing-library libz.so.1"));

  box.change_architecture();
  box.package("ours", kRuns);
  const json report = box.judged();
  EXPECT_THAT(headlines(report), ElementsAre("error bad-file _C.so", "error missing-library libz.so.1"));
  EXPECT_EQ(report["findings"][0]["culprit"], "/usr/lib/python3/dist-packages/ours/_C.so");
  EXPECT_NE(report["environments"][0]["arch"], loader::machine_name(loader::kHostMachine));
}

TEST(ScanRoot, ReadsNothingOutsideAndOffersNoCommandToRunHere) {
  UnpackedImage box;
  const string outside = box.library("outside/libsecret.so", defines_f(1));
  box.installed("leaky", "1.0",
                {box.package("leaky", kUsesF,
                             {outside, runpath("$ORIGIN/../../../../../../outside:" + dir(outside))})});
  box.link(box.site + "/leaky/libabsolute.so", outside);
  box.link(box.site + "/leaky/librelative.so", "../../../../../../outside/libsecret.so");
  box.file(box.site + "/leaky/_C.abi3.so", "");

  const string calls = box.path("calls");
  const test::Run done = box.run({"strace", "-o", calls, "-e", "trace=%file", prefix() + "/bin/torchguard",
                                  "scan", "--format", "json", "--root", box.image});
  const json report = json::parse(done.out);
  EXPECT_THAT(headlines(report), testing::UnorderedElementsAre(
                                     "error missing-library libsecret.so", "error bad-file _C.abi3.so",
                                     "error bad-file libabsolute.so", "error bad-file librelative.so"));
  for (const json& finding : report["findings"]) EXPECT_EQ(first_command(finding), "");
  const string log = base::read_file(calls).value_or("");
  for (const string& call : base::split(log.substr(log.find(box.image + "/usr")), "\n")) {
    const Strings quoted = base::split(call, "\"");
    if (quoted.size() > 2 && !quoted[1].empty()) {
      EXPECT_TRUE(base::is_within(base::normal_path(quoted[1]), box.image)) << call;
    }
  }
}

TEST(ScanRoot, JudgesEveryEnvironmentUnlessOneIsNamed) {
  UnpackedImage box;
  box.link(box.image + "/opt/venv/bin/python3", "/usr/bin/python3.9");
  box.file(box.image + "/opt/venv/pyvenv.cfg", "home = /usr/bin\n");
  box.site = box.image + "/opt/venv/lib/python3.9/site-packages";
  box.package("app", kUsesF, {box.absent("libgone.so")});

  EXPECT_EQ(box.judged()["environments"].size(), 2);
  EXPECT_THAT(headlines(box.judged()), ElementsAre("error missing-library libgone.so"));
  EXPECT_THAT(box.tool({"scan", "--root", box.image, "--python", "/usr/bin/python3.9"}), Succeeds());
}

TEST(ScanRoot, AnExecutableStackIsAnErrorFromGlibc241On) {
  UnpackedImage box;
  box.package("legacy", kRuns, {"-Wl,-z,execstack"});
  const auto with_glibc = [&](const string& minor) {
    string loader = base::read_file(box.loader_path).value_or("");
    const string lead = "release version 2.";
    box.file(box.image + "/loader/ld.so", loader.replace(loader.find(lead) + lead.size(), 2, minor));
    return headlines(box.judged());
  };
  EXPECT_THAT(with_glibc("40"), ElementsAre("note exec-stack _C.so"));
  EXPECT_THAT(with_glibc("41"), ElementsAre("error exec-stack _C.so"));
}

TEST(ScanRoot, PathsFailAsTheKernelWouldFailThem) {
  Sandbox box;
  box.file("image/dir/file", "text");
  box.link("image/loop", "loop");
  box.link("image/dir/top", "../../..");
  const base::Root root(box.path("image"));
  const auto error_of = [](const string& path) { return base::status(path) ? 0 : errno; };
  EXPECT_EQ(base::read_file("dir/top/../dir/file"), "text");
  EXPECT_EQ(error_of("/gone/../dir"), ENOENT);
  EXPECT_EQ(error_of("/dir/file/"), ENOTDIR);
  EXPECT_EQ(error_of("/loop"), ELOOP);
  EXPECT_EQ(base::link_target("/loop"), "loop");
}

}  // namespace
}  // namespace torchguard::test
