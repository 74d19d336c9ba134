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

// Where the program's libtorch comes from, or "".
std::string directory_of_core(const std::vector<loader::ObjectPtr>& linked) {
  for (const loader::ObjectPtr& object : linked) {
    if (base::matches_any(installs::guard_facts().torch_cores, base::base_name(object->path)))
      return object->origin;
  }
  return "";
}

}  // namespace

StartTorch torch_of_start(const std::vector<loader::ObjectPtr>& linked, Files& files) {
  if (std::string torch = torch_above(directory_of_core(linked)); !torch.empty()) return {torch, true};
  for (const loader::ObjectPtr& user : linked) {
    if (std::string torch = torch_named_by(*user, files); !torch.empty()) return {torch, false};
  }
  return {};
}

void aim_presets_at_libtorch(Policy& policy, const std::vector<loader::ObjectPtr>& linked) {
  const std::string directory = directory_of_core(linked);
  if (directory.empty() || directory.find_first_of("$*?[\\") != std::string::npos) return;
  for (Rule& rule : policy.rules) {
    if (rule.preset.empty() || rule.from != base::Strings{"${TORCH}/lib"}) continue;
    rule.from = {directory};
    rule.when = When::unloadable;
  }
}

}  // namespace torchguard::policy
