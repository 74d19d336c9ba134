// Text for people, as lines that know what they are. In a pipe or a file each stays one whole line. A
// terminal gets colour, shorter paths, and breaks between words; but a command is never changed, so that it
// can be pasted.
#pragma once

#include "base/text.hpp"

namespace torchguard::trace {

enum class Style {
  prose,
  entry,     // of a list or a tree, where indentation has a meaning: it goes on further in than it starts
  verbatim,  // a command, lines of a policy, or another program's output
  verdict,
  fix,
  error,  // the headline of a finding, as are the next two
  warning,
  note,
};

struct Line {
  std::string lead;  // the indentation, and a label if there is one
  std::string text;
  Style style = Style::prose;
};
using Lines = std::vector<Line>;

// The spaces that start `text` become the lead.
Line indented_line(const std::string& text, Style style = Style::prose);
void append(Lines& lines, const Lines& more);

struct Terminal {
  // Nothing if the descriptor is no terminal, or a dumb one.
  static std::optional<Terminal> at(int descriptor, const base::Environment& variables);

  size_t width = 80;
  bool has_colour = false;
  std::string home{};  // is shown as ~
};

// Each line ends in a newline, and nothing in it can steer a terminal.
std::string render(const Lines& lines, const std::optional<Terminal>& terminal = std::nullopt);

}  // namespace torchguard::trace
