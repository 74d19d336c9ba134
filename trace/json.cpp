#include "trace/json.hpp"

#include <algorithm>
#include <cstring>
#include <functional>

#include "base/text.hpp"

namespace torchguard::trace {
namespace {

bool is_plain(unsigned char byte) { return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\'; }

// Symbol names are most of a log, so they are checked 16 bytes at a time.
size_t count_special(std::string_view text) {
  using Block = signed char __attribute__((vector_size(16)));
  constexpr size_t kMostInALane = 127;
  size_t count = 0;
  while (text.size() >= sizeof(Block)) {
    Block lanes{};
    const size_t blocks = std::min(text.size() / sizeof(Block), kMostInALane);
    for (size_t i = 0; i < blocks; ++i) {
      Block block{};
      std::memcpy(&block, text.data() + i * sizeof block, sizeof block);
      lanes -= (block < 0x20) | (block == 0x7f) | (block == '"') | (block == '\\');
    }
    for (size_t lane = 0; lane < sizeof lanes; ++lane) count += static_cast<unsigned char>(lanes[lane]);
    text.remove_prefix(blocks * sizeof lanes);
  }
  return count + std::count_if(text.begin(), text.end(), std::not_fn(is_plain));
}

bool starts_with_stand_in(std::string_view text) {
  return text.size() >= 3 && (text.starts_with("\xee\xbe") || text.starts_with("\xee\xbf"));
}

}  // namespace

void append_json_string(std::string& out, std::string_view bytes) {
  out += '"';
  while (true) {
    const size_t plain =
        std::find_if_not(bytes.begin(), bytes.end(), [](char c) { return is_plain(c); }) - bytes.begin();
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

// Names hardly ever need an escape. So they are copied as they are, and the result is checked in one pass:
// it should have no other special byte than two quotes for each.
void append_json_list(std::string& out, const std::vector<const char*>& names) {
  const size_t start = out.size();
  std::vector<size_t> sizes(names.size());
  size_t total = 0;
  for (size_t i = 0; i < names.size(); ++i) total += (sizes[i] = std::strlen(names[i])) + 3;
  out.resize(start + total + 1);
  char* at = &out[start];
  for (size_t i = 0; i < names.size(); ++i) {
    std::memcpy(at, ",\"", 2);  // NOLINT(bugprone-not-null-terminated-result)
    std::memcpy(at + 2, names[i], sizes[i]);
    at += sizes[i] + 3;
    at[-1] = '"';
  }
  if (names.empty() || count_special({&out[start], total}) != 2 * names.size()) {
    out.resize(start);
    return JsonWriter(out, Members::all).write(base::Strings(names.begin(), names.end()));
  }
  out[start] = '[';
  out.back() = ']';
}

std::string bytes_from_json_string(std::string text) {
  for (size_t at = 0; (at = text.find('\xee', at)) != std::string::npos; ++at) {
    if (!starts_with_stand_in(std::string_view(text).substr(at))) continue;
    text.replace(at, 3, 1, static_cast<char>((text[at + 1] & 3) << 6 | (text[at + 2] & 0x3f)));
  }
  return text;
}

}  // namespace torchguard::trace
