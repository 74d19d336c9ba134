#include "tool/apply/edits.hpp"

#include <unistd.h>

#include "base/files.hpp"
#include "base/paths.hpp"

namespace torchguard::tool {

void add_edits(Edits& edits, const Edits& later) {
  for (const auto& [path, edit] : later) {
    const auto [known, is_new] = edits.emplace(path, edit);
    if (is_new) continue;
    const std::optional<std::string> original = known->second.based_on;
    known->second = edit;
    known->second.based_on = original;
  }
}

void add_text(Edits& edits, const std::string& file, const std::string& text) {
  const std::string real = base::real_path(file);
  const std::optional<std::string> now = base::read_file(real);
  if (now != text) edits[real] = {.kind = Edit::Kind::text, .value = text, .based_on = now.value_or("")};
}

Strings files_below(const std::string& path) {
  const auto status = base::link_status(path);
  if (!status) return {};
  if (!S_ISDIR(status->st_mode)) return {path};
  Strings files;
  for (const std::string& name : base::list_directory(path))
    std::ranges::move(files_below(path + "/" + name), std::back_inserter(files));
  return files;
}

size_t missing_directories(const std::string& directory) {
  const std::string parent = base::directory_name(directory);
  if (base::exists(directory) || parent == directory) return 0;
  return 1 + missing_directories(parent);
}

std::string nearest_existing(std::string path) {
  for (size_t missing = missing_directories(path); missing > 0; --missing) path = base::directory_name(path);
  return path;
}

bool can_write(const std::string& path) { return access(nearest_existing(path).c_str(), W_OK) == 0; }

std::string unwritable_directory_of(const std::string& file) {
  std::string directory = nearest_existing(base::directory_name(file));
  if (base::is_directory(directory) && !can_write(directory)) return directory;
  return "";
}

void remove_compiled_forms(const std::string& source) {
  if (!source.ends_with(".py")) return;
  const std::string stem = base::base_name(source.substr(0, source.size() - 3));
  const std::string cache = base::directory_name(source) + "/__pycache__/";
  for (const std::string& file : base::expand_glob(base::escape_glob(cache + stem) + ".*.pyc"))
    unlink(file.c_str());
}

void remove_if_empty(const std::string& directory) {
  if (base::list_directory(directory) == Strings{"__pycache__"}) rmdir((directory + "/__pycache__").c_str());
  rmdir(directory.c_str());
}

}  // namespace torchguard::tool
