#include "tool/launch/backtrace.hpp"

#include <elfutils/libdwfl.h>
#include <fmt/format.h>
#include <libunwind.h>

#include <cstring>
#include <list>
#include <memory>

#include "base/paths.hpp"
#include "loader/linkage.hpp"
#include "tool/common/demangle.hpp"

// Exported for remote unwinders such as this one, but declared in no header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace torchguard::tool {
namespace {

// The process's address space, as far as the stack copy and the files on disk give it.
class AddressSpace {
 public:
  struct ModuleFile {
    ModuleFile(const StackCopy::MappedModule& module)
        : bias(module.bias), path(module.path), file(module.path) {}
    uint64_t bias;
    std::string path;
    loader::LibraryFile file;
  };

  explicit AddressSpace(const StackCopy& stack)
      : stack(stack), modules_(stack.modules.begin(), stack.modules.end()) {}

  const ModuleFile* module_at(uint64_t address) const {
    for (const ModuleFile& module : modules_) {
      if (!module.file.image().bytes(address - module.bias, 1).empty()) return &module;
    }
    return nullptr;
  }

  bool read(uint64_t address, unw_word_t& word) const {
    const std::string_view bytes = bytes_at(address, sizeof word);
    word = 0;
    if (bytes.empty()) return false;
    std::memcpy(&word, bytes.data(), bytes.size());
    return true;
  }

  const StackCopy& stack;

 private:
  // Empty if neither the stack nor a file has them.
  std::string_view bytes_at(uint64_t address, size_t size) const {
    const uint64_t offset = address - stack.registers[trace::RequestHeader::kStackPointer];
    const std::string_view on_stack = loader::MemorySource(stack.memory).read(offset, size);
    if (!on_stack.empty()) return on_stack;
    const ModuleFile* module = module_at(address);
    if (module == nullptr) return {};
    return module->file.image().bytes(address - module->bias, size);
  }

  std::list<ModuleFile> modules_;
};

// Gives libunwind the search table in the .eh_frame_hdr of the module that holds `address`.
int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t* info, int need_unwind_info,
                   void* argument) {
  constexpr std::string_view kUsualEncodings = "\x01\x1b\x03\x3b";  // a table of 32-bit offsets
  constexpr uint64_t kHeaderSize = 12;
  const AddressSpace::ModuleFile* module = static_cast<AddressSpace*>(argument)->module_at(address);
  if (module == nullptr) return -UNW_ENOINFO;
  const Elf64_Phdr* segment = module->file.image().segment(PT_GNU_EH_FRAME);
  if (segment == nullptr) return -UNW_ENOINFO;
  const std::string_view header = module->file.image().bytes(segment->p_vaddr, kHeaderSize);
  if (header.size() < kHeaderSize || !header.starts_with(kUsualEncodings)) return -UNW_ENOINFO;
  uint32_t count = 0;
  std::memcpy(&count, &header[8], sizeof count);
  unw_dyn_info_t table{};
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.start_ip = address;
  table.end_ip = address + 1;
  table.u.rti.segbase = module->bias + segment->p_vaddr;
  table.u.rti.table_data = table.u.rti.segbase + kHeaderSize;
  table.u.rti.table_len = uint64_t{count} * 8 / sizeof(unw_word_t);
  return UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, info, need_unwind_info, argument);
}

int access_memory(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write, void* argument) {
  if (write != 0 || !static_cast<AddressSpace*>(argument)->read(address, *value)) return -UNW_EINVAL;
  return 0;
}

int access_register(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write, void* argument) {
  if (write != 0 || static_cast<size_t>(number) > trace::RequestHeader::kProgramCounter) return -UNW_EBADREG;
  *value = static_cast<AddressSpace*>(argument)->stack.registers.at(number);
  return 0;
}

// The callbacks through which libunwind reads an AddressSpace, which is their last argument.
unw_accessors_t make_accessors() {
  unw_accessors_t accessors{};
  accessors.find_proc_info = find_procedure;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) -> int { return -UNW_ENOINFO; };
  accessors.access_mem = access_memory;
  accessors.access_reg = access_register;
  accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int, void*) -> int {
    return -UNW_EBADREG;
  };
  return accessors;
}

std::vector<uint64_t> program_counters(AddressSpace& memory) {
  constexpr size_t kMostFrames = 256;
  unw_accessors_t accessors = make_accessors();
  const std::unique_ptr<unw_addr_space, void (*)(unw_addr_space_t)> space(
      unw_create_addr_space(&accessors, 0), unw_destroy_addr_space);
  std::vector<uint64_t> counters = {memory.stack.registers[trace::RequestHeader::kProgramCounter]};
  unw_cursor_t cursor;
  if (!space || unw_init_remote(&cursor, space.get(), &memory) != 0) return counters;
  while (counters.size() < kMostFrames && unw_step(&cursor) > 0) {
    unw_word_t counter = 0;
    if (unw_get_reg(&cursor, UNW_REG_IP, &counter) != 0) break;
    if (unw_is_signal_frame(&cursor) > 0) {
      // The frames so far were those of a signal handler. The fault is in the code that it interrupted.
      counters = {counter};
    } else {
      counters.push_back(counter - 1);  // a return address points after the call, and this into it
    }
  }
  return counters;
}

// Demangled; empty if no symbol covers the address.
std::string function_at(Dwfl_Module* module, uint64_t address) {
  GElf_Off offset_in_symbol = 0;
  GElf_Sym symbol{};
  const char* name =
      dwfl_module_addrinfo(module, address, &offset_in_symbol, &symbol, nullptr, nullptr, nullptr);
  if (name == nullptr || offset_in_symbol >= symbol.st_size) return "";
  return function_name(demangle(base::split(name, "@").at(0)));
}

// "file.cpp:12"; empty without debug data.
std::string source_line_at(Dwfl_Module* module, uint64_t address) {
  Dwfl_Line* line = dwfl_module_getsrc(module, address);
  if (line == nullptr) return "";
  int number = 0;
  const char* file = dwfl_lineinfo(line, nullptr, &number, nullptr, nullptr, nullptr);
  if (file == nullptr) return "";
  return base::base_name(file) + ":" + std::to_string(number);
}

}  // namespace

bool StackFrame::in_guard() const { return base::base_name(module).starts_with("libtorchguard"); }

std::string StackFrame::text() const {
  const std::string name = base::base_name(module);
  if (function.empty()) return fmt::format("{}+{:#x}", name, offset);
  if (source.empty()) return function + " in " + name;
  return function + " in " + name + " at " + source;
}

std::vector<StackFrame> unwind(const StackCopy& stack) {
  // Reading a large library's debug data takes long, so only the top of the stack is shown with lines.
  constexpr size_t kFramesWithLines = 16;
  std::vector<StackFrame> frames;
  if (stack.memory.empty()) return frames;
  AddressSpace memory(stack);
  Dwfl_Callbacks callbacks{};
  callbacks.find_debuginfo = dwfl_standard_find_debuginfo;
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session(dwfl_begin(&callbacks), dwfl_end);
  std::map<const AddressSpace::ModuleFile*, Dwfl_Module*> known_to_libdw;
  for (const uint64_t counter : program_counters(memory)) {
    const AddressSpace::ModuleFile* module = memory.module_at(counter);
    if (module == nullptr) continue;
    StackFrame& frame = frames.emplace_back(StackFrame{module->path, "", counter - module->bias, ""});
    const auto [entry, is_new] = known_to_libdw.try_emplace(module);
    Dwfl_Module*& symbols = entry->second;
    const char* path = module->path.c_str();
    if (is_new && session) symbols = dwfl_report_elf(session.get(), path, path, -1, module->bias, true);
    if (symbols == nullptr) continue;
    frame.function = function_at(symbols, counter);
    if (frames.size() <= kFramesWithLines) frame.source = source_line_at(symbols, counter);
  }
  return frames;
}

}  // namespace torchguard::tool
