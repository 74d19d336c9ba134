// The shim's own memory. Hooks can be called from inside malloc's set-up or from a crash inside malloc,
// so operator new never reaches the host's allocator. The heap has no lock of its own: it may be used
// only under the loader's lock (loader_lock.hpp).
#pragma once

#include <cstddef>
#include <string_view>

namespace torchguard::shim {

// Forgets every block, for a fork child that inherited the heap in mid-change.
void abandon_heap();

// Text in pages of its own, for use without the loader's lock. Never throws.
class PageText {
 public:
  PageText() = default;
  PageText(const PageText&) = delete;
  PageText& operator=(const PageText&) = delete;
  ~PageText();

  // False, with the text unchanged, when no memory can be had.
  bool append(std::string_view text);

  const char* c_str() const { return data_; }  // null until something is appended
  std::string_view view() const { return {data_, size_}; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace torchguard::shim
