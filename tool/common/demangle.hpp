// C++ symbol names.
#pragma once

#include "base/text.hpp"

namespace torchguard::tool {

// With std::string spelt as such under either ABI. A name that is not mangled is returned as it is.
std::string demangle(std::string_view symbol);

// Spells a name that was demangled elsewhere the same way.
std::string simplify(std::string text);

// demangle(), cut to a length that suits one line of a finding.
std::string short_name(std::string_view symbol);

// short_name(), without as many leading arguments as it takes to show where it differs from `other`.
std::string short_name_beside(std::string_view symbol, std::string_view other);

// "c10::SetDevice" for "void c10::SetDevice<int>(int)": what stays when a signature changes.
std::string function_name(const std::string& demangled);

// A piece of the mangled name that every overload has too, such as "9SetDevice"; "" if there is none.
std::string overload_marker(std::string_view symbol);

// "c10" for a symbol in that namespace or class, else "".
std::string outer_namespace(std::string_view symbol);

bool uses_cxx11_abi(std::string_view symbol);

}  // namespace torchguard::tool
