#include "tool/process/main_process.hpp"

namespace torchguard::tool {

ProcessSketch ProcessSketch::of(const trace::Log& log) {
  const trace::ProcessRecord& process = log.process;
  return {process.host, process.program, process.pid,      process.parent,
          process.rank, process.forked,  log.torch.loaded, log.objects.size()};
}

size_t main_process(const std::vector<ProcessSketch>& processes) {
  std::map<std::pair<std::string, int>, const ProcessSketch*> by_pid;
  for (const ProcessSketch& process : processes) by_pid[{process.host, process.pid}] = &process;
  const auto weight = [&](const ProcessSketch& process) {
    const auto found = by_pid.find({process.host, process.parent});
    const ProcessSketch* parent = found == by_pid.end() ? nullptr : found->second;
    const bool is_worker = parent != nullptr && parent->rank == process.rank &&
                           (parent->has_torch || !process.has_torch) &&
                           (process.forked || parent->program == process.program);
    return std::tuple(!is_worker, process.rank.has_value(), !process.forked, process.libraries);
  };
  return std::ranges::max_element(processes, {}, weight) - processes.begin();
}

}  // namespace torchguard::tool
