// Files that are known from a list, such as a log from another machine.
#pragma once

#include "policy/files.hpp"

namespace torchguard::policy {

class ListedFiles final : public Files {
 public:
  // `others` answers for what the list lacks, if it is given. Relative paths start at `directory`.
  explicit ListedFiles(Files* others = nullptr, std::string directory = "/")
      : others_(others), directory_(std::move(directory)) {}

  // A loadable library that `path` leads to. What was added first counts.
  void add(const std::string& path, const std::string& real_path, const loader::ElfInfo& elf = {});

  base::Strings matching(const std::string& pattern, base::GlobBudget* budget) override;
  base::Strings entries(const std::string& directory) override;
  std::string real_path(const std::string& path) override;
  base::FileId id(const std::string& path) override;
  const loader::ElfInfo* library(const std::string& path) override;
  bool needs_more_than(const std::string& user, const std::string& other, const std::string& good,
                       const std::string& name) override;
  std::string search(const std::string& name, const loader::Object& requester,
                     const loader::Search::Filter& pass_over) override;

 private:
  std::string key(const std::string& path) const;

  Files* others_;
  std::string directory_;
  std::map<std::string, std::string> real_paths_;
  std::map<std::string, loader::ElfInfo> libraries_;  // by real path
};

}  // namespace torchguard::policy
