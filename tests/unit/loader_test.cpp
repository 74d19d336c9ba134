#include <cstring>

#include "loader/cache.hpp"
#include "loader/error_text.hpp"
#include "loader/linkage.hpp"
#include "loader/object.hpp"
#include "loader/probe.hpp"
#include "tests/support/sandbox.hpp"

namespace torchguard::test {

TEST(Cache, AgreesWithLdconfigInEachFormat) {
  Sandbox box;
  const string plain = box.library("lib/libfoo.so.10", "");
  const string ninth = box.library("lib/libfoo.so.9", "");
  const string tuned = box.library("lib/glibc-hwcaps/level-2/libfoo.so.9", "");
  loader::Platform platform;
  for (const string format : {"old", "compat", "new"}) {
    ASSERT_THAT(box.run({"/sbin/ldconfig", "-X", "-i", "-c", format, "-C", box.path("cache"), "-f",
                         box.file("conf", dir(plain))}),
                Succeeds());
    const string cache = base::read_file(box.path("cache")).value_or("");
    EXPECT_EQ(loader::lookup_cache(cache, "libfoo.so.10", platform), plain) << format;
    EXPECT_EQ(loader::lookup_cache(cache, "libfoo.so.010", platform), plain) << format;
    EXPECT_EQ(loader::lookup_cache(cache, "libfoo.so.1", platform), "") << format;
    for (size_t size = 0; size < cache.size(); size += 997)
      EXPECT_EQ(loader::lookup_cache(cache.substr(0, size), "libabsent.so", platform), "");
  }
  const string cache = base::read_file(box.path("cache")).value_or("");
  EXPECT_EQ(loader::lookup_cache(cache, "libfoo.so.9", platform), ninth);
  platform.subdirectories = {"glibc-hwcaps/level-2/"};
  EXPECT_EQ(loader::lookup_cache(cache, "libfoo.so.9", platform), tuned);
  for (const string& line :
       base::split(box.run({"/sbin/ldconfig", "-p", "-C", box.path("cache")}).out, "\n")) {
    const Strings words = base::split(base::trim(line), " ");
    if (words.size() == 4 && base::contains(words[1], "64)")) {
      EXPECT_NE(loader::lookup_cache(cache, words[0], platform), "") << line;
    }
  }
}

TEST(Platform, AgreesWithWhatTheLoaderSearches) {
  Sandbox box;
  const string interpreter = loader::read_interpreter(loader::LibraryFile("/bin/true").image());
  const loader::Platform platform = loader::probe_platform(base::MappedFile(interpreter).bytes());
  const string trace =
      box.run({"/bin/true"}, {{"LD_DEBUG", "libs"}, {"LD_LIBRARY_PATH", "/$LIB/$PLATFORM"}}).err;
  const size_t start = trace.find("search path=") + 12;
  Strings searched;
  for (const string& path : base::split(trace.substr(start, trace.find('\t', start) - start), ":"))
    base::add_once(searched, path + "/");
  const string directory = "/" + platform.lib_token + "/" + platform.platform_token + "/";
  Strings modelled;
  for (const string& subdirectory : platform.subdirectories) modelled.push_back(directory + subdirectory);
  modelled.push_back(directory);
  EXPECT_EQ(modelled, searched);
  Strings defaults;
  for (const string& line : base::split(box.run({interpreter, "--help"}).out, "\n")) {
    if (line.ends_with("(system search path)"))
      defaults.push_back(base::split(base::trim(line), " ")[0] + "/");
  }
  EXPECT_EQ(platform.default_directories, defaults);
}

TEST(Tokens, ExpandOnlyAsWholeWords) {
  loader::Platform platform;
  platform.lib_token = "lib64";
  EXPECT_EQ(loader::expand_tokens("$ORIGIN/${LIB}x/$LIBRARY/$ORIGIN_/${ORIGIN/$", "/o", platform),
            "/o/lib64x/$LIBRARY/$ORIGIN_/${ORIGIN/$");
}

TEST(Elf, EveryTruncationIsReadWithinBoundsAndNotCalledUsable) {
  Sandbox box;
  const string bytes =
      base::read_file(box.library("libsample.so", defines_f(1), {"-lm", runpath("$ORIGIN")})).value_or("");
  const loader::Probe whole = loader::probe_file(box.path("libsample.so"));
  EXPECT_THAT(whole.elf.needed, testing::Contains("libm.so.6"));
  EXPECT_EQ(whole.elf.runpath, "$ORIGIN");
  for (size_t size = 0; size < whole.elf.file_extent; size += 7) {
    const string part = bytes.substr(0, size);
    loader::MemorySource source(part);
    EXPECT_NE(loader::probe_contents(source, size).verdict, loader::Verdict::usable) << size;
  }
}

TEST(Symbols, AreFoundThroughEitherHashTableAndByVersion) {
  Sandbox box;
  for (const string style : {"gnu", "sysv"}) {
    const loader::LibraryFile file(
        box.library("lib" + style + ".so", defines_f(1),
                    {"-Wl,--hash-style=" + style, box.version_script("V_1 {}; V_2 { global: f; };")}));
    EXPECT_TRUE(file.defines(loader::SymbolName("f")));
    EXPECT_TRUE(file.defines(loader::SymbolName("f", "V_2")));
    EXPECT_FALSE(file.defines(loader::SymbolName("f", "V_1")));
    EXPECT_FALSE(file.defines(loader::SymbolName("__cxa_finalize")));
  }
}

TEST(ErrorText, EachWordingIsRecognised) {
  using Kind = loader::ErrorKind;
  for (const auto& [text, kind] : std::vector<std::pair<string, Kind>>{
           {"cannot open shared object file: Permission denied", Kind::not_found},
           {"wrong ELF class: ELFCLASS32", Kind::wrong_class},
           {"ELF load command address/offset not page-aligned", Kind::bad_file},
           {"cannot map zero-fill pages", Kind::map_failed},
           {"cannot enable executable stack as shared object requires: Invalid argument", Kind::exec_stack},
           {"cannot allocate memory in static TLS block", Kind::static_tls},
           {"cannot load any more object with static TLS", Kind::dtv_limit},
           {"cannot allocate symbol search list", Kind::resources},
           {"unexpected reloc type 0x2a", Kind::unsupported},
           {"CPU ISA level is lower than required", Kind::unsupported},
           {"invalid mode for dlopen(): Invalid argument", Kind::bad_call}}) {
    const loader::LoadError error = loader::parse_load_error("/a: b/lib.so: " + text);
    EXPECT_EQ(error.kind, kind) << text;
    EXPECT_EQ(error.object, "/a: b/lib.so");
  }
  for (const char* text : {"undefined symbol: f, version V_1",
                           "symbol f, version V_1 not defined in file libx.so with link time reference",
                           "symbol f version V_1 not defined in file libx.so with link time reference"}) {
    const loader::LoadError error = loader::parse_load_error(string("lib.so: ") + text);
    EXPECT_EQ(error.symbol + "@" + error.version, "f@V_1") << text;
  }
  EXPECT_EQ(
      loader::parse_load_error("old.so: version `V_2' not found (required by /a (b)/new.so)").required_by,
      "/a (b)/new.so");
  EXPECT_EQ(loader::parse_load_error("lib.so: something new").kind, Kind::unknown);
}

}  // namespace torchguard::test
