// glibc's load errors, taken apart. The form is "OBJECT: TEXT[: strerror]".
#pragma once

#include <functional>
#include <string>

namespace torchguard::loader {

enum class ErrorKind {
  unknown,
  not_found,
  bad_file,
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

struct LoadError {
  ErrorKind kind = ErrorKind::unknown;
  std::string object;  // the file that glibc names, which is often not the one at fault
  std::string text;    // the rest of the message
  std::string symbol;
  std::string version;
  std::string required_by;
};

// `message` must be in English; see untranslate().
LoadError parse_load_error(const std::string& message);

// Undoes dlerror's translation. `translate` maps English text to the host's language.
std::string untranslate(std::string message, const std::function<std::string(const std::string&)>& translate);

}  // namespace torchguard::loader
