#include "installs/conda.hpp"

#include <rapidjson/document.h>
#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/conda_versions.hpp"

namespace torchguard::installs {
namespace {

// Empty if the member is absent or is not a string.
std::string string_member(const rapidjson::Value& object, const char* name) {
  if (!object.IsObject() || !object.HasMember(name) || !object[name].IsString()) return "";
  return object[name].GetString();
}

base::Strings string_list_member(const rapidjson::Value& object, const char* name) {
  if (!object.HasMember(name) || !object[name].IsArray()) return {};
  base::Strings list;
  for (const rapidjson::Value& item : object[name].GetArray()) {
    if (item.IsString()) list.emplace_back(item.GetString());
  }
  return list;
}

// A record's channel may end in the directory of a platform, which an installer must not be given.
std::string without_platform(const std::string& channel) {
  const std::string last = base::base_name(channel);
  if (last.starts_with("linux-") || last == "noarch") return base::directory_name(channel);
  return channel;
}

}  // namespace

std::optional<Package> conda_package_of(const std::string& record) {
  base::Strings parts =
      base::split(base::replace_all(base::base_name(record), ".json", ""), "-");  // NAME-VERSION-BUILD
  if (parts.size() < 3 || !record.ends_with(".json")) return std::nullopt;
  const std::string prefix = base::directory_name(base::directory_name(record));
  Package package{"", parts[parts.size() - 2], Manager::conda, prefix, record, "", parts.back()};
  parts.resize(parts.size() - 2);
  package.name = base::join(parts, "-");
  return package;
}

std::vector<Package> conda_packages(const std::string& prefix) {
  std::vector<Package> packages;
  for (const std::string& record : base::expand_glob(base::escape_glob(prefix) + "/conda-meta/*.json")) {
    if (std::optional<Package> package = conda_package_of(record)) packages.push_back(std::move(*package));
  }
  return packages;
}

CondaRecord read_conda_record(const Package& package) {
  rapidjson::Document json;
  json.Parse<rapidjson::kParseIterativeFlag>(base::read_file(package.metadata).value_or("").c_str());
  if (!json.IsObject()) return {};
  CondaRecord record;
  record.channel = without_platform(without_credentials(string_member(json, "channel")));
  if (json.HasMember("link")) record.cached = string_member(json["link"], "source");
  record.depends = string_list_member(json, "depends");
  record.files = string_list_member(json, "files");
  return record;
}

bool meets_match_spec(const Package& package, const std::string& spec) {
  const base::Strings words = base::split(spec, " ");
  if (words.size() > 2 && !base::glob_match(words[2], package.build)) return false;
  return words.size() < 2 || meets_conda_constraint(package.version, words[1]).value_or(true);
}

base::Strings unmet_depends(const Package& package) {
  const std::vector<Package> installed = conda_packages(package.home);
  base::Strings depends = read_conda_record(package).depends;
  std::erase_if(depends, [&](const std::string& spec) {
    if (spec.starts_with("__")) return true;  // a virtual package, such as __glibc, stands for the system
    const auto found = std::ranges::find(installed, spec.substr(0, spec.find(' ')), &Package::name);
    return found != installed.end() && meets_match_spec(*found, spec);
  });
  return depends;
}

std::string without_credentials(const std::string& text) {
  base::Strings parts = base::split(text, " ");
  for (std::string& word : parts) {
    const size_t scheme = word.find("://");
    if (scheme == std::string::npos) continue;
    const size_t host = scheme + 3;
    if (const size_t at = word.rfind('@', word.find('/', host)); at != std::string::npos && at >= host)
      word.erase(host, at + 1 - host);
    if (const size_t token = word.find("/t/", host); token != std::string::npos)
      word.erase(token, word.find('/', token + 3) - token);
    word.resize(std::min(word.find('?', host), word.size()));
  }
  return base::join(parts, " ");
}

}  // namespace torchguard::installs
