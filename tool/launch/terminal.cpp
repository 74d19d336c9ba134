#include "tool/launch/terminal.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "tool/cli/command.hpp"
#include "trace/console.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::cli {

const base::Environment& environment() {
  static const base::Environment variables = [] {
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

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void print_finding(const trace::Finding& finding) {
  const std::string text = trace::finding_text(finding);
  print((trace::wants_colour(STDOUT_FILENO, environment()) ? trace::colour_headline(text) : text) + "\n");
}

void finish_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw BadInput("cannot write the output: " + base::error_text(errno));
}

void tell(const std::string& line) {
  std::fflush(stdout);
  trace::Console(trace::Verbosity::normal, environment()).say(line);
}

std::string markup_text(std::string_view text) {
  base::Strings lines = base::split(text, "\n");
  for (std::string& each : lines) each = base::printable(each);
  std::string result = base::join(lines, "\n");
  for (const auto& [from, to] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}}) {
    result = base::replace_all(std::move(result), from, to);
  }
  return result;
}

std::string grouped_digits(uint64_t number) {
  return number < 1000 ? std::to_string(number)
                       : fmt::format("{},{:03}", grouped_digits(number / 1000), number % 1000);
}

std::string ranges_text(const std::vector<int>& sorted) {
  base::Strings parts;
  for (size_t first = 0, last = 0; first < sorted.size(); first = ++last) {
    while (last + 1 < sorted.size() && sorted[last + 1] - 1 == sorted[last]) ++last;
    parts.push_back(std::to_string(sorted[first]) +
                    (last == first ? "" : "-" + std::to_string(sorted[last])));
  }
  return base::list_some(parts, 12);
}

void print_by_process(const std::vector<std::pair<std::string, std::string>>& texts) {
  std::vector<std::string_view> order;
  std::map<std::string_view, base::Strings> owners;
  for (const auto& [who, text] : texts) {
    if (text.empty()) continue;
    if (!owners.contains(text)) order.emplace_back(text);
    owners[text].push_back(who);
  }
  for (const std::string_view text : order) {
    if (texts.size() > 1)
      print((text == order.front() ? "" : "\n") + line("== {}", base::list_some(owners[text])));
    print(text);
  }
}

}  // namespace torchguard::cli
