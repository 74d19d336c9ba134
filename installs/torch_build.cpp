#include "installs/torch_build.hpp"

#include "base/paths.hpp"
#include "installs/catalogue.hpp"
#include "installs/interpreter.hpp"
#include "installs/site.hpp"

namespace torchguard::installs {

TorchBuild TorchBuild::at(const std::string& directory, Installed& installed) {
  TorchBuild build{directory};
  if (directory.empty()) return build;
  const std::string facts = directory + "/version.py";
  const std::string cuda = python_constant(facts, "cuda");
  build.cuda = base::parse_integer(cuda.substr(0, cuda.find('.'))).value_or(0);
  build.package = installed.site(base::directory_name(directory)).find("torch");
  build.version = build.package != nullptr ? build.package->version : python_constant(facts, "__version__");
  return build;
}

bool TorchBuild::is_from_an_index() const {
  return package != nullptr && package->is_wheel() && index_of(*package);
}

std::string local_part(const std::string& version) {
  return version.substr(std::min(version.find('+'), version.size() - 1) + 1);
}

std::optional<std::string> index_of(const Package& package) {
  const std::string local = local_part(package.version);
  if (!package.url.empty()) return std::nullopt;
  if (local.empty()) return has_plain_linux_tag(package) ? std::nullopt : std::optional("");
  const Catalogue::Index& index = catalogue().index;
  if (!base::matches_any(index.packages, package.name) || !base::matches_any(index.builds, local))
    return std::nullopt;
  return index.url + (base::contains(package.version, ".dev") ? "nightly/" : "") + local;
}

}  // namespace torchguard::installs
