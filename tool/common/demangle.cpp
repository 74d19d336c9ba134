#include "tool/common/demangle.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "tool/common/basics.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kLongestName = 200;

std::string cut(const std::string& text) {
  return text.size() <= kLongestName ? text : text.substr(0, kLongestName - 3) + "...";
}

}  // namespace

std::string demangle(std::string_view symbol) {
  std::string text(symbol);
  if (!symbol.starts_with("_Z")) return text;
  const std::unique_ptr<char, void (*)(void*)> result(
      abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr), std::free);
  return result ? simplify(result.get()) : text;
}

std::string simplify(std::string text) {
  for (const auto& [from, to] :
       {std::pair{"std::__cxx11::", "std::"},
        {"[abi:cxx11]", ""},
        {" >", ">"},
        {"std::basic_string<char, std::char_traits<char>, std::allocator<char>>", "std::string"}}) {
    text = base::replace_all(std::move(text), from, to);
  }
  return text;
}

std::string short_name(std::string_view symbol) { return cut(demangle(symbol)); }

std::string short_name_beside(std::string_view symbol, std::string_view other) {
  const std::string text = demangle(symbol);
  const std::string rival = demangle(other);
  size_t comma = 0;  // before the first argument that differs
  int depth = 0;
  for (size_t i = 0; i < std::min(text.size(), rival.size()) && text[i] == rival[i]; ++i) {
    depth += static_cast<int>(text[i] == '<' || text[i] == '(') -
             static_cast<int>(text[i] == '>' || text[i] == ')');
    if (text[i] == ',' && depth == 1) comma = i;
  }
  const bool fits = std::max(text.size(), rival.size()) <= kLongestName;
  return cut(fits || comma == 0 ? text : function_name(text) + "(..." + text.substr(comma));
}

std::string function_name(const std::string& demangled) {
  const std::string text = base::replace_all(demangled, "(anonymous namespace)", "{anonymous}");
  std::string name;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (depth == 0 && std::string_view(text).substr(i).starts_with("operator") &&
        (name.empty() || name.back() == ':')) {
      return name + text.substr(i, text.find('(', i + 9) - i);
    }
    const char c = text[i];
    if (c == '(' && depth == 0) break;
    depth += static_cast<int>(c == '<');
    if (depth == 0) name += c;
    if (depth == 0 && c == ' ' && !name.ends_with(" for ") && !base::contains(text, " for "))
      name.clear();  // a return type
    depth -= static_cast<int>(c == '>');
  }
  return name;
}

std::string overload_marker(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return "";
  const Strings parts = base::split(function_name(demangle(symbol)), ": ~");
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    std::string marker = std::to_string(part->size()) + *part;
    if (!part->empty() && base::contains(symbol, marker)) return marker;
  }
  return "";
}

std::string outer_namespace(std::string_view symbol) {
  const size_t digits = symbol.find_first_of("0123456789");
  if (!symbol.starts_with("_Z") || digits > 6 || !base::contains(symbol.substr(0, digits), "N") ||
      base::contains(symbol.substr(0, digits), "St")) {
    return "";
  }
  const size_t start = std::min(symbol.find_first_not_of("0123456789", digits), symbol.size());
  return std::string(
      symbol.substr(start, base::parse_integer(symbol.substr(digits, start - digits)).value_or(0)));
}

bool uses_cxx11_abi(std::string_view symbol) {
  return base::contains(symbol, "7__cxx11") || base::contains(symbol, "B5cxx11");
}

}  // namespace torchguard::tool
