#include "policy/files.hpp"

#include "base/paths.hpp"
#include "loader/linkage.hpp"

namespace torchguard::policy {

base::FileId DiskFiles::id(const std::string& path) {
  const auto [known, fresh] = ids_.try_emplace(path);
  if (fresh) known->second = base::file_id(path);
  return known->second;
}

const loader::ElfInfo* DiskFiles::library(const std::string& path) {
  const loader::Probe& probe = *search_.probe(path);  // the search keeps it for the rest of the load
  return probe.verdict == loader::Verdict::usable ? &probe.elf : nullptr;
}

bool DiskFiles::needs_more_than(const std::string& user, const std::string& other, const std::string& good,
                                const std::string& name) {
  return loader::LibraryFile(user).needs_more_than(loader::LibraryFile(other), loader::LibraryFile(good),
                                                   name);
}

std::string DiskFiles::search(const std::string& name, const loader::Object& requester,
                              const loader::Search::Filter& pass_over) {
  const loader::Outcome outcome = search_.find(name, requester, pass_over);
  if (!outcome.winner) return "";
  return outcome.winner->path.starts_with('/')
             ? outcome.winner->path
             : base::join_path(base::current_directory(), outcome.winner->path);
}

}  // namespace torchguard::policy
