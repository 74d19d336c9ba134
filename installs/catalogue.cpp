#include "installs/catalogue.hpp"

#include <unordered_map>
#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/toml_values.hpp"
#include "installs/versions.hpp"

namespace torchguard::installs {
namespace {

Family read_family(TomlValue table) {
  Family family;
  family.libraries = texts_of(table["libraries"]);
  const auto kind = base::named<Kind>(text_of(table["kind"]));
  if (!kind) throw std::logic_error("libraries.toml: unknown kind " + text_of(table["kind"]));
  family.kind = *kind;
  family.product = text_of(table["product"]);
  family.homes = texts_of(table["homes"]);
  family.releases = text_of(table["releases"]);
  family.one_install = table["one_install"].value_or(false);
  family.script = text_of(table["script"]);
  family.remark = text_of(table["remark"]);
  family.fix = text_of(table["fix"]);
  family.upgrade = text_of(table["upgrade"]);
  family.nix = text_of(table["nix"]);
  family.wheel = text_of(table["wheel"]);
  family.first_cuda = table["first_cuda"].value_or(family.first_cuda);
  family.keeps_suffix = table["keeps_suffix"].value_or(false);
  family.numbered_as_cuda = table["cuda"].is_string();
  if (const toml::table* majors = table["cuda"].as_table()) {
    for (const auto& [major, releases] : *majors) {
      for (const TomlValue release : items_of(TomlValue(releases)))
        family.cuda[base::parse_integer(major.str()).value_or(0)].push_back(release.value_or(0));
    }
  }
  return family;
}

std::map<std::string, SystemPackage> read_system_packages(TomlValue table) {
  std::map<std::string, SystemPackage> packages;
  for (const auto& [name, pair] : *table.as_table())
    packages[std::string(name.str())] = {text_of(TomlValue(pair)[0]), text_of(TomlValue(pair)[1])};
  return packages;
}

Switch read_switch(TomlValue table) {
  const base::Environment values = {{"", text_of(table["value"])},
                                    {"aarch64", text_of(table["value"]["aarch64"])},
                                    {"x86_64", text_of(table["value"]["x86_64"])}};
  return {text_of(table["variable"]),  values,
          texts_of(table["codes"]),    texts_of(table["paths"]),
          texts_of(table["symptoms"]), texts_of(table["used_by"]),
          text_of(table["effect"])};
}

PluginPath read_plugin_path(TomlValue table) {
  return {texts_of(table["symbols"]),        text_of(table["variable"]), text_of(table["file"]),
          texts_of(table["root_variables"]), texts_of(table["places"]),  text_of(table["otherwise"])};
}

void read_platforms(const toml::table& root, Catalogue& result) {
  for (const TomlValue table : items_of(root["platform"])) {
    result.platforms.emplace_back(text_of(table["preset"]), texts_of(table["paths"]));
    if (table["unmounted"]) result.unmounted[text_of(table["preset"])] = text_of(table["unmounted"]);
    if (table["marker"]) result.cuda_products[text_of(table["marker"])] = text_of(table["product"]);
  }
}

void read_companions(const toml::table& root, Catalogue& result) {
  for (const auto& [name, releases] : *root["companions"].as_table()) {
    for (const auto& [torch, specifier] : *releases.as_table())
      result.companions[std::string(name.str())][std::string(torch.str())] = text_of(TomlValue(specifier));
  }
}

// The tables about imports and builds, which can fail although every library loads.
void read_python_facts(const toml::table& root, Catalogue& result) {
  for (const TomlValue table : items_of(root["cache"])) {
    result.caches.push_back({text_of(table["name"]), text_of(table["variable"]), text_of(table["usual"]),
                             texts_of(table["entries"]), table["whole_directory"].value_or(false)});
  }
  for (const TomlValue table : items_of(root["native_importer"])) {
    result.native_importers.push_back({text_of(table["name"]), texts_of(table["paths"]),
                                       texts_of(table["symptoms"]), texts_of(table["modules"])});
  }
  for (const auto& [module, project] : *root["modules"].as_table())
    result.modules[std::string(module.str())] = text_of(TomlValue(project));
  result.numpy_symptoms = texts_of(root["numpy"]["symptoms"]);
  result.sdist_directories = texts_of(root["builds"]["sdist_directories"]);
  result.linker_directories = texts_of(root["builds"]["linker_directories"]);
  result.python_parts = read_system_packages(root["python_parts"]);
}

Catalogue read_catalogue() {
  constexpr EmbeddedFile kFiles[] = {
#include "installs/catalogue.inc"
  };
  const toml::table root = parse_embedded(kFiles[0]);
  const auto list = [&](const char* path) { return texts_of(root.at_path(path)); };
  Catalogue result{{list("torch.namespaces"), list("torch.c_symbols"), list("torch.singletons"),
                    list("torch.registrars"), list("torch.pybind11_symptoms"), list("torch.cache_variables")},
                   {list("places.wheel_sets"), list("places.in_site"), list("places.root_variables"),
                    list("places.in_root"), list("places.beside_root"), list("places.in_home_or_local"),
                    list("places.toolkits"), list("places.stores"), list("places.path_variables")},
                   {list("layouts.stubs"), list("layouts.compat_drivers"), list("layouts.abi_directories"),
                    list("layouts.roots"), list("layouts.parts"), list("layouts.strays"),
                    list("layouts.portable_variables")},
                   {text_of(root.at_path("index.url")), list("index.packages"), list("index.builds")},
                   {list("scan.interpreters"), list("scan.torch_imports"), list("scan.loading_calls"),
                    list("scan.variant_words"), list("scan.wheel_loaders"), list("scan.opened_if_they_fit"),
                    list("scan.not_for_users"), list("scan.frozen_directories"),
                    text_of(root.at_path("scan.frozen_marker"))}};
  for (const TomlValue table : items_of(root["switch"])) result.switches.push_back(read_switch(table));
  read_platforms(root, result);
  read_companions(root, result);
  read_python_facts(root, result);
  result.system_packages = read_system_packages(root["system_packages"]);
  result.optional_parts = list("parts.optional");
  result.probed_symbols = list("symbols.probed");
  for (const TomlValue table : items_of(root["plugin_path"]))
    result.plugin_paths.push_back(read_plugin_path(table));
  for (const TomlValue table : items_of(root["lone_library"]))
    result.lone_libraries.push_back({texts_of(table["stems"]), text_of(table["fix"])});
  for (const TomlValue table : items_of(root["family"])) result.families.push_back(read_family(table));
  return result;
}

}  // namespace

std::vector<int64_t> Family::cuda_releases(const std::string& name) const {
  const int64_t major = major_version(name);
  if (numbered_as_cuda && major != 0) return {major};
  if (!cuda.contains(major)) return {};
  return cuda.at(major);
}

std::string Family::wheel_for(int64_t cuda_release) const {
  constexpr int64_t kFirstWithoutSuffix = 13;
  if (keeps_suffix || cuda_release < kFirstWithoutSuffix) return wheel + "-cu" + std::to_string(cuda_release);
  return wheel;
}

const Catalogue& catalogue() {
  static const Catalogue known = read_catalogue();
  return known;
}

const Family& family_of(const std::string& path) {
  static const Family none;
  // The answers are cached, because every rank of a job asks about the same names.
  thread_local std::unordered_map<std::string, const Family*> known;
  const auto [entry, fresh] = known.try_emplace(base::base_name(path), &none);
  if (!fresh) return *entry->second;
  for (const Family& family : catalogue().families) {
    if (!base::matches_any(family.libraries, entry->first)) continue;
    entry->second = &family;
    return family;
  }
  return none;
}

const SystemPackage* system_package_of(const std::string& name) {
  const auto found = catalogue().system_packages.lower_bound(name);
  if (found == catalogue().system_packages.end()) return nullptr;
  const bool is_it = found->first == name || (name.ends_with(".so") && found->first.starts_with(name + "."));
  return is_it ? &found->second : nullptr;
}

std::string how_to_get(const std::string& name) {
  if (const Family& family = family_of(name); !family.fix.empty()) return family.fix;
  if (const SystemPackage* package = system_package_of(name)) return package->commands();
  return "install the package that has " + name + ", or add its directory to LD_LIBRARY_PATH";
}

std::string product_of(const std::string& path) {
  const Family& family = family_of(path);
  for (const auto& [marker, product] : catalogue().cuda_products) {
    if (family.is_of_cuda() && base::exists(marker)) return product;
  }
  for (const Family& other : catalogue().families) {
    if (family.product.empty() && base::matches_any(other.homes, path)) return other.product;
  }
  return family.product;
}

std::string companion_releases(const std::string& package, const std::string& torch_version) {
  if (!catalogue().companions.contains(package)) return "";
  for (const auto& [series, releases] : catalogue().companions.at(package)) {
    const std::string specifier = series.starts_with('>') ? series : "==" + series + ".*";
    if (satisfies(torch_version, specifier) == true) return releases;
  }
  return "";
}

int64_t major_version(const std::string& name) {
  const size_t mark = name.rfind(".so.");
  if (mark == std::string::npos) return 0;
  return base::parse_integer(name.substr(mark + 4, name.find('.', mark + 4) - mark - 4)).value_or(0);
}

std::string wheel_set_of(const std::string& path) {
  const std::string site = base::site_directory(path);
  if (site.empty()) return "";
  const std::string directory = base::directory_name(base::normal_path(path)).substr(site.size());
  if (!base::matches_any(catalogue().places.wheel_sets, directory)) return "";
  return site + directory.substr(0, directory.find('/', 1));
}

bool is_stub_path(const std::string& path) {
  return base::base_name(path).starts_with("lib") &&
         base::matches_any(catalogue().layouts.stubs, base::normal_path(path));
}

}  // namespace torchguard::installs
