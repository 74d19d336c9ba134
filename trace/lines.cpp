#include "trace/lines.hpp"

#include <sys/ioctl.h>

#include "base/paths.hpp"
#include "base/sys.hpp"

namespace torchguard::trace {
namespace {

using base::Strings;

size_t columns_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

// Writes ~ for the home directory. If the text names only one site directory, that is written whole just
// once: with two, which is meant may be the very point.
class PathShortener {
 public:
  PathShortener(const Lines& lines, std::string home) : home_(std::move(home)) {
    Strings sites;
    for (const Line& line : lines) {
      for (const std::string& word : base::split(line.text, " ")) {
        const size_t slash = word.find('/');
        if (slash == std::string::npos) continue;
        const std::string site = base::site_directory(word.substr(slash));
        if (!site.empty()) base::add_once(sites, site);
      }
    }
    if (sites.size() == 1 && base::directory_name(sites[0]) != "/") site_ = sites[0];
  }

  std::string operator()(const std::string& word, Style style) {
    // A fix may be advice with a command in it, where a shell understands only the ~.
    const bool is_in_site = style != Style::fix && !site_.empty() && word.starts_with(site_ + "/");
    if (is_in_site && was_site_shown_) return ".../" + base::base_name(site_) + word.substr(site_.size());
    was_site_shown_ = was_site_shown_ || is_in_site;
    if (home_.size() > 1 && word.starts_with(home_ + "/")) return "~" + word.substr(home_.size());
    return word;
  }

 private:
  std::string home_;
  std::string site_;
  bool was_site_shown_ = false;
};

// Where the command starts that ends a sentence such as "To keep that: torchguard ..."; or else the end.
size_t start_of_command(const std::string& text) {
  size_t start = text.size();
  for (const char* lead :
       {": torchguard ", ": source ", ": pip ", ": conda ", ": apt ", ": ulimit ", ": rm "}) {
    if (const size_t colon = text.find(lead); colon < start) start = colon + 1;
  }
  return start;
}

// The pieces between which a line may break. A command is one piece.
Strings pieces_of(const Line& line, PathShortener& shorten) {
  const size_t end = start_of_command(line.text);
  Strings pieces = base::split(line.text.substr(0, end), " ");
  for (std::string& piece : pieces) piece = shorten(piece, line.style);
  if (end < line.text.size()) pieces.push_back(line.text.substr(end + 1));
  return pieces;
}

// A piece that is wider than the terminal is left for the terminal to fold.
std::string wrapped(const Line& line, const Strings& pieces, size_t width) {
  constexpr size_t kShallowIndent = 4;
  const size_t lead_width = columns_of(line.lead);
  size_t indent = lead_width <= width / 4 ? lead_width : kShallowIndent;
  if (line.style == Style::entry) indent = lead_width + kShallowIndent;
  std::string text;
  size_t column = lead_width;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const size_t needed = columns_of(pieces[i]);
    if (i > 0 && needed > 0 && column + 1 + needed > width) {
      text.erase(text.find_last_not_of(' ') + 1);
      text += "\n" + std::string(indent, ' ');
      column = indent;
    } else if (i > 0) {
      text += ' ';
      ++column;
    }
    text += pieces[i];
    column += needed;
  }
  return text;
}

std::string coloured(const std::string& lead, const std::string& text, Style style) {
  const auto in = [](const char* code, const std::string& part) {
    return std::string("\x1b[") + code + "m" + part + "\x1b[0m";
  };
  switch (style) {
    case Style::verdict: return in("1", lead + text);
    case Style::fix: return in("1;32", lead + text);
    case Style::error: return in("1;31", lead) + in("1", text);
    case Style::warning: return in("1;33", lead) + text;
    case Style::note: return in("1;36", lead) + text;
    default: return lead + text;
  }
}

std::string for_terminal(const Lines& lines, const Terminal& terminal) {
  PathShortener shorten(lines, terminal.home);
  std::string result;
  for (const Line& line : lines) {
    std::string text = line.text;
    if (line.style != Style::verbatim) text = wrapped(line, pieces_of(line, shorten), terminal.width);
    result += (terminal.has_colour ? coloured(line.lead, text, line.style) : line.lead + text) + "\n";
  }
  return result;
}

}  // namespace

Line indented_line(const std::string& text, Style style) {
  const size_t start = std::min(text.find_first_not_of(' '), text.size());
  return {text.substr(0, start), text.substr(start), style};
}

void append(Lines& lines, const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); }

std::optional<Terminal> Terminal::at(int descriptor, const base::Environment& variables) {
  winsize size{};
  if (base::value_of(variables, "TERM") == "dumb" || syscall(SYS_ioctl, descriptor, TIOCGWINSZ, &size) != 0)
    return std::nullopt;
  Terminal terminal{.has_colour = base::value_of(variables, "NO_COLOR").empty()};
  if (size.ws_col != 0) terminal.width = size.ws_col;  // a serial console has no size
  const std::string home = base::value_of(variables, "HOME");
  if (home.starts_with('/')) terminal.home = base::normal_path(home);
  return terminal;
}

std::string render(const Lines& lines, const std::optional<Terminal>& terminal) {
  Lines safe;
  for (const Line& line : lines)
    safe.push_back({base::printable(line.lead), base::printable(line.text), line.style});
  if (terminal) return for_terminal(safe, *terminal);
  std::string text;
  for (const Line& line : safe) text += line.lead + line.text + "\n";
  return text;
}

}  // namespace torchguard::trace
