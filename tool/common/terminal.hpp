// Data goes to standard output and everything else to standard error.
#pragma once

#include <fmt/format.h>

#include "trace/lines.hpp"

namespace torchguard::tool {

using trace::Line;
using trace::Lines;
using trace::Style;

void print(std::string_view text);
// Laid out for the terminal, if standard output is one.
void print(const Lines& lines);
// The same for whole lines of a list or a tree.
void print_entries(std::string_view text);

// That of standard error when this was first called, so that it is still known behind SpooledErrors.
const std::optional<trace::Terminal>& error_terminal();

// Throws if standard output could not be written.
void finish_output();

// One line on standard error.
void tell(const std::string& line);

// What a long command is doing. A terminal has one line for that, which is gone again before anything else is
// printed. Elsewhere each step is told.
void show_progress(const std::string& step);
void clear_progress();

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

// The same for steps that are too many to tell: they are shown only on a terminal.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear_progress(); }

  void show(const std::string& step);
};

}  // namespace torchguard::tool
