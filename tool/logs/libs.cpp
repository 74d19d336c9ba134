#include <set>

#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/logs/load_tree.hpp"
#include "tool/logs/package_names.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

struct LibraryEntry {
  std::string path;
  std::string realpath;
  trace::Step found_by{};
  std::string name;
  std::string soname;
  std::string build_id;
  std::string needed_by;
  std::string package;
  std::string version;
  TORCHGUARD_FIELDS(path, realpath, found_by, name, soname, build_id, needed_by, package, version)
};

struct UnloadedEntry {
  std::string name;
  std::string path;  // "" if it was not found
  trace::Step found_by{};
  std::string build_id;
  std::string needed_by;
  std::string error;
  TORCHGUARD_FIELDS(name, path, found_by, build_id, needed_by, error)
};

struct LibraryList {
  std::vector<LibraryEntry> libraries;
  std::vector<UnloadedEntry> not_loaded;
  TORCHGUARD_FIELDS(libraries, not_loaded)
};

// Whether the user's `filter` selects a library. One that was not found has a name and no path.
bool is_selected(Process& process, const std::string& filter, const std::string& name,
                 const std::string& path) {
  return filter.empty() || is_named_by(process, path.empty() ? name : path, filter);
}

LibraryList entries_of(Process process, const std::string& name) {
  const trace::Log& log = process.log;
  LibraryList list;
  for (const trace::Object* object : log.libraries()) {
    if (!name.empty() && !is_named_by(process, object->path, name)) continue;
    const installs::PackageId package = package_in(process, object->path);
    list.libraries.push_back({object->path, object->realpath, object->found_by, object->name, object->soname,
                              object->build_id, log.object(object->needed_by).realpath, package.name,
                              package.version});
  }
  for (const UnloadedFile& file : unloaded_files(log)) {
    const trace::Planned& entry = *file.entry;
    if (!is_selected(process, name, entry.name, entry.path)) continue;
    list.not_loaded.push_back(
        {entry.name, entry.path, entry.found_by, entry.build_id, file.needed_by, why_unloaded(*file.load)});
  }
  return list;
}

LibraryList merged(std::vector<LibraryList> lists) {
  LibraryList all;
  std::set<std::tuple<std::string, std::string, trace::Step>> loaded;
  std::set<std::array<std::string, 3>> not_loaded;
  for (LibraryList& list : lists) {
    for (LibraryEntry& entry : list.libraries) {
      if (loaded.emplace(entry.realpath, entry.build_id, entry.found_by).second)
        all.libraries.push_back(std::move(entry));
    }
    for (UnloadedEntry& entry : list.not_loaded) {
      if (not_loaded.insert({entry.name, entry.path, entry.error}).second)
        all.not_loaded.push_back(std::move(entry));
    }
  }
  return all;
}

std::string package_suffix(Process& process, const TreeRow& row) {
  if (row.path.empty()) return "";
  const std::string package = package_in(process, row.as_logged).label();
  return package.empty() ? "" : "  " + package;
}

// The name of the process, and its tree.
std::pair<std::string, std::string> tree_text(Process process, const std::string& name) {
  const trace::Log& log = process.log;
  std::string text;
  for (TreeRow& row : load_tree(log)) {
    if (!is_selected(process, name, row.name, row.path)) continue;
    if (!name.empty()) row.depth = 0;
    const std::string indent(2 * row.depth, ' ');
    text += line("{}{} => {}  [{}]{}", indent, row.name, row.path_text(), row.reason,
                 package_suffix(process, row));
    if (!row.error.empty()) text += line("{}  error: {}", indent, row.error);
  }
  return {log.who(), text};
}

}  // namespace

void list_libraries(const LogOptions& options) {
  // A single argument is either a log or the name of a package or library.
  const bool is_log =
      options.log.empty() && (base::exists(options.name) || base::contains(options.name, "/") ||
                              base::contains(options.name, ".jsonl"));
  const std::string name = is_log ? "" : options.name;
  const Strings paths = select_logs(is_log ? options.name : options.log);
  if (options.duplicates) {
    list_duplicates(paths, name, options.format);
    return;
  }
  const auto disk = std::make_shared<Disk>();
  const auto require = [&](bool matched) {
    if (!matched && !name.empty())
      throw BadInput(name + " is neither a log, nor a package or library of this run");
  };
  if (options.format == "text") {
    const auto texts = map_logs(paths, trace::Depth::events,
                                [&](const trace::Log& log) { return tree_text(Process(log, disk), name); });
    require(std::ranges::any_of(texts, [](const auto& text) { return !text.second.empty(); }));
    print_by_process(texts);
    return;
  }
  const LibraryList list = merged(map_logs(paths, trace::Depth::events, [&](const trace::Log& log) {
    return entries_of(Process(log, disk), name);
  }));
  require(!list.libraries.empty() || !list.not_loaded.empty());
  print(trace::to_json(list));
}

}  // namespace torchguard::tool
