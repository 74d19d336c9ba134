#include "tool/process/instructions.hpp"

namespace torchguard::tool {

// The instruction is udf on aarch64, and ud2 or ud1 on x86_64.
bool is_deliberate_trap(Process& process, const StackFrame& innermost) {
  const std::string_view code = process.library(innermost.module).image().bytes(innermost.offset, 4);
  if (process.log.process.arch == "aarch64") return code.ends_with(std::string_view("\0\0", 2));
  return code.starts_with("\x0f\x0b") || code.starts_with("\x0f\xb9");
}

// On aarch64 the instruction is bl. On x86_64 it is a call to the PLT, or through the GOT as with -fno-plt.
// A caller's offset is that of the last byte of its call.
bool calls_by_name(Process& process, const StackFrame& caller) {
  constexpr size_t kLongestCall = 6;
  const std::string_view code =
      process.library(caller.module).image().bytes(caller.offset + 1 - kLongestCall, kLongestCall);
  if (code.size() != kLongestCall) return false;
  if (process.log.process.arch == "aarch64") return (code.back() & 0xfc) == 0x94;
  return code[1] == '\xe8' || code.starts_with("\xff\x15");
}

}  // namespace torchguard::tool
