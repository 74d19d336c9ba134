#include "policy/preload.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "policy/discovery.hpp"

namespace torchguard::policy {
namespace {

std::string preload_objection(const Policy& policy, const std::string& path, const Variables& variables) {
  if (base::is_directory(path)) return "it is a directory";
  if (path.find_first_of(" :$") != std::string::npos)
    return "LD_PRELOAD cannot hold a path with a space, `:` or `$`";
  const std::string objection = supply_objection(policy, path, variables.prefix);
  return objection.empty() ? "" : objection + "; " + how_to_trust(policy.file);
}

}  // namespace

std::vector<PreloadFile> resolve_preloads(const Policy& policy, const Variables& variables) {
  constexpr size_t kOperationsPerCheck = 40;
  std::vector<PreloadFile> files;
  base::GlobBudget budget;
  for (const Preload& entry : policy.preload) {
    const Expansion expansion = expand_path(entry.path, variables);
    if (!expansion.usable()) {
      files.push_back({entry.path, entry.place,
                       expansion.needs_torch ? "no torch was found" : expansion.unset + " is not set"});
      continue;
    }
    const base::Strings paths = base::expand_glob(expansion.pattern, &budget);
    if (!budget.spend(paths.size() * kOperationsPerCheck)) {
      files.push_back({entry.path, entry.place,
                       "the patterns of `preload` take more than the limit of 10,000 file operations"});
      break;
    }
    if (paths.empty())
      files.push_back({base::unescape_glob(expansion.pattern), entry.place, "there is no such file"});
    for (const std::string& match : paths) {
      const std::string path = checked_path(policy, match);
      files.push_back({path, entry.place, preload_objection(policy, path, variables)});
    }
  }
  return files;
}

}  // namespace torchguard::policy
