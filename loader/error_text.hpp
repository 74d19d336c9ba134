// glibc's load errors, taken apart. The form is "OBJECT: TEXT[: strerror]".
#pragma once

#include <cerrno>
#include <functional>
#include <string>

#include "base/enums.hpp"

namespace torchguard::loader {

enum class ErrorKind {
  unknown,
  not_found,
  bad_file,
  wrong_class,  // only a 32-bit file was met
  map_failed,
  exec_stack,
  undefined_symbol,
  missing_version,
  static_tls,
  dtv_limit,
  unsupported,  // the file needs a newer loader, CPU or protection feature
  bad_call,
  resources,
};
TORCHGUARD_NAMES(ErrorKind, "", "not-found", "bad-file", "wrong-class", "map-failed", "exec-stack",
                 "undefined-symbol", "missing-version", "static-tls", "dtv-limit", "unsupported", "bad-call",
                 "resources")

struct LoadError {
  ErrorKind kind = ErrorKind::unknown;
  std::string object;  // the file that glibc names, which is often not the one at fault
  std::string text;    // the rest of glibc's message; empty for a simulated failure
  int code = 0;        // the errno that ends it
  std::string symbol;
  std::string version;
  std::string required_by;
  bool ends_process = false;  // the loader does not return from this one
  bool misaligned = false;    // a bad file, for this machine's page size

  bool is_out_of_descriptors() const { return code == EMFILE || code == ENFILE; }

  // For people only.
  std::string message() const;
};

// `message` must be in English; see untranslate().
LoadError parse_load_error(const std::string& message);

// Undoes dlerror's translation. `translate` maps English text to the host's language.
std::string untranslate(std::string message, const std::function<std::string(const std::string&)>& translate);

}  // namespace torchguard::loader
