#include "shim/runtime/heap.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <new>

#include "base/sys.hpp"

namespace torchguard::shim {
namespace {

// A block is its size in one word, then the payload at a multiple of 16. Sizes step by 16 up to
// kFineLimit and double up to kLargestPooled; larger blocks are mappings of their own.
constexpr size_t kHeader = sizeof(size_t);
constexpr size_t kFineLimit = 512;
constexpr size_t kLargestPooled = 64 << 10;
constexpr size_t kChunk = 512 << 10;

struct Heap {
  std::array<void*, 48> free_lists{};
  char* next = nullptr;
  size_t left = 0;
};

constinit Heap g_heap;

void*& free_list(size_t size) {
  return g_heap
      .free_lists[size <= kFineLimit ? size / 16 : kFineLimit / 16 + std::bit_width(size / kFineLimit)];
}

char* map_or_throw(size_t size) {
  void* pages = base::sys::map(size);
  if (pages == nullptr) throw std::bad_alloc();
  return static_cast<char*>(pages);
}

void* allocate(size_t wanted) {
  if (wanted > SIZE_MAX / 2) throw std::bad_alloc();
  size_t size = (wanted + kHeader + 15) & ~size_t{15};
  char* block = nullptr;
  if (size > kLargestPooled) {
    block = map_or_throw(size + kHeader) + kHeader;
  } else {
    if (size > kFineLimit) size = std::bit_ceil(size);
    if (void* reused = free_list(size)) {
      free_list(size) = *static_cast<void**>(reused);
      return reused;
    }
    if (g_heap.left < size) {
      g_heap.next = map_or_throw(kChunk) + kHeader;
      g_heap.left = kChunk - kHeader;
    }
    block = g_heap.next;
    g_heap.next += size;
    g_heap.left -= size;
  }
  std::memcpy(block, &size, kHeader);
  return block + kHeader;
}

void release(void* payload) {
  if (payload == nullptr) return;
  const char* block = static_cast<char*>(payload) - kHeader;
  size_t size = 0;
  std::memcpy(&size, block, kHeader);
  if (size > kLargestPooled) return base::sys::unmap(block - kHeader, size + kHeader);
  *static_cast<void**>(payload) = free_list(size);
  free_list(size) = payload;
}

}  // namespace

void abandon_heap() { g_heap = {}; }

PageText::~PageText() {
  if (data_ != nullptr) base::sys::unmap(data_, capacity_);
}

bool PageText::append(std::string_view text) {
  if (size_ + text.size() >= capacity_) {
    const size_t capacity = 2 * (size_ + text.size()) + 4096;
    auto* grown = static_cast<char*>(base::sys::map(capacity));
    if (grown == nullptr) return false;
    if (data_ != nullptr) {
      std::memcpy(grown, data_, size_);
      base::sys::unmap(data_, capacity_);
    }
    data_ = grown;
    capacity_ = capacity;
  }
  size_ += text.copy(data_ + size_, text.size());  // fresh pages supply the NUL
  return true;
}

}  // namespace torchguard::shim

// The version script keeps these local, so they serve the shim's code and its libstdc++ only.
void* operator new(size_t size) { return torchguard::shim::allocate(size); }
void operator delete(void* block) noexcept { torchguard::shim::release(block); }
void operator delete(void* block, size_t /*size*/) noexcept { torchguard::shim::release(block); }
