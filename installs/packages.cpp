#include "installs/packages.hpp"

#include <cstdio>
#include <memory>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/root.hpp"
#include "installs/conda.hpp"
#include "installs/interpreter.hpp"

namespace torchguard::installs {

// Packages by the paths of their libraries.
struct OwnerTable {
  std::deque<Package> packages;
  std::unordered_map<std::string, Package*> owners;
  std::optional<std::map<std::string, Package*>> by_dist_info;  // conda's, by the name of that directory

  Package* find(const std::string& path) const { return owners.contains(path) ? owners.at(path) : nullptr; }
};

namespace {

// The text between `lead` and the first of `ends`.
std::string text_after(std::string_view text, std::string_view lead, std::string_view ends) {
  const size_t at = text.find(lead);
  if (at == std::string_view::npos) return "";
  text.remove_prefix(at + lead.size());
  return base::trim(text.substr(0, text.find_first_of(ends)));
}

// A record has megabytes of hashes, so only its lines that name a library are looked at.
OwnerTable list_conda(const std::string& prefix) {
  OwnerTable table;
  for (const Package& found : conda_packages(prefix)) {
    Package& package = table.packages.emplace_back(found);
    for_each_library_line(base::MappedFile(package.metadata).bytes(), [&](std::string_view line) {
      for (const std::string& text : base::split(line, "\"")) {
        if (is_library_name(text)) table.owners.emplace(base::join_path(prefix, text), &package);
      }
    });
  }
  return table;
}

// Only a dist-info directly in a site counts, because a package may vendor others with their metadata.
std::map<std::string, Package*> list_dist_infos(std::deque<Package>& packages) {
  std::map<std::string, Package*> owners;
  for (Package& package : packages) {
    const base::MappedFile record(package.metadata);
    const std::string_view text = record.bytes();
    for (size_t end = text.find("-info/"); end != std::string_view::npos;
         end = text.find("-info/", end + 1)) {
      const size_t start = text.rfind('/', end) + 1;
      if (text.substr(0, start).ends_with("site-packages/"))
        owners.emplace(text.substr(start, end + 5 - start), &package);
    }
  }
  return owners;
}

OwnerTable list_dpkg() {
  OwnerTable table;
  const std::string status = "\n" + base::read_file("/var/lib/dpkg/status").value_or("");
  std::map<std::string, std::string> versions;
  for (size_t at = 0; (at = status.find("\nPackage: ", at)) != std::string::npos; ++at) {
    const std::string_view stanza = std::string_view(status).substr(at);
    versions[text_after(stanza, ":", "\n")] = text_after(stanza, "\nVersion:", "\n");
  }
  for (const std::string& name : base::list_directory("/var/lib/dpkg/info")) {
    if (!name.ends_with(".list")) continue;
    const std::string plain = name.substr(0, std::min(name.find(':'), name.size() - 5));
    Package& package = table.packages.emplace_back(Package{plain, versions[plain], Manager::dpkg});
    for_each_library_line(base::MappedFile("/var/lib/dpkg/info/" + name).bytes(),
                          [&](std::string_view line) { table.owners.emplace(line, &package); });
  }
  return table;
}

}  // namespace

class Installed::Owners {
 public:
  explicit Owners(Installed& installed) : installed_(installed) {}

  const Package* of(const std::string& path) {
    const std::lock_guard lock(mutex_);
    const auto [known, fresh] = known_.try_emplace(path);
    if (fresh && base::link_status(path)) known->second = find(installed_.as_listed(path));
    return known->second;
  }

  const Package* conda_package_under(const Package& wheel) {
    const std::lock_guard lock(mutex_);
    const base::Strings tops = top_modules(wheel);
    for (const std::string& prefix : base::ancestors(wheel.home)) {
      for (const auto& [path, package] : conda_table(prefix).owners) {
        if (package->version != wheel.version && base::site_directory(path) == wheel.home &&
            base::includes(tops, base::import_name(path)))
          return by_conda(path);
      }
    }
    return nullptr;
  }

  const Package* conda_record_of(const Package& distribution) {
    const std::lock_guard lock(mutex_);
    for (const std::string& prefix : base::ancestors(distribution.home)) {
      OwnerTable& table = conda_table(prefix);
      if (!table.by_dist_info) table.by_dist_info = list_dist_infos(table.packages);
      const auto found = table.by_dist_info->find(base::base_name(distribution.metadata));
      if (found == table.by_dist_info->end()) continue;
      if (found->second->url.empty()) found->second->url = read_conda_record(*found->second).channel;
      return found->second;
    }
    return nullptr;
  }

 private:
  OwnerTable& conda_table(const std::string& prefix) {
    const auto [table, fresh] = conda_.try_emplace(prefix);
    if (fresh) table->second = list_conda(prefix);
    return table->second;
  }

  const Package* find(const std::string& path) {
    const Package* wheel = by_record(path);
    // A conda record outlives an upgrade with pip, and some conda packages name pip as their installer.
    const Package* conda = by_conda(path);
    if (conda != nullptr && (wheel == nullptr || !wheel->is_wheel() || wheel->version == conda->version))
      return conda;
    if (wheel != nullptr && wheel->is_wheel()) return wheel;
    if (const Package* system = by_system(path)) return system;
    if (wheel != nullptr) return wheel;
    return by_directory(path);
  }

  const Package* by_record(const std::string& path) {
    const std::vector<const RecordedFile*> records = installed_.records_of(path);
    const auto fits = [&](const RecordedFile* record) { return record->is_intact(false); };
    const bool by_hash = std::count_if(records.begin(), records.end(), fits) > 1;
    for (const RecordedFile* record : records) {
      if (record->is_intact(by_hash)) return record->package;
    }
    return records.empty() ? nullptr : records[0]->package;
  }

  const Package* by_conda(const std::string& path) {
    for (const std::string& prefix : base::ancestors(path)) {
      Package* package = conda_table(prefix).find(path);
      if (package == nullptr) continue;
      if (package->url.empty()) package->url = read_conda_record(*package).channel;
      return package;
    }
    return nullptr;
  }

  const Package* by_system(const std::string& path) {
    if (!path.starts_with("/usr/") && !path.starts_with("/lib") && !path.starts_with("/opt/")) return nullptr;
    if (!dpkg_) dpkg_ = list_dpkg();
    // With a merged /usr, a package may list the file under either name.
    const std::string without_usr =
        path.starts_with("/usr/lib") ? path.substr(std::string_view("/usr").size()) : path;
    for (const std::string& name : {path, without_usr, base::real_path(path)}) {
      if (const Package* package = dpkg_->find(name)) return package;
    }
    return by_rpm(path);
  }

  // Its database has had three formats, so rpm itself is asked. Inside a base::Root it is not, because
  // it would answer for the host.
  const Package* by_rpm(const std::string& path) {
    constexpr int kMostQueries = 40;
    if (base::is_in_root() || !base::exists("/usr/bin/rpm") || !base::is_directory("/var/lib/rpm") ||
        ++rpm_queries_ > kMostQueries)
      return nullptr;
    const std::string command =
        "env -i /usr/bin/rpm --dbpath /var/lib/rpm -qf --qf 'rpm %{NAME} %{VERSION}-%{RELEASE} ' " +
        base::shell_quote(base::real_path(path)) + " 2>/dev/null";
    const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(command.c_str(), "re"), pclose);
    if (!pipe) return nullptr;
    std::string answer(512, '\0');
    answer.resize(std::fread(answer.data(), 1, answer.size(), pipe.get()));
    const base::Strings words = base::split(answer, " ");
    if (words.size() <= 3 || words[0] != "rpm") return nullptr;
    return &others_.emplace_back(Package{words[1], words[2], Manager::rpm});
  }

  // Without a list of files, a package is known by its directory.
  const Package* by_directory(const std::string& path) {
    const std::string site = base::site_directory(path);
    std::string top;  // the directory in the site that holds the file
    if (!site.empty() && base::directory_name(path) != site)
      top = base::split(path.substr(site.size() + 1), "/").front();
    if (!top.empty()) {
      if (const Package* named = installed_.site(site).find(top.substr(0, top.find('.')))) return named;
    }
    for (const std::string& directory : base::ancestors(path)) {
      if (directory == site) break;
      const std::string version = python_constant(directory + "/version.py", "__version__");
      if (!version.empty()) return &others_.emplace_back(Package{base::base_name(directory), version});
    }
    if (top.empty()) return nullptr;
    return &others_.emplace_back(Package{top});
  }

  Installed& installed_;
  std::mutex mutex_;
  std::unordered_map<std::string, const Package*> known_;
  std::map<std::string, OwnerTable> conda_;
  std::optional<OwnerTable> dpkg_;
  std::deque<Package> others_;
  int rpm_queries_ = 0;
};

Installed::Installed() : owners_(std::make_unique<Owners>(*this)) {}
Installed::~Installed() = default;

std::string Installed::as_listed(const std::string& path) {
  const std::lock_guard lock(mutex_);
  return base::join_path(base::real_path(base::directory_name(path), &links_), base::base_name(path));
}

const Site& Installed::site(const std::string& directory) {
  const std::lock_guard lock(mutex_);
  const std::string real = base::real_path(directory, &links_);
  return sites_.try_emplace(real, real).first->second;
}

const Package* Installed::owner_of(const std::string& path) { return owners_->of(path); }

const Package* Installed::conda_package_under(const Package& wheel) {
  return owners_->conda_package_under(wheel);
}

const Package* Installed::conda_record_of(const Package& distribution) {
  return owners_->conda_record_of(distribution);
}

std::vector<const RecordedFile*> Installed::records_of(const std::string& path) {
  constexpr size_t kDeepestPackage = 8;
  const std::string listed = as_listed(path);
  if (const std::string home = base::site_directory(listed); !home.empty())
    return site(home).records_of(listed);
  // `pip install --target` makes a site of any directory, and some wheels put libraries in the prefix.
  base::Strings sites = base::ancestors(listed);
  sites.resize(std::min(sites.size(), kDeepestPackage));
  std::erase_if(sites, [](const std::string& directory) {
    return directory.starts_with("/usr/lib") || directory.size() <= 4;
  });
  for (const std::string& home :
       base::expand_glob(base::escape_glob(base::directory_name(listed)) + "/python3*/site-packages"))
    sites.push_back(home);
  for (const std::string& home : sites) {
    if (std::vector<const RecordedFile*> records = site(home).records_of(listed); !records.empty())
      return records;
  }
  return {};
}

const RecordedFile* Installed::broken_record(const std::string& path) {
  const Package* owner = owner_of(path);
  if (owner == nullptr || !owner->is_wheel()) return nullptr;  // conda rewrites files as it installs them
  const std::vector<const RecordedFile*> records = records_of(path);
  const auto found = std::ranges::find(records, owner, &RecordedFile::package);
  if (found == records.end()) return nullptr;
  const RecordedFile& own = **found;
  constexpr int64_t kLargestHashed = 64 << 20;  // a live finding must not keep the program waiting
  if (was_changed_later(own) && !own.is_intact(own.size <= kLargestHashed)) return &own;
  for (const RecordedFile* record : records) {
    if (record->package->name != owner->name && (record->size != own.size || record->hash != own.hash))
      return record;
  }
  return nullptr;
}

}  // namespace torchguard::installs
