#include "tool/apply/later_installs.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/conda.hpp"
#include "installs/needs.hpp"
#include "installs/site.hpp"
#include "loader/elf_info.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

using installs::Package;

// A package before and after the repair. One that was not there has no name.
struct Replacement {
  Package before;
  Package after;
};

// The package whose record this file is, or is the RECORD of.
std::optional<Package> package_of_record(const std::string& path) {
  if (base::base_name(base::directory_name(path)) == "conda-meta") return installs::conda_package_of(path);
  const std::string info = base::directory_name(path);
  if (!path.ends_with("/RECORD") || !is_dist_info(info)) return std::nullopt;
  const std::string name = base::base_name(info);
  const Strings parts = base::split(name.substr(0, name.rfind('.')), "-");
  if (parts.size() < 2) return std::nullopt;
  return Package{installs::normal_name(parts[0]), parts[1], installs::Manager::pip,
                 base::directory_name(info), info};
}

// By name, and whether they are wheels: conda's package may bring a dist-info of the same name.
using Replacements = std::map<std::pair<std::string, bool>, Replacement>;

Replacements replacements_in(const Journal& journal) {
  Replacements replaced;
  for (const JournalEntry& entry : journal.entries) {
    const std::optional<Package> package = package_of_record(entry.path);
    if (!package) continue;
    Replacement& one = replaced[{package->name, package->is_wheel()}];
    if (entry.before.is_file_or_link()) one.before = *package;
    if (entry.after.is_file_or_link()) one.after = *package;
  }
  return replaced;
}

std::string unmet_conda_spec(const Package& later, const Replacements& replaced) {
  for (const std::string& spec : installs::read_conda_record(later).depends) {
    const auto one = replaced.find({spec.substr(0, spec.find(' ')), false});
    if (one == replaced.end()) continue;
    const Package& before = one->second.before;
    if (before.name.empty() || !installs::meets_match_spec(before, spec)) return spec;
  }
  return "";
}

// A requirement of this package that would be unmet after the undo, or "".
std::string unmet_need(const Package& later, const Replacements& replaced, const installs::Sites& sites,
                       const installs::MarkerFacts& facts) {
  if (later.site == nullptr) return unmet_conda_spec(later, replaced);
  for (const installs::Need& need : installs::needs_of(later, sites, facts)) {
    const auto one = replaced.find({need.requirement.name, true});
    if (one == replaced.end() || !need.is_met()) continue;
    const Package& before = one->second.before;
    const Package* after_undo = before.name.empty() ? nullptr : &before;
    if (!installs::Need{need.requirement, &later, after_undo}.is_met()) return need.requirement.text();
  }
  return "";
}

// A file of this package that the undo would change, or "".
std::string shared_file(const Package& later, const Journal& journal) {
  Strings paths =
      later.site != nullptr ? installs::recorded_paths(later) : installs::read_conda_record(later).files;
  for (std::string& path : paths) {
    path = base::join_path(later.home, path);
    if (!is_compiled_form(path) && std::ranges::binary_search(journal.entries, path, {}, &JournalEntry::path))
      return path;
  }
  return "";
}

}  // namespace

Strings record_paths(const std::string& python) {
  const installs::Interpreter interpreter = interpreter_at(python);
  Strings records =
      base::expand_glob(base::escape_glob(base::real_path(interpreter.prefix)) + "/conda-meta/*.json");
  for (const std::string& site : interpreter.site_directories())
    records = records + base::expand_glob(base::escape_glob(base::real_path(site)) + "/*-info");
  return records;
}

Strings installed_records(const std::string& python) {
  Strings names = record_paths(python);
  for (std::string& name : names) name = base::base_name(name);
  return names;
}

Strings undone_packages(const Journal& journal) {
  Strings lines;
  for (const auto& [key, one] : replacements_in(journal)) {
    if (one.before.name.empty()) {
      base::add_once(lines, one.after.label() + " (removed)");
    } else if (one.after.name.empty() || one.after.version == one.before.version) {
      base::add_once(lines, one.before.label() + " (as it was)");
    } else {
      base::add_once(lines, one.after.label() + " -> " + one.before.version);
    }
  }
  return lines;
}

std::string objection_of_later_installs(const Journal& journal, const std::string& python) {
  const installs::Interpreter interpreter = interpreter_at(python);
  const Replacements replaced = replacements_in(journal);
  std::deque<installs::Site> read;
  installs::Sites sites;
  std::vector<Package> packages = installs::conda_packages(base::real_path(interpreter.prefix));
  for (const std::string& directory : interpreter.site_directories()) {
    sites.push_back(&read.emplace_back(base::real_path(directory)));
    packages.insert(packages.end(), sites.back()->packages().begin(), sites.back()->packages().end());
  }
  const installs::MarkerFacts facts{interpreter.version, loader::machine_name(loader::kHostMachine)};
  for (const Package& package : packages) {
    const auto own = replaced.find({package.name, package.site != nullptr});
    const bool is_of_the_repair = own != replaced.end() && (own->second.after.metadata == package.metadata ||
                                                            own->second.before.metadata == package.metadata);
    if (is_of_the_repair || base::includes(journal.earlier_records, base::base_name(package.metadata)))
      continue;
    std::string who = package.label() + " was installed after the repair";
    if (own != replaced.end()) return who;
    if (const std::string need = unmet_need(package, replaced, sites, facts); !need.empty())
      return who + ", and requires " + need;
    if (const std::string file = shared_file(package, journal); !file.empty())
      return who + ", and also has " + file;
  }
  return "";
}

}  // namespace torchguard::tool
