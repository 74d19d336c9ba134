// Redirects dependencies, which no hook ever sees, by loading stubs ahead of them.
//
// Each ancestor of a pinned library gets a twin: a stub with the same DT_NEEDED list and search paths,
// except that the pin is an absolute path. A twin stands just before its original, so in the loader's
// breadth-first walk it asks first, in the same order and with the same inherited RPATH:
//
//   top stub:      twin(_C), _C.so
//   twin(_C):      twin(cpu), libtorch_cpu.so, libc.so.6
//   twin(cpu):     /site/torch/lib/libc10.so, libgomp.so.1
//
// When the original asks, each name is already loaded. A pin whose SONAME is not the needed name is
// followed by an alias stub, which asks for that name in the pin's directory; the loader finds the same
// file and adds the name to it.
//
// At a program's start, LD_PRELOAD takes the top stub's place. It repeats the program's DT_NEEDED list, so
// that nothing moves:
//
//   LD_PRELOAD:    the preloads, twin(cpu), libtorch_cpu.so, /site/torch/lib/libc10.so, libc.so.6
//
// The program asks before any stub can, so there a pin without the needed SONAME is followed by a stub that
// has it.
#pragma once

#include "loader/prediction.hpp"
#include "loader/stub_files.hpp"

namespace torchguard::loader {

// Whether opening the root by its predicted path is not enough.
bool needs_twins(const Prediction& prediction);

// The top stub's path, or "" when the stubs cannot be written.
std::string write_twins(const Prediction& prediction, StubFiles& files);

// For a prediction of a start, whose root is the program: the entries of LD_PRELOAD. If the stubs cannot be
// written, there are none. An entry that the variable cannot hold is among them as it is.
base::Strings write_preloads(const Prediction& start, unsigned machine, StubFiles& files);

// How LD_PRELOAD, which is split at spaces and colons, can name this file to a program in `origin`; or "".
std::string preload_entry(const std::string& path, const std::string& origin);

// The pinned dependencies, each after those that it needs. Opening these first also keeps the wrong
// copies out, but it changes the order of loading and can change bindings.
base::Strings pins_bottom_up(const Prediction& prediction);

}  // namespace torchguard::loader
