#include "tool/logs/importer.hpp"

#include <mutex>

#include "installs/catalogue.hpp"
#include "tool/logs/package_names.hpp"

namespace torchguard::tool {
namespace {

// A Python file that calls ctypes, cffi or the like to open a library.
struct OpeningCode {
  std::string path;
  std::string text;
};

void collect_opening_code(const std::string& directory, int depth, std::vector<OpeningCode>& found) {
  constexpr int kDeepest = 4;
  const auto& facts = installs::catalogue().scan;
  for (const auto& [name, is_regular] :
       base::directory_entries(directory).value_or(std::vector<base::DirectoryEntry>())) {
    const std::string path = base::join_path(directory, name);
    if (base::matches_any(facts.not_for_users, name) || name == "__pycache__") continue;
    if (name.ends_with(".py")) {
      std::string text = base::read_file(path).value_or("");
      const auto is_called = [&](const std::string& call) { return base::contains(text, call); };
      if (std::ranges::any_of(facts.loading_calls, is_called)) found.push_back({path, std::move(text)});
    } else if (!is_regular && depth < kDeepest && !base::contains(name, ".")) {
      collect_opening_code(path, depth + 1, found);
    }
  }
}

// The Python files below a directory that open libraries.
const std::vector<OpeningCode>& opening_code_in(const std::string& directory) {
  static std::mutex mutex;
  static std::map<std::string, std::vector<OpeningCode>> known;
  const std::lock_guard lock(mutex);
  const auto [entry, fresh] = known.try_emplace(directory);
  if (fresh) collect_opening_code(directory, 0, entry->second);
  return entry->second;
}

// Whether the code mentions the library, by its file's name or in the short form that find_library takes.
bool names_library(const std::string& code, const std::string& stem) {
  const std::string bare = stem.starts_with("lib") ? stem.substr(3) : stem;
  const auto has = [&](const std::string& text) { return base::contains(code, text); };
  return has(stem + ".") || has('"' + stem + '"') || has("'" + stem + "'") ||
         has("find_library(\"" + bare + '"') || has("find_library('" + bare + "'");
}

std::string label_of_code(Process& process, const std::string& file) {
  std::string site = base::site_directory(file), top = base::import_name(file);
  for (const installs::Package& package : process.world.disk().installed.site(site).packages()) {
    if (!base::includes(installs::top_modules(package), top)) continue;
    const std::string name = installs::normal_name(package.name);
    return installs::PackageId{name, logged_version(process.log, name)}.label();
  }
  return top;
}

// If the library's own package has code that opens libraries, that package is taken to have opened it.
// Otherwise the packages whose code names the library are listed, preferring those known to be imported.
std::string package_that_opens(Process& process, const std::string& library) {
  std::string own;
  if (const std::string site = base::site_directory(library); !site.empty()) {
    own = package_in(process, library).label();
    if (!opening_code_in(site + "/" + base::import_name(library)).empty()) return own;
  }
  Strings imported, others;
  for (const std::string& directory : process.world.sites()) {
    if (base::site_directory(directory + "/x").empty()) continue;
    for (const OpeningCode& code : opening_code_in(directory)) {
      if (!names_library(code.text, plain_stem(library))) continue;
      const auto is_its = [&](const trace::Object* object) {
        return base::import_name(object->path) == base::import_name(code.path);
      };
      Strings& list = std::ranges::any_of(process.log.libraries(), is_its) ? imported : others;
      base::add_once(list, label_of_code(process, code.path));
    }
  }
  if (!imported.empty()) return "probably " + base::join(imported, " or ");
  if (!others.empty()) return "probably " + base::join(others, " or ");
  return own;
}

bool is_foreign_function_interface(const std::string& path) {
  return base::matches_any({"_ctypes.*", "_cffi_backend.*"}, base::base_name(path));
}

}  // namespace

std::string Importer::text() const {
  if (!by_ctypes) return package;
  const std::string opener = package.empty() ? "Python code" : package;
  return opener + ", through ctypes or cffi";
}

Strings askers_of(const trace::Log& log, const trace::Object& object) {
  Strings paths;
  for (const trace::Object* link : log.chain(object.needed_by)) paths.push_back(link->path);
  return paths;
}

Importer importer_of(Process& process, const std::string& path, const Strings& askers) {
  const trace::Log& log = process.log;
  if (askers.empty() || !process.world.is_python()) return {askers};
  // Walks up the chain to the first library, `root`, that the interpreter itself opened.
  for (auto asker = askers.begin(); asker != askers.end(); ++asker) {
    const std::string& root = asker == askers.begin() ? path : *std::prev(asker);
    const trace::Object* caller = log.object_at(*asker);
    const trace::Object* callee = log.object_at(root);
    if (caller == nullptr || !is_the_program_itself(*caller)) continue;
    if (callee != nullptr && !callee->opened) continue;
    const Strings between(askers.begin(), asker);
    if (is_foreign_function_interface(*asker))
      return {between, package_that_opens(process, process.world.located(root)), true};
    if (!base::site_directory(root).empty()) return {between, package_in(process, root).label()};
  }
  return {askers};
}

}  // namespace torchguard::tool
