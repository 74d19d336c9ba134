// The subcommands. Each has a file or a folder here, and main.cpp lists them in the order of --help.
#pragma once

#include "tool/cli/command.hpp"

namespace torchguard::cli {

Command run_command();
Command env_command();
Command doctor_command();
Command scan_command();
Command enable_command();
Command disable_command();
Command explain_command();
Command libs_command();
Command symbols_command();
Command why_command();
Command diff_command();
Command check_command();
Command timeline_command();
Command policy_check_command();
Command policy_show_command();
Command policy_init_command();
// For the shim; see trace/request.hpp.
Command report_command();
// For the hook of `enable`. It runs at every start of Python, so it goes without the option parser.
int before_start(const std::string& python);

}  // namespace torchguard::cli
