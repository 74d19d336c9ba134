#include "tool/launch/backtrace.hpp"

#include <elfutils/libdwfl.h>
#include <fmt/format.h>
#include <libunwind.h>

#include <list>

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
  struct Module {
    Module(const StackCopy::Module& module) : bias(module.bias), path(module.path), file(module.path) {}
    uint64_t bias;
    std::string path;
    loader::LibraryFile file;
  };

  explicit AddressSpace(const StackCopy& stack)
      : stack(stack), modules_(stack.modules.begin(), stack.modules.end()) {}

  const Module* module_at(uint64_t address) const {
    for (const Module& module : modules_) {
      if (!module.file.image().bytes(address - module.bias, 1).empty()) return &module;
    }
    return nullptr;
  }

  bool read(uint64_t address, unw_word_t& word) const {
    const uint64_t offset = address - stack.registers[trace::RequestHeader::kStackPointer];
    std::string_view bytes = loader::MemorySource(stack.memory).read(offset, sizeof word);
    if (const Module* module = bytes.empty() ? module_at(address) : nullptr)
      bytes = module->file.image().bytes(address - module->bias, sizeof word);
    word = 0;
    if (!bytes.empty()) std::memcpy(&word, bytes.data(), bytes.size());
    return !bytes.empty();
  }

  const StackCopy& stack;

 private:
  std::list<Module> modules_;
};

int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t* info, int need_unwind_info,
                   void* argument) {
  constexpr std::string_view kUsualEncodings = "\x01\x1b\x03\x3b";  // a table of 32-bit offsets
  constexpr uint64_t kHeaderSize = 12;
  const AddressSpace::Module* module = static_cast<AddressSpace*>(argument)->module_at(address);
  const Elf64_Phdr* segment = module != nullptr ? module->file.image().segment(PT_GNU_EH_FRAME) : nullptr;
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

std::vector<uint64_t> program_counters(AddressSpace& memory) {
  constexpr size_t kMostFrames = 256;
  unw_accessors_t accessors{};
  accessors.find_proc_info = find_procedure;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) -> int { return -UNW_ENOINFO; };
  accessors.access_mem = [](unw_addr_space_t, unw_word_t address, unw_word_t* value, int write,
                            void* argument) -> int {
    return write == 0 && static_cast<AddressSpace*>(argument)->read(address, *value) ? 0 : -UNW_EINVAL;
  };
  accessors.access_reg = [](unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write,
                            void* argument) -> int {
    if (write != 0 || static_cast<size_t>(number) > trace::RequestHeader::kProgramCounter)
      return -UNW_EBADREG;
    *value = static_cast<AddressSpace*>(argument)->stack.registers.at(number);
    return 0;
  };
  accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int, void*) -> int {
    return -UNW_EBADREG;
  };
  const std::unique_ptr<unw_addr_space, void (*)(unw_addr_space_t)> space(
      unw_create_addr_space(&accessors, 0), unw_destroy_addr_space);
  std::vector<uint64_t> counters = {memory.stack.registers[trace::RequestHeader::kProgramCounter]};
  unw_cursor_t cursor;
  if (!space || unw_init_remote(&cursor, space.get(), &memory) != 0) return counters;
  for (unw_word_t counter = 0; counters.size() < kMostFrames && unw_step(&cursor) > 0 &&
                               unw_get_reg(&cursor, UNW_REG_IP, &counter) == 0;) {
    // What ran in a signal handler is not where the fault was.
    const bool was_interrupted = unw_is_signal_frame(&cursor) > 0;
    if (was_interrupted) counters.clear();
    counters.push_back(was_interrupted ? counter : counter - 1);  // within the call, not after it
  }
  return counters;
}

}  // namespace

bool Frame::in_guard() const { return base::base_name(module).starts_with("libtorchguard"); }

std::string Frame::text() const {
  const std::string name = base::base_name(module);
  if (function.empty()) return fmt::format("{}+{:#x}", name, offset);
  return function + " in " + name + (source.empty() ? "" : " at " + source);
}

std::vector<Frame> unwind(const StackCopy& stack) {
  std::vector<Frame> frames;
  if (stack.memory.empty()) return frames;
  AddressSpace memory(stack);
  Dwfl_Callbacks callbacks{};
  callbacks.find_debuginfo = dwfl_standard_find_debuginfo;
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session(dwfl_begin(&callbacks), dwfl_end);
  std::map<const AddressSpace::Module*, Dwfl_Module*> reported;
  for (const uint64_t counter : program_counters(memory)) {
    const AddressSpace::Module* module = memory.module_at(counter);
    if (module == nullptr) continue;
    Frame& frame = frames.emplace_back(Frame{module->path, "", counter - module->bias, ""});
    const auto [entry, fresh] = reported.try_emplace(module);
    if (fresh && session)
      entry->second =
          dwfl_report_elf(session.get(), module->path.c_str(), module->path.c_str(), -1, module->bias, true);
    if (entry->second == nullptr) continue;
    GElf_Off inside = 0;
    GElf_Sym symbol{};
    const char* name =
        dwfl_module_addrinfo(entry->second, counter, &inside, &symbol, nullptr, nullptr, nullptr);
    if (name != nullptr && inside < symbol.st_size)
      frame.function = function_name(demangle(base::split(name, "@").at(0)));
    // Reading a large library's debug data takes long, and only the top of the stack is shown with lines.
    Dwfl_Line* line = frames.size() <= 16 ? dwfl_module_getsrc(entry->second, counter) : nullptr;
    int number = 0;
    if (const char* file =
            line != nullptr ? dwfl_lineinfo(line, nullptr, &number, nullptr, nullptr, nullptr) : nullptr) {
      frame.source = base::base_name(file) + ":" + std::to_string(number);
    }
  }
  return frames;
}

}  // namespace torchguard::tool
