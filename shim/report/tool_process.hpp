// Has the torchguard tool explain some events, in a process that the host cannot notice.
#pragma once

#include <ucontext.h>

#include "shim/report/log_writer.hpp"
#include "trace/request.hpp"

namespace torchguard::shim {

struct ToolRequest {
  std::string tool;
  std::string log;
  trace::RequestHeader header;
  std::string payload;  // the events, the records, then the modules
  base::Strings environment;
  base::Strings raw_facts;  // printed if the tool cannot run
  std::vector<trace::EventId> events;
  bool has_standard_error = false;
  bool with_stack = false;
};

// The tool that was installed with this library, or "".
std::string find_tool(const std::string& shim_path);

// Copies what the tool needs, so that the report no longer depends on the shim's state.
void seal(ToolRequest& report, const LogWriter& log, const Settings& settings);

enum class Delivery { done, cannot_start, failed, timed_out };

// Allocates nothing and takes no lock. `context` gives the stack to unwind; by default it is the caller's.
Delivery deliver(ToolRequest& report, const ucontext_t* context = nullptr);

}  // namespace torchguard::shim
