#include "tool/common/terminal.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <utility>

#include "base/files.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

namespace {

base::Environment& own_variables() {
  static base::Environment variables = [] {
    base::Environment result;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string text = *entry;
      if (const size_t equals = text.find('='); equals != std::string::npos)
        result.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
    return result;
  }();
  return variables;
}

void replace_progress_line(const std::string& text) {
  static std::mutex mutex;
  static std::string shown;
  const std::lock_guard lock(mutex);
  if (!error_terminal() || std::exchange(shown, text) == text) return;
  const size_t room = error_terminal()->width - 1;  // a line that wraps cannot be erased
  base::write_quietly(STDERR_FILENO, "\r\033[K" + base::printable(text).substr(0, room));
}

}  // namespace

const base::Environment& environment() { return own_variables(); }

void take_environment_of_image(base::Environment variables) {
  for (const char* name : {"TERM", "NO_COLOR"}) variables[name] = base::value_of(environment(), name);
  own_variables() = std::move(variables);
}

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void print(const Lines& lines) {
  print(trace::render(lines, trace::Terminal::at(STDOUT_FILENO, environment())));
}

void print_entries(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  Lines lines;
  for (const std::string& entry : base::split(text, "\n"))
    lines.push_back(trace::indented_line(entry, Style::entry));
  print(lines);
}

const std::optional<trace::Terminal>& error_terminal() {
  static const std::optional<trace::Terminal> terminal = trace::Terminal::at(STDERR_FILENO, environment());
  return terminal;
}

void finish_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw BadInput("cannot write the output: " + base::error_text(errno));
}

void tell(const std::string& line) {
  std::fflush(stdout);
  clear_progress();
  base::write_quietly(STDERR_FILENO, trace::render({{"torchguard: ", line}}, error_terminal()));
}

void show_progress(const std::string& step) {
  if (error_terminal()) {
    replace_progress_line(step);
  } else {
    tell(step);
  }
}

void clear_progress() { replace_progress_line(""); }

void ProgressLine::show(const std::string& step) { replace_progress_line(step); }

std::string grouped_digits(uint64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", grouped_digits(number / 1000), number % 1000);
}

std::string ranges_text(const std::vector<int>& sorted) {
  Strings parts;
  for (size_t first = 0, last = 0; first < sorted.size(); first = ++last) {
    while (last + 1 < sorted.size() && sorted[last + 1] - 1 == sorted[last]) ++last;
    parts.push_back(std::to_string(sorted[first]));
    if (last != first) parts.back() += "-" + std::to_string(sorted[last]);
  }
  return base::list_some(parts, 12);
}

void print_by_process(const std::vector<std::pair<std::string, std::string>>& texts) {
  std::vector<std::string_view> order;
  std::map<std::string_view, Strings> owners;
  for (const auto& [who, text] : texts) {
    if (text.empty()) continue;
    if (!owners.contains(text)) order.emplace_back(text);
    owners[text].push_back(who);
  }
  for (const std::string_view text : order) {
    if (text != order.front()) print("\n");
    if (texts.size() > 1) print_entries(line("== {}", base::list_some(owners[text])));
    print_entries(text);
  }
}

}  // namespace torchguard::tool
