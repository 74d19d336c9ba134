// Facts about this process, for the first record of its log.
#pragma once

#include "installs/interpreter.hpp"
#include "shim/observe/loaded_objects.hpp"

namespace torchguard::shim {

struct Host {
  trace::ProcessRecord process;
  installs::Interpreter interpreter;  // without site directories unless this is Python
  trace::ObjectId python = 0;         // the object that holds the interpreter
};

Host describe_host(const Settings& settings, LoadedObjects& objects);

// From the names in a site-packages or conda-meta directory.
trace::Packages installed_in(const std::string& directory);

// Sets the members that change in a fork child.
void stamp(trace::ProcessRecord& process);

}  // namespace torchguard::shim
