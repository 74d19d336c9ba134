// Data goes to standard output and everything else to standard error.
#pragma once

#include <fmt/format.h>

#include "base/text.hpp"

namespace torchguard::tool {

void print(std::string_view text);

// Throws if standard output could not be written.
void finish_output();

// One line on standard error.
void tell(const std::string& line);

// Formats one line in which names from a log or the disk cannot steer the terminal.
template <class... Arguments>
std::string line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return base::printable(fmt::format(format, std::forward<Arguments>(arguments)...)) + "\n";
}

// "1,234".
std::string grouped_digits(uint64_t number);

// "0-3, 7".
std::string ranges_text(const std::vector<int>& sorted);

// Prints each distinct text once, under the names of the processes that gave it.
void print_by_process(const std::vector<std::pair<std::string, std::string>>& texts);

// One line on a terminal, which is gone again before anything else is printed.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { show(""); }

  void show(const std::string& text);

 private:
  std::string shown_;
};

}  // namespace torchguard::tool
