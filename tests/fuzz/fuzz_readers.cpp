// The libFuzzer targets. FUZZ_READER chooses one from the table at the end, and scripts/fuzz has their seeds.
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "installs/conda_versions.hpp"
#include "installs/device_code.hpp"
#include "installs/requirements.hpp"
#include "installs/site.hpp"
#include "installs/versions.hpp"
#include "loader/cache.hpp"
#include "loader/error_text.hpp"
#include "loader/probe.hpp"
#include "loader/symbols.hpp"
#include "policy/parse.hpp"
#include "policy/variables.hpp"
#include "tool/world/python_text.hpp"
#include "tool/world/reach.hpp"
#include "trace/reader.hpp"

namespace torchguard {
namespace {

// A site-packages directory for the readers that take a path. It is removed at exit.
class ScratchSite {
 public:
  ScratchSite() : path_(std::filesystem::temp_directory_path() / "torchguard-fuzz-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) std::abort();
  }
  ScratchSite(const ScratchSite&) = delete;
  ScratchSite& operator=(const ScratchSite&) = delete;
  ~ScratchSite() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

  void write(const std::string& name, std::string_view bytes) const {
    const std::filesystem::path file = path_ + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    std::filesystem::remove(file);  // ext4 flushes a file that is truncated and written again
    if (!(std::ofstream(file, std::ios::binary) << bytes)) std::abort();
  }

 private:
  std::string path_;
};

const ScratchSite& scratch_site() {
  static const ScratchSite site;
  return site;
}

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

void read_python(std::string_view bytes) {
  const std::vector<tool::Statement> statements = tool::statements_of(bytes);
  for (size_t index = 0; index < statements.size(); ++index) {
    const tool::Statement& statement = statements[index];
    // Callers step from a statement to the end of its block, which must lie ahead.
    if (statement.end <= index || statement.end > statements.size()) std::abort();
    statement.keyword();
    tool::tokens_of(statement.text);
    tool::condition_holds(statement.text);
  }
}

// The input is a package's __init__.py.
void follow_imports(std::string_view bytes) {
  const std::string package = scratch_site().path() + "/pkg";
  scratch_site().write("pkg/__init__.py", bytes);
  tool::PythonFiles files;
  tool::Reach reach(files, {scratch_site().path()}, {package});
  reach.import(package);
  reach.of_module(package + "/_C");
  reach.of_library("libcore7.so");
  reach.names_for_later("libcore7.so");
  reach.requests();
}

void evaluate(const installs::Requirement& requirement) {
  requirement.applies({"3.11.2", "x86_64", "6.1.0-18-amd64", "#1 SMP"});
  requirement.applies({"3.8", "aarch64"}, "test");
  requirement.argument();
  installs::satisfies("2.8.0+cu126", requirement.specifier);
  installs::can_be_met(requirement.specifier);
}

void read_requirement(std::string_view bytes) {
  if (const auto requirement = installs::Requirement::parse(bytes)) evaluate(*requirement);
}

// The input is a version, a space and a constraint. They are read both as pip's and as conda's.
void read_version(std::string_view bytes) {
  const size_t space = bytes.find(' ');
  if (space == std::string_view::npos) return;
  const std::string_view version = bytes.substr(0, space);
  const std::string_view constraint = bytes.substr(space + 1);
  installs::satisfies(version, constraint);
  installs::can_be_met(constraint);
  installs::meets_conda_constraint(version, constraint);
  const auto parsed = installs::Version::parse(version);
  if (parsed && installs::compare(*parsed, *parsed) != 0) std::abort();
}

// The files that a RECORD names are never opened, since they could be anywhere.
void read_record(std::string_view bytes) {
  // A file is mapped, and ASan would miss a read just past its end. So this also gets the bytes themselves.
  installs::for_each_library_line(bytes, installs::is_library_name);
  scratch_site().write("pkg-1.0.dist-info/RECORD", bytes);
  const installs::Site site(scratch_site().path());
  const installs::Package& package = site.packages().at(0);
  site.libraries();
  site.owner_of_module("pkg/__init__.py");
  installs::recorded_paths(package);
  installs::top_modules(package);
}

void read_metadata(std::string_view bytes) {
  scratch_site().write("pkg-1.0.dist-info/METADATA", bytes);
  const installs::Site site(scratch_site().path());
  const installs::Package& package = site.packages().at(0);
  for (const installs::Requirement& requirement : site.requirements(package)) evaluate(requirement);
  for (const std::string& specifier : installs::header_values(package, "Requires-Python"))
    installs::satisfies("3.11.2", specifier);
}

}  // namespace
}  // namespace torchguard

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace torchguard;
  static const std::map<std::string, void (*)(std::string_view)> readers = {
      {"elf", read_elf},           {"gpu", read_gpu_code},
      {"cache", read_cache},       {"policy", read_policy},
      {"log", read_log},           {"python", read_python},
      {"imports", follow_imports}, {"requirement", read_requirement},
      {"version", read_version},   {"record", read_record},
      {"metadata", read_metadata},
  };
  const char* name = std::getenv("FUZZ_READER");
  readers.at(name != nullptr ? name : "elf")({reinterpret_cast<const char*>(data), size});
  return 0;
}
