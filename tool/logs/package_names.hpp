// Which package a logged library was part of, though that release may have been replaced since.
#pragma once

#include "tool/process/process.hpp"

namespace torchguard::tool {

// The name is "" if it is not known. The version is the one that the log lists, or else the one that is
// installed here, if the file is still the same build.
installs::PackageId package_in(Process& process, const std::string& path);

// The version that the log lists for a package of that name, or "".
std::string logged_version(const trace::Log& log, const std::string& package);

// "libssl" for libssl.so.3, and for a wheel's renamed copy such as libssl-1a2b3c4d.so.1.1.
std::string plain_stem(const std::string& path);

// Whether a word names the library's package or its product, or is a part of its file's name.
bool is_named_by(Process& process, const std::string& path, const std::string& word);

}  // namespace torchguard::tool
