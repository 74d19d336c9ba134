#include "trace/json.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/text.hpp"

namespace torchguard::trace {
namespace {

bool is_plain(unsigned char byte) { return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\'; }

// Symbol names are most of a log, so they are checked 16 bytes at a time. The last block overlaps.
size_t plain_prefix(std::string_view text) {
  using Block = signed char __attribute__((vector_size(16)));
  const auto is_plain_block = [&](size_t at) {
    Block block{};
    std::memcpy(&block, text.data() + at, sizeof block);
    const auto suspect = std::bit_cast<std::array<uint64_t, 2>>((block < 0x20) | (block == 0x7f) |
                                                                (block == '"') | (block == '\\'));
    return (suspect[0] | suspect[1]) == 0;
  };
  size_t size = 0;
  while (size + sizeof(Block) <= text.size() && is_plain_block(size)) size += sizeof(Block);
  if (size > 0 && size + sizeof(Block) > text.size() && is_plain_block(text.size() - sizeof(Block)))
    return text.size();
  while (size < text.size() && is_plain(text[size])) ++size;
  return size;
}

bool starts_with_stand_in(std::string_view text) {
  return text.size() >= 3 && (text.starts_with("\xee\xbe") || text.starts_with("\xee\xbf"));
}

}  // namespace

void append_json_string(std::string& out, std::string_view bytes) {
  out += '"';
  while (true) {
    const size_t plain = plain_prefix(bytes);
    out.append(bytes.data(), plain);
    bytes.remove_prefix(plain);
    if (bytes.empty()) break;
    const size_t length = starts_with_stand_in(bytes) ? 0 : base::utf8_length(bytes);
    const std::string_view character = bytes.substr(0, std::max<size_t>(length, 1));
    if (length > 1) {
      out += character;
    } else if (character == "\"" || character == "\\") {
      out.append("\\").append(character);
    } else {
      out.append(length == 0 ? "\\uef" : "\\u00").append(base::hex(character));
    }
    bytes.remove_prefix(character.size());
  }
  out += '"';
}

// Names hardly ever need an escape, so they are copied into room that is made many names at a time.
void append_json_list(std::string& out, const std::vector<const char*>& names) {
  constexpr size_t kRoomPerName = 32;
  out += '[';
  size_t end = out.size();
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string_view name = names[i];
    if (plain_prefix(name) < name.size()) {
      out.resize(end);
      append_json_string(out, name);
      end = out.append(",").size();
      continue;
    }
    if (end + name.size() + 3 > out.size()) out.resize(end + name.size() + (names.size() - i) * kRoomPerName);
    char* at = &out[end];
    *at++ = '"';
    at = std::copy(name.begin(), name.end(), at);
    at[0] = '"';
    at[1] = ',';
    end += name.size() + 3;
  }
  out.resize(names.empty() ? end : end - 1);
  out += ']';
}

std::string bytes_from_json_string(std::string text) {
  for (size_t at = 0; (at = text.find('\xee', at)) != std::string::npos; ++at) {
    if (!starts_with_stand_in(std::string_view(text).substr(at))) continue;
    text.replace(at, 3, 1, static_cast<char>((text[at + 1] & 3) << 6 | (text[at + 2] & 0x3f)));
  }
  return text;
}

}  // namespace torchguard::trace
