// Enforces the policy at a program's start. No hook sees a start-up library, so whoever starts the program
// predicts that start, and if it would break a rule, pins the allowed copies through LD_PRELOAD.
#pragma once

#include "loader/stub_files.hpp"
#include "tool/common/environment_edit.hpp"

namespace torchguard::tool {

// It owns the stubs, so it must live until the program has started.
class StartRedirect {
 public:
  // `edit` has all the other variables for `command`, the guard among them, and the policy is the one that
  // the shim will find by those. With nothing to redirect, it stays as it is.
  StartRedirect(const std::string& command, EnvironmentEdit& edit);

  // Why a start that breaks a rule is not redirected, or "".
  const std::string& remark() const { return remark_; }

  // For a program that starts after this process has ended; its shim removes the stubs. Throws BadInput.
  void leave_stubs();

 private:
  loader::StubFiles stubs_;
  std::string remark_;
  bool is_applied_ = false;
};

// Has the process that we start next write a log, even if it never calls dlopen.
void ask_for_a_log(EnvironmentEdit& edit);

}  // namespace torchguard::tool
