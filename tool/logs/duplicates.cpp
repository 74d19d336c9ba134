// Libraries of which one process has several copies, as when two wheels each bundle their own.
#include <set>

#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/logs/importer.hpp"
#include "tool/logs/package_names.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

struct LoadedCopy {
  std::string path;
  std::string package;
  std::string version;
  std::string needed_by;
  std::string imported_by;
  TORCHGUARD_FIELDS(path, package, version, needed_by, imported_by)
};

struct Duplicate {
  std::string name;
  std::vector<LoadedCopy> copies;
  TORCHGUARD_FIELDS(name, copies)
};

struct DuplicateList {
  std::vector<Duplicate> duplicates;
  TORCHGUARD_FIELDS(duplicates)
};

LoadedCopy loaded_copy(Process& process, const trace::Object& object) {
  const installs::PackageId package = package_in(process, object.path);
  const Importer importer = importer_of(process, object.path, askers_of(process.log, object));
  LoadedCopy copy{.path = shown(object.path),
                  .package = package.name,
                  .version = package.version,
                  .imported_by = importer.text()};
  if (!importer.chain.empty()) copy.needed_by = shown(importer.chain[0]);
  return copy;
}

std::vector<Duplicate> duplicates_in(Process process, const std::string& name) {
  std::map<std::string, std::map<std::string, const trace::Object*>> by_stem;  // and then by file
  for (const trace::Object* object : process.log.libraries()) {
    const std::string stem = plain_stem(object->soname.starts_with("lib") ? object->soname : object->path);
    // Many packages have extension modules of the same name, which are not copies of each other.
    if (stem.starts_with("lib") && !base::contains(stem, ".cpython-") && !stem.ends_with(".abi3"))
      by_stem[stem].emplace(object->realpath, object);
  }
  std::vector<Duplicate> duplicates;
  for (const auto& [stem, files] : by_stem) {
    const auto is_meant = [&](const auto& file) {
      return name.empty() || is_named_by(process, file.second->path, name);
    };
    if (files.size() < 2 || std::ranges::none_of(files, is_meant)) continue;
    Duplicate& duplicate = duplicates.emplace_back(Duplicate{stem});
    for (const auto& [file, object] : files) duplicate.copies.push_back(loaded_copy(process, *object));
  }
  return duplicates;
}

std::string duplicate_text(const Duplicate& duplicate) {
  std::string text = line("{}: {} copies", duplicate.name, duplicate.copies.size());
  for (const LoadedCopy& copy : duplicate.copies) {
    std::string heading = copy.path;
    if (!copy.package.empty()) heading += "  " + installs::PackageId{copy.package, copy.version}.label();
    text += line("  {}", heading);
    if (!copy.needed_by.empty()) text += line("    needed by:   {}", base::base_name(copy.needed_by));
    if (!copy.imported_by.empty()) text += line("    imported by: {}", copy.imported_by);
  }
  return text;
}

}  // namespace

void list_duplicates(const Strings& logs, const std::string& name, const std::string& format) {
  const auto disk = std::make_shared<Disk>();
  auto by_log = map_logs(logs, trace::Depth::objects,
                         [&](const trace::Log& log) { return duplicates_in(Process(log, disk), name); });
  DuplicateList list;
  std::set<std::string> seen;
  for (std::vector<Duplicate>& some : by_log) {
    for (Duplicate& duplicate : some) {
      if (seen.insert(trace::to_json(duplicate)).second) list.duplicates.push_back(std::move(duplicate));
    }
  }
  if (format == "json") {
    print(trace::to_json(list));
    return;
  }
  if (list.duplicates.empty()) print("no process loaded two copies of a library\n");
  for (const Duplicate& duplicate : list.duplicates) print_entries(duplicate_text(duplicate));
}

}  // namespace torchguard::tool
