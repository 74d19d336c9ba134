// Runs an installer or a project's tool, and tells a release that is not to be had from a tool that cannot
// work.
#pragma once

#include "tool/fix_search/stage.hpp"
#include "tool/launch/child.hpp"

namespace torchguard::tool {

// The user's variables, without the guard.
base::Environment variables_for_installer();

// Returns what it printed. Throws Rejected if nothing meets what was asked for, and InstallerFailed for any
// other failure. `log` is a file in which it says more, or "".
std::string run_installer(const std::string& name, const ChildSpec& spec, const std::string& log = "");

// A token can be in any part of an address but its host, so each address is cut down to its host.
std::string without_addresses(const std::string& text);

}  // namespace torchguard::tool
