// What one Python package asks of another (PEP 508).
#pragma once

#include "base/text.hpp"

namespace torchguard::installs {

// In lower case, with "-" for each run of "-", "_" and ".".
std::string normal_name(std::string_view name);

// What markers can ask about. The system is always Linux, and the interpreter CPython.
struct MarkerFacts {
  std::string python;  // "3.11.2", or "3.11" if no more is known
  std::string machine;
  // As `uname -r` and `uname -v` give them; "" if the machine is not this one.
  std::string kernel_release{};
  std::string kernel_version{};
};

struct Requirement {
  // Nothing if the line is not a requirement.
  static std::optional<Requirement> parse(std::string_view line);

  std::string name;  // as normal_name gives it
  base::Strings extras;
  std::string specifier;  // without spaces
  std::string marker;
  std::string url;  // the file or address that it must come from, if it names one

  // False too for a marker that cannot be read.
  bool applies(const MarkerFacts& facts, const std::string& extra = "") const;
  std::string text() const { return name + specifier; }
  // As an installer's command line takes it.
  std::string argument() const;
};

// The releases of a package that meet a specifier. For conda, that is the rest of a match specification.
inline Requirement releases_of(std::string name, std::string specifier = "") {
  return {.name = std::move(name), .specifier = std::move(specifier)};
}
inline Requirement build_at(std::string name, std::string url) {
  return {.name = std::move(name), .url = std::move(url)};
}

}  // namespace torchguard::installs
