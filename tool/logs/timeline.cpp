#include <utility>

#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

// The members are those of Chrome's trace event format.
struct TraceEvent {
  std::string name;
  std::string cat;
  std::string ph;
  int64_t ts = 0;
  int64_t dur = 0;
  int pid = 0;
  int tid = 0;
  base::Environment args;
  TORCHGUARD_FIELDS(name, cat, ph, ts, dur, pid, tid, args)
};

struct ProcessEvents {
  int64_t started = 0;
  std::vector<TraceEvent> events;
};

ProcessEvents events_of(const trace::Log& log) {
  ProcessEvents result{log.process.started,
                       {{"process_name", "__metadata", "M", 0, 0, 0, 0, {{"name", log.who()}}}}};
  std::map<trace::EventId, Strings> brought;
  for (const trace::Object* object : log.libraries())
    brought[object->load].push_back(base::base_name(object->path));
  for (const trace::Load& load : log.loads) {
    // The end of a deferred load was seen at some later hook, so only its start is a fact.
    const bool timed = load.result && !load.open.deferred;
    TraceEvent event{.name = base::base_name(load.target()),
                     .cat = base::name_of(load.open.call),
                     .ts = load.open.time,
                     .tid = load.open.thread};
    event.args = {{"path", load.target()},
                  {"caller", log.object(load.open.caller).path},
                  {"loaded", base::list_some(brought[load.open.id], 50)}};
    if (load.failed()) event.args["error"] = load.outcome().error;
    if (timed) {
      event.ph = "X";  // a complete event
      event.dur = load.duration();
    } else {
      event.ph = "i";  // an instant
      event.args["duration"] = "not observed";
    }
    result.events.push_back(std::move(event));
  }
  return result;
}

}  // namespace

void print_timeline(const LogOptions& options) {
  std::vector<ProcessEvents> processes = map_logs(select_logs(options.log), trace::Depth::events, events_of);
  const int64_t start = std::ranges::min_element(processes, {}, &ProcessEvents::started)->started;
  std::string separator;
  print("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n");
  for (size_t i = 0; i < processes.size(); ++i) {
    for (TraceEvent& event : processes[i].events) {
      event.pid = static_cast<int>(i + 1);  // real pids collide between hosts
      event.ts += processes[i].started - start;
      print(std::exchange(separator, ",") + trace::to_json(event));
    }
  }
  print("]}\n");
}

}  // namespace torchguard::tool
