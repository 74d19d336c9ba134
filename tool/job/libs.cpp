#include <set>

#include "base/files.hpp"
#include "tool/cli/commands.hpp"
#include "tool/job/load_tree.hpp"
#include "tool/job/package_names.hpp"
#include "tool/process/select.hpp"
#include "tool/launch/terminal.hpp"

namespace torchguard::cli {
namespace {

struct LibsOptions {
  std::string first;
  std::string second;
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

std::vector<LibraryEntry> entries_of(const trace::Log& log, const std::string& name) {
  std::vector<LibraryEntry> entries;
  for (const trace::Object* object : log.libraries()) {
    if (!name.empty() && !is_named_by(log, object->path, name)) continue;
    entries.push_back({object->path, object->realpath, object->found_by, object->name, object->soname,
                       object->build_id, log.object(object->needed_by).realpath});
  }
  return entries;
}

std::pair<std::string, std::string> tree_text(const trace::Log& log, const std::string& name) {
  std::string text;
  for (TreeRow& row : load_tree(log)) {
    if (!name.empty() && !is_named_by(log, row.failed ? row.name : row.path, name)) continue;
    if (!name.empty()) row.depth = 0;
    text += line("{}{}{} {}  [{}]", std::string(2 * row.depth, ' '), row.name, row.failed ? ":" : " =>",
                 row.path, row.reason);
  }
  return {log.who(), text};
}

int libs(const LibsOptions& options) {
  const bool is_log =
      options.second.empty() && (base::exists(options.first) || base::contains(options.first, "/") ||
                                 base::contains(options.first, ".jsonl"));
  const std::string name = is_log ? "" : options.first;
  const base::Strings paths = select_logs(is_log ? options.first : options.second);
  const auto require = [&](bool matched) {
    if (!matched && !name.empty())
      throw BadInput(name + " is neither a log, nor a package or library of this run");
  };
  if (options.format == "text") {
    const auto texts =
        map_logs(paths, trace::Depth::events, [&](const trace::Log& log) { return tree_text(log, name); });
    require(std::any_of(texts.begin(), texts.end(), [](const auto& text) { return !text.second.empty(); }));
    print_by_process(texts);
    return kFine;
  }
  LibraryList list;
  std::set<std::tuple<std::string, std::string, trace::Step>> seen;
  for (std::vector<LibraryEntry>& entries :
       map_logs(paths, trace::Depth::objects, [&](const trace::Log& log) { return entries_of(log, name); })) {
    for (LibraryEntry& entry : entries) {
      if (seen.emplace(entry.realpath, entry.build_id, entry.found_by).second)
        list.libraries.push_back(std::move(entry));
    }
  }
  require(!list.libraries.empty());
  print(trace::to_json(list));
  return kFine;
}

}  // namespace

Command libs_command() {
  return make_command(
      "libs", "Show what was loaded as a tree, with the reason for each path", libs, [](LibsOptions& o) {
        return OptionList{
            format_option(o.format),
            {"NAME", "Only this package, or the libraries with this in their name; or the LOG", &o.first},
            log_option(o.second)};
      });
}

}  // namespace torchguard::cli
