#include "policy/preload.hpp"

#include <set>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "policy/discovery.hpp"

namespace torchguard::policy {
namespace {

std::string preload_objection(const Policy& policy, const Preload& entry, const std::string& path,
                              const Variables& variables) {
  if (base::is_directory(path)) return "it is a directory";
  if (path.find_first_of(" :$") != std::string::npos)
    return "LD_PRELOAD cannot hold a path with a space, `:` or `$`";
  if (entry.of_environment) return "";
  const std::string objection = supply_objection(policy, path, variables.prefix);
  return objection.empty() ? "" : objection + "; " + how_to_trust(policy.file);
}

}  // namespace

std::vector<PreloadFile> resolve_preloads(const Policy& policy, const Variables& variables) {
  constexpr size_t kOperationsPerCheck = 40;
  std::vector<PreloadFile> files;
  std::set<base::FileId> taken;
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
      const std::string path = entry.of_environment ? match : checked_path(policy, match);
      // conda's lib/python3.1 is a link to its lib/python3.11, so a pattern can match one file twice.
      const base::FileId id = base::file_id(path);
      if (taken.contains(id)) continue;
      files.push_back({path, entry.place, preload_objection(policy, entry, path, variables)});
      if (files.back().objection.empty()) taken.insert(id);
    }
  }
  return files;
}

}  // namespace torchguard::policy
