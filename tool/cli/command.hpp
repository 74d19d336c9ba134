// A subcommand: its name, its options and its work. main.cpp hands these to CLI11, so that only one
// file has to compile that library.
#pragma once

#include <memory>
#include <variant>

#include "tool/world/guard_environment.hpp"

namespace torchguard::tool {

inline constexpr int kFine = 0;
inline constexpr int kFound = 1;  // an error finding, or a difference
inline constexpr int kBadInput = 2;

struct Option {
  std::string names;  // "--flag", "--option VALUE", "POSITIONAL", or "POSITIONAL,--option" for either
  std::string help;
  std::variant<std::string*, std::optional<std::string>*, bool*, int*, Strings*> target;
  Strings choices{};
  bool required = false;
};

// Its page of help is in help_pages.cpp. One with no page is the guard's own, and is hidden.
struct Command {
  std::string name;  // "policy show" for one of a group
  std::vector<Option> options;
  std::function<int()> run;     // returns the exit status
  bool takes_the_rest = false;  // every word from the first positional on belongs to that
};

// `declare` lists the options that fill in an `Options`, which `run` then gets. It returns the exit status;
// or whether all is fine; or nothing, if it can only fail by bad input.
template <class Result, class Options, class Declare>
Command make_command(std::string name, Result (*run)(const Options&), const Declare& declare) {
  const auto options = std::make_shared<Options>();
  const auto run_with_options = [run, options]() -> int {
    if constexpr (std::is_void_v<Result>) {
      run(*options);
      return kFine;
    } else if constexpr (std::is_same_v<Result, bool>) {
      return run(*options) ? kFine : kFound;
    } else {
      return run(*options);
    }
  };
  return {std::move(name), declare(*options), run_with_options};
}

// The options that several commands share.

using OptionList = std::vector<Option>;

inline Option format_option(std::string& format, const Strings& choices = {"text", "json"}) {
  format = choices.front();
  return {"--format FORMAT", "One of: " + base::join(choices, ", ") + " (default: " + format + ")", &format,
          choices};
}

inline Option log_option(std::string& log) {
  return {"LOG", "A log, or a directory of logs (default: the latest run)", &log};
}

inline Option python_option(std::string& python) {
  return {"--python PYTHON",
          "The interpreter, or its environment (default: TORCHGUARD_PYTHON, the activated one, the "
          "project's, or python3)",
          &python};
}

// Not an option of its own: it tells whether the command line has `--`.
inline Option dashes_option(bool& has_dashes) { return {"--", "", &has_dashes}; }

inline Option strict_option(bool& strict) { return {"--strict", "Fail on warnings too", &strict}; }

inline Option policy_option(PolicyChoice& choice, const char* names = "--policy FILE") {
  return {names, "Policy file (default: TORCHGUARD_POLICY, or the nearest torchguard.toml)", &choice.file};
}

inline Option profile_option(PolicyChoice& choice) {
  return {"--profile NAME", "A [profile.NAME] of the policy (default: TORCHGUARD_PROFILE)", &choice.profile};
}

std::vector<Command> log_commands();

std::vector<Command> all_commands();

}  // namespace torchguard::tool
