#include "installs/torch_build.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/catalogue.hpp"
#include "installs/interpreter.hpp"
#include "installs/site.hpp"

namespace torchguard::installs {
namespace {

// A torch from PyPI with a plain linux tag always brings its own CUDA, so one that does not is a vendor's.
bool is_beside_a_vendors_torch(const Package& package) {
  if (package.site == nullptr) return false;
  const Package* torch = package.site->find("torch");
  if (torch == nullptr || !has_plain_linux_tag(*torch)) return false;
  const auto is_of_cuda = [](const Requirement& wanted) {
    return base::matches_any({"nvidia-*", "cuda-*"}, wanted.name);
  };
  return std::ranges::none_of(requirements_of(*torch, {"", "x86_64"}), is_of_cuda) &&
         base::expand_glob(base::escape_glob(torch->home) + "/torch/lib/libcudart*").empty();
}

}  // namespace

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
  if (local.empty()) {
    if (has_plain_linux_tag(package) && is_beside_a_vendors_torch(package)) return std::nullopt;
    return "";
  }
  const Catalogue::Index& index = catalogue().index;
  if (!base::matches_any(index.packages, package.name) || !base::matches_any(index.builds, local))
    return std::nullopt;
  if (base::contains(package.version, ".dev")) return index.url + "nightly/" + local;
  return index.url + local;
}

}  // namespace torchguard::installs
