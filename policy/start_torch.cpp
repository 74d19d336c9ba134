#include "policy/start_torch.hpp"

#include "base/paths.hpp"
#include "installs/guard_facts.hpp"

namespace torchguard::policy {
namespace {

// The torch whose `lib` this is, or "".
std::string torch_above(const std::string& directory) {
  const std::string normal = base::normal_path(directory);
  return normal.starts_with('/') && base::matches_any(installs::guard_facts().torch_homes, normal)
             ? base::directory_name(normal)
             : "";
}

// The torch to which an object's own search path leads for one of its dependencies, or "".
std::string torch_named_by(const loader::Object& user, Files& files) {
  for (const std::string& name : user.elf.needed) {
    if (!base::matches_any(installs::guard_facts().torch, name)) continue;
    for (const loader::Directory& directory : user.elf.runpath ? user.runpath : user.rpath) {
      std::string torch = torch_above(directory.path);
      if (!torch.empty() && files.id(directory.path + name)) return torch;
    }
  }
  return "";
}

}  // namespace

StartTorch torch_of_start(const std::vector<loader::ObjectPtr>& linked, Files& files) {
  const auto core = std::ranges::find_if(linked, [](const loader::ObjectPtr& object) {
    return base::matches_any(installs::guard_facts().torch_cores, base::base_name(object->path));
  });
  if (std::string torch = core == linked.end() ? "" : torch_above((*core)->origin); !torch.empty())
    return {torch, true};
  for (const loader::ObjectPtr& user : linked) {
    if (std::string torch = torch_named_by(*user, files); !torch.empty()) return {torch, false};
  }
  return {};
}

}  // namespace torchguard::policy
