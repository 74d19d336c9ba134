#include "cli/commands/commands.hpp"

namespace torchguard::cli {

Command enable_command() {
  return {"enable", "", {}, [] { return kBadInput; }};
}
Command disable_command() {
  return {"disable", "", {}, [] { return kBadInput; }};
}

}  // namespace torchguard::cli
