#include <sys/resource.h>
#include <unistd.h>
#include <cstring>

#include "tool/activation/commands.hpp"
#include "tool/diagnose/logged_faults.hpp"
#include "trace/console.hpp"
#include "trace/finding_text.hpp"
#include "trace/log_files.hpp"
#include "trace/reader.hpp"

namespace torchguard::tool {
namespace {

// The host's limits are inherited, and one of them may be the very fault.
void lift_limits() {
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_NOFILE}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

std::string read_standard_input() {
  std::string bytes;
  std::array<char, 1 << 16> block{};
  for (ssize_t count = 0; (count = read(STDIN_FILENO, block.data(), block.size())) > 0;)
    bytes.append(block.data(), count);
  return bytes;
}

std::vector<StackCopy::MappedModule> parse_modules(std::string_view bytes, const trace::Log& log) {
  std::vector<StackCopy::MappedModule> modules;
  while (bytes.size() > sizeof(uint64_t)) {
    StackCopy::MappedModule& module = modules.emplace_back();
    std::memcpy(&module.bias, bytes.data(), sizeof module.bias);
    bytes.remove_prefix(sizeof module.bias);
    module.path = bytes.substr(0, bytes.find('\0'));
    bytes.remove_prefix(std::min(module.path.size() + 1, bytes.size()));
    if (modules.size() == 1) module.path = log.process.program;
  }
  return modules;
}

}  // namespace

bool report_live(const GuardOptions& options) {
  lift_limits();
  const std::string input = read_standard_input();
  trace::RequestHeader header;
  if (input.size() >= sizeof header) std::memcpy(&header, input.data(), sizeof header);
  const bool has_events = input.size() >= sizeof header && header.events <= input.size() - sizeof header;
  const std::string_view body =
      has_events ? std::string_view(input).substr(sizeof header + header.events) : "";
  if (!has_events || header.magic != trace::RequestHeader::kMagic || header.records > body.size() ||
      header.modules > body.size() - header.records) {
    throw BadInput("`report` is for the libtorchguard.so of the same release; to read a log, use `explain`");
  }
  // If the disk filled up within the first record, the records that were sent are all there is.
  const bool sent_whole = body.starts_with(R"({"type":"process")");
  trace::Log log = sent_whole ? trace::Log() : trace::read_log(options.log);
  trace::read_lines(body.substr(0, header.records), log);

  const StackCopy stack{header.registers, parse_modules(body.substr(header.records, header.modules), log),
                        std::string(body.substr(header.records + header.modules))};
  std::vector<trace::EventId> events(header.events / sizeof(trace::EventId));
  input.copy(reinterpret_cast<char*>(events.data()), events.size() * sizeof events[0], sizeof header);
  for (const trace::EventId event : events) {  // failing makes the shim print the raw facts
    const auto is_it = [&](const auto& record) { return record.id == event; };
    if (log.load(event) == nullptr && std::ranges::none_of(log.decisions, is_it) &&
        std::ranges::none_of(log.lookups, is_it))
      return false;
  }
  trace::Console console(header.silent != 0 ? trace::Verbosity::quiet : trace::Verbosity::normal,
                         environment());
  Process process(log);
  process.death.stack = unwind(stack);
  for (const Fault& fault : faults_of_events(process, events)) {
    const trace::Finding finding = finding_of(fault);
    if (trace::ignore_for(log.policy.ignore, finding.code, finding.culprit) == nullptr) {
      console.finding(finding);
      if (finding.code == Code::crash_in_load && finding.fixes.empty() && log.process.run.empty())
        console.say("to look for the cause and try fixes: torchguard doctor -- COMMAND");
    }
    if (header.records == 0)
      trace::append_to_log(options.log.c_str(), trace::to_json(finding, trace::Members::non_empty));
  }
  return true;
}

}  // namespace torchguard::tool
