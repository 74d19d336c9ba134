#include "tool/diagnose/fixes/other_names.hpp"

#include "installs/catalogue.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

Strings searched_for(const FailedLoad& failure, const Member& member) {
  const World& world = failure.process.world;
  Strings directories;
  if (!world.is_here() || base::contains(member.name, "/")) return directories;
  const loader::ObjectPtr requester = failure.requester_of(member);
  for (const loader::Place& place : world.search().places(*requester)) {
    if (place.directory != nullptr) directories.push_back(shown(world.located(place.directory->path)));
  }
  return directories;
}

// A usable file in the directory whose SONAME is `name`, if nothing there has that name; otherwise "".
std::string file_with_soname(const World& world, const std::string& directory, const std::string& name) {
  if (base::link_status(base::join_path(directory, name))) return "";
  const std::string start = base::join_path(directory, name.substr(0, name.rfind(".so")));
  for (const std::string& file : base::expand_glob(base::escape_glob(start) + "*.so*")) {
    const auto probe = world.search().probe(file);
    if (probe->verdict == loader::Verdict::usable && probe->elf.soname == name) return file;
  }
  return "";
}

Fix restore_link(const std::string& file, const std::string& name, Fault& fault) {
  fault.explain("The link that gives " + base::base_name(file) + " its name is gone.");
  return command_fix({"ln", "-s", base::base_name(file), base::join_path(base::directory_name(file), name)},
                     "make the link " + name + " again");
}

bool defines_what_is_missing(const loader::LibraryFile& library, const loader::LoadError& error) {
  if (error.symbol.empty()) return library.symbols().defines_version(error.version.c_str());
  return library.defines(loader::SymbolName(error.symbol.c_str()));
}

}  // namespace

bool add_lost_link(const FailedLoad& failure, const Member& missing, Fault& fault) {
  for (const std::string& directory : searched_for(failure, missing)) {
    const std::string file = file_with_soname(failure.process.world, directory, missing.name);
    if (file.empty()) continue;
    fault.add_file("it is at", file);
    fault.fixes.push_back(restore_link(file, missing.name, fault));
    return true;
  }
  return false;
}

bool add_lost_link_to_better_copy(const FailedLoad& failure, const std::string& provider, Fault& fault) {
  const Member* member = failure.member(provider);
  if (member == nullptr) return false;
  for (const std::string& directory : searched_for(failure, *member)) {
    const std::string file = file_with_soname(failure.process.world, directory, member->name);
    if (base::same_file(directory, base::directory_name(provider))) break;
    if (file.empty() || !defines_what_is_missing(failure.process.library(file), failure.error)) continue;
    fault.add_file("right copy", file);
    fault.fixes.insert(fault.fixes.begin(), restore_link(file, member->name, fault));
    return true;
  }
  return false;
}

// Preloading works, because the loader knows a loaded library by its SONAME.
bool add_renamed_copy(const FailedLoad& failure, const std::string& name, Fault& fault) {
  Process& process = failure.process;
  for (const std::string& directory : process.directories()) {
    const std::string file = file_with_soname(process.world, directory, name);
    if (file.empty()) continue;
    const Fixes fixes = fixes_that_work(process, failure.load, {preload(process, {file})});
    if (fixes.empty()) continue;
    fault.add_file("it is at", file);
    fault.fixes.push_back(fixes[0]);
    return true;
  }
  return false;
}

std::string versioned_copy(Process& process, const std::string& name) {
  if (!name.ends_with(".so") || base::contains(name, "/")) return "";
  for (const trace::Object* object : process.log.libraries()) {
    if (base::base_name(object->path).starts_with(name + "."))
      return shown(process.world.located(object->path));
  }
  for (const std::string& directory : process.directories()) {
    for (const std::string& file :
         base::expand_glob(base::escape_glob(base::join_path(directory, name)) + ".[0-9]*")) {
      if (process.world.search().probe(file)->verdict == loader::Verdict::usable) return file;
    }
  }
  return "";
}

Fix link_as(const std::string& file, const std::string& name, const Strings& searched,
            const std::string& variable) {
  const std::string directory = base::directory_name(file);
  Fix fix = command_fix({"ln", "-s", base::base_name(file), base::join_path(directory, name)},
                        "link " + name + " to " + base::base_name(file));
  if (std::ranges::any_of(searched, std::bind_front(base::same_file, directory))) return fix;
  // This is advice and not a change of the variable, since a trial of the variable without the link would
  // only fail.
  return fix.followed_by(advice("put " + base::shell_quote(directory) + " on " + variable));
}

bool add_versioned_copy(const FailedLoad& failure, const Member& missing, Fault& fault) {
  const std::string file = versioned_copy(failure.process, missing.name);
  if (file.empty()) return false;
  fault.add_file("it is at", file);
  fault.explain("Only the name without a version is missing.");
  fault.fixes.push_back(link_as(file, missing.name, searched_for(failure, missing), "LD_LIBRARY_PATH"));
  return true;
}

}  // namespace torchguard::tool
