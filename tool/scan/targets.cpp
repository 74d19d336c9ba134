#include "tool/scan/targets.hpp"

#include <cerrno>
#include <set>

#include "base/paths.hpp"
#include "base/root.hpp"
#include "installs/catalogue.hpp"
#include "loader/linkage.hpp"
#include "loader/probe.hpp"
#include "tool/common/terminal.hpp"

namespace torchguard::tool {
namespace {

bool has_glibc_for(unsigned machine, const std::string& loader_path, bool is_library) {
  if (is_library) return !libc_for(machine).empty();
  // For a program of this machine or this root, a missing loader is a fault that the scan reports.
  if (machine == loader::kHostMachine || base::is_in_root()) return true;
  return loader::LibraryFile(loader_path).machine() == machine;
}

class TargetSearch {
 public:
  void add_named(const std::string& path) {
    const auto status = base::status(path);
    if (!status) throw BadInput(path + " cannot be read: " + base::error_text(errno));
    const size_t before = found_;
    if (S_ISDIR(status->st_mode)) {
      add_directory(path);
    } else if (const std::string objection = add_file(path); !objection.empty()) {
      throw BadInput(path + " " + objection);
    }
    // The launcher of a frozen program links none of its libraries.
    if (const std::string own = frozen_directory_of(path);
        !own.empty() && base::includes(targets_.programs, path))
      add_directory(own);
    if (found_ > before) return;
    if (S_ISDIR(status->st_mode)) throw BadInput("there is no program or library to judge in " + path);
    throw BadInput(path + " is neither an ELF program nor a shared library");
  }

  Targets finish() {
    std::stable_partition(targets_.libraries.begin(), targets_.libraries.end(), [&](const std::string& path) {
      return !needed_.contains(base::base_name(path)) &&
             !needed_.contains(loader::read_elf_info(loader::LibraryFile(path).image()).soname);
    });
    return targets_;
  }

 private:
  // Links are not followed: they lead to files that are here anyway, or that are not the directory's.
  void add_directory(const std::string& directory) {
    if (!base::directory_entries(directory))
      throw BadInput(directory + " cannot be read: " + base::error_text(errno));
    for (const std::string& name : base::list_directory(directory)) {
      const std::string path = base::join_path(directory, name);
      const auto status = base::link_status(path);
      if (status && S_ISDIR(status->st_mode)) add_directory(path);
      if (!status || !S_ISREG(status->st_mode)) continue;
      if (const std::string objection = add_file(path); !objection.empty())
        tell(path + " is left out: it " + objection);
    }
  }

  // Returns why a program or library cannot be judged, which completes "the file ...". Other files are
  // passed over.
  std::string add_file(const std::string& path) {
    const std::optional<std::string> start = base::read_file(path, sizeof(Elf64_Ehdr));
    if (!start) return "cannot be read: " + base::error_text(errno);
    const bool has_library_name =
        base::matches_any({"*.so", "*.so.[0-9]", "*.so.[0-9]*[0-9]"}, base::base_name(path));
    if (!start->starts_with(ELFMAG) || start->size() < sizeof(Elf64_Ehdr)) {
      if (has_library_name && loader::probe_file(path).defect != loader::Defect::linker_input)
        take(path, targets_.libraries);
      return "";
    }
    const loader::LibraryFile file(path);
    if ((*start)[EI_CLASS] != ELFCLASS64 || (file.machine() != EM_X86_64 && file.machine() != EM_AARCH64))
      return "is built for a machine other than x86_64 and aarch64";
    return add_elf_file(path, file, has_library_name);
  }

  // The same for an ELF file of a supported machine.
  std::string add_elf_file(const std::string& path, const loader::LibraryFile& file, bool has_library_name) {
    const loader::ElfInfo elf = loader::read_elf_info(file.image());
    const std::string loader_path = loader::read_interpreter(file.image());
    const bool is_library =
        has_library_name || (loader_path.empty() && !(elf.soname.empty() && elf.needed.empty()));
    if (!is_library && loader_path.empty()) {  // it is linked statically, or is an object file or a core
      const bool is_program =
          file.image().segment(PT_LOAD) != nullptr && file.image().segment(PT_GNU_STACK) != nullptr;
      if (is_program) take(path, targets_.programs);
      return "";
    }
    if (!file.readable() && !has_library_name &&
        elf.file_extent <= static_cast<uint64_t>(base::status(path)->st_size))
      return "";  // debug data
    if (installs::family_of(loader_path).kind == installs::Kind::musl)
      return "uses musl; only glibc's loader is modelled";
    if (!has_glibc_for(file.machine(), loader_path, is_library)) {
      return "needs glibc for " + loader::machine_name(file.machine()) +
             ", which is not there; name the file system that it belongs to with --root";
    }
    needed_.insert(elf.needed.begin(), elf.needed.end());
    take(path, is_library ? targets_.libraries : targets_.programs);
    return "";
  }

  void take(const std::string& path, Strings& list) {
    ++found_;
    if (seen_.insert(base::file_id(path)).second) list.push_back(path);
  }

  Targets targets_;
  size_t found_ = 0;  // counts a file again each time that it is met
  std::set<base::FileId> seen_;
  std::set<std::string> needed_;
};

}  // namespace

Targets find_targets(const Strings& paths) {
  TargetSearch search;
  for (const std::string& path : paths) search.add_named(path);
  return search.finish();
}

std::string frozen_directory_of(const std::string& path) {
  const installs::Catalogue::ScanFacts& known = installs::catalogue().scan;
  for (const std::string& above : base::ancestors(path)) {
    for (const std::string& below : known.frozen_directories) {
      const bool is_in_reach = below.empty() || above == base::directory_name(path);
      if (is_in_reach && base::exists(above + below + "/" + known.frozen_marker)) return above + below;
    }
  }
  return "";
}

std::string libc_for(unsigned machine) {
  const std::string triplet = "lib/" + loader::machine_name(machine) + "-linux-gnu";
  for (const std::string& directory :
       Strings{triplet, "usr/" + triplet, "lib64", "usr/lib64", "lib", "usr/lib"}) {
    std::string path = "/" + directory + "/libc.so.6";
    const loader::LibraryFile file(path);
    if (file.machine() == machine && base::exists(loader::read_interpreter(file.image()))) return path;
  }
  return "";
}

}  // namespace torchguard::tool
