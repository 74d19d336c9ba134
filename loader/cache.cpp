#include "loader/cache.hpp"

#include <cstring>

#include "base/paths.hpp"
#include "loader/elf_info.hpp"

namespace torchguard::loader {
namespace {

constexpr std::string_view kOldMagic = "ld.so-1.7.0";
constexpr std::string_view kNewMagic = "glibc-ld.so.cache1.1";
constexpr uint32_t kHostFlags = kHostMachine == EM_X86_64 ? 0x303 : 0xa03;

uint32_t word_at(std::string_view bytes, uint64_t offset) {
  uint32_t value = 0;
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

std::string_view string_at(std::string_view bytes, uint64_t offset) {
  if (offset >= bytes.size()) return {};
  return bytes.substr(offset, bytes.find('\0', offset) - offset);
}

// Runs of digits compare as numbers, so ".so.01" finds ".so.1".
bool same_key(std::string_view strings, uint64_t offset, std::string_view name) {
  const auto digit = [](std::string_view text, size_t i) {
    return i < text.size() && text[i] >= '0' && text[i] <= '9';
  };
  const auto skip_zeros = [&](std::string_view text, size_t& i) {
    while (digit(text, i + 1) && text[i] == '0') ++i;
  };
  bool in_number = false;
  size_t at = offset;
  for (size_t i = 0; i < name.size(); ++i, ++at) {
    if (!in_number) {
      skip_zeros(name, i);
      skip_zeros(strings, at);
    }
    if (at >= strings.size() || strings[at] != name[i]) return false;
    in_number = digit(name, i);
  }
  return at < strings.size() && strings[at] == '\0';
}

// ldconfig derives an entry's hwcap field from the subdirectory that holds the file, so the entry fits
// this CPU when that subdirectory is one that the loader searches. Lower is better.
size_t subdirectory_rank(std::string_view path, const Platform& platform) {
  const std::string directory = base::directory_name(path) + "/";
  const auto& names = platform.subdirectories;
  return std::find_if(names.begin(), names.end(),
                      [&](const std::string& name) { return directory.ends_with("/" + name); }) -
         names.begin();
}

struct Table {
  std::string_view entries;
  size_t entry_size = 0;
  std::string_view strings;
};

Table find_table(std::string_view cache) {
  const auto slice = [](std::string_view bytes, uint64_t offset, uint64_t size = ~uint64_t{0}) {
    return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
  };
  if (cache.starts_with(kOldMagic)) {
    const uint64_t size = uint64_t{word_at(cache, 12)} * 12;
    const std::string_view newer = slice(cache, (16 + size + 7) & ~uint64_t{7});
    if (!newer.starts_with(kNewMagic)) return {slice(cache, 16, size), 12, slice(cache, 16 + size)};
    cache = newer;
  }
  if (!cache.starts_with(kNewMagic)) return {};
  return {slice(cache, 48, uint64_t{word_at(cache, 20)} * 24), 24, cache};
}

}  // namespace

std::string lookup_cache(std::string_view cache, std::string_view name, const Platform& platform) {
  const Table table = find_table(cache);
  std::string_view best;
  size_t best_rank = platform.subdirectories.size() + 1;
  for (size_t at = 0; table.entry_size > 0 && at + table.entry_size <= table.entries.size();
       at += table.entry_size) {
    const std::string_view entry = table.entries.substr(at, table.entry_size);
    if (word_at(entry, 0) != kHostFlags || !same_key(table.strings, word_at(entry, 4), name)) continue;
    const std::string_view path = string_at(table.strings, word_at(entry, 8));
    const bool special = (word_at(entry, 16) | word_at(entry, 20)) != 0;
    const size_t rank = special ? subdirectory_rank(path, platform) : platform.subdirectories.size();
    if ((special && rank == platform.subdirectories.size()) || rank >= best_rank) continue;
    best = path;
    best_rank = rank;
  }
  return std::string(best);
}

}  // namespace torchguard::loader
