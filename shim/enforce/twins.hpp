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
#pragma once

#include "loader/prediction.hpp"
#include "shim/enforce/stub_files.hpp"

namespace torchguard::shim {

// Whether opening the root by its predicted path is not enough.
bool needs_twins(const loader::Prediction& prediction);

// The top stub's path, or "" when the stubs cannot be written.
std::string write_twins(const loader::Prediction& prediction, StubFiles& files);

// The pinned dependencies, each after those that it needs. Opening these first also keeps the wrong
// copies out, but it changes the order of loading and can change bindings.
base::Strings pins_bottom_up(const loader::Prediction& prediction);

}  // namespace torchguard::shim
