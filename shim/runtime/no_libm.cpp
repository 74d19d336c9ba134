// A build without optimisation calls libm's ceil from fmt, and libm would then be loaded into every process.
#include <cstdint>

extern "C" double __wrap_ceil(double value) {
  const auto whole = static_cast<double>(static_cast<int64_t>(value));
  return whole < value ? whole + 1 : whole;
}
