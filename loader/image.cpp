#include "loader/image.hpp"

#include <algorithm>

namespace torchguard::loader {

Image::Image(std::span<const Elf64_Phdr> segments, uintptr_t bias) : segments_(segments), bias_(bias) {
  find_dynamic();
}

Image::Image(ByteSource& source) : source_(&source) {
  const std::string_view start = source.read(0, sizeof(Elf64_Ehdr));
  const auto header = view_as<Elf64_Ehdr>(start);
  if (header.empty() || !start.starts_with(ELFMAG) || header[0].e_ident[EI_CLASS] != ELFCLASS64) return;
  segments_ = view_as<Elf64_Phdr>(source.read(header[0].e_phoff, header[0].e_phnum * sizeof(Elf64_Phdr)));
  find_dynamic();
}

void Image::find_dynamic() {
  constexpr uint64_t kLargest = 1 << 20;
  const Elf64_Phdr* header = segment(PT_DYNAMIC);
  if (header == nullptr) return;
  const auto entries = view_as<Elf64_Dyn>(bytes(header->p_vaddr, std::min(header->p_filesz, kLargest)));
  size_t count = 0;
  while (count < entries.size() && entries[count].d_tag != DT_NULL) ++count;
  dynamic_ = entries.first(count);
}

const Elf64_Phdr* Image::segment(uint32_t type) const {
  for (const Elf64_Phdr& header : segments_) {
    if (header.p_type == type) return &header;
  }
  return nullptr;
}

std::string_view Image::bytes(uint64_t address, uint64_t size) const {
  for (const Elf64_Phdr& header : segments_) {
    const uint64_t extent = source_ != nullptr ? header.p_filesz : header.p_memsz;
    const uint64_t inside = address - header.p_vaddr;
    if (header.p_type != PT_LOAD || address < header.p_vaddr || inside >= extent) continue;
    size = std::min(size, extent - inside);
    if (source_ != nullptr) return source_->read(header.p_offset + inside, size);
    if ((header.p_flags & PF_R) == 0) return {};
    return {reinterpret_cast<const char*>(bias_ + address), size};
  }
  return {};
}

uint64_t Image::value(int64_t tag) const {
  uint64_t result = 0;  // as in the loader, the last entry counts
  for (const Elf64_Dyn& entry : dynamic_) {
    if (entry.d_tag == tag) result = entry.d_un.d_val;
  }
  return result;
}

std::string_view Image::table(int64_t tag, uint64_t size, uint64_t offset) const {
  uint64_t address = value(tag);
  if (address == 0) return {};
  // In memory the loader has added the bias to some entries; which ones depends on its version.
  if (bias_ != 0 && !bytes(address - bias_, 1).empty()) address -= bias_;
  return bytes(address + offset, size);
}

}  // namespace torchguard::loader
