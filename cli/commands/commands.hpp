// The subcommands, one file each. They return the exit status.
#pragma once

#include <stdexcept>

#include "base/text.hpp"

namespace torchguard::cli {

inline constexpr int kFine = 0;
inline constexpr int kFound = 1;  // an error finding, or a difference
inline constexpr int kBadInput = 2;

// Ends the command with its message and kBadInput.
struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Options {
  std::string log;
  std::string other_log;
  std::string format;
  std::string policy;
  std::string profile;
  std::string python = "python3";
  std::string name;
  base::Strings arguments;
  bool redact = false;
  int timeout = 300;
};

int run(const Options& options);
int env(const Options& options);
int doctor(const Options& options);
int explain(const Options& options);
int libs(const Options& options);
int symbols(const Options& options);
int why(const Options& options);
int diff(const Options& options);
int check(const Options& options);
int timeline(const Options& options);
int policy_check(const Options& options);
int policy_show(const Options& options);
int policy_init(const Options& options);

// For the shim; see trace/request.hpp.
int report(const Options& options);

}  // namespace torchguard::cli
