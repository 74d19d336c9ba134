#include "loader/probe.hpp"

#include <sys/auxv.h>

#include <cerrno>
#include <forward_list>
#include <memory>

#include "base/sys.hpp"

namespace torchguard::loader {
namespace {

// Reads in small blocks. Mapping would cost more, and would count against the host's `ulimit -v`.
class BlockSource final : public ByteSource {
 public:
  BlockSource(int fd, uint64_t size) : fd_(fd), size_(size) {}

  std::string_view read(uint64_t offset, uint64_t size) override {
    // The first block often reaches the names of the dependencies, which saves a third read.
    const uint64_t block = blocks_.empty() ? (64 << 10) - 16 : 4000;
    constexpr uint64_t kBudget = 16 << 20;
    if (offset >= size_) return {};
    size = std::min(size, size_ - offset);
    for (const Block& known : blocks_) {
      if (offset >= known.start && offset + size <= known.start + known.size)
        return {&known.bytes[offset - known.start], size};
    }
    const uint64_t start = offset & ~uint64_t{15};
    const uint64_t wanted = std::max(offset - start + size, block);
    spent_ += wanted;
    if (spent_ > kBudget) return {};
    Block& added = blocks_.emplace_front(Block{start, 0, std::make_unique_for_overwrite<char[]>(wanted)});
    added.size = static_cast<uint64_t>(std::max(base::sys::pread(fd_, added.bytes.get(), wanted, start), 0L));
    return MemorySource({added.bytes.get(), added.size}).read(offset - start, size);
  }

 private:
  struct Block {
    uint64_t start;
    uint64_t size;
    std::unique_ptr<char[]> bytes;
  };

  int fd_;
  uint64_t size_;
  uint64_t spent_ = 0;
  std::forward_list<Block> blocks_;
};

Probe rejected(Verdict verdict, std::string detail, int error = 0, Defect defect = Defect::other) {
  Probe probe;
  probe.defect = defect;
  probe.verdict = verdict;
  probe.detail = std::move(detail);
  probe.error = error;
  return probe;
}

Probe not_opened(int error) {
  if (error == ENOENT) return rejected(Verdict::absent, "", error);
  return rejected(error == EACCES ? Verdict::unreadable : Verdict::cannot_open,
                  "cannot be opened: " + base::error_text(error), error,
                  error == ELOOP ? Defect::link_loop : Defect::other);
}

std::string describe_non_elf(std::string_view start) {
  if (start.empty()) return "is empty";
  if (start.starts_with(ELFMAG)) return "is truncated: it has only " + base::count_of(start.size(), "byte");
  if (start.starts_with("!<arch>")) return "is a static archive, not an ELF shared library";
  if (start.starts_with("MZ")) return "is a Windows file, not an ELF library";
  if (start.starts_with("\xcf\xfa\xed\xfe")) return "is a macOS file, not an ELF library";
  if (start.starts_with("lib") && base::contains(start, ".so")) {
    return "is not an ELF library: it looks like a symlink that was unpacked as text";
  }
  return "is not an ELF library";
}

std::string header_fault(const Elf64_Ehdr& header) {
  const unsigned char* ident = header.e_ident;
  if (ident[EI_DATA] != ELFDATA2LSB) return "is big-endian";
  if (ident[EI_OSABI] != ELFOSABI_SYSV && ident[EI_OSABI] != ELFOSABI_LINUX) {
    return "was built for another operating system";
  }
  const bool padded = std::all_of(ident + EI_PAD, ident + EI_NIDENT, [](unsigned char c) { return c == 0; });
  const bool abi_fits = ident[EI_ABIVERSION] < (ident[EI_OSABI] == ELFOSABI_SYSV ? 1 : 4);
  if (ident[EI_VERSION] != EV_CURRENT || header.e_version != EV_CURRENT || !padded || !abi_fits) {
    return "has a damaged ELF header";
  }
  return "";
}

std::string layout_fault(const Elf64_Ehdr& header, const Image& image) {
  constexpr uint64_t kPositionIndependentExecutable = 0x08000000;
  if (header.e_type == ET_EXEC || (image.value(DT_FLAGS_1) & kPositionIndependentExecutable) != 0) {
    return "is a program, not a library";
  }
  if (header.e_type != ET_DYN) return "is not a shared library";
  if (header.e_phentsize != sizeof(Elf64_Phdr)) return "has a damaged ELF header";

  const Elf64_Phdr* dynamic = image.segment(PT_DYNAMIC);
  if (image.segment(PT_LOAD) == nullptr || dynamic == nullptr || dynamic->p_filesz == 0) {
    return "has no loadable code: it may hold debug data only";
  }
  return "";
}

}  // namespace

Probe probe_contents(ByteSource& source, uint64_t size, unsigned machine) {
  const std::string_view start = source.read(0, sizeof(Elf64_Ehdr));
  const auto headers = view_as<Elf64_Ehdr>(start);
  if (start.starts_with("version https://git-lfs"))
    return rejected(Verdict::not_elf, "is a Git LFS pointer, not an ELF library", 0, Defect::lfs_pointer);
  if (start.starts_with("/* GNU ld") || start.starts_with("INPUT") || start.starts_with("GROUP"))
    return rejected(Verdict::not_elf, "is a linker script, not an ELF library", 0, Defect::linker_input);
  if (headers.empty() || !start.starts_with(ELFMAG))
    return rejected(Verdict::not_elf, describe_non_elf(start));
  const Elf64_Ehdr& header = headers[0];
  const auto foreign = [&](const std::string& kind) {
    return "is built for " + kind + ", but this process is " + machine_name(machine);
  };
  if (header.e_ident[EI_CLASS] != ELFCLASS64) {
    return rejected(Verdict::wrong_class, foreign("a 32-bit machine"), ENOENT);
  }
  if (std::string fault = header_fault(header); !fault.empty()) return rejected(Verdict::unloadable, fault);
  if (header.e_machine != machine) {
    return rejected(Verdict::wrong_machine, foreign(machine_name(header.e_machine)), ENOENT);
  }
  const Image image(source);
  if (image.segments().size() != header.e_phnum) {
    return rejected(Verdict::unloadable, "is truncated: its program headers are cut off");
  }
  if (std::string fault = layout_fault(header, image); !fault.empty()) {
    return rejected(Verdict::unloadable, fault);
  }
  const uint64_t page = machine == kHostMachine ? getauxval(AT_PAGESZ) : 4096;
  for (const Elf64_Phdr& segment : image.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_vaddr - segment.p_offset) % page == 0) continue;
    return rejected(Verdict::unloadable,
                    "is not aligned for this machine's " + std::to_string(page / 1024) + " KB pages", 0,
                    Defect::page_size);
  }
  Probe probe;
  probe.elf = read_elf_info(image);
  if (probe.elf.build_id.empty()) probe.elf.sample = sample_of(image);
  if (machine == EM_X86_64 && image.segment(PT_GNU_STACK) == nullptr) probe.elf.executable_stack = true;
  probe.verdict = probe.elf.file_extent > size ? Verdict::truncated : Verdict::usable;
  if (probe.verdict == Verdict::truncated) {
    probe.detail = "is truncated: it has " + std::to_string(size) + " of at least " +
                   std::to_string(probe.elf.file_extent) + " bytes";
  }
  return probe;
}

Probe probe_file(const std::string& path, unsigned machine) {
  const base::Descriptor file = base::open_for_reading(path);
  if (!file && errno == ENOENT && base::link_status(path)) {
    return rejected(Verdict::dangling, "is a symlink to " + base::real_path(path) + ", which does not exist",
                    ENOENT);
  }
  struct stat status {};
  if (!file || base::sys::fstat(file.get(), &status) != 0) return not_opened(errno);
  if (S_ISDIR(status.st_mode)) return rejected(Verdict::not_elf, "is a directory");
  if (!S_ISREG(status.st_mode)) return rejected(Verdict::not_elf, "is not a regular file");
  const auto size = static_cast<uint64_t>(status.st_size);
  BlockSource source(file.get(), size);
  Probe probe = probe_contents(source, size, machine);
  probe.file = base::FileId::of(status);
  probe.size = size;
  return probe;
}

}  // namespace torchguard::loader
