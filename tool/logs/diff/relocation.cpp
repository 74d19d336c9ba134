#include "tool/logs/diff/relocation.hpp"

#include <mutex>

#include "base/paths.hpp"
#include "installs/packages.hpp"
#include "loader/probe.hpp"

namespace torchguard::tool {
namespace {

std::string conda_prefix_of(const Build& build) {
  if (build.conda != nullptr && base::is_within(base::normal_path(build.as_found), build.conda->prefix))
    return build.conda->prefix;
  for (const std::string& directory : base::ancestors(build.path)) {
    if (base::is_directory(directory + "/conda-meta")) return directory;
  }
  return "";
}

// A hash of the file without its prefix and the zeros that pad it; none if the logged file is gone.
std::optional<size_t> content_without_prefix(const Build& build, const std::string& prefix) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, std::optional<size_t>> known;
  const std::lock_guard lock(mutex);
  const auto [entry, fresh] = known.try_emplace({build.path, build.ids[0].sample});
  if (!fresh || loader::probe_file(build.path, loader::kHostMachine).elf.sample != build.ids[0].sample)
    return entry->second;
  std::string bytes = base::replace_all(std::string(base::MappedFile(build.path).bytes()), prefix, "");
  std::erase(bytes, '\0');
  entry->second = std::hash<std::string>()(bytes);
  return entry->second;
}

bool has_same_version(const Build& first, const Build& second) {
  static installs::Installed installed;
  if (first.conda == nullptr || second.conda == nullptr) return false;
  for (const Build* build : {&first, &second}) {
    const installs::Package* owner = installed.owner_of(build->path);
    if (owner == nullptr || owner->manager != installs::Manager::conda) continue;
    const std::string version = base::value_of(first.conda->versions, owner->name);
    return !version.empty() && version == base::value_of(second.conda->versions, owner->name);
  }
  return first.conda->versions == second.conda->versions;
}

}  // namespace

bool is_relocated_copy(const Build& first, const Build& second) {
  if (first.ids.size() != 1 || second.ids.size() != 1) return false;
  const BuildIdentity &one = first.ids[0], &other = second.ids[0];
  if (one.sample.empty() || other.sample.empty() || one.size != other.size) return false;
  const std::string here = conda_prefix_of(first), there = conda_prefix_of(second);
  if (here.empty() || there.empty() || here == there) return false;
  const std::optional<size_t> own = content_without_prefix(first, here),
                              its = content_without_prefix(second, there);
  if (own && its) return own == its;
  return has_same_version(first, second);
}

}  // namespace torchguard::tool
