#include "installs/devices.hpp"

#include "base/paths.hpp"
#include "installs/toml_values.hpp"

namespace torchguard::installs {
namespace {

std::vector<int64_t> numbers_of(TomlValue value) {
  std::vector<int64_t> numbers;
  for (const TomlValue item : items_of(value)) numbers.push_back(item.value_or(0));
  return numbers;
}

DeviceTables::Rows rows_of(TomlValue value) {
  DeviceTables::Rows rows;
  for (const TomlValue item : items_of(value)) rows.push_back(numbers_of(item));
  return rows;
}

DeviceTables::Ascend read_ascend(TomlValue table) {
  DeviceTables::Ascend ascend{table["pci_vendor"].value_or(0),
                              {},
                              texts_of(table["places"]),
                              texts_of(table["users"]),
                              text_of(table["kernels"])};
  for (const TomlValue root : items_of(table["roots"])) ascend.roots.push_back(texts_of(root));
  for (const auto& [name, soc] : *table["socs"].as_table())
    ascend.socs[std::string(name.str())] = {TomlValue(soc)["pci"].value_or(0),
                                            text_of(TomlValue(soc)["package"])};
  return ascend;
}

DeviceTables read_device_tables() {
  constexpr EmbeddedFile kFiles[] = {
#include "installs/devices.inc"
  };
  const toml::table root = parse_embedded(kFiles[0]);
  const TomlValue symptoms = root["symptoms"];
  DeviceTables tables{.zstd_cuda = two_part_version(text_of(root["zstd_cuda"])),
                      .tegra = numbers_of(root["tegra"]),
                      .same = rows_of(root["same"]),
                      .unjudged = texts_of(root["unjudged"]),
                      .symptoms = {texts_of(symptoms["old_driver"]), texts_of(symptoms["older_than_module"]),
                                   texts_of(symptoms["newer_than_module"]), texts_of(symptoms["no_code"]),
                                   texts_of(symptoms["new_code"]), texts_of(symptoms["no_kernels"])},
                      .nvidia_vendor = root["nvidia"]["pci_vendor"].value_or(0),
                      .nvidia_pci = rows_of(root["nvidia"]["pci"]),
                      .ascend = read_ascend(root["ascend"])};
  for (const TomlValue row : items_of(root["branches"]))
    tables.branches.push_back(
        {row[0].value_or(0), two_part_version(text_of(row[1])), two_part_version(text_of(row[2]))});
  for (const TomlValue row : items_of(root["torch"]))
    tables.torch.push_back({text_of(row["releases"]), row["cuda"].value_or(0), row["gpus"][0].value_or(0),
                            row["gpus"][1].value_or(0)});
  for (const auto& [major, version] : *root["least_driver"].as_table())
    tables.least_driver[std::string(major.str())] = text_of(TomlValue(version));
  for (const auto& [name, gpu] : *root["jetson"]["gpus"].as_table())
    tables.jetson_gpus[std::string(name.str())] = gpu.value_or(0);
  for (const auto& [release, cuda] : *root["jetson"]["cuda"].as_table())
    tables.jetson_cuda[std::string(release.str())] = text_of(TomlValue(cuda));
  return tables;
}

bool is_digits(const std::string& text) {
  return !text.empty() && text.size() < 9 && text.find_first_not_of("0123456789") == std::string::npos;
}

int number_in(const std::string& text) { return is_digits(text) ? std::stoi(text) : 0; }

}  // namespace

TwoPartVersion two_part_version(const std::string& text) {
  const base::Strings parts = base::split(text + "..", ".");
  return {number_in(parts[0]), number_in(parts[1])};
}

std::string version_text(const TwoPartVersion& version) {
  return std::to_string(version.first) + "." + std::to_string(version.second);
}

const DeviceTables& device_tables() {
  static const DeviceTables tables = read_device_tables();
  return tables;
}

std::optional<Driver> Driver::of_version(const std::string& version) {
  const base::Strings parts = base::split(version, ".");
  if (parts.empty() || parts.size() > 3 || parts[0].size() < 3 || !std::ranges::all_of(parts, is_digits))
    return std::nullopt;
  Driver driver{version};
  const auto& branches = device_tables().branches;
  const auto row = std::ranges::lower_bound(branches, number_in(parts[0]), {}, &DeviceTables::Branch::number);
  if (row != branches.end()) driver.cuda = row->cuda;
  return driver;
}

std::optional<Driver> Driver::of_file(const std::string& path) {
  constexpr std::string_view kStart = "libcuda.so.";
  const std::string name = base::base_name(path);
  if (!name.starts_with(kStart)) return std::nullopt;
  std::optional<Driver> driver = of_version(name.substr(kStart.size()));
  if (driver) driver->file = path;
  return driver;
}

std::string Driver::label() const {
  if (!version.empty()) return "driver " + version;
  if (cuda) return "the driver for CUDA " + version_text(*cuda);
  return "the driver";
}

bool Driver::is_too_old_for(int64_t cuda_major) const {
  const std::string least = base::value_of(device_tables().least_driver, std::to_string(cuda_major));
  if (!version.empty() && !least.empty()) return compare_driver_versions(version, least) < 0;
  return cuda && cuda->first < cuda_major;
}

bool Driver::is_too_old_for_ptx(const TwoPartVersion& ptx) const {
  if (!cuda) return false;
  const auto& branches = device_tables().branches;
  const auto row = std::ranges::lower_bound(branches, *cuda, {}, &DeviceTables::Branch::cuda);
  return row != branches.end() && row->ptx < ptx;
}

int compare_driver_versions(const std::string& a, const std::string& b) {
  const base::Strings first = base::split(a, "."), second = base::split(b, ".");
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    if (const int difference = number_in(first[i]) - number_in(second[i]); difference != 0) return difference;
  }
  return 0;
}

std::string least_driver_for_ptx(const TwoPartVersion& ptx) {
  const auto& branches = device_tables().branches;
  const auto row = std::ranges::lower_bound(branches, ptx, {}, &DeviceTables::Branch::ptx);
  return row == branches.end() ? "" : std::to_string(row->number);
}

std::optional<int> capability_named(const std::string& text) {
  const std::string name = base::lower_case(text);
  if (!base::matches_any({"sm_[3-9][0-9]", "sm_[12][0-9][0-9]", "sm_[3-9][0-9][af]", "sm_[12][0-9][0-9][af]",
                          "[3-9].[0-9]", "[12][0-9].[0-9]"},
                         name))
    return std::nullopt;
  std::string digits = name;
  std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
  return number_in(digits);
}

std::string capability_text(int capability) {
  return version_text(TwoPartVersion(capability / 10, capability % 10));
}

// The rest of a name is the chip's grade: a number, or for the first generation a letter.
std::string soc_named(const std::string& text) {
  const std::string name = base::lower_case(text);
  std::string longest;
  for (const auto& [soc, facts] : device_tables().ascend.socs) {
    if (name.starts_with(soc) && soc.size() > longest.size()) longest = soc;
  }
  if (name.substr(longest.size()).starts_with('_')) return "";
  return longest;
}

}  // namespace torchguard::installs
