// Everything that the shim tells the user: its own notices, and events for the tool to explain.
#pragma once

#include <set>

#include "shim/report/tool_process.hpp"

namespace torchguard::shim {

class Reporter {
 public:
  Reporter(const Settings& settings, trace::Console& console, LogWriter& log)
      : settings_(settings), console_(console), log_(log) {}

  void set_shim_path(std::string path) { shim_path_ = std::move(path); }
  void set_ignores(std::vector<trace::Ignore> ignores) { ignores_ = std::move(ignores); }

  // Prints and logs a finding that needs no diagnosis, once.
  void notice(const trace::Finding& finding);

  // Adds an event to this thread's request. `raw_fact` is printed if the tool cannot run, unless the event
  // is only put up for its opinion.
  enum class Need { explanation, stack, opinion };
  void request(trace::EventId event, const std::string& raw_fact, Need need = Need::explanation);

  // Readies this thread's report, if it has one, for deliver().
  void seal_request();
  void close_request(Delivery delivery);

 private:
  const Settings& settings_;
  trace::Console& console_;
  LogWriter& log_;
  std::string shim_path_;
  std::vector<trace::Ignore> ignores_;
  std::set<uint64_t> said_;
  size_t requests_ = 0;
  bool tool_hangs_ = false;
};

std::string raw_fact(const trace::Decision& decision);
std::string raw_fact(const trace::Open& open, const trace::Result& result);

}  // namespace torchguard::shim
