// `torchguard help`, and --help.
#pragma once

#include <span>

#include "tool/cli/command.hpp"
#include "tool/common/terminal.hpp"

namespace torchguard::tool {

struct HelpPage {
  struct Example {
    const char* purpose;
    const char* command;
  };
  struct Status {
    const char* number;
    const char* meaning;
  };

  const char* name;
  const char* arguments;
  const char* summary;  // for the list of commands
  const char* description;
  std::vector<Example> examples;
  std::vector<Status> statuses;
  bool explains_reasons = false;  // --verbose has something to say
};

// Commands for one thing that a user wants.
struct HelpGroup {
  const char* heading;
  std::vector<HelpPage> pages;
};

const std::vector<HelpGroup>& help_groups();

// Null for a command that is hidden.
const HelpPage* help_page(const std::string& name);

// For a command, for a group such as "policy", or with "" for all.
std::string help_text(const std::string& topic, std::span<const Command> commands);

}  // namespace torchguard::tool
