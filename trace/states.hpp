// The values that a record's member can take. Their names are stored in logs, so they never change.
// A name from a later release is read as the first value.
#pragma once

#include "base/enums.hpp"
#include "loader/steps.hpp"

namespace torchguard::trace {

using loader::Step;
using loader::Verdict;

enum class Mode { enforce, warn, off };
TORCHGUARD_NAMES(Mode, "enforce", "warn", "off")

// Which bindings are named, and not only counted. With `brief` none are read.
enum class BindingDetail { libraries, symbols, all, brief };
TORCHGUARD_NAMES(BindingDetail, "libraries", "symbols", "all", "brief")

enum class Role { none, program, preload, vdso, guard };
TORCHGUARD_NAMES(Role, "", "program", "preload", "vdso", "guard")

// `exec` is never stored: it stands for a program's start where that is examined as a load.
enum class Call { none, dlopen, dlmopen, dlsym, dlvsym, exec };
TORCHGUARD_NAMES(Call, "", "dlopen", "dlmopen", "dlsym", "dlvsym", "exec")

enum class LookupScope { none, handle, by_default, next };
TORCHGUARD_NAMES(LookupScope, "", "handle", "default", "next")

// When a failure is worth printing.
enum class Print { none, at_once, on_failure, if_last };
TORCHGUARD_NAMES(Print, "", "at-once", "on-failure", "if-last")

// How a rule changes the dlopen that brings a library in.
enum class Scope {
  unchanged,
  local,     // it loses RTLD_GLOBAL
  isolated,  // it gains RTLD_DEEPBIND
};
TORCHGUARD_NAMES(Scope, "", "local", "isolated")

// With `allowed`, a rule is broken and the load goes on.
enum class Action { none, redirected, refused, allowed, rescoped };
TORCHGUARD_NAMES(Action, "", "redirected", "refused", "allowed", "rescoped")

enum class Severity { note, warning, error };
TORCHGUARD_NAMES(Severity, "note", "warning", "error")

// docs/findings.md has a section for each.
enum class Code {
  unknown,
  redirected,
  wrong_library,
  policy_violation,
  policy_invalid,
  missing_library,
  bad_file,
  version_mismatch,
  cxx_abi,
  symbol_version,
  undefined_symbol,
  static_tls,
  map_failed,
  exec_stack,
  crash_in_load,
  duplicate_runtime,
  mixed_install,
  stub_driver,
  shadowed_package,
  load_failed,
  overwritten_file,
  symbol_clash,
  failed_lookup,
  crash,
  ignored_preload,
  unmet_requirement,
  missing_module,
  stale_environment,
  driver_mismatch,
  no_device_code,
  lock_mismatch
};
TORCHGUARD_NAMES(Code, "unknown", "redirected", "wrong-library", "policy-violation", "policy-invalid",
                 "missing-library", "bad-file", "version-mismatch", "cxx-abi", "symbol-version",
                 "undefined-symbol", "static-tls", "map-failed", "exec-stack", "crash-in-load",
                 "duplicate-runtime", "mixed-install", "stub-driver", "shadowed-package", "load-failed",
                 "overwritten-file", "symbol-clash", "failed-lookup", "crash", "ignored-preload",
                 "unmet-requirement", "missing-module", "stale-environment", "driver-mismatch",
                 "no-device-code", "lock-mismatch")

}  // namespace torchguard::trace
