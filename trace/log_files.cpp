#include "trace/log_files.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/sys.hpp"
#include "installs/guard_facts.hpp"

namespace torchguard::trace {
std::string file_name_part(std::string text) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  std::erase_if(text, [&](char c) { return kAllowed.find(c) == std::string_view::npos; });
  return text.substr(0, 64);
}

std::string default_log_directory(const base::Environment& environment) {
  const std::string state = base::value_of(environment, "XDG_STATE_HOME");
  if (state.starts_with('/')) return base::join_path(state, "torchguard");
  const std::string home = base::value_of(environment, "HOME");
  return home.starts_with('/') ? base::join_path(home, ".local/state/torchguard") : "";
}

std::string log_file_name(const ProcessRecord& process) {
  std::string time = std::to_string(process.started);
  time.insert(0, kTimeDigits - std::min(time.size(), kTimeDigits),
              '0');  // boards without a clock start in 1970
  return time + "-" + file_name_part(process.host) + "-" + std::to_string(process.pid) +
         (process.run.empty() ? "" : "-" + file_name_part(process.run)) + ".jsonl";
}

bool is_log_of_run(std::string_view name, const std::string& run) {
  if (name.ends_with(".gz")) name.remove_suffix(3);
  return name.ends_with("-" + file_name_part(run) + ".jsonl");
}

size_t append_to_log(const char* path, std::string_view lines, base::Signals signals) {
  const base::Descriptor file(base::sys::open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK));
  return file ? base::write_quietly(file.get(), lines, signals) : 0;
}

bool is_logged_variable(std::string_view name) {
  constexpr std::string_view kNames[] = {
      "CONDA_PREFIX",    "GLIBC_TUNABLES",   "LD_AUDIT",        "LD_BIND_NOT",    "LD_BIND_NOW",
      "LD_DYNAMIC_WEAK", "LD_HWCAP_MASK",    "LD_LIBRARY_PATH", "LD_PRELOAD",     "PATH",
      "PYTHONHOME",      "PYTHONNOUSERSITE", "PYTHONPATH",      "PYTHONUSERBASE", "VIRTUAL_ENV"};
  return name.starts_with("TORCHGUARD_") || base::includes(kNames, name) ||
         base::includes(kCodeCacheVariables, name) || base::includes(installs::guard_facts().variables, name);
}

}  // namespace torchguard::trace
