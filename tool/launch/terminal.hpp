// Data goes to standard output and everything else to standard error.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "trace/records.hpp"

namespace torchguard::cli {

const base::Environment& environment();

void print(std::string_view text);
void print_finding(const trace::Finding& finding);

// Throws if standard output could not be written.
void finish_output();

// One line on standard error.
void tell(const std::string& line);

// Formats one line in which names from a log or the disk cannot steer the terminal.
template <class... Arguments>
std::string line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return base::printable(fmt::format(format, std::forward<Arguments>(arguments)...)) + "\n";
}

// Text for HTML or XML, in content or in a quoted attribute. Line breaks are kept.
std::string markup_text(std::string_view text);

// "1,234".
std::string grouped_digits(uint64_t number);

// "0-3, 7".
std::string ranges_text(const std::vector<int>& sorted);

// Prints each distinct text once, under the names of the processes that gave it.
void print_by_process(const std::vector<std::pair<std::string, std::string>>& texts);

}  // namespace torchguard::cli
