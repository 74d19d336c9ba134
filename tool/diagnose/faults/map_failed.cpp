// The kernel refused a mapping. Since 2.20 glibc does not even say why.
#include <sys/statvfs.h>

#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"

namespace torchguard::tool {
namespace {

std::string megabytes(uint64_t bytes) { return std::to_string((bytes + (1 << 20) - 1) >> 20) + " MB"; }

bool is_on_noexec_mount(const std::string& path) {
  struct statvfs status {};
  return statvfs(path.c_str(), &status) == 0 && (status.f_flag & ST_NOEXEC) != 0;
}

}  // namespace

MaybeFault map_failed(const FailedLoad& failure) {
  if (failure.error.kind != loader::ErrorKind::map_failed)
    return ruled_out(Code::map_failed, "the loader's error is of another kind");
  const std::string path = failure.blamed();
  const trace::Result& result = failure.load.outcome();
  Fault fault = fault_of(failure, Code::map_failed, path, shown(path) + " cannot be mapped", path);
  const bool on_disk = failure.process.has(path);
  if (on_disk && is_on_noexec_mount(failure.process.world.located(path))) {
    fault.summary += ": its file system is mounted noexec";
    fault.fixes.push_back(
        advice("move it to a file system without noexec; for compiled caches, point these there: " +
               base::join(installs::catalogue().torch.cache_variables, ", ")));
    return fault;
  }
  if (on_disk)
    fault.add("size", megabytes(loader::read_elf_info(failure.process.library(path).image()).memory_extent));
  if (result.address_space_limit != 0 || result.data_limit != 0) {
    const bool whole = result.address_space_limit != 0;
    const std::string command = whole ? "ulimit -v" : "ulimit -d";
    fault.summary += ": " + command + " limits this process to " +
                     megabytes(whole ? result.address_space_limit : result.data_limit);
    fault.explain("The limit counts mappings, not the memory in use. A batch scheduler may have set it.");
    fault.fixes.push_back(shell_advice("lift that limit", command + " unlimited"));
    return fault;
  }
  fault.summary += ": " + failure.error.text;
  fault.explain(
      "No limit or noexec mount explains it. Other causes are a lack of memory, "
      "vm.max_map_count, and SELinux or AppArmor.");
  return fault;
}

}  // namespace torchguard::tool
