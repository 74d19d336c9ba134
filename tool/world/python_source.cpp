#include "tool/world/python_source.hpp"

#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

// Visits each word of each import statement, and says whether the statement is at the margin.
template <class Visit>
void for_each_imported_word(std::string_view text, const Visit& visit) {
  bool goes_on = false;
  bool at_margin = false;
  for (const std::string& line : base::split(text, "\n")) {
    const std::string code = base::trim(std::string_view(line).substr(0, line.find('#')));
    if (!goes_on && !code.starts_with("import ") &&
        !(code.starts_with("from ") && base::contains(code, "import")))
      continue;
    if (!goes_on) at_margin = line[0] == code[0];
    goes_on = (goes_on || base::contains(code, "(")) && !base::contains(code, ")");
    for (const std::string& word : base::split(code, " \t.,();")) visit(word, at_margin);
  }
}

}  // namespace

const PythonSource::Directory& PythonSource::read(const std::string& directory) {
  const auto [known, fresh] = directories_.try_emplace(directory);
  Directory& found = known->second;
  if (!fresh) return found;
  for (const auto& entry : base::directory_entries(directory).value_or(std::vector<base::DirectoryEntry>())) {
    const std::string path = base::join_path(directory, entry.name);
    if (!entry.is_regular && !base::contains(entry.name, ".") && entry.name != "__pycache__")
      found.subdirectories.push_back(path);
    if (!entry.name.ends_with(".py") || entry.name.starts_with("test_")) continue;
    const std::string text = base::read_file(path, 1 << 20).value_or("");
    for_each_imported_word(text, [&](const std::string& word, bool at_margin) {
      found.imported.insert(word);
      if (at_margin) found.imported_outright[entry.name].insert(word);
    });
    found.text += text;
  }
  return found;
}

Strings PythonSource::near(const NativeFile& file) {
  Strings directories = file.package->directories;
  for (const std::string& directory : base::ancestors(file.path)) {
    if (directory == file.site || !base::is_within(directory, file.site)) break;
    base::add_once(directories, directory);
  }
  return directories;
}

bool PythonSource::imports_outright(const std::string& directory, const std::string& name) {
  return std::ranges::any_of(read(directory).imported_outright,
                             [&](const auto& file) { return file.second.contains(name); });
}

bool PythonSource::imports_outright(const NativeFile& module) {
  return std::ranges::any_of(near(module), [&](const std::string& directory) {
    return imports_outright(directory, module.module_name());
  });
}

bool PythonSource::is_imported_with_its_package(const NativeFile& module) {
  Strings reached = {"__init__"};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const std::string& directory : near(module)) {
      const auto& files = read(directory).imported_outright;
      const auto file = files.find(reached[next] + ".py");
      if (file == files.end()) continue;
      for (const std::string& word : file->second) base::add_once(reached, word);
    }
  }
  return base::includes(reached, module.module_name());
}

bool PythonSource::imports_from(const NativeFile& file, const NativePackage& other) {
  return std::ranges::any_of(near(file), [&](const std::string& directory) {
    return std::ranges::any_of(other.directories, [&](const std::string& top) {
      return read(directory).imported.contains(base::base_name(top));
    });
  });
}

bool PythonSource::loads_by_hand(const NativeFile& file) {
  return std::ranges::any_of(near(file), [&](const std::string& directory) {
    return std::ranges::any_of(installs::catalogue().scan.loading_calls, [&](const std::string& call) {
      return base::contains(read(directory).text, call);
    });
  });
}

bool PythonSource::names(const NativeFile& file, std::string_view word) {
  constexpr size_t kMostDirectories = 24;
  const std::string stem = file.module_name();
  Strings spellings = {stem + ".so"};
  for (const std::string quote : {"'", "\""}) {
    spellings.push_back(quote + stem + quote);
    spellings.push_back(quote + stem + ".");
  }
  Strings directories = near(file);
  for (size_t next = 0; next < directories.size() && next < kMostDirectories; ++next) {
    const Directory& directory = read(directories[next]);
    if (base::contains(directory.text, word) && std::ranges::any_of(spellings, [&](const auto& name) {
          return base::contains(directory.text, name);
        }))
      return true;
    for (const std::string& below : directory.subdirectories) base::add_once(directories, below);
  }
  return false;
}

}  // namespace torchguard::tool
