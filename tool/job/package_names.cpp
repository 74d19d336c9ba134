#include "tool/job/package_names.hpp"

namespace torchguard::tool {
namespace {

// The library itself, or failing that, one that has taken its place.
const installs::Package* present_owner(installs::Installed& installed, const std::string& path) {
  if (base::exists(path)) return installed.owner_of(path);
  const std::string directory = base::escape_glob(base::directory_name(path));
  const std::string pattern =
      base::site_directory(path).empty() ? base::escape_glob(base::library_stem(path)) + ".so*" : "*.so*";
  const Strings others = base::expand_glob(directory + "/" + pattern);
  return others.empty() ? nullptr : installed.owner_of(others[0]);
}

}  // namespace

LoggedPackage package_in(const Process& process, const std::string& path) {
  const std::string normal = base::normal_path(path);
  const installs::Package* owner = present_owner(process.world.disk().installed, normal);
  const Strings names = {owner != nullptr ? owner->name : "", base::import_name(normal)};
  for (const std::string& name : names) {
    for (const trace::Packages& listed : process.log.packages) {
      for (const auto& [known, version] : listed.versions) {
        if (installs::normal_name(known) == installs::normal_name(name))
          return {installs::normal_name(name), version};
      }
    }
  }
  return {names.front().empty() ? names.back() : names.front(), ""};
}

bool is_named_by(const Process& process, const std::string& path, const std::string& word) {
  return base::contains(base::lower_case(base::base_name(path)), base::lower_case(word)) ||
         base::import_name(path) == word ||
         installs::normal_name(package_in(process, path).name) == installs::normal_name(word);
}

}  // namespace torchguard::tool
