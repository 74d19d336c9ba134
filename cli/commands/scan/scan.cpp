#include "cli/commands/commands.hpp"

namespace torchguard::cli {

Command scan_command() {
  return {"scan", "", {}, [] { return kBadInput; }};
}

}  // namespace torchguard::cli
