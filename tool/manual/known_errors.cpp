#include "tool/manual/known_errors.hpp"

#include "installs/devices.hpp"
#include "installs/toml_values.hpp"
#include "tool/manual/files.hpp"

namespace torchguard::tool {
namespace {

using installs::items_of;
using installs::text_of;
using installs::texts_of;
using installs::TomlValue;

// The checks of a real run match the same texts, so the catalogue has them.
Strings symptoms_named(const std::string& name) {
  const installs::Catalogue& catalogue = installs::catalogue();
  const auto& devices = installs::device_tables().symptoms;
  Strings of_importers;
  for (const installs::NativeImporter& importer : catalogue.native_importers)
    of_importers = of_importers + importer.symptoms;
  const std::map<std::string, Strings> lists = {
      {"numpy", catalogue.numpy_symptoms},
      {"pybind11", catalogue.torch.pybind11_symptoms},
      {"native-importer", of_importers},
      {"driver-too-old", devices.old_driver + devices.new_code},
      {"driver-differs", devices.older_than_module + devices.newer_than_module},
      {"no-gpu-code", devices.no_code},
      {"no-ascend-kernels", devices.no_kernels}};
  return lists.at(name);
}

template <class Enum>
std::vector<Enum> enums_of(TomlValue value) {
  std::vector<Enum> values;
  for (const std::string& name : texts_of(value)) values.push_back(base::named<Enum>(name).value());
  return values;
}

KnownError read_error(TomlValue table) {
  KnownError error{.loader = enums_of<loader::ErrorKind>(table["loader"]),
                   .texts = texts_of(table["texts"]),
                   .files = texts_of(table["files"]),
                   .symbols = texts_of(table["symbols"]),
                   .family = enums_of<installs::Kind>(table["family"]),
                   .late = table["late"].value_or(false),
                   .signal = table["signal"].value_or(false)};
  if (table["symptoms"]) error.symptoms = symptoms_named(text_of(table["symptoms"]));
  for (const TomlValue cause : items_of(table["causes"])) {
    error.causes.push_back({base::named<Code>(text_of(cause["code"])).value(), text_of(cause["why"]),
                            text_of(cause["fix"]), cause["preload"].value_or(false),
                            cause["supply"].value_or(false)});
  }
  return error;
}

KnownErrors read_known_errors() {
  const toml::table file = installs::parse_embedded(kErrorsFile);
  KnownErrors known;
  for (const auto& [from, to] : *file["spellings"].as_table())
    known.spellings[std::string(from.str())] = text_of(TomlValue(to));
  for (const TomlValue row : items_of(file["symbols"]["homes"])) {
    const Strings words = texts_of(row);
    known.homes.push_back({words.at(0), {words.begin() + 1, words.end()}});
  }
  for (const TomlValue error : items_of(file["error"])) known.errors.push_back(read_error(error));
  return known;
}

}  // namespace

const KnownErrors& known_errors() {
  static const KnownErrors known = read_known_errors();
  return known;
}

}  // namespace torchguard::tool
