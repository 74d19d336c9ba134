// The one copy of toml++'s code.
#define TOML_IMPLEMENTATION
#include "base/toml.hpp"
