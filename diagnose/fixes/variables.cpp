#include "diagnose/fixes/variables.hpp"

#include "base/paths.hpp"

namespace torchguard::diagnose {
namespace {

std::string tidy(const Evidence& evidence, const std::string& path) {
  const std::string normal = base::normal_path(evidence.located(path));
  return base::exists(path) && !base::same_file(path, normal) ? evidence.located(path) : normal;
}

trace::Fix put_first(const Evidence& evidence, const std::string& name, base::Strings paths,
                     const char* unsafe) {
  for (std::string& path : paths) {
    path = tidy(evidence, path);
    if (path.find_first_of(unsafe) != std::string::npos) return {};
  }
  const std::string added = base::join(paths, ":");
  const std::string old = evidence.variable(name);
  // The shell may not have the variable, and an empty entry would mean the working directory.
  trace::Fix fix =
      advice("export " + name + "=" + base::shell_quote(added) + "${" + name + ":+\":$" + name + "\"}");
  fix.env[name] = old.empty() ? added : added + ":" + old;
  return fix;
}

template <class Match>
trace::Fix take_out(const Evidence& evidence, const std::string& name, const char* separators,
                    const Match& matches) {
  base::Strings entries = base::split(evidence.variable(name), separators);
  return std::erase_if(entries, matches) == 0 ? trace::Fix() : set_list(name, entries);
}

}  // namespace

trace::Fix advice(std::string text) {
  trace::Fix fix;
  fix.text = std::move(text);
  return fix;
}

trace::Fix set_list(const std::string& name, const base::Strings& entries) {
  const std::string value = base::join(entries, ":");
  trace::Fix fix =
      advice(value.empty() ? "unset " + name : "export " + name + "=" + base::shell_quote(value));
  fix.env[name] = value.empty() ? std::nullopt : std::optional(value);
  return fix;
}

trace::Fix put_first_on_library_path(const Evidence& evidence, const base::Strings& directories) {
  return put_first(evidence, "LD_LIBRARY_PATH", directories, ":;$");
}

trace::Fix take_off_library_path(const Evidence& evidence, const std::string& file) {
  const std::string directory = tidy(evidence, base::directory_name(file));
  return take_out(evidence, "LD_LIBRARY_PATH", ":;", [&](const std::string& entry) {
    return tidy(evidence, entry) == directory || base::same_file(evidence.located(entry), directory);
  });
}

trace::Fix preload(const Evidence& evidence, const base::Strings& files) {
  return put_first(evidence, "LD_PRELOAD", files, ": $");
}

trace::Fix stop_preloading(const Evidence& evidence, const std::string& file) {
  return take_out(evidence, "LD_PRELOAD", ": ",
                  [&](const std::string& entry) { return entry == file || entry == base::base_name(file); });
}

trace::Fix set_tunable(const Evidence& evidence, const std::string& name, const std::string& value) {
  const std::string old = evidence.variable("GLIBC_TUNABLES");  // the last setting of a name counts
  const std::string setting = name + "=" + value;
  trace::Fix fix = advice("export GLIBC_TUNABLES=${GLIBC_TUNABLES:+\"$GLIBC_TUNABLES:\"}" + setting);
  fix.env["GLIBC_TUNABLES"] = old.empty() ? setting : old + ":" + setting;
  return fix;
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
