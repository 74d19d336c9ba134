#include "tool/diagnose/fixes/variables.hpp"

#include "tool/common/verbose.hpp"

namespace torchguard::tool {
namespace {

// The absolute path without "..", unless that would name another file.
std::string tidy(const Process& process, const std::string& path) {
  std::string normal = base::normal_path(process.world.located(path));
  if (base::exists(path) && !base::same_file(path, normal)) return process.world.located(path);
  return normal;
}

std::string first_obstacle_text(const Obstacles& obstacles) {
  if (!obstacles.other.empty()) return obstacles.other;
  if (!obstacles.missing.empty()) return base::list_some(obstacles.missing) + " would be missing";
  return "it would also replace " + base::list_some(obstacles.swapped);
}

Fix put_first(const Process& process, const std::string& name, Strings paths) {
  for (std::string& path : paths) path = tidy(process, path);
  return fix_by(edit_of(process).put_first(name, paths));
}

}  // namespace

Fix put_first_on_library_path(const Process& process, const Strings& directories) {
  return put_first(process, "LD_LIBRARY_PATH", directories);
}

Fix take_off_library_path(const Process& process, const std::string& file) {
  const std::string directory = tidy(process, base::directory_name(file));
  const auto is_it = [&](const std::string& entry) {
    return tidy(process, entry) == directory || base::same_file(process.world.located(entry), directory);
  };
  return fix_by(edit_of(process).take_out("LD_LIBRARY_PATH", is_it));
}

// Every child inherits a preload, and a module of Python's cannot load into any other program.
Fix preload(const Process& process, const Strings& files) {
  const auto is_module = [&](const std::string& path) {
    const std::string name = base::base_name(path);
    const std::string entry = "PyInit_" + name.substr(0, name.find('.'));
    return base::matches_any({"*.cpython-*", "*.abi3.so"}, name) ||
           process.world.files().at(path).defines(loader::SymbolName(entry.c_str()));
  };
  if (std::ranges::any_of(files, is_module)) return {};
  return put_first(process, "LD_PRELOAD", files);
}

Fix stop_preloading(const Process& process, const std::string& file) {
  const auto is_it = [&](const std::string& entry) {
    return entry == file || entry == base::base_name(file);
  };
  return fix_by(edit_of(process).take_out("LD_PRELOAD", is_it));
}

Fix set_tunable(const Process& process, const std::string& name, const std::string& value) {
  return fix_by(edit_of(process).set_tunable(name, value));
}

Fixes ways_to_replace(const Process& process, const std::string& bad, const std::string& good) {
  const std::string directory = base::directory_name(good);
  // A system directory in front of LD_LIBRARY_PATH would override much else, so it comes last.
  const bool is_system = base::includes(process.log.process.loader.default_directories, directory + "/");
  Fixes fixes = {stop_preloading(process, bad), take_off_library_path(process, bad),
                 preload(process, {good})};
  const auto position = is_system ? fixes.end() : fixes.begin() + 1;
  fixes.insert(position, put_first_on_library_path(process, {directory}));
  std::erase_if(fixes, [](const Fix& fix) { return fix.empty(); });
  return fixes;
}

Obstacles replay(Process& process, const trace::Load& load, const Fix& fix, const std::string& at_fault) {
  Replay again(process, fix.applied_to(process.world.variables()), at_fault);
  again.run(load);
  Obstacles obstacles = again.obstacles();
  const std::string text = record_of(fix).text;
  if (obstacles.none()) {
    reason("  fix works in the simulation: " + text);
  } else {
    reason("  fix rejected: " + text + ": " + first_obstacle_text(obstacles));
  }
  return obstacles;
}

Fixes fixes_that_work(Process& process, const trace::Load& load, Fixes fixes, const std::string& at_fault) {
  Fixes working;
  for (Fix& fix : fixes) {
    if (working.size() < 2 && !fix.empty() && replay(process, load, fix, at_fault).none())
      working.push_back(std::move(fix));
  }
  return working;
}

}  // namespace torchguard::tool
