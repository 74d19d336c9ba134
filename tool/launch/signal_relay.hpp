// `run` is the process that a launcher, a shell or a user knows, so it stands in for its program: a signal
// reaches the program once, however it was sent, and the two stop, go on and die together.
#pragma once

#include "tool/launch/child.hpp"

namespace torchguard::tool {

// Of the spec, only the program, its arguments and its environment count. Signals stay blocked afterwards, so
// that a late one, which was meant for the program, cannot kill us before we have logged how it ended.
ChildExit run_in_our_place(const ChildSpec& spec);

// Ends this process the way the child ended.
int end_like(const ChildExit& ending);

}  // namespace torchguard::tool
