#include "installs/packages.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"

namespace torchguard::installs {
namespace {

// The text between `lead` and the first of `ends`.
std::string text_after(std::string_view text, std::string_view lead, std::string_view ends = "\r\n") {
  const size_t at = text.find(lead);
  if (at == std::string_view::npos) return "";
  text.remove_prefix(at + lead.size());
  return base::trim(text.substr(0, text.find_first_of(ends)));
}

// The first of the files that holds `text`; those that mention `hint` in their path are tried first.
std::string file_holding(base::Strings files, const std::string& text, const std::string& hint) {
  std::stable_partition(files.begin(), files.end(),
                        [&](const std::string& file) { return base::contains(file, hint); });
  for (const std::string& file : files) {
    if (base::contains("\n" + base::read_file(file).value_or(""), text)) return file;
  }
  return "";
}

std::string top_directory(const std::string& path, const std::string& site) {
  return base::split(path.substr(site.size() + 1), "/").front();
}

std::optional<Package> conda_owner(const std::string& path) {
  for (const std::string& prefix : base::ancestors(path)) {
    const std::string record =
        file_holding(base::expand_glob(base::escape_glob(prefix) + "/conda-meta/*.json"),
                     '"' + path.substr(prefix.size() + 1) + '"', "torch");
    base::Strings parts = base::split(base::base_name(record), "-");  // NAME-VERSION-BUILD.json
    if (parts.size() < 3) continue;
    const std::string version = parts[parts.size() - 2];
    parts.resize(parts.size() - 2);
    return Package{base::join(parts, "-"), version, Package::Manager::conda, ""};
  }
  return std::nullopt;
}

std::optional<Package> pip_owner(const std::string& path) {
  const std::string site = base::site_directory(path);
  if (site.empty()) return std::nullopt;
  const std::string top = top_directory(path, site);
  const std::string pattern = base::escape_glob(site);
  std::string info =
      base::directory_name(file_holding(base::expand_glob(pattern + "/*.dist-info/RECORD"),
                                        "\n" + path.substr(site.size() + 1) + ",", "/" + top + "-"));
  if (info == ".") {
    const base::Strings named = base::expand_glob(pattern + "/" + base::escape_glob(top) + "-*.dist-info");
    if (named.size() != 1) return std::nullopt;
    info = named[0];
  }
  const std::string metadata = "\n" + base::read_file(info + "/METADATA").value_or("");
  const base::Strings parts = base::split(base::replace_all(base::base_name(info), ".dist-info", ""), "-");
  Package package{text_after(metadata, "\nName:"), text_after(metadata, "\nVersion:"), Package::Manager::pip,
                  ""};
  if (package.name.empty() && parts.size() >= 2) package = {parts[0], parts[1], Package::Manager::pip, ""};
  for (const char* lead :
       {"\nRequires-Dist: torch==", "\nRequires-Dist: torch (==", "\nRequires-Dist: torch =="}) {
    if (package.wanted_torch.empty()) package.wanted_torch = text_after(metadata, lead, ");\r\n");
  }
  return package;
}

std::optional<Package> dpkg_owner(const std::string& path) {
  if (!path.starts_with("/usr/") && !path.starts_with("/lib")) return std::nullopt;
  // With a merged /usr, a package may list the file under either name.
  const std::string list = file_holding(base::expand_glob("/var/lib/dpkg/info/*.list"),
                                        path.substr(path.starts_with("/usr/lib") ? 4 : 0) + "\n", "torch");
  if (list.empty()) return std::nullopt;
  const std::string name = base::split(base::replace_all(base::base_name(list), ".list", ""), ":")[0];
  const std::string status = "\n" + base::read_file("/var/lib/dpkg/status").value_or("");
  const size_t stanza = std::min(status.find("\nPackage: " + name + "\n"), status.size());
  return Package{name, text_after(std::string_view(status).substr(stanza), "\nVersion:"),
                 Package::Manager::dpkg, ""};
}

std::optional<Package> source_owner(const std::string& path) {
  const std::string site = base::site_directory(path);
  for (const std::string& directory : base::ancestors(path)) {
    if (directory == site) break;
    const std::string text =
        base::replace_all(base::read_file(directory + "/version.py", 1 << 16).value_or(""), "\"", "'");
    const std::string version = text_after(text, "__version__ = '", "'");
    if (!version.empty()) return Package{base::base_name(directory), version, Package::Manager::none, ""};
  }
  if (site.empty() || base::directory_name(path) == site) return std::nullopt;
  return Package{top_directory(path, site), "", Package::Manager::none, ""};
}

}  // namespace

std::string Package::reinstall_command() const {
  switch (manager) {
    case Manager::pip:
      return "pip install --force-reinstall --no-deps --no-cache-dir " +
             base::shell_quote(name + "==" + version);
    case Manager::conda: return "conda install --force-reinstall " + base::shell_quote(name + "=" + version);
    case Manager::dpkg: return "sudo apt-get install --reinstall " + base::shell_quote(name);
    default: return "";
  }
}

std::optional<Package> owner_of(const std::string& path) {
  if (!base::link_status(path)) return std::nullopt;
  const std::string located =
      base::join_path(base::real_path(base::directory_name(path)), base::base_name(path));
  for (const auto find : {conda_owner, pip_owner, dpkg_owner, source_owner}) {
    if (auto package = find(located)) return package;
  }
  return std::nullopt;
}

std::string reinstall_advice(const std::string& path, const std::string& otherwise) {
  const auto package = owner_of(path);
  if (!package) return otherwise;
  const std::string command = package->reinstall_command();
  return command.empty() ? "reinstall " + package->label() : command;
}

}  // namespace torchguard::installs
