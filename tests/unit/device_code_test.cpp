// Which code runs on which GPU, and under which driver.
#include "installs/device_code.hpp"

#include "tests/support/sandbox.hpp"

namespace torchguard::installs {
namespace {

Driver driver_of(const char* version) { return Driver::of_version(version).value_or(Driver()); }

TEST(GpuCode, MachineCodeRunsWithinItsGenerationAndPtxOnEveryLaterGpu) {
  const std::vector<std::tuple<GpuEntry, int, GpuFit>> cases = {
      {{false, 80}, 89, GpuFit::runs},        {{false, 86}, 80, GpuFit::none},
      {{false, 80}, 90, GpuFit::none},        {{false, 90, 'a'}, 90, GpuFit::runs},
      {{false, 120, 'a'}, 121, GpuFit::none}, {{false, 100, 'f'}, 103, GpuFit::runs},
      {{true, 80}, 120, GpuFit::runs},        {{true, 90}, 86, GpuFit::none},
      {{true, 90, 'a'}, 100, GpuFit::none},   {{true, 100, 'f'}, 120, GpuFit::none},
      {{false, 80}, 87, GpuFit::unsure},      {{false, 87}, 89, GpuFit::unsure},
      {{false, 87}, 87, GpuFit::runs},        {{true, 80}, 87, GpuFit::runs},
      {{false, 101}, 110, GpuFit::runs}};
  for (const auto& [entry, gpu, fit] : cases)
    EXPECT_EQ(fit_of(entry, gpu, {}), fit) << entry.name() << " on " << gpu;
}

TEST(GpuCode, PtxNeedsTheMinorVersionOfTheDriverAndMachineCodeDoesNot) {
  const GpuUnit unit = {{false, 80}, {true, 80, 0, {9, 2}}};
  EXPECT_EQ(fit_of(unit, 86, driver_of("580")), GpuFit::runs);
  EXPECT_EQ(fit_of(unit, 90, driver_of("580")), GpuFit::needs_newer_driver);
  EXPECT_EQ(fit_of(unit, 90, driver_of("595.45.04")), GpuFit::runs);
  EXPECT_EQ(fit_of(GpuEntry{true, 80, 0, {9, 5}}, 90, driver_of("610")), GpuFit::runs)
      << "a branch beyond the table is not blamed";
  EXPECT_EQ(fit_of(GpuEntry{.target = 80, .is_zstd = true}, 80, driver_of("535")),
            GpuFit::needs_newer_driver);
}

TEST(GpuDriver, OnlyTheMajorVersionOfCudaDecidesWhetherItStarts) {
  EXPECT_TRUE(driver_of("575.57.08").is_too_old_for(13));
  EXPECT_TRUE(driver_of("525.60.11").is_too_old_for(12));
  for (const char* version : {"525", "525.60.13", "525.105.17", "1000.1"})
    EXPECT_FALSE(driver_of(version).is_too_old_for(12)) << version;
  EXPECT_FALSE(Driver::of_file("/usr/lib/wsl/lib/libcuda.so.1.1"));
  EXPECT_FALSE(Driver().is_too_old_for(13));
}

TEST(GpuNames, AreReadAsPeopleWriteThem) {
  for (const char* name : {"sm_90", "SM_90a", "9.0"}) EXPECT_EQ(capability_named(name), 90) << name;
  EXPECT_EQ(capability_named("12.1"), 121);
  for (const char* name : {"", "sm_", "9", "banana", "580.65"}) EXPECT_FALSE(capability_named(name)) << name;
  EXPECT_EQ(soc_named("Ascend910B3"), "ascend910b");
  EXPECT_EQ(soc_named("ascend910_9391"), "ascend910_93");
  EXPECT_EQ(soc_named("ascend910_95"), "");
}

TEST(GpuCode, ARealSectionIsListedAndACutOneIsUnknown) {
  test::Sandbox box;
  const std::string sample = test::source_file("tests/samples/gpu/scale.fatbin");
  const auto code_with = [&](const std::string& bytes) {
    return device_code_of(box.library("libscale.so", R"(asm(".pushsection .nv_fatbin,\"a\"\n.incbin \")" +
                                                         box.file("section", bytes) +
                                                         R"(\"\n.popsection");)"));
  };
  const std::string bytes = base::read_file(sample).value_or("");
  const DeviceCode code = code_with(bytes + std::string(300, '\0') + bytes);
  EXPECT_EQ(code.units.size(), 2);
  EXPECT_THAT(code.targets(), testing::ElementsAre("sm_80", "sm_90a", "compute_80"));
  EXPECT_FALSE(code_with(bytes.substr(0, bytes.size() - 8)).is_known);
}

}  // namespace
}  // namespace torchguard::installs
