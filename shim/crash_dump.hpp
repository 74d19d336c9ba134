// For `doctor` where ptrace is denied: signal handlers that write the stack to a file, and then die as the
// process would have. They are installed only if `doctor` names a directory for the files.
#pragma once

#include <ucontext.h>
#include "trace/request.hpp"

namespace torchguard::shim {

void dump_crashes_if_asked();

trace::Registers registers_of(const ucontext_t& context);

}  // namespace torchguard::shim
