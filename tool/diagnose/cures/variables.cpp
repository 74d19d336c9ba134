#include "tool/diagnose/cures/variables.hpp"

#include "base/paths.hpp"
#include "tool/launch/environment_edit.hpp"

namespace torchguard::diagnose {
namespace {

std::string tidy(const Evidence& evidence, const std::string& path) {
  const std::string normal = base::normal_path(evidence.located(path));
  return base::exists(path) && !base::same_file(path, normal) ? evidence.located(path) : normal;
}

EnvironmentEdit edit_of(const Evidence& evidence) {
  return EnvironmentEdit(evidence.log.process.environment);
}

trace::Fix put_first(const Evidence& evidence, const std::string& name, base::Strings paths) {
  for (std::string& path : paths) path = tidy(evidence, path);
  return edit_of(evidence).put_first(name, paths).fix();
}

}  // namespace

trace::Fix advice(std::string text) {
  trace::Fix fix;
  fix.text = std::move(text);
  return fix;
}

trace::Fix put_first_on_library_path(const Evidence& evidence, const base::Strings& directories) {
  return put_first(evidence, "LD_LIBRARY_PATH", directories);
}

trace::Fix take_off_library_path(const Evidence& evidence, const std::string& file) {
  const std::string directory = tidy(evidence, base::directory_name(file));
  const auto is_it = [&](const std::string& entry) {
    return tidy(evidence, entry) == directory || base::same_file(evidence.located(entry), directory);
  };
  return edit_of(evidence).take_out("LD_LIBRARY_PATH", is_it).fix();
}

trace::Fix preload(const Evidence& evidence, const base::Strings& files) {
  return put_first(evidence, "LD_PRELOAD", files);
}

trace::Fix stop_preloading(const Evidence& evidence, const std::string& file) {
  const auto is_it = [&](const std::string& entry) {
    return entry == file || entry == base::base_name(file);
  };
  return edit_of(evidence).take_out("LD_PRELOAD", is_it).fix();
}

trace::Fix set_tunable(const Evidence& evidence, const std::string& name, const std::string& value) {
  return edit_of(evidence).set_tunable(name, value).fix();
}

trace::Fix import_torch_first() {
  trace::Fix fix = advice("import torch before this module");
  fix.import_first = "torch";
  return fix;
}

std::vector<trace::Fix> ways_to_replace(const Evidence& evidence, const std::string& bad,
                                        const std::string& good) {
  const std::string directory = base::directory_name(good);
  // A system directory in front of LD_LIBRARY_PATH would override much else, so it comes last.
  const bool is_system = base::includes(evidence.log.process.loader.default_directories, directory + "/");
  std::vector<trace::Fix> fixes = {stop_preloading(evidence, bad), take_off_library_path(evidence, bad),
                                   preload(evidence, {good})};
  fixes.insert(is_system ? fixes.end() : fixes.begin() + 1, put_first_on_library_path(evidence, {directory}));
  std::erase_if(fixes, [](const trace::Fix& fix) { return fix.env.empty(); });
  return fixes;
}

}  // namespace torchguard::diagnose
