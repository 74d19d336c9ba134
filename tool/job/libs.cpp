#include <set>

#include "tool/job/commands.hpp"
#include "tool/job/load_tree.hpp"
#include "tool/job/package_names.hpp"
#include "tool/launch/terminal.hpp"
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
  TORCHGUARD_FIELDS(path, realpath, found_by, name, soname, build_id, needed_by)
};

struct LibraryList {
  std::vector<LibraryEntry> libraries;
  TORCHGUARD_FIELDS(libraries)
};

std::vector<LibraryEntry> entries_of(const Process& process, const std::string& name) {
  const trace::Log& log = process.log;
  std::vector<LibraryEntry> entries;
  for (const trace::Object* object : log.libraries()) {
    if (!name.empty() && !is_named_by(process, object->path, name)) continue;
    entries.push_back({object->path, object->realpath, object->found_by, object->name, object->soname,
                       object->build_id, log.object(object->needed_by).realpath});
  }
  return entries;
}

std::pair<std::string, std::string> tree_text(const Process& process, const std::string& name) {
  const trace::Log& log = process.log;
  std::string text;
  for (TreeRow& row : load_tree(log)) {
    if (!name.empty() && !is_named_by(process, row.failed ? row.name : row.path, name)) continue;
    if (!name.empty()) row.depth = 0;
    text += line("{}{}{} {}  [{}]", std::string(2 * row.depth, ' '), row.name, row.failed ? ":" : " =>",
                 row.path, row.reason);
  }
  return {log.who(), text};
}

}  // namespace

void list_libraries(const LogOptions& options) {
  const bool is_log =
      options.log.empty() && (base::exists(options.name) || base::contains(options.name, "/") ||
                              base::contains(options.name, ".jsonl"));
  const std::string name = is_log ? "" : options.name;
  const Strings paths = select_logs(is_log ? options.name : options.log);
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
  LibraryList list;
  std::set<std::tuple<std::string, std::string, trace::Step>> seen;
  for (std::vector<LibraryEntry>& entries :
       map_logs(paths, trace::Depth::objects,
                [&](const trace::Log& log) { return entries_of(Process(log, disk), name); })) {
    for (LibraryEntry& entry : entries) {
      if (seen.emplace(entry.realpath, entry.build_id, entry.found_by).second)
        list.libraries.push_back(std::move(entry));
    }
  }
  require(!list.libraries.empty());
  print(trace::to_json(list));
}

}  // namespace torchguard::tool
