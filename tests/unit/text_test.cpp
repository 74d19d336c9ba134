#include "tests/support/sandbox.hpp"
#include "tool/common/demangle.hpp"
#include "tool/world/likely_directories.hpp"

namespace torchguard::test {

TEST(Text, QuotedWordsSurviveAShellAndCannotSteerATerminal) {
  Sandbox box;
  for (const string word :
       {"", "plain/path.so", "a b'c\"$(d)`e`\\", "昇腾", "\x1b[31m\n\xff'\\", "\xe2\x80\xae"}) {
    const string quoted = base::shell_quote(word);
    EXPECT_EQ(base::printable(quoted), quoted);
    EXPECT_EQ(box.run({"bash", "-c", "printf %s " + quoted}).out, word);
  }
}

TEST(Paths, RealPathAndGlobFollowTheFileSystem) {
  const Sandbox box;
  const string file = box.file("a/b [1]/lib.so", "");
  box.link("c/up", "../a/b [1]");
  box.link("loop", "loop");
  EXPECT_EQ(base::real_path(box.path("c/up/../b [1]/./lib.so")), file);
  EXPECT_EQ(base::real_path(box.path("loop")), box.path("loop"));
  EXPECT_THAT(base::expand_glob(box.path("a/*/lib.s?")), ElementsAre(file));
  EXPECT_THAT(base::expand_glob(base::escape_glob(file)), ElementsAre(file));
  EXPECT_FALSE(base::is_within("/usr/lib64", "/usr/lib"));
  EXPECT_EQ(base::library_stem("/x/libgomp-a34b3233.so.1"), "libgomp");
  EXPECT_EQ(base::library_stem("libcudart.e8e8b82a.so.12"), "libcudart");
}

TEST(Names, LongSignaturesAreShownFromWhereTheyDiffer) {
  const std::string start = "_ZN2at4wrapE250" + std::string(250, 'x');
  EXPECT_EQ(tool::short_name_beside(start + "ib", start + "lb"), "at::wrap(..., int, bool)");
  EXPECT_EQ(tool::short_name_beside("_ZN2at4wrapEbi", "_ZN2at4wrapEbl"), "at::wrap(bool, int)");
}

TEST(Names, OverloadsShareAFunctionName) {
  using tool::demangle;
  using tool::function_name;
  EXPECT_EQ(demangle("_ZN3c104failERKSs"),
            demangle("_ZN3c104failERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"));
  EXPECT_EQ(function_name(demangle("_ZNK2at10TensorBase8data_ptrIfEEPT_v")), "at::TensorBase::data_ptr");
  EXPECT_EQ(function_name(demangle("_ZN3c10lsERSoNS_10DeviceTypeE")), "c10::operator<<");
  EXPECT_EQ(function_name(demangle("_ZTVN3c105ErrorE")), "vtable for c10::Error");
  EXPECT_EQ(tool::overload_marker("_ZN3c105ErrorC2ESsSs"), "5Error");
  EXPECT_EQ(tool::outer_namespace("_ZNK2at10TensorBase4nameEv"), "at");
  EXPECT_EQ(demangle("_Znot_mangled"), "_Znot_mangled");
}

TEST(Places, LdSoConfIsReadWithItsIncludes) {
  const Sandbox box;
  box.file("etc/conf.d/a.conf", "/opt/a # comment\ninclude ../main.conf.absent\n");
  EXPECT_THAT(tool::configured_directories(box.file("etc/main.conf", "include conf.d/*.conf\n/opt/b\n")),
              ElementsAre("/opt/a", "/opt/b"));
}

}  // namespace torchguard::test
