// Bounds-checked access to an ELF object by virtual address, whether it is loaded or on disk.
//
// Every read is confined to a PT_LOAD segment, and for a file to the file. A read that does not fit
// gives an empty result. Image never allocates, so it works before malloc does.
#pragma once

#include <elf.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace torchguard::loader {

template <class T>
std::span<const T> view_as(std::string_view bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(T) != 0) return {};
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

// The bytes of a file. Views stay valid as long as the source, and are cut short at its end.
class ByteSource {
 public:
  virtual std::string_view read(uint64_t offset, uint64_t size) = 0;

 protected:
  ~ByteSource() = default;
};

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::string_view bytes) : bytes_(bytes) {}
  std::string_view read(uint64_t offset, uint64_t size) override {
    return offset < bytes_.size() ? bytes_.substr(offset, size) : std::string_view();
  }

 private:
  std::string_view bytes_;
};

class Image {
 public:
  static constexpr uint64_t kToTheEnd = ~uint64_t{0};

  Image() = default;
  // An object that the loader has mapped.
  Image(std::span<const Elf64_Phdr> segments, uintptr_t bias);
  // A file; empty unless it is 64-bit ELF. The source must outlive the image.
  explicit Image(ByteSource& source);

  std::span<const Elf64_Phdr> segments() const { return segments_; }
  std::span<const Elf64_Dyn> dynamic() const { return dynamic_; }
  uintptr_t bias() const { return bias_; }
  const Elf64_Phdr* segment(uint32_t type) const;

  // Up to `size` bytes, cut short at the end of the segment.
  std::string_view bytes(uint64_t address, uint64_t size) const;

  // A dynamic entry's value, or 0.
  uint64_t value(int64_t tag) const;

  // The table that a dynamic entry points to.
  std::string_view table(int64_t tag, uint64_t size = kToTheEnd, uint64_t offset = 0) const;

 private:
  void find_dynamic();

  std::span<const Elf64_Phdr> segments_;
  std::span<const Elf64_Dyn> dynamic_;
  uintptr_t bias_ = 0;
  ByteSource* source_ = nullptr;
};

}  // namespace torchguard::loader
