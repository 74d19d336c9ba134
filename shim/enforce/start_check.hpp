// Whether a process needs the guard before its first dlopen. Every process pays for this question, so it is
// answered without a Guard.
#pragma once

namespace torchguard::shim {

enum class StartNeed {
  none,
  log,        // it is the launcher's own command
  judgement,  // a rule names a library that the program links, at any depth, or one was redirected
};

StartNeed need_at_start();

}  // namespace torchguard::shim
