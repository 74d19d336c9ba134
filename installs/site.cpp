#include "installs/site.hpp"

#include <nettle/base64.h>
#include <nettle/sha2.h>
#include <rapidjson/document.h>

#include <array>
#include <cstring>
#include <memory>
#include <set>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/versions.hpp"

namespace torchguard::installs {
namespace {

// The values of one header of a METADATA file.
base::Strings header_values(const std::string& info, std::string_view header) {
  const base::MappedFile file(
      base::is_directory(info) ? info + (info.ends_with(".egg-info") ? "/PKG-INFO" : "/METADATA") : info);
  const std::string_view text = file.bytes();
  base::Strings values;
  for (const std::string& line :
       base::split(text.substr(0, std::min(text.find("\n\n"), text.find("\n\r\n"))), "\n")) {
    if (line.starts_with(header)) values.push_back(base::trim(line.substr(header.size())));
  }
  return values;
}

std::string direct_url(const std::string& info) {
  rapidjson::Document json;
  json.Parse<rapidjson::kParseIterativeFlag>(
      base::read_file(info + "/direct_url.json", 1 << 16).value_or("").c_str());
  if (!json.IsObject()) return "";
  return json.HasMember("url") && json["url"].IsString() ? json["url"].GetString() : "";
}

Manager manager_of(const std::string& info) {
  static const std::map<std::string, Manager> known = {{"uv", Manager::uv},       {"uv-pixi", Manager::uv},
                                                       {"conda", Manager::conda}, {"rpm", Manager::rpm},
                                                       {"debian", Manager::dpkg}, {"dpkg", Manager::dpkg}};
  const std::string installer = base::trim(base::read_file(info + "/INSTALLER", 256).value_or(""));
  if (known.contains(installer)) return known.at(installer);
  // Debian keeps a RECORD from before it stripped the files, and no INSTALLER.
  return installer.empty() && (info.starts_with("/usr/lib") || !base::exists(info + "/RECORD"))
             ? Manager::none
             : Manager::pip;
}

std::string digest_of(const std::string& path) {
  const base::MappedFile file(path);
  sha256_ctx context{};
  sha256_init(&context);
  // A piece at a time, so that the pages of a large file do not all count as ours.
  constexpr size_t kPiece = 16 << 20;
  for (std::string_view rest = file.bytes(); !rest.empty();
       rest.remove_prefix(std::min(kPiece, rest.size()))) {
    sha256_update(&context, std::min(kPiece, rest.size()), reinterpret_cast<const uint8_t*>(rest.data()));
    file.release_pages();
  }
  std::array<uint8_t, SHA256_DIGEST_SIZE> digest{};
  sha256_digest(&context, digest.size(), digest.data());
  base64_encode_ctx encoder{};
  base64url_encode_init(&encoder);
  std::string text(2 * digest.size(), '\0');
  size_t size = base64_encode_update(&encoder, text.data(), digest.size(), digest.data());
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

std::vector<Requirement> requirements_for(const Package& package, const MarkerFacts& facts,
                                          const std::string& extra) {
  std::vector<Requirement> requirements;
  for (const std::string& line : header_values(package.metadata, "Requires-Dist:")) {
    if (auto requirement = Requirement::parse(line); requirement && requirement->applies(facts, extra))
      requirements.push_back(std::move(*requirement));
  }
  return requirements;
}

}  // namespace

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
  while (const auto* found =
             text.empty() ? nullptr : static_cast<const char*>(memmem(text.data(), text.size(), ".so", 3))) {
    const size_t start = text.rfind('\n', found - text.data()) + 1;
    const size_t end = std::min(text.find('\n', found - text.data()), text.size());
    visit(text.substr(start, end - start));
    text.remove_prefix(end);
  }
}

Site::Site(const std::string& directory) {
  std::vector<Package> set_aside;
  for (const std::string& entry : base::list_directory(directory)) {
    if (!entry.ends_with(".dist-info") && !entry.ends_with(".egg-info")) continue;
    const std::string info = base::join_path(directory, entry);
    const base::Strings parts = base::split(entry.substr(0, entry.rfind('.')), "-");  // NAME-VERSION
    if (parts.size() < 2) continue;
    const Package package{
        normal_name(parts[0]), parts[1], manager_of(info), directory, info, direct_url(info), "", this};
    entry.starts_with('~') ? set_aside.push_back(package) : packages_.push_back(package);
  }
  // pip renames torch to "~orch" while it replaces it. Such a leftover matters only if nothing took its
  // place, and the package is half there or still required.
  for (Package& package : set_aside) {
    package.name = normal_name(base::join(header_values(package.metadata, "Name:"), ""));
    package.is_half_removed = true;
    const auto is_there = [&](const std::string& top) { return base::exists(directory + "/" + top); };
    if (!package.name.empty() && find(package.name) == nullptr &&
        (std::ranges::any_of(top_modules(package), is_there) || !needs_for(package.name, {this}, {}).empty()))
      packages_.push_back(package);
  }
}

const Package* Site::find(const std::string& name) const {
  const Package* found = nullptr;
  const auto age = [](const Package& package) {
    const auto status = base::status(package.metadata);
    return status ? status->st_mtime : 0;
  };
  for (const Package& package : packages_) {
    // `pip install --target` leaves the metadata of what it replaces.
    if (package.name == normal_name(name) && (found == nullptr || age(package) >= age(*found)))
      found = &package;
  }
  return found;
}

const std::multimap<std::string, RecordedFile>& Site::libraries() const {
  std::call_once(indexed_, [&] {
    for (const Package& package : packages_) {
      for_each_library_line(base::MappedFile(package.metadata + "/RECORD").bytes(),
                            [&](std::string_view line) {
                              const std::optional<RecordedFile> file = parse_record(package, line);
                              if (file && is_library_name(file->path)) libraries_.emplace(file->path, *file);
                            });
    }
  });
  return libraries_;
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

bool is_editable(const Package& package) {
  return base::contains(base::read_file(package.metadata + "/direct_url.json", 1 << 16).value_or(""),
                        "\"editable\"") ||
         base::contains(base::read_file(package.metadata + "/RECORD", 1 << 12).value_or(""), "__editable__");
}

base::Strings recorded_paths(const Package& package) {
  base::Strings paths;
  for (const std::string& line : base::split(base::MappedFile(package.metadata + "/RECORD").bytes(), "\n")) {
    if (const std::optional<RecordedFile> file = parse_record(package, line)) paths.push_back(file->path);
  }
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
  return !file || !list ||
         std::pair(file->st_mtim.tv_sec, file->st_mtim.tv_nsec) >
             std::pair(list->st_mtim.tv_sec, list->st_mtim.tv_nsec);
}

std::multimap<std::string, Requirement> extras_of(const Package& package, const MarkerFacts& facts) {
  std::multimap<std::string, Requirement> extras;
  for (const std::string& line : header_values(package.metadata, "Requires-Dist:")) {
    const std::optional<Requirement> requirement = Requirement::parse(line);
    for (const std::string& word : requirement && !requirement->applies(facts)
                                       ? base::split(requirement->marker, "'\"")
                                       : base::Strings()) {
      if (requirement->applies(facts, word)) extras.emplace(normal_name(word), *requirement);
    }
  }
  return extras;
}

std::vector<Requirement> requirements_of(const Package& package, const MarkerFacts& facts) {
  return requirements_for(package, facts, "");
}

bool requires_any(const Package& package, const base::Strings& projects, const MarkerFacts& facts) {
  return std::ranges::any_of(requirements_of(package, facts), [&](const Requirement& requirement) {
    return base::includes(projects, requirement.name);
  });
}

std::vector<Need> needs_for(const std::string& name, const Sites& sites, const MarkerFacts& facts) {
  std::vector<Need> needs;
  for (const Site* site : sites) {
    for (const Package& package : site->packages()) {
      if (find_package(package.name, sites) != &package) continue;
      for (const Need& need : needs_of(package, sites, facts)) {
        if (need.requirement.name == name && package.name != name) needs.push_back(need);
      }
    }
  }
  return needs;
}

const Package* find_package(const std::string& name, const Sites& sites) {
  for (const Site* site : sites) {
    if (const Package* package = site->find(name)) return package;
  }
  return nullptr;
}

bool Need::is_met() const {
  return installed != nullptr && satisfies(installed->version, requirement.specifier).value_or(true);
}

std::vector<Need> needs_of(const Package& package, const Sites& sites, const MarkerFacts& facts) {
  std::vector<Need> needs;
  std::vector<std::pair<const Package*, std::string>> asked = {{&package, ""}};
  for (size_t next = 0; next < asked.size(); ++next) {
    const auto [by, extra] = asked[next];
    for (const Requirement& requirement : requirements_for(*by, facts, extra)) {
      const Need& need =
          needs.emplace_back(Need{requirement, &package, find_package(requirement.name, sites)});
      if (!need.is_met()) continue;  // the extras of another release name other packages
      for (const std::string& more : requirement.extras)
        base::add_once(asked, std::pair(need.installed, more));
    }
  }
  return needs;
}

std::vector<Need> unmet_requirements(const Package& package, const Sites& sites, const MarkerFacts& facts) {
  std::vector<Need> unmet;
  std::set<std::string> names;
  for (const Need& need : needs_of(package, sites, facts)) {
    if (!need.is_met() && names.insert(need.requirement.name).second) unmet.push_back(need);
  }
  return unmet;
}

}  // namespace torchguard::installs
