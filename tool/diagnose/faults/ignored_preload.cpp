// An entry of LD_PRELOAD that the loader could not use. It says so in one line, which is easily lost, and
// runs the program without it.
#include "tool/diagnose/fault.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

// The same library under its full name, as when only a development package has the link without a version.
std::string meant_preload(Process& process, const std::string& entry) {
  Strings directories = process.log.process.loader.default_directories;
  if (base::contains(entry, "/"))
    directories.insert(directories.begin(), base::directory_name(process.world.located(entry)));
  directories.insert(directories.end(), process.directories().begin(), process.directories().end());
  const std::string name = base::base_name(entry);
  for (const std::string& directory : directories) {
    const std::string start = base::escape_glob(base::join_path(directory, name.substr(0, name.find(".so"))));
    for (const std::string& path : base::expand_glob(start + ".so*")) {
      if (process.world.search().probe(path)->verdict == loader::Verdict::usable) return path;
    }
  }
  return "";
}

Fault preload_fault(Process& process, const std::string& entry, const loader::Outcome& search) {
  std::string problem = "does not exist";
  if (const loader::Candidate* unusable = search.last())
    problem = "cannot be loaded (" + base::name_of(unusable->verdict()) + ")";
  Fault fault{Code::ignored_preload, kNonFatal,
              entry + " is in LD_PRELOAD, but " + problem + ", so the program ran without it", entry};
  const auto without_it = [&] {
    return edit_of(process).take_out("LD_PRELOAD", [&](const std::string& other) { return other == entry; });
  };
  if (const std::string meant = meant_preload(process, entry); !meant.empty()) {
    fault.add_file("present", meant);
    fault.fixes.push_back(fix_by(without_it().put_first("LD_PRELOAD", {meant})));
  }
  fault.fixes.push_back(fix_by(without_it()));
  return fault;
}

}  // namespace

Faults ignored_preloads(Process& process) {
  const trace::Log& log = process.log;
  Faults faults;
  for (const std::string& entry : list_entries(log.process.environment, "LD_PRELOAD")) {
    const auto is_it = [&](const auto& logged) {
      const trace::Object& object = logged.second;
      return object.at_start() &&
             (base::base_name(object.path) == base::base_name(entry) || object.soname == entry);
    };
    if (entry.empty() || std::ranges::any_of(log.objects, is_it) || !process.world.is_here()) continue;
    // Another name for a file that is loaded leaves no object of its own.
    const loader::Object& program = *process.world.search().executable();
    std::string name = loader::expand_tokens(entry, program.origin, process.world.search().platform());
    if (base::contains(name, "/")) name = process.world.located(name);
    const loader::Outcome search = process.world.search().find(name, program);
    if (!search.winner) faults.push_back(preload_fault(process, entry, search));
  }
  return faults;
}

}  // namespace torchguard::tool
