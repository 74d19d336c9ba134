#include "loader/cache.hpp"

#include <compare>
#include <cstring>

#include "base/paths.hpp"
#include "loader/elf_info.hpp"

namespace torchguard::loader {
namespace {

constexpr std::string_view kOldMagic = "ld.so-1.7.0";
constexpr std::string_view kNewMagic = "glibc-ld.so.cache1.1";

uint32_t word_at(std::string_view bytes, uint64_t offset) {
  uint32_t value = 0;
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

std::string_view string_at(std::string_view bytes, uint64_t offset) {
  if (offset >= bytes.size()) return {};
  return bytes.substr(offset, bytes.find('\0', offset) - offset);
}

// ldconfig's order: runs of digits compare as numbers, and come after every other character.
int compare_keys(std::string_view a, std::string_view b) {
  const auto digits = [](std::string_view text) {
    size_t count = 0;
    while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
    return count;
  };
  const auto take_number = [&](std::string_view& text) {
    while (text.starts_with('0') && digits(text) > 1) text.remove_prefix(1);
    const std::string_view number = text.substr(0, digits(text));
    text.remove_prefix(number.size());
    return std::pair(number.size(), number);
  };
  while (!a.empty() && !b.empty()) {
    if ((digits(a) > 0) != (digits(b) > 0)) return digits(a) > 0 ? 1 : -1;
    if (digits(a) > 0) {
      const auto order = take_number(a) <=> take_number(b);
      if (std::is_neq(order)) return std::is_lt(order) ? -1 : 1;
    } else if (a[0] != b[0]) {
      return a[0] - b[0];
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return static_cast<int>(!a.empty()) - static_cast<int>(!b.empty());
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
  const uint32_t flags = platform.machine == EM_X86_64 ? 0x303 : 0xa03;
  std::string_view best;
  size_t best_rank = platform.subdirectories.size() + 1;
  const size_t count = table.entry_size == 0 ? 0 : table.entries.size() / table.entry_size;
  const auto entry_at = [&](size_t index) {
    return table.entries.substr(index * table.entry_size, table.entry_size);
  };
  const auto compare_at = [&](size_t index) {
    return compare_keys(string_at(table.strings, word_at(entry_at(index), 4)), name);
  };
  size_t first = 0;
  for (size_t last = count; first < last;) {  // the keys descend
    const size_t middle = (first + last) / 2;
    if (compare_at(middle) > 0) {
      first = middle + 1;
    } else {
      last = middle;
    }
  }
  for (size_t index = first; index < count && compare_at(index) == 0; ++index) {
    const std::string_view entry = entry_at(index);
    if (word_at(entry, 0) != flags) continue;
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
