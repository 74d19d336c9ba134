#include <set>

#include "cli/commands/commands.hpp"
#include "cli/logs/load_tree.hpp"
#include "cli/logs/select.hpp"
#include "cli/output.hpp"

namespace torchguard::cli {
namespace {

struct LibsOptions {
  std::string log;
  std::string format;
};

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

std::vector<LibraryEntry> entries_of(const trace::Log& log) {
  std::vector<LibraryEntry> entries;
  for (const trace::Object* object : log.libraries()) {
    entries.push_back({object->path, object->realpath, object->found_by, object->name, object->soname,
                       object->build_id, log.object(object->needed_by).realpath});
  }
  return entries;
}

std::pair<std::string, std::string> tree_text(const trace::Log& log) {
  std::string text;
  for (const TreeRow& row : load_tree(log)) {
    text += line("{}{}{} {}  [{}]", std::string(2 * row.depth, ' '), row.name, row.failed ? ":" : " =>",
                 row.path, row.reason);
  }
  return {log.who(), text};
}

int libs(const LibsOptions& options) {
  const base::Strings paths = select_logs(options.log);
  if (options.format == "text") {
    print_by_process(map_logs(paths, trace::Depth::events, tree_text));
    return kFine;
  }
  LibraryList list;
  std::set<std::tuple<std::string, std::string, trace::Step>> seen;
  for (std::vector<LibraryEntry>& entries : map_logs(paths, trace::Depth::objects, entries_of)) {
    for (LibraryEntry& entry : entries) {
      if (seen.emplace(entry.realpath, entry.build_id, entry.found_by).second)
        list.libraries.push_back(std::move(entry));
    }
  }
  print(trace::to_json(list));
  return kFine;
}

}  // namespace

Command libs_command() {
  return make_command("libs", "Show what was loaded as a tree, with the reason for each path", libs,
                      [](LibsOptions& o) {
                        return OptionList{format_option(o.format), log_option(o.log)};
                      });
}

}  // namespace torchguard::cli
