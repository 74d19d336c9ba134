// How much of the static TLS surplus is left, and which loaded objects hold the rest.
#pragma once

#include "shim/observe/loaded_objects.hpp"

namespace torchguard::shim {

trace::StaticTls measure_static_tls(LoadedObjects& objects);

}  // namespace torchguard::shim
