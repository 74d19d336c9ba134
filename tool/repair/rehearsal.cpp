#include "tool/repair/rehearsal.hpp"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <filesystem>
#include <fstream>
#include "base/files.hpp"
#include "tool/repair/installing.hpp"
#include "tool/scan/environments.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

namespace fs = std::filesystem;

using Rewrite = std::function<std::string(const std::string&)>;

void rewrite_all(const Rewrite& rewrite, Strings& texts) {
  std::ranges::transform(texts, texts.begin(), rewrite);
}

void rewrite_paths(const Rewrite& rewrite, Cure& cure) {
  cure.recorded = rewrite(cure.recorded);
  for (Change& change : cure.changes) {
    if (auto* set = std::get_if<SetVariable>(&change))
      *set = {set->name, rewrite(set->before), rewrite(set->after)};
    if (auto* words = std::get_if<Advice>(&change)) words->text = rewrite(words->text);
    if (auto* run = std::get_if<RunCommand>(&change)) rewrite_all(rewrite, run->words);
    if (auto* add = std::get_if<AddRule>(&change)) rewrite_all(rewrite, add->rule.whose);
    if (auto* install = std::get_if<Install>(&change)) {
      rewrite_all(rewrite, install->installer.program);
      install->installer.home = rewrite(install->installer.home);
    }
  }
}

}  // namespace

Rehearsal::Rehearsal(const std::string& python, const policy::Policy& policy)
    : top_(base::real_path(scratch_ / "copy")), python_(python), policy_(policy) {
  struct statvfs mount {};
  if (statvfs((scratch_ / ".").c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0)
    throw BadInput("no library can be loaded from " + base::directory_name(scratch_ / "x") +
                   ", which is mounted noexec; set TMPDIR to another directory");
  const installs::Interpreter interpreter = interpreter_at(python);
  prefix_ = base::real_path(interpreter.prefix);
  roots_ = {interpreter.prefix};
  if (base::is_directory(interpreter.user_site))
    roots_.push_back(base::normal_path(interpreter.user_site + "/../../.."));
  is_conda_ = base::is_directory(prefix_ + "/conda-meta");
  // A hard link is far quicker to make and remove, but an overlay would copy the file for it.
  struct statfs system {};
  links_hard_ = statfs(prefix_.c_str(), &system) == 0 && system.f_type != OVERLAYFS_SUPER_MAGIC;
  for (const std::string& site : interpreter.site_directories()) {
    for (const std::string& directory : base::ancestors(base::real_path(site) + "/x"))
      real_directories_.insert(directory);
    if (!is_conda_) add_library_directories(base::real_path(site));
  }
  for (const std::string& root : roots_) {
    if (!base::exists(top_ + base::real_path(root))) mirror(base::real_path(root));
  }
  detach(into(python));
}

void Rehearsal::add_library_directories(const std::string& directory) {
  for (const base::DirectoryEntry& entry :
       base::directory_entries(directory).value_or(std::vector<base::DirectoryEntry>())) {
    const std::string path = directory + "/" + entry.name;
    if (installs::is_library_name(entry.name) && !real_directories_.contains(directory)) {
      for (const std::string& above : base::ancestors(path)) real_directories_.insert(above);
    }
    if (!entry.is_regular && entry.name != "__pycache__" && !fs::is_symlink(path))
      add_library_directories(path);
  }
}

void Rehearsal::mirror(const std::string& directory) {
  check_for_interruption();
  fs::create_directories(top_ + directory);
  for (const base::DirectoryEntry& entry :
       base::directory_entries(directory).value_or(std::vector<base::DirectoryEntry>())) {
    const std::string path = base::join_path(directory, entry.name);
    // conda works on the copy by itself, and must find no link to a directory of the original.
    const bool is_condas = is_conda_ && base::is_within(path, prefix_) &&
                           (directory != prefix_ || is_changed_by_conda(entry.name));
    if (!entry.is_regular && (is_condas || real_directories_.contains(path)) &&
        fs::is_directory(fs::symlink_status(path))) {
      mirror(path);
    } else {
      mirror_file(path);
    }
  }
}

void Rehearsal::mirror_file(const std::string& path) {
  const std::string copy = top_ + path;
  const std::string directory = base::directory_name(path);
  if (const std::string target = base::link_target(path); !target.empty()) {
    const bool stays_inside =
        !target.starts_with('/') && base::is_within(base::normal_path(directory + "/" + target), prefix_);
    return fs::create_symlink(stays_inside ? target : path, copy);
  }
  // Python finds its prefix from its real path, and conda writes into its records.
  if (path == base::real_path(python_)) return link_or_copy(path, copy);
  if (directory == prefix_ + "/conda-meta" && fs::is_regular_file(path)) return fs::copy(path, copy);
  // A console script names its interpreter.
  const std::string own_bin = roots_[0] + "/bin/";
  const std::string start = directory == prefix_ + "/bin" && fs::is_regular_file(path)
                                ? base::read_file(path, 512).value_or("")
                                : "";
  if (!start.starts_with("#!") || !base::contains(start, own_bin + "python")) {
    if (!links_hard_ || link(path.c_str(), copy.c_str()) != 0) fs::create_symlink(path, copy);
    return;
  }
  std::ofstream(copy) << base::replace_all(base::read_file(path).value_or(""), own_bin + "python",
                                           into(own_bin + "python"));
  fs::permissions(copy, fs::status(path).permissions());
}

// Nothing is written through a link to one of the original's directories.
void Rehearsal::detach(const std::string& path) {
  const Strings above = base::ancestors(path);
  for (auto directory = above.rbegin(); directory != above.rend(); ++directory) {
    if (!base::is_within(*directory, top_) || !fs::is_symlink(*directory) ||
        base::is_within(base::real_path(*directory), top_))
      continue;
    fs::remove(*directory);
    mirror(directory->substr(top_.size()));
  }
}

std::string Rehearsal::into(const std::string& paths) const {
  Strings entries = base::split(paths, ":");
  for (std::string& entry : entries) {
    for (const std::string& root :
         entry.starts_with('/') && !base::is_within(entry, top_) ? roots_ : Strings()) {
      const std::string real = base::real_path(root);
      const std::string& named = base::is_within(entry, root) ? root : real;
      if (base::is_within(entry, named)) entry = top_ + real + entry.substr(named.size());
    }
  }
  return base::join(entries, ":");
}

TrialSetup Rehearsal::into(TrialSetup setup) const {
  const Rewrite rewrite = [this](const std::string& text) { return into(text); };
  setup.launcher = setup.python = into(python_);
  for (const char* name : {"PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (setup.environment.contains(name)) setup.environment[name] = into(setup.environment[name]);
  }
  if (roots_.size() > 1) setup.environment["PYTHONUSERBASE"] = into(roots_[1]);
  if (!setup.command.empty()) {
    const std::string program = installs::find_program(setup.command[0], environment());
    const bool is_python =
        base::base_name(program).starts_with("python") && python_of_command(program) == python_;
    setup.command[0] = is_python ? setup.python : into(program);
  }
  rewrite_paths(rewrite, setup.cure);
  return setup;
}

std::string Rehearsal::out_of(const std::string& text) const { return base::replace_all(text, top_, ""); }

Fault Rehearsal::out_of(Fault fault) const {
  const Rewrite rewrite = [this](const std::string& text) { return out_of(text); };
  for (std::string* text : {&fault.summary, &fault.culprit, &fault.cause}) *text = out_of(*text);
  for (Strings* texts : {&fault.files, &fault.affects, &fault.stack}) rewrite_all(rewrite, *texts);
  for (trace::Detail& detail : fault.details) detail.text = out_of(detail.text);
  for (trace::OwnedFile& owned : fault.packages) owned.file = out_of(owned.file);
  for (Cure& cure : fault.cures) rewrite_paths(rewrite, cure);
  return fault;
}

World Rehearsal::world() const {
  const TrialSetup setup = into(TrialSetup{.environment = environment()});
  return world_of_a_start(setup.python, policy_, setup.environment);
}

Scanned Rehearsal::scan(const Strings& names) const {
  Scanned scanned = tool::scan(world(), policy_, names);
  for (Fault& fault : scanned.faults) fault = out_of(fault);
  for (JudgedFile& file : scanned.files) file.path = out_of(file.path);
  return scanned;
}

Snapshot Rehearsal::prepare(const Footprint& footprint) {
  Snapshot snapshot(new_directory() + "/snapshot");
  snapshot.take(footprint);
  return snapshot;
}

Snapshot Rehearsal::put(const StagedWheel& wheel, const std::string& site) {
  const std::string copy = into(site);
  if (copy == site) throw BadInput(site + " is not in the environment");
  std::string last;
  for (const std::string& path : wheel.footprint(copy).paths) {
    if (std::exchange(last, base::directory_name(path)) == base::directory_name(path) ||
        !base::is_within(last, top_))
      continue;
    detach(path);
    if (fs::is_symlink(last + "/__pycache__")) fs::remove(last + "/__pycache__");
  }
  Snapshot snapshot = prepare(wheel.footprint(copy));
  wheel.put_into(copy);
  return snapshot;
}

std::string Rehearsal::new_directory() {
  std::string directory = scratch_ / std::to_string(++directories_);
  fs::create_directory(directory);
  return directory;
}

}  // namespace torchguard::tool
