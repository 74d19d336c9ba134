// The real paths of all mapped files at once, from /proc. For a large load that takes fewer system calls
// than following each library's links, and none of them goes to a file server.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

namespace torchguard::shim {

class Mappings {
 public:
  void read();

  // Of the mapping that starts at this address; "" if it is not known for sure.
  std::string_view path_at(uintptr_t start) const;

 private:
  std::string text_;
  std::unordered_map<uintptr_t, std::string_view> paths_;
};

}  // namespace torchguard::shim
