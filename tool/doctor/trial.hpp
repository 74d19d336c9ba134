// One guarded run of what `doctor` examines: imports in a child interpreter, or a command.
#pragma once

#include <functional>
#include "tool/cli/command.hpp"
#include "tool/doctor/import_steps.hpp"
#include "policy/policy.hpp"

namespace torchguard::cli {

// The user's situation, with the fixes that are being tried.
struct TrialSetup {
  std::string python;  // "" for a command that is not known to be one of Python's
  int timeout = 0;
  bool uses_ptrace = true;
  base::Environment environment;
  std::string policy_file;   // that the user named
  bool is_enforced = false;  // the user runs under the guard
  base::Strings command;
  base::Strings modules;  // to import, or with a command, to import ahead of it
  std::vector<policy::Rule> rules;
  bool elsewhere = false;  // in an empty working directory

  TrialSetup with(const trace::Fix& fix) const;
  bool can_try(const trace::Fix& fix) const;
  // "import torch", or the command.
  std::string subject() const;
};

struct Trial {
  bool ok = false;
  bool is_valid = true;  // the fix took effect
  bool was_traced = false;
  bool timed_out = false;
  int signal = 0;
  std::string ending;     // in words
  std::string exception;  // Python's traceback, if that is how it ended
  ImportSteps steps;
  std::vector<trace::Finding> findings;
  size_t libraries = 0;

  // One line on what went wrong.
  std::string last_error() const;
};

struct Watching {
  bool is_shown = false;  // its progress, or the command's output, goes to standard error
  std::function<void(const base::Strings&)> read_logs{};  // before they are deleted
};

Trial run_trial(const TrialSetup& setup, const Watching& watching = {});

// With nothing added but the policy that the user named, if any.
Trial run_as_the_user_would(const TrialSetup& setup);

}  // namespace torchguard::cli
