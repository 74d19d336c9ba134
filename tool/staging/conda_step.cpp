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

struct Recorded {
  Package package;
  installs::CondaRecord record;
};
using Records = std::map<std::string, Recorded>;

Records records_in(const std::string& prefix) {
  Records records;
  for (const Package& package : installs::conda_packages(prefix))
    records[package.name] = {package, installs::read_conda_record(package)};
  return records;
}

// Only those from which the environment has packages already, since another may have a stranger under a name.
Strings channel_options(const Records& records, const std::string& first) {
  Strings channels;
  for (const auto& [name, one] : records) {
    if (!one.record.channel.empty() && one.record.channel != first && !one.record.channel.starts_with('<'))
      base::add_once(channels, one.record.channel);
  }
  Strings words = {"--override-channels"};
  for (const std::string& channel : channels) words.insert(words.end(), {"--channel", channel});
  return words;
}

void run_conda(Rehearsal& rehearsal, Install install, const Records& records) {
  install.installer.home = rehearsal.files().into(install.installer.home);
  Strings words = command_line(install);
  if (install.aim != Install::Aim::remove) {
    const Strings channels = channel_options(records, install.index);
    words.insert(words.end() - std::ssize(install.requirements), channels.begin(), channels.end());
  }
  ChildSpec spec{words.at(0), words, variables_for_installer()};
  // conda lists each prefix that it changes in ~/.conda/environments.txt.
  spec.environment["CONDA_REGISTER_ENVS"] = spec.environment["MAMBA_REGISTER_ENVS"] = "false";
  spec.environment["CONDA_AUTO_UPDATE_CONDA"] = spec.environment["CONDA_NOTIFY_OUTDATED_CONDA"] = "false";
  if (!install.stale_cache.empty()) spec.environment["CONDA_PKGS_DIRS"] = rehearsal.new_directory();
  spec.before_exec = rehearsal.files().protection();
  run_installer(base::base_name(words[0]), spec);
}

// Turns packages that lie in a copy into edits of the original.
class Harvest {
 public:
  Harvest(Rehearsal& rehearsal, std::string top, std::string prefix, PlanStep& step)
      : stage_(rehearsal.new_directory()), top_(std::move(top)), prefix_(std::move(prefix)), step_(step) {}

  void take_out(const Recorded& old, const std::set<std::string>& of_others) {
    for (const std::string& file :
         old.record.files + Strings{"conda-meta/" + base::base_name(old.package.metadata)}) {
      if (!of_others.contains(file) && !base::is_directory(place_of(file)))
        step_.edits.try_emplace(place_of(file));
    }
  }

  void put_in(const Recorded& now) {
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
    const std::string file = stage_ + "/" + std::to_string(++files_);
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
    } else if (!is_compiled_form(source)) {  // that has the length of each path, and is made again
      const std::string moved = without_top(std::string(mapped.bytes()), top_);
      record = base::replace_all(record, installs::hex_digest_of_text(mapped.bytes()),
                                 installs::hex_digest_of_text(moved));
      step_.edits[place_of(file)] = staged(moved, source);
    }
  }

  std::string stage_;
  std::string top_;
  std::string prefix_;
  PlanStep& step_;
  base::KnownLinks links_;
  size_t files_ = 0;
};

// As conda would run it.
void add_link_script(const Recorded& now, const std::string& prefix, PlanStep& step) {
  const std::string script = "bin/." + now.package.name + "-post-link.sh";
  if (!base::includes(now.record.files, script)) return;
  step.link_scripts.push_back(
      {{"env", "PREFIX=" + prefix, "PKG_NAME=" + now.package.name, "PKG_VERSION=" + now.package.version,
        "PATH=" + prefix + "/bin:" + base::value_of(environment(), "PATH"), "bash", prefix + "/" + script}});
}

std::string series_of(const std::string& version) {
  return version.substr(0, version.find('.', version.find('.') + 1));
}

// The packages that differ, and those that were to be restored; the one in question first.
Strings names_changed(const Records& before, const Records& after, const Install& install) {
  Strings names;
  for (const auto& [name, now] : after) {
    const auto old = before.find(name);
    const bool is_asked_for =
        std::ranges::count(install.requirements, name, &installs::Requirement::name) > 0;
    const bool is_same =
        old != before.end() && conda_pin(old->second.package).text() == conda_pin(now.package).text();
    const bool is_restored = install.requirements[0].text() == conda_pin(now.package).text();
    if (is_same && !is_restored) continue;
    if (old != before.end() &&
        base::base_name(old->second.record.channel) != base::base_name(now.record.channel))
      throw Rejected(name + " would come from another channel than the installed one");
    if (old != before.end() && name == "python" &&
        series_of(old->second.package.version) != series_of(now.package.version))
      throw Rejected("it would replace " + old->second.package.label());
    names.insert(is_asked_for ? names.begin() : names.end(), name);
  }
  if (names.empty()) throw Rejected("conda finds nothing to change");
  for (const auto& [name, old] : before) {
    if (!after.contains(name) && !install.installer.project) names.push_back(name);
  }
  return names;
}

// A project's lock is sound in itself, so the fix is what it holds. That is installed afresh in the
// project's copy.
std::string install_locked_packages(const World& real, Rehearsal& rehearsal, const PlanSteps& earlier,
                                    const Install& install) {
  const Project& project = *install.installer.project;
  if (!project.has_program())
    throw Rejected("only pixi can fetch this, and it is not on PATH: " + record_of({{install}}).text);
  const ProjectCopy copy(project, earlier, real, rehearsal);
  base::Environment variables;
  if (!install.stale_cache.empty()) variables["PIXI_CACHE_DIR"] = rehearsal.new_directory();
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

void add_conda_packages(const World& real, Rehearsal& rehearsal, const PlanSteps& earlier,
                        const std::vector<Install>& installs, PlanStep& step) {
  const std::string prefix = base::real_path(real.facts().prefix);
  const Install& last = installs.back();
  if (!base::same_file(last.installer.home, prefix)) throw Rejected("it is of another environment");
  const Records before = records_in(rehearsal.files().into(prefix));
  const bool is_pixi = last.installer.project && last.installer.project->tool == ProjectTool::pixi;
  std::string top = rehearsal.files().top();
  if (is_pixi) {
    top = install_locked_packages(real, rehearsal, earlier, last);
  } else {
    for (const Install& install : installs) run_conda(rehearsal, install, before);
  }
  const Records after = records_in(top + prefix);
  const Strings names = names_changed(before, after, last);
  std::set<std::string> of_others;
  for (const auto& [name, one] : before) {
    if (!base::includes(names, name)) of_others.insert(one.record.files.begin(), one.record.files.end());
  }
  Harvest harvest(rehearsal, top, prefix, step);
  Install by_hand = last;
  by_hand.requirements.clear();
  for (const std::string& name : names) {
    PackageChange& change = step.packages.emplace_back(PackageChange{name});
    if (before.contains(name)) {
      change.before = before.at(name).package.version;
      harvest.take_out(before.at(name), of_others);
    }
    if (!after.contains(name)) continue;
    change.after = after.at(name).package.version;
    harvest.put_in(after.at(name));
    by_hand.requirements.push_back(conda_pin(after.at(name).package));
    if (!is_pixi) add_link_script(after.at(name), prefix, step);
  }
  step.fix.changes.insert(step.fix.changes.end(), installs.begin(), installs.end() - 1);
  if (is_pixi) {
    rehearsal.files().put(step.edits);
    by_hand.aim = Install::Aim::restore;
    by_hand.project_command = project_command_for(by_hand, real.marker_facts());
  }
  step.fix.changes.emplace_back(by_hand);
  const bool is_restored = step.packages[0].before == step.packages[0].after;
  if (!is_restored && rehearsal.world().torch().version != real.torch().version)
    throw Rejected("conda would replace " + real.torch().label());
}

}  // namespace torchguard::tool
