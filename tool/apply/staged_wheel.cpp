#include "tool/apply/staged_wheel.hpp"

#include <filesystem>
#include <set>

#include "base/files.hpp"
#include "base/paths.hpp"

namespace torchguard::tool {
namespace {

// A wheel's scripts and data go beside the lib directory of its site.
std::string prefix_of_site(const std::string& site) { return base::normal_path(site + "/../../.."); }

}  // namespace

StagedWheel::StagedWheel(const std::string& prefix) {
  Strings records;
  for (const char* below : {"", "/local"})  // Debian's pip adds that
    records = records +
              base::expand_glob(base::escape_glob(prefix) + below + "/lib*/python*/*-packages/*.dist-info");
  if (records.size() != 1) throw BadInput("it is not one wheel with a dist-info directory");
  staged_ = std::make_shared<installs::Site>(base::directory_name(records[0]));
  const auto own = std::ranges::find(staged_->packages(), records[0], &installs::Package::metadata);
  if (own == staged_->packages().end()) throw BadInput("its dist-info directory has no version in its name");
  package_ = &*own;
}

uint64_t StagedWheel::bytes() const {
  uint64_t sum = 0;
  for (const std::string& path : installs::recorded_paths(package())) {
    if (const auto status = base::status(path)) sum += status->st_size;
  }
  return sum;
}

Edits StagedWheel::edits_for(const std::string& site) const {
  Edits edits = removal_of(package().name, site);
  for (const std::string& path : installs::recorded_paths(package())) {
    const std::string place = base::normal_path(
        site + "/" + std::filesystem::path(path).lexically_relative(package().home).string());
    if (!base::is_within(place, prefix_of_site(site)))
      throw BadInput(package().label() + " has a file outside the environment: " + place);
    // A wheel has no links. uv may make them, into its cache.
    if (base::exists(path) && !base::is_directory(path)) edits[place] = {Edit::Kind::copy, path};
  }
  return edits;
}

Edits removal_of(const std::string& name, const std::string& site) {
  const installs::Site installed(site);
  Edits edits;
  std::set<std::string> of_others;
  for (const installs::Package& package : installed.packages()) {
    const Strings paths = installs::recorded_paths(package);
    if (package.name != name) {
      of_others.insert(paths.begin(), paths.end());
      continue;
    }
    for (const std::string& path : paths + files_below(package.metadata)) edits[path] = {};
  }
  std::erase_if(edits, [&](const auto& edit) {
    return of_others.contains(edit.first) || !base::is_within(edit.first, prefix_of_site(site)) ||
           base::is_directory(edit.first);
  });
  return edits;
}

}  // namespace torchguard::tool
