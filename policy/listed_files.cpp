#include "policy/listed_files.hpp"

#include <fnmatch.h>

#include <set>

#include "base/paths.hpp"

namespace torchguard::policy {

std::string ListedFiles::key(const std::string& path) const {
  return base::normal_path(base::join_path(directory_, path));
}

void ListedFiles::add(const std::string& path, const std::string& real_path, const loader::ElfInfo& elf) {
  const std::string& real = real_paths_.emplace(key(path), key(real_path)).first->second;
  real_paths_.emplace(real, real);
  libraries_.emplace(real, elf);
}

base::Strings ListedFiles::matching(const std::string& pattern, base::GlobBudget* budget) {
  std::set<std::string> found;
  if (others_ != nullptr) {
    for (std::string& path : others_->matching(pattern, budget)) found.insert(std::move(path));
  }
  const std::string normal = base::normal_path(pattern);
  const std::string start = normal.substr(0, normal.find_first_of("*?[\\"));
  for (auto known = real_paths_.lower_bound(start);
       known != real_paths_.end() && known->first.starts_with(start); ++known) {
    for (const std::string& path : base::ancestors(known->first + "/.")) {
      if (fnmatch(normal.c_str(), path.c_str(), FNM_PATHNAME) == 0) found.insert(path);
    }
  }
  return {found.begin(), found.end()};
}

base::Strings ListedFiles::entries(const std::string& directory) {
  base::Strings names = others_ != nullptr ? others_->entries(directory) : base::Strings();
  const std::string parent = key(directory);
  for (auto known = real_paths_.lower_bound(parent);
       known != real_paths_.end() && known->first.starts_with(parent); ++known) {
    if (base::directory_name(known->first) == parent) base::add_once(names, base::base_name(known->first));
  }
  return names;
}

std::string ListedFiles::real_path(const std::string& path) {
  if (const auto known = real_paths_.find(key(path)); known != real_paths_.end()) return known->second;
  return others_ != nullptr ? others_->real_path(base::join_path(directory_, path)) : key(path);
}

base::FileId ListedFiles::id(const std::string& path) {
  constexpr uint64_t kNoDevice = ~uint64_t{0};
  const std::string real = real_path(path);
  if (const base::FileId file = others_ != nullptr ? others_->id(real) : base::FileId()) return file;
  return libraries_.contains(real) ? base::FileId{kNoDevice, std::hash<std::string>()(real)} : base::FileId();
}

const loader::ElfInfo* ListedFiles::library(const std::string& path) {
  const std::string real = real_path(path);
  if (const loader::ElfInfo* elf = others_ != nullptr ? others_->library(real) : nullptr) return elf;
  const auto known = libraries_.find(real);
  return known == libraries_.end() ? nullptr : &known->second;
}

bool ListedFiles::needs_more_than(const std::string& user, const std::string& other, const std::string& good,
                                  const std::string& name) {
  return others_ != nullptr && others_->library(real_path(other)) != nullptr &&
         others_->needs_more_than(real_path(user), real_path(other), real_path(good), name);
}

std::string ListedFiles::search(const std::string& name, const loader::Object& requester,
                                const loader::Search::Filter& pass_over) {
  return others_ != nullptr ? others_->search(name, requester, pass_over) : "";
}

}  // namespace torchguard::policy
