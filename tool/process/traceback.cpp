#include "tool/process/traceback.hpp"

#include <algorithm>

namespace torchguard::tool {
namespace {

constexpr std::string_view kFrameLead = "  File \"";

// The line is `File "PATH", line 3, in NAME`. For a syntax error it names no function.
Traceback::PythonFrame parse_frame(const std::string& line) {
  const size_t end = std::max(line.rfind('"'), kFrameLead.size());
  Traceback::PythonFrame frame{line.substr(kFrameLead.size(), end - kFrameLead.size()), "<module>"};
  constexpr std::string_view kFunctionLead = ", in ";
  if (const size_t lead = line.find(kFunctionLead, end); lead != std::string::npos)
    frame.function = base::trim(line.substr(lead + kFunctionLead.size()));
  return frame;
}

void add_line(const std::string& line, Traceback& traceback) {
  if (!traceback.type.empty()) {
    traceback.message += "\n" + line;
  } else if (line.starts_with(kFrameLead)) {
    traceback.frames.push_back(parse_frame(line));
  } else if (!line.starts_with(' ')) {
    const size_t colon = std::min(line.find(':'), line.size());
    traceback.type = line.substr(0, colon);
    traceback.message = base::trim(line.substr(std::min(colon + 1, line.size())));
  } else if (!traceback.frames.empty() && traceback.frames.back().source.empty()) {
    traceback.frames.back().source = base::trim(line);
  }
}

}  // namespace

std::vector<Traceback> parse_tracebacks(const std::string& text) {
  std::vector<Traceback> chain(1);
  for (const std::string& line : base::split(text, "\n")) {
    const bool begins_another = line.starts_with("Traceback (most recent call last)") ||
                                line.ends_with("another exception occurred:") ||
                                line.ends_with("cause of the following exception:");
    if (begins_another) {
      chain.emplace_back();
    } else if (!line.empty()) {
      add_line(line, chain.back());
    }
  }
  std::erase_if(chain, [](const Traceback& traceback) { return traceback.type.empty(); });
  std::ranges::reverse(chain);
  return chain;
}

std::string exception_messages(const std::string& text) {
  std::string messages;
  for (const Traceback& traceback : parse_tracebacks(text)) messages += traceback.message + "\n";
  return messages;
}

bool mentions(const std::string& text, const std::string& name) {
  const auto plain = [](const std::string& one) {
    return base::replace_all(base::lower_case(one), "-", "_");
  };
  const std::string all = " " + plain(text) + "  ", word = plain(name);
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_in_word = [&](char c) { return (c >= 'a' && c <= 'z') || is_digit(c) || c == '_'; };
  for (size_t at = all.find(word, 1); !word.empty() && at != std::string::npos; at = all.find(word, at + 1)) {
    const size_t end = at + word.size();
    if (end + 2 > all.size()) break;
    const bool has_version = all[end] == '.' && is_digit(all[end + 1]);
    if (!is_in_word(all[at - 1]) && !is_in_word(all[end]) && !has_version) return true;
  }
  return false;
}

}  // namespace torchguard::tool
