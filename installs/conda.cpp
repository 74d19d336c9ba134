#include "installs/conda.hpp"

#include <rapidjson/document.h>
#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/conda_versions.hpp"

namespace torchguard::installs {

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
  const auto text = [](const rapidjson::Value& object, const char* name) -> std::string {
    return object.IsObject() && object.HasMember(name) && object[name].IsString() ? object[name].GetString()
                                                                                  : "";
  };
  CondaRecord record{without_credentials(text(json, "channel")),
                     json.HasMember("link") ? text(json["link"], "source") : ""};
  if (const std::string last = base::base_name(record.channel);
      last.starts_with("linux-") || last == "noarch")
    record.channel = base::directory_name(record.channel);
  for (const auto& [name, list] : {std::pair("depends", &record.depends), {"files", &record.files}}) {
    if (!json.HasMember(name) || !json[name].IsArray()) continue;
    for (const rapidjson::Value& item : json[name].GetArray()) {
      if (item.IsString()) list->emplace_back(item.GetString());
    }
  }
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
    const auto found = std::ranges::find(installed, spec.substr(0, spec.find(' ')), &Package::name);
    return spec.starts_with("__") ||
           (found != installed.end() && meets_match_spec(*found, spec));  // "__glibc" is the system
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
