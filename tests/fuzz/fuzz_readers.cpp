// The libFuzzer targets. FUZZ_READER chooses one: elf, gpu, cache, policy or log.
#include <cstdlib>

#include "installs/device_code.hpp"
#include "loader/cache.hpp"
#include "loader/error_text.hpp"
#include "loader/probe.hpp"
#include "loader/symbols.hpp"
#include "policy/parse.hpp"
#include "policy/variables.hpp"
#include "trace/reader.hpp"

namespace torchguard {
namespace {

void read_elf(std::string_view bytes) {
  loader::MemorySource source(bytes);
  loader::probe_contents(source, bytes.size());
  const loader::Image image(source);
  loader::read_interpreter(image);
  const loader::SymbolTable symbols(image);
  const loader::Relocations relocations(image);
  for (size_t i = 0; i < relocations.size(); ++i) {
    const size_t index = ELF64_R_SYM(relocations[i].r_info);
    if (const Elf64_Sym* symbol = symbols.at(index))
      symbols.find(loader::SymbolName(symbols.string(symbol->st_name), symbols.version_of(index)));
  }
  for (size_t index = 0; index < symbols.count(); ++index) symbols.string(symbols.at(index)->st_name);
  symbols.for_each_version_need(
      [&](const loader::VersionNeed& need) { symbols.defines_version(need.version); });
}

void read_gpu_code(std::string_view bytes) {
  loader::MemorySource source(bytes);
  const installs::DeviceCode code = installs::read_device_code(
      [&](uint64_t offset, size_t size) { return std::string(source.read(offset, size)); });
  code.targets();
  for (const installs::GpuUnit& unit : code.units) installs::fit_of(unit, 87, {.cuda = {{12, 2}}});
}

void read_cache(std::string_view bytes) {
  loader::Platform platform;
  platform.subdirectories = {"glibc-hwcaps/x86-64-v2/"};
  for (const char* name : {"libc.so.6", "ld-linux-x86-64.so.2", "libz.so.01", ""})
    loader::lookup_cache(bytes, name, platform);
}

void read_policy(std::string_view bytes) {
  const base::Environment environment = {{"HOME", "/home"}};
  try {
    for (const policy::Rule& rule : policy::parse_policy(bytes, "fuzz.toml").rules) {
      rule.matches("libc10.so");
      for (const std::string& path : rule.from)
        policy::expand_path(path, {"/torch", "/", "/", "x86_64", &environment});
    }
  } catch (const policy::InvalidPolicy&) {  // the right answer to most inputs
  }
}

void read_log(std::string_view bytes) {
  trace::Log log;
  try {
    trace::Log outline;
    trace::read_lines(bytes, outline, trace::Depth::outline);
    trace::read_lines(bytes, log, trace::Depth::bindings);
  } catch (const trace::UnreadableLog&) {
    return;
  }
  for (const trace::Load& load : log.loads) loader::parse_load_error(load.outcome().english_error());
  // Whatever was read must survive being written and read again.
  for (const auto& [id, object] : log.objects) {
    trace::Log again;
    trace::read_lines(trace::to_json(log.process) + trace::to_json(object), again);
    if (again.object(id).path != object.path || log.chain(id).empty()) std::abort();
  }
}

}  // namespace
}  // namespace torchguard

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace torchguard;
  static const std::map<std::string, void (*)(std::string_view)> readers = {{"elf", read_elf},
                                                                            {"gpu", read_gpu_code},
                                                                            {"cache", read_cache},
                                                                            {"policy", read_policy},
                                                                            {"log", read_log}};
  const char* name = std::getenv("FUZZ_READER");
  readers.at(name != nullptr ? name : "elf")({reinterpret_cast<const char*>(data), size});
  return 0;
}
