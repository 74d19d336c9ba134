#include "tool/apply/staged_wheel.hpp"

#include <filesystem>
#include <set>
#include "base/files.hpp"
#include "base/paths.hpp"

namespace torchguard::tool {
namespace {

// A wheel's scripts and data go beside the lib directory of its site.
std::string prefix_of_site(const std::string& site) { return base::normal_path(site + "/../../.."); }

// Those that hold these files, below `top`, innermost first.
Strings directories_of(const Strings& files, const std::string& top) {
  std::set<std::string, std::greater<>> directories;
  for (const std::string& file : files) {
    for (const std::string& directory : base::ancestors(file)) {
      if (directory == top || !base::is_within(directory, top) || !directories.insert(directory).second)
        break;
    }
  }
  return {directories.begin(), directories.end()};
}

}  // namespace

StagedWheel::StagedWheel(const std::string& stage) {
  for (const char* below : {"", "/local"}) {  // Debian's pip adds that
    for (const std::string& info :
         base::expand_glob(base::escape_glob(stage) + below + "/lib*/python*/*-packages/*.dist-info"))
      staged_ = std::make_shared<installs::Site>(base::directory_name(info));
  }
  if (!staged_ || staged_->packages().size() != 1)
    throw BadInput("it is not one wheel with a dist-info directory");
}

uint64_t StagedWheel::bytes() const {
  uint64_t sum = 0;
  for (const std::string& path : installs::recorded_paths(package()))
    sum += base::status(path) ? base::status(path)->st_size : 0;
  return sum;
}

std::map<std::string, std::string> StagedWheel::files_for(const std::string& site) const {
  std::map<std::string, std::string> files;
  for (const std::string& path : installs::recorded_paths(package())) {
    const std::string place = base::normal_path(
        site + "/" + std::filesystem::path(path).lexically_relative(package().home).string());
    if (!base::is_within(place, prefix_of_site(site)))
      throw BadInput(package().label() + " has a file outside the environment: " + place);
    if (base::link_status(path)) files[place] = path;
  }
  return files;
}

// One that another wheel lists too is left to that.
Strings StagedWheel::files_to_remove(const std::string& site) const {
  const installs::Site installed(site);
  std::set<std::string> own, of_others;
  for (const installs::Package& other : installed.packages()) {
    const Strings paths = installs::recorded_paths(other);
    (other.name == package().name ? own : of_others).insert(paths.begin(), paths.end());
    for (const std::string& name :
         other.name == package().name ? base::list_directory(other.metadata) : Strings())
      own.insert(other.metadata + "/" + name);
  }
  std::erase_if(own, [&](const std::string& path) {
    return of_others.contains(path) || !base::is_within(path, prefix_of_site(site)) ||
           base::is_directory(path);
  });
  return {own.begin(), own.end()};
}

Footprint StagedWheel::footprint(const std::string& site) const {
  Strings files = files_to_remove(site);
  for (const auto& [place, path] : files_for(site)) files.push_back(place);
  return {files + directories_of(files, prefix_of_site(site))};
}

void StagedWheel::put_into(const std::string& site) const {
  const Strings old = files_to_remove(site);
  for (const std::string& path : old) std::filesystem::remove(path);
  // One that is left empty could be imported as a namespace.
  for (const std::string& directory : directories_of(old, site)) remove_if_unused(directory);
  for (const auto& [place, path] : files_for(site)) {
    std::filesystem::create_directories(base::directory_name(place));
    std::filesystem::remove(place);
    link_or_copy(path, place);
  }
}

}  // namespace torchguard::tool
