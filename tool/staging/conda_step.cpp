#include "tool/staging/conda_step.hpp"

#include <filesystem>
#include <fstream>
#include <set>

#include "base/files.hpp"
#include "installs/conda.hpp"
#include "tool/diagnose/fixes/installers.hpp"
#include "tool/diagnose/fixes/project_commands.hpp"
#include "tool/staging/installer_run.hpp"
#include "tool/staging/project_copy.hpp"

namespace torchguard::tool {
namespace {

using installs::Package;

struct RecordedPackage {
  Package package;
  installs::CondaRecord record;
};
using RecordedPackages = std::map<std::string, RecordedPackage>;

RecordedPackages records_in(const std::string& prefix) {
  RecordedPackages records;
  for (const Package& package : installs::conda_packages(prefix))
    records[package.name] = {package, installs::read_conda_record(package)};
  return records;
}

// Only the channels from which the environment has packages already, since another channel may have an
// unrelated package under the same name.
Strings channel_options(const RecordedPackages& records, const std::string& first) {
  Strings channels;
  for (const auto& [name, one] : records) {
    if (!one.record.channel.empty() && one.record.channel != first && !one.record.channel.starts_with('<'))
      base::add_once(channels, one.record.channel);
  }
  Strings words = {"--override-channels"};
  for (const std::string& channel : channels) words.insert(words.end(), {"--channel", channel});
  return words;
}

void run_conda(StagingCopy& staging, Install install, const RecordedPackages& records) {
  install.installer.home = staging.files().into(install.installer.home);
  Strings words = command_line(install);
  if (install.aim != Install::Aim::remove) {
    const Strings channels = channel_options(records, install.index);
    words.insert(words.end() - std::ssize(install.requirements), channels.begin(), channels.end());
  }
  ChildSpec spec{words.at(0), words, variables_for_installer()};
  // conda lists each prefix that it changes in ~/.conda/environments.txt.
  spec.environment["CONDA_REGISTER_ENVS"] = spec.environment["MAMBA_REGISTER_ENVS"] = "false";
  spec.environment["CONDA_AUTO_UPDATE_CONDA"] = spec.environment["CONDA_NOTIFY_OUTDATED_CONDA"] = "false";
  if (!install.stale_cache.empty()) spec.environment["CONDA_PKGS_DIRS"] = staging.new_directory();
  spec.before_exec = staging.files().protection();
  run_installer(base::base_name(words[0]), spec);
}

// Turns packages that lie in a copy into edits of the original.
class CondaEditMaker {
 public:
  CondaEditMaker(StagingCopy& staging, std::string top, std::string prefix, PlanStep& step)
      : directory_(staging.new_directory()), top_(std::move(top)), prefix_(std::move(prefix)), step_(step) {}

  void take_out(const RecordedPackage& old, const std::set<std::string>& of_others) {
    for (const std::string& file :
         old.record.files + Strings{"conda-meta/" + base::base_name(old.package.metadata)}) {
      if (!of_others.contains(file) && !base::is_directory(place_of(file)))
        step_.edits.try_emplace(place_of(file));
    }
  }

  void put_in(const RecordedPackage& now) {
    std::string record = base::read_file(now.package.metadata, SIZE_MAX).value_or("");
    for (const std::string& file : now.record.files) add_file(file, record);
    step_.edits[place_of("conda-meta/" + base::base_name(now.package.metadata))] =
        staged(base::replace_all(record, top_, ""), now.package.metadata);
  }

 private:
  std::string place_of(const std::string& file) {
    const std::string path = base::normal_path(base::join_path(prefix_, file));
    if (!base::is_within(path, prefix_)) throw Rejected("it has a file outside the environment: " + path);
    return base::real_path(base::directory_name(path), &links_) + "/" + base::base_name(path);
  }

  Edit staged(std::string_view bytes, const std::string& like) {
    const std::string file = directory_ + "/" + std::to_string(++files_);
    if (!(std::ofstream(file) << bytes << std::flush))
      throw InstallerFailed("cannot write " + file + ": " + base::error_text(errno));
    std::filesystem::permissions(file, std::filesystem::status(like).permissions());
    step_.bytes += bytes.size();
    return {Edit::Kind::copy, file};
  }

  // The record has the hash of each file as it was installed.
  void add_file(const std::string& file, std::string& record) {
    const std::string source = top_ + prefix_ + "/" + file;
    if (const std::string target = base::link_target(source); !target.empty()) {
      step_.edits[place_of(file)] = {Edit::Kind::link, base::replace_all(target, top_, "")};
      return;
    }
    if (!base::exists(source) || base::is_directory(source)) return;
    const base::MappedFile mapped(source);
    if (!base::contains(mapped.bytes(), top_)) {
      step_.edits[place_of(file)] = staged(mapped.bytes(), source);
    } else if (!is_compiled_form(source)) {  // a .pyc stores each path's length, so it is left to Python
      const std::string moved = without_top(std::string(mapped.bytes()), top_);
      record = base::replace_all(record, installs::hex_digest_of_text(mapped.bytes()),
                                 installs::hex_digest_of_text(moved));
      step_.edits[place_of(file)] = staged(moved, source);
    }
  }

  std::string directory_;
  std::string top_;
  std::string prefix_;
  PlanStep& step_;
  base::KnownLinks links_;
  size_t files_ = 0;
};

// As conda would run it.
void add_link_script(const RecordedPackage& now, const std::string& prefix, PlanStep& step) {
  const std::string script = "bin/." + now.package.name + "-post-link.sh";
  if (!base::includes(now.record.files, script)) return;
  step.link_scripts.push_back(
      {{"env", "PREFIX=" + prefix, "PKG_NAME=" + now.package.name, "PKG_VERSION=" + now.package.version,
        "PATH=" + prefix + "/bin:" + base::value_of(environment(), "PATH"), "bash", prefix + "/" + script}});
}

std::string series_of(const std::string& version) {
  return version.substr(0, version.find('.', version.find('.') + 1));
}

// Throws Rejected if a package would change its channel, or Python its minor version.
void check_replacement(const std::string& name, const RecordedPackage& old, const RecordedPackage& now) {
  if (base::base_name(old.record.channel) != base::base_name(now.record.channel))
    throw Rejected(name + " would come from another channel than the installed one");
  if (name == "python" && series_of(old.package.version) != series_of(now.package.version))
    throw Rejected("it would replace " + old.package.label());
}

// The packages that differ, and those that were to be restored; the one in question first.
Strings names_changed(const RecordedPackages& before, const RecordedPackages& after, const Install& install) {
  Strings names;
  for (const auto& [name, now] : after) {
    const auto old = before.find(name);
    const bool is_asked_for =
        std::ranges::count(install.requirements, name, &installs::Requirement::name) > 0;
    const bool is_same =
        old != before.end() && conda_pin(old->second.package).text() == conda_pin(now.package).text();
    const bool is_restored = install.requirements[0].text() == conda_pin(now.package).text();
    if (is_same && !is_restored) continue;
    if (old != before.end()) check_replacement(name, old->second, now);
    names.insert(is_asked_for ? names.begin() : names.end(), name);
  }
  if (names.empty()) throw Rejected("conda finds nothing to change");
  for (const auto& [name, old] : before) {
    if (!after.contains(name) && !install.installer.project) names.push_back(name);
  }
  return names;
}

// The files of the packages that are not among `changed`.
std::set<std::string> files_of_other_packages(const RecordedPackages& packages, const Strings& changed) {
  std::set<std::string> files;
  for (const auto& [name, one] : packages) {
    if (!base::includes(changed, name)) files.insert(one.record.files.begin(), one.record.files.end());
  }
  return files;
}

// The packages of a project's lock fit each other, so the fix is to install them afresh. That is done in the
// project's copy, whose top is returned.
std::string install_locked_packages(const World& real, StagingCopy& staging, const PlanSteps& earlier,
                                    const Install& install) {
  const Project& project = *install.installer.project;
  if (!project.has_program())
    throw Rejected("only pixi can fetch this, and it is not on PATH: " + record_of({{install}}).text);
  const ProjectCopy copy(project, earlier, real, staging);
  base::Environment variables;
  if (!install.stale_cache.empty()) variables["PIXI_CACHE_DIR"] = staging.new_directory();
  copy.run({"install", "--frozen", "--environment", base::base_name(project.prefix)}, variables);
  return copy.top();
}

}  // namespace

std::string without_top(std::string bytes, const std::string& top) {
  if (!base::contains(bytes, base::kNul)) return base::replace_all(bytes, top, "");
  for (size_t at = 0; (at = bytes.find(top, at)) != std::string::npos; ++at) {
    const size_t room = std::min(bytes.find('\0', at), bytes.size()) - at;
    std::string text = base::replace_all(bytes.substr(at, room), top, "");
    text.resize(room);
    bytes.replace(at, room, text);
  }
  return bytes;
}

void add_conda_packages(const World& real, StagingCopy& staging, const PlanSteps& earlier,
                        const std::vector<Install>& installs, PlanStep& step) {
  const std::string prefix = base::real_path(real.facts().prefix);
  const Install& last = installs.back();
  if (!base::same_file(last.installer.home, prefix)) throw Rejected("it is of another environment");
  const RecordedPackages before = records_in(staging.files().into(prefix));
  const bool is_pixi = last.installer.project && last.installer.project->tool == ProjectTool::pixi;
  std::string top = staging.files().top();
  if (is_pixi) {
    top = install_locked_packages(real, staging, earlier, last);
  } else {
    for (const Install& install : installs) run_conda(staging, install, before);
  }
  const RecordedPackages after = records_in(top + prefix);
  const Strings names = names_changed(before, after, last);
  const std::set<std::string> of_others = files_of_other_packages(before, names);
  CondaEditMaker edit_maker(staging, top, prefix, step);
  Install by_hand = last;
  by_hand.requirements.clear();
  for (const std::string& name : names) {
    PackageChange& change = step.packages.emplace_back(PackageChange{name});
    if (before.contains(name)) {
      change.before = before.at(name).package.version;
      edit_maker.take_out(before.at(name), of_others);
    }
    if (!after.contains(name)) continue;
    change.after = after.at(name).package.version;
    edit_maker.put_in(after.at(name));
    by_hand.requirements.push_back(conda_pin(after.at(name).package));
    if (!is_pixi) add_link_script(after.at(name), prefix, step);
  }
  step.fix.changes.insert(step.fix.changes.end(), installs.begin(), installs.end() - 1);
  if (is_pixi) {
    staging.files().put(step.edits);
    by_hand.aim = Install::Aim::restore;
    by_hand.project_command = project_command_for(by_hand, real.marker_facts());
  }
  step.fix.changes.emplace_back(by_hand);
  const bool is_restored = step.packages[0].before == step.packages[0].after;
  if (!is_restored && staging.world().torch().version != real.torch().version)
    throw Rejected("conda would replace " + real.torch().label());
}

}  // namespace torchguard::tool
