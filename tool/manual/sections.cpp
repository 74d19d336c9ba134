// docs/findings.md is compiled in, so that a machine with no network has it.
#include "tool/common/terminal.hpp"
#include "tool/manual/files.hpp"
#include "tool/manual/manual.hpp"

namespace torchguard::tool {
namespace {

// Of "[words](page.md)" a terminal needs only the words.
std::string without_markup(std::string text) {
  for (size_t middle = 0; (middle = text.find("](", middle)) != std::string::npos;) {
    const size_t start = text.rfind('[', middle);
    text.erase(middle, text.find(')', middle) + 1 - middle);
    text.erase(start, 1);
  }
  return base::replace_all(std::move(text), "**", "");
}

}  // namespace

Strings finding_codes() {
  const auto names = names_of(Code());
  return {names.begin() + 1, names.end()};  // the first stands for a code of a later release
}

void print_manual_section(const std::string& code) {
  const std::string heading = "\n## `" + code + "`\n";
  std::string_view section = kFindingsPage.second;
  section.remove_prefix(section.find(heading) + heading.size());
  section = section.substr(0, section.find("\n## "));
  Lines lines = {{"", code, Style::verdict}};
  bool is_example = false;
  // The page's lines are short enough as they are.
  for (const std::string& text : base::split(section, "\n")) {
    if (text.starts_with("```")) {
      is_example = !is_example;
    } else if (is_example) {
      lines.push_back({"    ", text});
    } else {
      lines.push_back({"", without_markup(text), Style::verbatim});
    }
  }
  if (lines.back().text.empty()) lines.pop_back();
  print(lines);
}

}  // namespace torchguard::tool
