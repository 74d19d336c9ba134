#include "tool/launch/stack_capture.hpp"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <cstring>
#include <sstream>

#include "base/paths.hpp"
#include "loader/linkage.hpp"

namespace torchguard::tool {
namespace {

// Where a file's first page is mapped.
struct FileMapping {
  uint64_t start = 0;
  std::string path;
};

// A line of /proc/PID/maps is "START-END PERMISSIONS OFFSET DEVICE INODE PATH".
std::vector<FileMapping> file_mappings(const std::string& maps) {
  std::vector<FileMapping> mappings;
  for (const std::string& text : base::split(maps, "\n")) {
    uint64_t start = 0;
    uint64_t offset = 0;
    std::string skipped;
    std::istringstream(text) >> std::hex >> start >> skipped >> skipped >> offset;
    if (const size_t slash = text.find('/'); slash != std::string::npos && offset == 0)
      mappings.push_back({start, text.substr(slash)});
  }
  return mappings;
}

trace::Registers in_dwarf_order(const user_regs_struct& all) {
#if defined(__x86_64__)
  return {all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi, all.rbp, all.rsp, all.r8,
          all.r9,  all.r10, all.r11, all.r12, all.r13, all.r14, all.r15, all.rip};
#else
  trace::Registers registers{};
  std::memcpy(registers.data(), &all, sizeof registers);
  return registers;
#endif
}

}  // namespace

std::string CapturedStack::program() const {
  const auto mappings = file_mappings(maps);
  return mappings.empty() ? "" : mappings[0].path;
}

std::vector<StackFrame> CapturedStack::unwound() const {
  StackCopy copy{registers, {}, memory};
  for (const auto& [start, path] : file_mappings(maps)) {
    const bool is_repeated = !copy.modules.empty() && copy.modules.back().path == path;
    if (path.starts_with("/dev/") || is_repeated) continue;
    const loader::LibraryFile file(path);
    if (const Elf64_Phdr* first = file.image().segment(PT_LOAD))
      copy.modules.push_back({start - (first->p_vaddr - first->p_offset), path});
  }
  return unwind(copy);
}

CapturedStack capture_stack(int thread) {
  user_regs_struct all{};
  iovec into{&all, sizeof all};
  if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &into) != 0) return {};
  const std::string process = "/proc/" + std::to_string(thread);
  CapturedStack stack{in_dwarf_order(all), base::read_file(process + "/maps").value_or(""),
                      std::string(trace::kDumpedStack, '\0')};
  const base::Descriptor memory(open((process + "/mem").c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = pread(memory.get(), stack.memory.data(), stack.memory.size(),
                             static_cast<off_t>(stack.registers[trace::RequestHeader::kStackPointer]));
  // After a stack overflow nothing can be read. One byte is kept, so that the innermost frame is still named.
  stack.memory.resize(std::max<ssize_t>(size, 1));
  return stack;
}

std::vector<CrashDump> read_crash_dumps(const std::string& directory) {
  std::vector<CrashDump> dumps;
  for (const std::string& name : base::list_directory(directory)) {
    const std::string bytes = base::read_file(base::join_path(directory, name)).value_or("");
    trace::DumpHeader header;
    const size_t end_of_maps = bytes.find('\0', sizeof header);
    if (end_of_maps == std::string::npos) continue;
    std::memcpy(&header, bytes.data(), sizeof header);
    CapturedStack stack{.registers = header.registers,
                        .maps = bytes.substr(sizeof header, end_of_maps - sizeof header),
                        .memory = bytes.substr(end_of_maps + 1)};
    dumps.push_back({header.pid, header.parent, header.signal, std::move(stack)});
  }
  return dumps;
}

}  // namespace torchguard::tool
