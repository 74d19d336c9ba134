// Which wheels an installer takes for an interpreter, by the tags in their names (PEP 425, 599, 600).
#pragma once

#include <string>

namespace torchguard::installs {

struct WheelHost {
  std::string python;  // "3.11"
  bool is_free_threaded = false;
  std::string machine;
  std::string glibc;  // "2.36"
};

// Why it is refused, which completes "the wheel ..."; or "".
std::string objection_to_wheel(const std::string& file_name, const WheelHost& host);

}  // namespace torchguard::installs
