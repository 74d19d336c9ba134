#include "tool/cli/help.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kNameWidth = 18;

void add_heading(const std::string& heading, Lines& lines) {
  lines.emplace_back();
  lines.push_back({"", heading + ":"});
}

Line list_entry(const std::string& name, const std::string& text, size_t width = kNameWidth) {
  return {fmt::format("  {:{}}", name + " ", width), text};
}

void add_examples(const std::vector<HelpPage::Example>& examples, Lines& lines) {
  add_heading("Examples", lines);
  for (const HelpPage::Example& example : examples) {
    lines.push_back({"  # ", example.purpose, Style::verbatim});
    lines.push_back({"  ", example.command, Style::verbatim});
  }
}

void add_options(const Command& command, const HelpPage& page, Lines& lines) {
  Lines arguments;
  Lines options;
  for (const Option& option : command.options) {
    if (option.names == "--") continue;
    for (const std::string& name : base::split(option.names, ","))
      (name.starts_with('-') ? options : arguments).push_back(list_entry(name, option.help));
  }
  if (page.explains_reasons)
    options.push_back(list_entry("--verbose", "Say why each kind of fault and each fix was rejected"));
  options.push_back(list_entry("--help", "Show this page"));
  if (!arguments.empty()) add_heading("Arguments", lines);
  trace::append(lines, arguments);
  add_heading("Options", lines);
  trace::append(lines, options);
}

Lines page_of(const Command& command, const HelpPage& page) {
  Lines lines = {
      {"Usage: ", base::trim(fmt::format("torchguard {} [OPTIONS] {}", page.name, page.arguments))},
      {},
      {"", page.description}};
  add_examples(page.examples, lines);
  add_options(command, page, lines);
  add_heading("Exit status", lines);
  for (const HelpPage::Status& status : page.statuses)
    lines.push_back(list_entry(status.number, status.meaning, 5));
  return lines;
}

// Of the commands that start with this word.
Lines page_of_group(const std::string& word) {
  Lines lines = {{"Usage: ", "torchguard " + word + " COMMAND [OPTIONS]"}};
  add_heading("Commands", lines);
  std::vector<HelpPage::Example> examples;
  for (const HelpGroup& group : help_groups()) {
    for (const HelpPage& page : group.pages) {
      if (!std::string_view(page.name).starts_with(word + " ")) continue;
      lines.push_back(list_entry(page.name, page.summary));
      examples.push_back(page.examples.at(0));
    }
  }
  add_examples(examples, lines);
  return lines;
}

Lines overview() {
  Lines lines = {
      {"", "torchguard finds out why `import torch` fails, and keeps libraries where they belong."},
      {},
      {"Usage: ", "torchguard COMMAND [OPTIONS]"}};
  for (const HelpGroup& group : help_groups()) {
    add_heading(group.heading, lines);
    for (const HelpPage& page : group.pages) lines.push_back(list_entry(page.name, page.summary));
  }
  add_examples({{"An import fails on this machine", "torchguard doctor torchvision"},
                {"All you have is the error",
                 "torchguard explain --error 'libhccl.so: cannot open shared object file'"},
                {"The options and examples of a command, and the version",
                 "torchguard help doctor; torchguard --version"}},
               lines);
  return lines;
}

}  // namespace

const HelpPage* help_page(const std::string& name) {
  for (const HelpGroup& group : help_groups()) {
    for (const HelpPage& page : group.pages) {
      if (page.name == name) return &page;
    }
  }
  return nullptr;
}

// Help is folded in a pipe too, since that often ends in a pager.
std::string help_text(const std::string& topic, std::span<const Command> commands) {
  const trace::Terminal page_width{.width = 80};
  const auto command = std::ranges::find(commands, topic, &Command::name);
  if (topic.empty() || (command != commands.end() && help_page(topic) == nullptr))
    return trace::render(overview(), page_width);
  if (command == commands.end()) return trace::render(page_of_group(topic), page_width);
  return trace::render(page_of(*command, *help_page(topic)), page_width);
}

}  // namespace torchguard::tool
