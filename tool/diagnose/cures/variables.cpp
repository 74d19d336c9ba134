#include "tool/diagnose/cures/variables.hpp"

#include "tool/launch/reasoning.hpp"

namespace torchguard::tool {
namespace {

std::string tidy(const Process& process, const std::string& path) {
  const std::string normal = base::normal_path(process.world.located(path));
  return base::exists(path) && !base::same_file(path, normal) ? process.world.located(path) : normal;
}

Cure put_first(const Process& process, const std::string& name, Strings paths) {
  for (std::string& path : paths) path = tidy(process, path);
  return cure_by(edit_of(process).put_first(name, paths));
}

}  // namespace

Cure put_first_on_library_path(const Process& process, const Strings& directories) {
  return put_first(process, "LD_LIBRARY_PATH", directories);
}

Cure take_off_library_path(const Process& process, const std::string& file) {
  const std::string directory = tidy(process, base::directory_name(file));
  const auto is_it = [&](const std::string& entry) {
    return tidy(process, entry) == directory || base::same_file(process.world.located(entry), directory);
  };
  return cure_by(edit_of(process).take_out("LD_LIBRARY_PATH", is_it));
}

// Every child inherits a preload, and a module of Python's cannot load into any other program.
Cure preload(const Process& process, const Strings& files) {
  const auto is_module = [&](const std::string& path) {
    const std::string name = base::base_name(path);
    const std::string entry = "PyInit_" + name.substr(0, name.find('.'));
    return base::matches_any({"*.cpython-*", "*.abi3.so"}, name) ||
           process.world.files().at(path).defines(loader::SymbolName(entry.c_str()));
  };
  return std::ranges::any_of(files, is_module) ? Cure() : put_first(process, "LD_PRELOAD", files);
}

Cure stop_preloading(const Process& process, const std::string& file) {
  const auto is_it = [&](const std::string& entry) {
    return entry == file || entry == base::base_name(file);
  };
  return cure_by(edit_of(process).take_out("LD_PRELOAD", is_it));
}

Cure set_tunable(const Process& process, const std::string& name, const std::string& value) {
  return cure_by(edit_of(process).set_tunable(name, value));
}

Cures ways_to_replace(const Process& process, const std::string& bad, const std::string& good) {
  const std::string directory = base::directory_name(good);
  // A system directory in front of LD_LIBRARY_PATH would override much else, so it comes last.
  const bool is_system = base::includes(process.log.process.loader.default_directories, directory + "/");
  Cures cures = {stop_preloading(process, bad), take_off_library_path(process, bad),
                 preload(process, {good})};
  cures.insert(is_system ? cures.end() : cures.begin() + 1, put_first_on_library_path(process, {directory}));
  std::erase_if(cures, [](const Cure& cure) { return cure.empty(); });
  return cures;
}

Obstacles replay(Process& process, const trace::Load& load, const Cure& cure, const std::string& at_fault) {
  Replay again(process, cure.applied_to(process.world.variables()), at_fault);
  again.run(load);
  Obstacles obstacles = again.obstacles();
  const std::string text = fix_of(cure).text;
  const std::string why = !obstacles.other.empty() ? obstacles.other
                          : !obstacles.missing.empty()
                              ? base::list_some(obstacles.missing) + " would be missing"
                              : "it would also replace " + base::list_some(obstacles.swapped);
  reason(obstacles.none() ? "  fix works in the simulation: " + text
                          : "  fix rejected: " + text + ": " + why);
  return obstacles;
}

Cures that_work(Process& process, const trace::Load& load, Cures cures, const std::string& at_fault) {
  Cures working;
  for (Cure& cure : cures) {
    if (working.size() < 2 && !cure.empty() && replay(process, load, cure, at_fault).none())
      working.emplace_back(std::move(cure)).proof = Proof::on_paper;
  }
  return working;
}

}  // namespace torchguard::tool
