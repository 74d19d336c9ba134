// Which files exist, as far as a verdict needs to know: those on disk, or those that a log saw.
#pragma once

#include "loader/search.hpp"

namespace torchguard::policy {

class Files {
 public:
  virtual ~Files() = default;

  // The paths that match a shell pattern, sorted.
  virtual base::Strings matching(const std::string& pattern, base::GlobBudget* budget) = 0;
  virtual base::Strings entries(const std::string& directory) = 0;
  virtual std::string real_path(const std::string& path) = 0;
  virtual base::FileId id(const std::string& path) = 0;
  // Null unless it is a loadable library.
  virtual const loader::ElfInfo* library(const std::string& path) = 0;
  // Whether `user` takes from `good`, under `name`, a symbol or version that `other` lacks.
  virtual bool needs_more_than(const std::string& user, const std::string& other, const std::string& good,
                               const std::string& name) = 0;
  // The absolute path that a search for `name` ends at if it skips what `pass_over` says, or "".
  virtual std::string search(const std::string& name, const loader::Object& requester,
                             const loader::Search::Filter& pass_over) = 0;
};

class DiskFiles final : public Files {
 public:
  explicit DiskFiles(loader::Search& search) : search_(search) {}

  base::Strings matching(const std::string& pattern, base::GlobBudget* budget) override {
    return base::expand_glob(pattern, budget);
  }
  base::Strings entries(const std::string& directory) override { return base::list_directory(directory); }
  std::string real_path(const std::string& path) override { return base::real_path(path); }
  base::FileId id(const std::string& path) override;
  const loader::ElfInfo* library(const std::string& path) override;
  bool needs_more_than(const std::string& user, const std::string& other, const std::string& good,
                       const std::string& name) override;
  std::string search(const std::string& name, const loader::Object& requester,
                     const loader::Search::Filter& pass_over) override;

 private:
  loader::Search& search_;
  std::map<std::string, base::FileId> ids_;
};

}  // namespace torchguard::policy
