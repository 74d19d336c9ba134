#include "tool/logs/job/participant.hpp"

#include <utility>

#include "tool/process/select.hpp"
#include "trace/fingerprint.hpp"

namespace torchguard::tool {
namespace {

trace::Time time_in_loads(const trace::Log& log) {
  trace::Time total = 0;
  std::map<int, trace::Time> busy_until;  // by thread, so that nested loads count once
  for (const trace::Load& load : log.loads) {
    if (!load.result || load.open.deferred || load.open.time < busy_until[load.open.thread]) continue;
    total += load.duration();
    busy_until[load.open.thread] = load.result->time;
  }
  return total;
}

// Whether a finding about a failed load would name paths that are particular to this process, so that it
// cannot share its diagnosis with others. A bare name that was not found has no such path, unless the search
// path has a relative entry.
bool needs_own_paths(const trace::Log& log) {
  const auto is_relative = [](const std::string& entry) {
    return !entry.starts_with('/') && !entry.starts_with('$');
  };
  const bool searches_here =
      std::ranges::any_of(base::split(log.process.loader.library_path, ":;"), is_relative);
  return std::ranges::any_of(log.loads, [&](const trace::Load& load) {
    if (load.succeeded() || !load.open.name) return false;
    const std::string& name = *load.open.name;
    return searches_here || base::includes(log.own_libraries, name) ||
           (base::contains(name, "/") && is_relative(name));
  });
}

Participant participant_of(trace::Log& log, bool is_whole) {
  const trace::ProcessRecord& process = log.process;
  Participant one{.path = log.path,
                  .who = log.who(),
                  .host = process.host,
                  .job = process.job,
                  .step = process.step,
                  .rendezvous = process.rendezvous,
                  .restarts = process.restarts,
                  .run = process.run,
                  .prefix = process.prefix,
                  .pid = process.pid,
                  .parent = process.parent,
                  .forked = process.forked,
                  .started = process.started,
                  .lasted = log.exit ? log.exit->time : 0,
                  .seen_by_run = log.exit && log.exit->seen_by_run,
                  .loads = log.loads.size(),
                  .load_microseconds = time_in_loads(log),
                  .ending = Ending::of(log),
                  .own_rank = process.rank};
  for (const auto& [variable, rank] : process.ranks) one.ranks.push_back(rank);
  trace::Fingerprint fingerprint;
  fingerprint.add(log.fingerprint);
  fingerprint.add(static_cast<uint64_t>(is_still_running(log)));
  if (is_whole || !log.notes.empty()) fingerprint.add(log.path);
  if (needs_own_paths(log)) {
    fingerprint.add(process.cwd);
    fingerprint.add(base::join(log.own_libraries, base::kNul));
  }
  one.own_libraries = std::move(log.own_libraries);
  try {
    if (!process.parent_log.empty()) one.parent_path = trace::parent_log_path(log);
  } catch (const trace::UnreadableLog&) {
    fingerprint.add(log.path);  // reading it in full will say so
  }
  one.fingerprint = fingerprint.value();
  if (is_whole) one.whole = std::make_shared<trace::Log>(std::exchange(log, {}));
  log.notes.clear();
  return one;
}

}  // namespace

std::vector<Participant> read_participants(const Strings& paths, trace::Depth depth, Strings& unreadable) {
  // A single log may be a pipe, which can be read only once.
  const bool is_whole = paths.size() == 1 || depth == trace::Depth::bindings;
  const trace::Depth first_depth = is_whole ? depth : trace::Depth::outline;
  std::vector<Participant> processes = map_logs(
      paths, first_depth, [&](trace::Log& log) { return participant_of(log, is_whole); }, &unreadable);
  std::ranges::stable_sort(processes, {},
                           [](const Participant& one) { return std::tie(one.started, one.host, one.pid); });
  return processes;
}

}  // namespace torchguard::tool
