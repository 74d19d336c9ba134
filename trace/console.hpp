// Messages on standard error, each in one write and prefixed with "torchguard: ".
#pragma once

#include <memory>

#include "trace/records.hpp"

namespace spdlog {
class logger;
}

namespace torchguard::trace {

enum class Verbosity { quiet, normal, trace };
TORCHGUARD_NAMES(Verbosity, "quiet", "normal", "trace")

// Whether text on this descriptor may be coloured: a terminal, and no NO_COLOR.
bool wants_colour(int fd, const base::Environment& environment);

// Colours the "error[code]" that starts a finding's text.
std::string colour_headline(std::string text);

class Console {
 public:
  // `is_usable` is asked before each message.
  Console(Verbosity verbosity, const base::Environment& environment, bool (*is_usable)() = nullptr);
  ~Console();

  void finding(const Finding& finding);
  void say(const std::string& line);
  void trace(const std::string& line);

 private:
  std::unique_ptr<spdlog::logger> logger_;
};

}  // namespace torchguard::trace
