#include "shim/crash_dump.hpp"

#include <fcntl.h>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include "base/sys.hpp"
#include "shim/crash.hpp"

namespace torchguard::shim {
namespace {

constinit const char* g_dump_directory = nullptr;
constinit std::atomic<int> g_dumping_process = 0;  // not a flag, as a vfork child shares it

void write_dump(int fd, int signal, const ucontext_t& context) {
  const trace::DumpHeader header{registers_of(context), base::sys::getpid(),
                                 static_cast<int>(syscall(SYS_getppid)), signal};
  base::sys::write(fd, &header, sizeof header);
  const long maps = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY);
  std::array<char, 256> block{};
  for (long count = 0; (count = syscall(SYS_read, maps, block.data(), block.size())) > 0;)
    base::sys::write(fd, block.data(), count);
  base::sys::write(fd, "", 1);
  // The write stops at the first page that is not there.
  base::sys::write(fd, reinterpret_cast<const void*>(header.registers[trace::RequestHeader::kStackPointer]),
                   trace::kDumpedStack);
}

void dump_and_die(int signal, siginfo_t* info, void* context) {
  if (g_dumping_process.exchange(base::sys::getpid()) == base::sys::getpid()) {
    // The threads of a parallel loop fault together. The first ends the process when its dump is whole.
    constexpr timespec kPatience = {10, 0};
    syscall(SYS_nanosleep, &kPatience, nullptr);
  } else if (info->si_code > 0 || info->si_pid == base::sys::getpid()) {
    std::array<char, 16> name{};
    std::to_chars(name.data(), &name.back(), base::sys::getpid());
    const long directory = syscall(SYS_openat, AT_FDCWD, g_dump_directory, O_PATH);
    write_dump(
        static_cast<int>(syscall(SYS_openat, directory, name.data(), O_WRONLY | O_CREAT | O_EXCL, 0600)),
        signal, *static_cast<const ucontext_t*>(context));
  }
  die_of(signal);
}

}  // namespace

void dump_crashes_if_asked() {
  g_dump_directory = std::getenv(trace::kDumpVariable);
  if (g_dump_directory == nullptr) return;
  struct sigaction action {};
  action.sa_sigaction = dump_and_die;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : kFatalSignals) {
    struct sigaction current {};
    if (sigaction(signal, nullptr, &current) == 0 && current.sa_handler == SIG_DFL)
      sigaction(signal, &action, nullptr);
  }
}

trace::Registers registers_of(const ucontext_t& context) {
  trace::Registers registers{};
#if defined(__x86_64__)
  constexpr int kDwarfOrder[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                 REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  for (size_t i = 0; i < std::size(kDwarfOrder); ++i)
    registers[i] = context.uc_mcontext.gregs[kDwarfOrder[i]];
#else
  for (size_t i = 0; i < 31; ++i) registers[i] = context.uc_mcontext.regs[i];
  registers[31] = context.uc_mcontext.sp;
  registers[32] = context.uc_mcontext.pc;
#endif
  return registers;
}

}  // namespace torchguard::shim
