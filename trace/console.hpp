// Messages on standard error, each in one write and prefixed with "torchguard: ".
#pragma once

#include <memory>

#include "trace/lines.hpp"
#include "trace/records.hpp"

namespace spdlog {
class logger;
}

namespace torchguard::trace {

enum class Verbosity { quiet, normal, trace };
TORCHGUARD_NAMES(Verbosity, "quiet", "normal", "trace")

// The variables that say how to write to a terminal.
inline constexpr std::array kTerminalVariables = {"HOME", "NO_COLOR", "TERM"};

class Console {
 public:
  // `is_usable` is asked before each message.
  Console(Verbosity verbosity, const base::Environment& environment, bool (*is_usable)() = nullptr);
  ~Console();

  void finding(const Finding& finding);
  void say(const std::string& line);
  void trace(const std::string& line);

 private:
  std::string text_of(Lines lines) const;

  std::unique_ptr<spdlog::logger> logger_;
  base::Environment terminal_variables_;
};

}  // namespace torchguard::trace
