// What Python printed of an exception.
#pragma once

#include "tool/common/basics.hpp"

namespace torchguard::tool {

struct Traceback {
  struct PythonFrame {
    std::string file;
    std::string function;  // "<module>" while a module is imported
    std::string source{};  // its first line
  };

  std::vector<PythonFrame> frames;  // outermost first
  std::string type;                 // "ImportError"
  std::string message;
};

// The exceptions of a chain, with the one that ended the program first.
std::vector<Traceback> parse_tracebacks(const std::string& text);
// Their messages, a line or more each. Unlike the whole text, that has no path or line of source.
std::string exception_messages(const std::string& text);
// Whether the text has this name as a whole, in any case.
bool mentions(const std::string& text, const std::string& name);

}  // namespace torchguard::tool
