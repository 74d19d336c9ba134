// A policy as written: rules whose variables are not yet expanded.
#pragma once

#include <optional>
#include <stdexcept>

#include "base/text.hpp"
#include "trace/records.hpp"

namespace torchguard::policy {

inline constexpr int kFormatVersion = 1;

using trace::Mode;

// When a rule's `from` takes effect.
enum class When {
  always,
  missing,       // the search finds no copy
  unloadable,    // the copy found lacks something that the load needs
  incompatible,  // that, or it would be mixed with a `from` copy of another library of the rule
};

TORCHGUARD_NAMES(When, "always", "missing", "unloadable", "incompatible")

using trace::Scope;

struct Rule {
  base::Strings library;
  base::Strings from;
  base::Strings never;
  bool required = false;
  bool allow_bundled = false;
  When when = When::always;
  Scope scope = Scope::unchanged;
  std::string reason;
  std::string place;            // "FILE:LINE"
  std::string preset;           // empty for a rule of the user's file
  bool of_environment = false;  // and so trusted

  base::Strings whose;  // the key `for`: it is only about the loads of files below these paths

  bool matches(const std::string& name) const;
};

struct Preload {
  std::string path;
  std::string place;
  bool of_environment = false;
};

struct Policy {
  std::string file;                 // empty when only the built-in presets apply
  bool named = false;               // chosen by the user, not found by walking up
  base::Strings environment_files;  // that lie under it; with no other policy, the first is `file`
  std::string profile;
  base::Strings profiles;
  Mode mode = Mode::enforce;
  base::Strings presets = {"torch", "cuda-wheels"};
  std::vector<Preload> preload;
  uint64_t static_tls = 0;  // bytes to reserve
  std::vector<trace::Ignore> ignores;
  std::vector<Rule> rules;  // in order of rank: the profile's, the file's, the environment's, the presets'
};

// what() is "FILE:LINE:COLUMN: cause".
struct InvalidPolicy : std::runtime_error {
  InvalidPolicy(const std::string& message, std::string line = {}, size_t column = 0)
      : std::runtime_error(message), line(std::move(line)), column(column) {}

  std::string line;  // the offending one
  size_t column;
};

}  // namespace torchguard::policy
