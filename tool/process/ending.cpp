#include "tool/process/ending.hpp"

#include <unistd.h>

#include <array>
#include <csignal>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "tool/process/death.hpp"

namespace torchguard::tool {

Ending Ending::of(const trace::Log& log) {
  Ending ending;
  if (log.exit) ending = {log.exit->status, log.exit->signal};
  for (const trace::Load& load : log.loads) {
    if (load.crash && !ending.status) ending.signal = load.crash->signal;
    if (!load.result && !load.open.deferred) ending.loading = base::base_name(load.open.name.value_or(""));
  }
  return ending;
}

EndingKind Ending::outcome() const {
  if (!status && signal == 0) return EndingKind::unknown;
  if (status == 0) return EndingKind::finished;
  const int64_t cause = status ? int64_t{*status} - 128 : signal;
  if (cause == SIGTERM || cause == SIGINT) return EndingKind::stopped;
  return EndingKind::failed;
}

std::string Ending::text() const {
  std::string how = "no exit recorded";
  if (status) {
    how = "exit status " + std::to_string(*status);
  } else if (signal != 0) {
    how = signal_name(signal);
  }
  if (!loading.empty()) how += " while loading " + loading;
  return how;
}

bool is_cut_in_a_load(const trace::Log& log) {
  const Ending ending = Ending::of(log);
  return log.went_on && !ending.loading.empty() && ending.signal == 0;
}

bool is_still_running(const trace::Log& log) {
  static const std::string here = [] {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return std::string(name.data());
  }();
  return !log.exit && log.process.host == here &&
         base::link_target("/proc/" + std::to_string(log.process.pid) + "/exe") == log.process.program;
}

}  // namespace torchguard::tool
