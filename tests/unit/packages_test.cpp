// Which package a file belongs to, by each kind of record.
#include "installs/packages.hpp"

#include "tests/support/fake_venv.hpp"

namespace torchguard::test {
namespace {

installs::Installed installed;  // each test has a directory of its own

string owner_label(const string& path) {
  const installs::Package* package = installed.owner_of(path);
  return package != nullptr ? package->label() : "none";
}

}  // namespace

TEST(Packages, OfTwoWheelsThatListAFileTheOwnerIsTheOneWhoseHashItHas) {
  FakeVenv box;
  const string nccl = box.site + "/nvidia/nccl/lib/libnccl.so.2";
  box.installed("nvidia-nccl-cu12", "2.21.5", {box.file(nccl, "twelve..")});
  box.installed("nvidia-nccl-cu13", "2.29.7", {box.file(nccl, "thirteen")});
  EXPECT_EQ(owner_label(nccl), "nvidia-nccl-cu13 2.29.7");
  ASSERT_NE(installed.broken_record(nccl), nullptr);
  EXPECT_EQ(installed.broken_record(nccl)->package->name, "nvidia-nccl-cu12");
}

TEST(Packages, AFileThatUvLinksFromItsCacheIsItsWheels) {
  FakeVenv box;
  const string library = box.link(box.site + "/pkg/libx.so", box.file("cache/archive/pkg/libx.so", "x"));
  box.file(box.installed("Some.Pkg", "1.0", {library}) + "/INSTALLER", "uv");
  EXPECT_EQ(owner_label(library), "some-pkg 1.0");
  EXPECT_EQ(installed.owner_of(library)->manager, installs::Manager::uv);
  EXPECT_EQ(installed.broken_record(library), nullptr);
}

TEST(Packages, CondaKnowsItsFilesUntilPipReplacesThem) {
  FakeVenv box;
  const string mkl = box.file("env/lib/libmkl_rt.so.2", "");
  const string c10 = box.file(box.site + "/torch/lib/libc10.so", "");
  box.file(
      "env/conda-meta/mkl-2024.2.2-ha957f24_16.json",
      json{{"channel", "https://conda.anaconda.org/conda-forge/linux-64"}, {"files", {"lib/libmkl_rt.so.2"}}}
          .dump(2));
  box.file("env/conda-meta/pytorch-2.0.0-cpu_0.json",
           json{{"files", {c10.substr(box.path("env/").size())}}}.dump());
  box.installed("torch", "2.8.0", {c10});
  EXPECT_EQ(owner_label(mkl), "mkl 2024.2.2");
  EXPECT_EQ(installed.owner_of(mkl)->url, "https://conda.anaconda.org/conda-forge");
  EXPECT_EQ(owner_label(c10), "torch 2.8.0");
}

TEST(Packages, DpkgKnowsItsFilesUnderEitherNameOfLib) {
  const string file = system_library("libjemalloc.so.2");
  const string version = Sandbox().run({"dpkg-query", "-Wf", "${Version}", "libjemalloc2"}).out;
  EXPECT_EQ(owner_label(file), "libjemalloc2 " + version);
  EXPECT_EQ(owner_label(file.substr(4)), "libjemalloc2 " + version);
  EXPECT_THAT(owner_label(system_library("libc.so.6")), testing::StartsWith("libc6 2."));
}

TEST(Packages, RequirementsAreFollowedThroughExtras) {
  FakeVenv box;
  box.installed("torch", "2.12.0", {},
                {"cuda-toolkit[cudart,cufft]==13.0.2; platform_system == 'Linux'", "numpy<2",
                 "pywin32; os_name == 'nt'", "optree; extra == 'optree'"});
  box.installed("cuda-toolkit", "13.0.2", {},
                {"nvidia-cuda-runtime==13.0.96.*; extra == 'cudart'",
                 "nvidia-cufft==12.0.*; extra == 'cufft'", "nvidia-npp; extra == 'npp'"});
  box.installed("nvidia-cuda-runtime", "13.0.96");
  box.installed("numpy", "2.1.0");
  Strings unmet;
  for (const installs::Need& each :
       installs::unmet_requirements(*installs::find_package("torch", {&installed.site(box.site)}),
                                    {&installed.site(box.site)}, {"3.11", "x86_64"}))
    unmet.push_back(each.requirement.text());
  EXPECT_THAT(unmet, ElementsAre("numpy<2", "nvidia-cufft==12.0.*"));
}

TEST(Packages, TheExtrasOfAnotherReleaseAreNotRequired) {
  FakeVenv box;
  box.installed("torch", "2.12.0", {}, {"cuda-toolkit[nvtx]==13.0.2"});
  box.installed("cuda-toolkit", "12.9.1", {}, {"nvidia-nvtx-cu12; extra == 'nvtx'"});
  const std::vector<installs::Need> unmet =
      installs::unmet_requirements(*installs::find_package("torch", {&installed.site(box.site)}),
                                   {&installed.site(box.site)}, {"3.11", "x86_64"});
  ASSERT_EQ(unmet.size(), 1);
  EXPECT_EQ(unmet[0].requirement.name, "cuda-toolkit");
}

}  // namespace torchguard::test
