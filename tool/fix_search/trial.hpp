// One guarded run of what is examined: imports in a child interpreter, or a command.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/fix_search/program_output.hpp"

namespace torchguard::tool {

// The user's situation, with the fixes that are being tried.
struct TrialSetup {
  std::string python;    // "" for a command that is not known to be one of Python's
  std::string launcher;  // that, or the wrapper that starts it
  int timeout = 0;
  bool uses_ptrace = true;
  base::Environment environment;
  std::string policy_file;   // that the user named
  bool is_enforced = false;  // the user runs under the guard
  Strings command;
  Strings modules;  // to import, if there is no command; as probe.py takes them
  Fix fix;
  std::string profile{};  // of the policy

  // Where the modules stand in for a command, they are imported as it would import them.
  Strings stands_for{};
  Strings python_options{};
  std::string import_directory{};  // comes first on the import path, in place of the working directory
  // The command failed sooner than the time limit, so one that reaches it has got past that place.
  bool may_time_out = false;
  // What follows the imports: nothing, a question to the driver, or an operation on the accelerator.
  enum class DeviceCheck { none, ask, use };
  DeviceCheck device_check = DeviceCheck::none;
  std::function<void()> before_exec{};  // in each process that is started

  TrialSetup with(const Fix& more) const;
  bool can_try(const Fix& more) const;
  base::Environment variables() const { return fix.applied_to(environment); }
  Strings module_names() const;
  // The command, or the one that it stands for, with "..." for the arguments. Those may hold a token.
  Strings shown_command() const;
  // "import torch", or the shown command.
  std::string subject() const;
};

struct Trial {
  bool ok = false;
  bool is_valid = true;  // the fix took effect
  bool was_traced = false;
  bool timed_out = false;
  bool has_failed_loads = false;  // of files that were there
  int signal = 0;
  std::string ending;     // in words
  std::string exception;  // Python's traceback, if that is how it ended
  std::vector<ImportResult> imports;
  Faults faults;  // the errors, warnings, redirects and suspected clashes
  size_t libraries = 0;
  size_t left_running = 0;  // processes that outlived it, and were killed
  bool loaded_torch = false;
  std::optional<DeviceResult> device;
  std::string interpreter;  // the last that ran, by the logs

  // One line on what went wrong.
  std::string last_error() const;
  size_t imports_passed() const { return std::ranges::count(imports, true, &ImportResult::ok); }
};

struct WatchOptions {
  bool is_shown = false;  // its progress, or the command's output, goes to standard error
  std::function<void(const Strings&)> read_logs{};  // before they are deleted
};

Trial run_trial(const TrialSetup& setup, const WatchOptions& watching = {});

// Runs it with nothing added. With `through_run`, it is started as `torchguard run` would start it.
Trial run_as_the_user_would(const TrialSetup& setup, bool through_run);

}  // namespace torchguard::tool
