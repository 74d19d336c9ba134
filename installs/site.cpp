#include "installs/site.hpp"

#include <nettle/base64.h>
#include <nettle/sha2.h>
#include <rapidjson/document.h>

#include <array>
#include <charconv>
#include <cstring>
#include <memory>
#include <set>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/needs.hpp"

namespace torchguard::installs {
namespace {

void read_origin(Package& package) {
  const std::optional<std::string> text = base::read_file(package.metadata + "/direct_url.json", 1 << 16);
  if (!text) return;
  rapidjson::Document json;
  json.Parse<rapidjson::kParseIterativeFlag>(text->c_str());
  if (!json.IsObject() || !json.HasMember("url") || !json["url"].IsString()) return;
  package.url = json["url"].GetString();
  package.origin = json.HasMember("vcs_info") ? InstallSource::repository : InstallSource::archive;
  if (json.HasMember("dir_info") || base::is_directory(source_path(package)))
    package.origin = InstallSource::directory;
  if (!json.HasMember("dir_info") || !json["dir_info"].IsObject()) return;
  const rapidjson::Value& directory = json["dir_info"];
  if (directory.HasMember("editable") && directory["editable"].IsTrue())
    package.origin = InstallSource::editable;
}

// `setup.py develop` leaves a file of two lines: the directory of the egg-info, and the project from there.
std::optional<Package> read_egg_link(const std::string& site, const std::string& entry) {
  const base::Strings lines = base::split(base::read_file(site + "/" + entry, 1 << 16).value_or(""), "\n");
  if (lines.empty() || !lines[0].starts_with('/')) return std::nullopt;
  const std::string name = normal_name(entry.substr(0, entry.rfind('.')));
  const std::string relative = lines.size() > 1 ? lines[1] : ".";
  const std::string project = base::normal_path(base::join_path(lines[0], relative));
  for (const std::string& info : base::expand_glob(base::escape_glob(lines[0]) + "/*.egg-info")) {
    Package package{name, "", Manager::pip, site, info, "file://" + base::replace_all(project, "%", "%25")};
    package.version = base::join(header_values(package, "Version"), "");
    package.origin = InstallSource::editable;
    if (normal_name(base::join(header_values(package, "Name"), "")) == name) return package;
  }
  return std::nullopt;
}

// An egg-info lists its requirements in requires.txt. Those after the first line in brackets belong to an
// extra or a marker.
base::Strings egg_requirements(const Package& package) {
  base::Strings lines = base::split(base::read_file(package.metadata + "/requires.txt").value_or(""), "\n");
  lines.erase(std::ranges::find_if(lines, [](const std::string& line) { return line.starts_with('['); }),
              lines.end());
  return lines;
}

bool lists_module(const Package& package, const std::string& relative) {
  const base::MappedFile record(package.metadata + "/RECORD");
  const std::string_view text = record.bytes();
  if (text.empty()) {
    const std::string tops = base::read_file(package.metadata + "/top_level.txt", 1 << 16).value_or("");
    return base::includes(base::split(tops, "\r\n"), relative.substr(0, relative.find_first_of("/.")));
  }
  const char next = relative.ends_with(".py") ? ',' : '/';
  const std::string start = relative + next;
  return text.starts_with(start) || base::contains(text, "\n" + start);
}

Manager manager_of(const std::string& info) {
  static const std::map<std::string, Manager> known = {{"uv", Manager::uv},       {"uv-pixi", Manager::uv},
                                                       {"conda", Manager::conda}, {"rpm", Manager::rpm},
                                                       {"debian", Manager::dpkg}, {"dpkg", Manager::dpkg}};
  const std::string installer = base::trim(base::read_file(info + "/INSTALLER", 256).value_or(""));
  if (known.contains(installer)) return known.at(installer);
  // Debian keeps a RECORD from before it stripped the files, and no INSTALLER.
  if (installer.empty() && (info.starts_with("/usr/lib") || !base::exists(info + "/RECORD")))
    return Manager::none;
  return Manager::pip;
}

// The package that an entry such as NAME-VERSION.dist-info describes. `entries` is the whole site, sorted.
std::optional<Package> read_info_entry(const std::string& site, const std::string& entry,
                                       const base::Strings& entries) {
  if (!entry.ends_with(".dist-info") && !entry.ends_with(".egg-info")) return std::nullopt;
  const base::Strings parts = base::split(entry.substr(0, entry.rfind('.')), "-");
  if (parts.size() < 2) return std::nullopt;
  const std::string name_and_version = parts[0] + "-" + parts[1];
  // Some wheels carry the egg-info of their build along.
  if (entry.ends_with(".egg-info") && base::exists(base::join_path(site, name_and_version + ".dist-info")))
    return std::nullopt;
  const std::string info = base::join_path(site, entry);
  Package package{normal_name(parts[0]), parts[1], manager_of(info), site, info};
  read_origin(package);
  const std::string hook = "__editable__." + name_and_version + ".pth";  // as setuptools names it
  if (std::ranges::binary_search(entries, hook)) package.origin = InstallSource::editable;
  return package;
}

std::optional<Package> read_site_entry(const std::string& site, const std::string& entry,
                                       const base::Strings& entries) {
  if (entry.ends_with(".egg-link")) return read_egg_link(site, entry);
  return read_info_entry(site, entry, entries);
}

// In seconds and nanoseconds.
std::pair<int64_t, int64_t> modification_time(const struct stat& status) {
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

std::pair<int64_t, int64_t> installation_time(const Package& package) {
  const auto status = base::status(package.metadata);
  if (!status) return {0, 0};
  return modification_time(*status);
}

// `between` is called after each piece.
std::string sha256_of(
    std::string_view rest, const std::function<void()>& between = [] {}) {
  constexpr size_t kPiece = 16 << 20;
  sha256_ctx context{};
  sha256_init(&context);
  for (; !rest.empty(); rest.remove_prefix(std::min(kPiece, rest.size()))) {
    sha256_update(&context, std::min(kPiece, rest.size()), reinterpret_cast<const uint8_t*>(rest.data()));
    between();
  }
  std::string digest(SHA256_DIGEST_SIZE, '\0');
  sha256_digest(&context, digest.size(), reinterpret_cast<uint8_t*>(digest.data()));
  return digest;
}

std::string as_recorded(const std::string& digest) {
  base64_encode_ctx encoder{};
  base64url_encode_init(&encoder);
  std::string text(2 * digest.size(), '\0');
  size_t size = base64_encode_update(&encoder, text.data(), digest.size(),
                                     reinterpret_cast<const uint8_t*>(digest.data()));
  size += base64_encode_final(&encoder, &text[size]);
  return "sha256=" + text.substr(0, size - 1);  // without its padding
}

// PATH,HASH,SIZE; a path with a comma is in quotes.
std::optional<RecordedFile> parse_record(const Package& package, std::string_view line) {
  base::Strings fields = base::split(base::trim(line), ",");
  if (fields.size() < 3) return std::nullopt;
  RecordedFile file{&package, "", fields[fields.size() - 2], base::parse_integer(fields.back()).value_or(-1)};
  fields.resize(fields.size() - 2);
  file.path =
      base::normal_path(base::join_path(package.home, base::replace_all(base::join(fields, ","), "\"", "")));
  return file;
}

}  // namespace

// Pages are released as they are hashed, so that a large file does not swell this process's memory.
std::string digest_of(const std::string& path) {
  const base::MappedFile file(path);
  return as_recorded(sha256_of(file.bytes(), [&] { file.release_pages(); }));
}

std::string digest_of_text(std::string_view text) { return as_recorded(sha256_of(text)); }
std::string hex_digest_of_text(std::string_view text) { return base::hex(sha256_of(text)); }

bool RecordedFile::is_intact(bool by_hash) const {
  const auto status = base::status(path);
  return status && (size < 0 || size == status->st_size) &&
         (!by_hash || !hash.starts_with("sha256=") || hash == digest_of(path));
}

bool is_library_name(std::string_view path) {
  const size_t mark = path.rfind(".so");
  if (mark == std::string_view::npos) return false;
  const std::string_view rest = path.substr(mark + 3);
  return rest.empty() || (rest.size() > 1 && rest[0] == '.' && rest[1] >= '0' && rest[1] <= '9' &&
                          !base::contains(rest, "/") && !rest.ends_with(".py") && !rest.ends_with(".pyc"));
}

void for_each_library_line(std::string_view text, const std::function<void(std::string_view)>& visit) {
  while (!text.empty()) {
    const auto* found = static_cast<const char*>(memmem(text.data(), text.size(), ".so", 3));
    if (found == nullptr) return;
    const size_t start = text.rfind('\n', found - text.data()) + 1;
    const size_t end = std::min(text.find('\n', found - text.data()), text.size());
    visit(text.substr(start, end - start));
    text.remove_prefix(end);
  }
}

Site::Site(const std::string& directory) {
  std::vector<Package> leftovers;
  const base::Strings entries = base::list_directory(directory);
  for (const std::string& entry : entries) {
    std::optional<Package> package = read_site_entry(directory, entry, entries);
    if (!package) continue;
    package->site = this;
    if (entry.starts_with('~') && !entry.ends_with(".egg-link")) {
      leftovers.push_back(std::move(*package));
    } else {
      packages_.push_back(std::move(*package));
    }
  }
  for (const Package& package : packages_) by_name_.emplace(package.name, &package);
  for (Package& package : leftovers) add_half_removed(std::move(package));
}

// pip renames torch to "~orch" while it replaces it. Such a leftover matters only if nothing took its place,
// and the package is half there or still required.
void Site::add_half_removed(Package package) {
  package.name = normal_name(base::join(header_values(package, "Name"), ""));
  package.is_half_removed = true;
  if (package.name.empty() || find(package.name) != nullptr) return;
  const auto is_there = [&](const std::string& top) { return base::exists(package.home + "/" + top); };
  if (std::ranges::none_of(top_modules(package), is_there) && needs_for(package.name, {this}, {}).empty())
    return;
  const Package& added = packages_.emplace_back(std::move(package));
  by_name_.emplace(added.name, &added);
}

const Package* Site::find(const std::string& name) const {
  const Package* found = nullptr;
  for (auto [entry, last] = by_name_.equal_range(normal_name(name)); entry != last; ++entry) {
    // `pip install --target` leaves the metadata of what it replaces.
    if (found == nullptr || installation_time(*entry->second) >= installation_time(*found))
      found = entry->second;
  }
  return found;
}

std::vector<const Package*> Site::replaced_by(const Package& package) const {
  std::vector<const Package*> others;
  for (auto [entry, last] = by_name_.equal_range(package.name); entry != last; ++entry) {
    if (entry->second != &package) others.push_back(entry->second);
  }
  return others;
}

const Package* Site::owner_of_module(const std::string& relative) const {
  const Package* namesake = find(relative.substr(0, relative.find_first_of("/.")));
  if (namesake != nullptr && lists_module(*namesake, relative)) return namesake;
  for (const Package& package : packages_) {
    if (lists_module(package, relative)) return find(package.name);
  }
  if (namesake == nullptr || namesake->origin == InstallSource::editable) return nullptr;
  return namesake;
}

const std::vector<Requirement>& Site::requirements(const Package& package) const {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = requirements_.try_emplace(package.metadata);
  if (!is_new) return entry->second;
  base::Strings lines = header_values(package, "Requires-Dist");
  if (lines.empty() && package.metadata.ends_with(".egg-info")) lines = egg_requirements(package);
  for (const std::string& line : lines) {
    if (auto requirement = Requirement::parse(line)) entry->second.push_back(std::move(*requirement));
  }
  return entry->second;
}

const std::multimap<std::string, RecordedFile>& Site::libraries() const {
  std::call_once(indexed_, [&] {
    for (const Package& package : packages_) index_libraries_of(package);
  });
  return libraries_;
}

void Site::index_libraries_of(const Package& package) const {
  const base::MappedFile record(package.metadata + "/RECORD");
  for_each_library_line(record.bytes(), [&](std::string_view line) {
    const std::optional<RecordedFile> file = parse_record(package, line);
    if (file && is_library_name(file->path)) libraries_.emplace(file->path, *file);
  });
}

std::vector<const RecordedFile*> Site::records_of(const std::string& path) const {
  std::vector<const RecordedFile*> records;
  for (auto [first, last] = libraries().equal_range(path); first != last; ++first)
    records.push_back(&first->second);
  return records;
}

bool is_current(const Package& package) { return package.site->find(package.name) == &package; }

bool has_plain_linux_tag(const Package& package) {
  return base::contains(base::read_file(package.metadata + "/WHEEL", 1 << 16).value_or(""), "-linux_");
}

base::Strings header_values(const Package& package, const std::string& header) {
  std::string path = package.metadata;  // an egg-info may be the file itself
  if (base::is_directory(path)) path += path.ends_with(".egg-info") ? "/PKG-INFO" : "/METADATA";
  const base::MappedFile file(path);
  const std::string lead = header + ":";
  base::Strings values;
  for (std::string_view rest = file.bytes(); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (line.empty() || line == "\r") break;  // the description follows
    if (line.starts_with(lead)) values.push_back(base::trim(line.substr(lead.size())));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  return values;
}

// The URL is percent-encoded: it has "%2B" for "+", and so on.
std::string source_path(const Package& package) {
  std::string_view url = package.url;
  if (!url.starts_with("file://")) return "";
  std::string path;
  for (url.remove_prefix(std::string_view("file://").size()); !url.empty();) {
    unsigned code = 0;
    const bool escaped = url.size() >= 3 && url[0] == '%' &&
                         std::from_chars(&url[1], url.data() + 3, code, 16).ptr == url.data() + 3;
    if (escaped) {
      path += static_cast<char>(code);
      url.remove_prefix(3);
    } else {
      path += url[0];
      url.remove_prefix(1);
    }
  }
  return path;
}

std::vector<RecordedFile> recorded_files(const Package& package) {
  std::vector<RecordedFile> files;
  for (const std::string& line : base::split(base::MappedFile(package.metadata + "/RECORD").bytes(), "\n")) {
    if (std::optional<RecordedFile> file = parse_record(package, line)) files.push_back(std::move(*file));
  }
  return files;
}

base::Strings recorded_paths(const Package& package) {
  base::Strings paths;
  for (RecordedFile& file : recorded_files(package)) paths.push_back(std::move(file.path));
  return paths;
}

base::Strings top_modules(const Package& package) {
  const base::MappedFile record(package.metadata + "/RECORD");
  std::set<std::string_view> packages;
  base::Strings tops;
  for (std::string_view rest = record.bytes(); !rest.empty();
       rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1)) {
    const std::string_view path = rest.substr(0, rest.find(','));
    if (path.ends_with("/__init__.py") && !path.starts_with('.'))
      packages.insert(path.substr(0, path.rfind('/')));
    if (path.ends_with(".py") && !base::contains(path, "/"))
      tops.emplace_back(path.substr(0, path.size() - 3));
  }
  for (const std::string_view path : packages) {
    if (std::ranges::none_of(tops, [&](const std::string& top) { return base::is_within(path, top); }))
      tops.emplace_back(path);
  }
  return tops;
}

bool was_changed_later(const RecordedFile& record) {
  const auto file = base::status(record.path), list = base::status(record.package->metadata + "/RECORD");
  return !file || !list || modification_time(*file) > modification_time(*list);
}

const Package* find_package(const std::string& name, const Sites& sites) {
  for (const Site* site : sites) {
    if (const Package* package = site->find(name)) return package;
  }
  return nullptr;
}

}  // namespace torchguard::installs
