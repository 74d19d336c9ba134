// The files through which every start of an interpreter is guarded: in one of its site directories,
// +torchguard-ID.pth, and the package _torchguard_ID that it imports, which is hook.py. From 3.15 on, Python
// reads +torchguard-ID.start in place of the first (PEP 829).
//
// The hook starts Python again, so whatever Python does before it is done twice. The "+" therefore sorts it
// first. The ID is a hash of the prefix, since interpreters share the user's site directory and can have each
// other's on their path.
#pragma once

#include "tool/apply/edits.hpp"

namespace torchguard::tool {

// The .pth files that are for this interpreter.
Strings find_hooks(const std::string& python);

inline bool is_enabled(const std::string& python) { return !find_hooks(python).empty(); }

// "no", "yes", or "yes, but ..." with the reason that a start is not guarded all the same.
std::string enabled_text(const std::string& python);

struct HookPlan {
  std::string python;  // the interpreter itself
  std::string file;    // the .pth file
  bool was_enabled = false;
  bool for_this_user = false;  // it is in the user's site directory
  Edits edits;                 // none if the hook is as it should be
};

// What would enable it. Throws BadInput.
HookPlan plan_hook(const std::string& python);

// Once those edits are made, sees that a start is guarded. Throws BadInput if it is not.
void check_hook(const HookPlan& enabling);

// Plans the hook, writes it and checks it. Throws BadInput, with nothing changed.
HookPlan enable_guard(const std::string& python);

// Removes one .pth file, and all that came with it. Throws BadInput.
void remove_hook(const std::string& file);

}  // namespace torchguard::tool
