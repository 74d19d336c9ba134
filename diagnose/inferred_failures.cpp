#include "diagnose/inferred_failures.hpp"

#include <dlfcn.h>

#include "diagnose/diagnose.hpp"
#include "diagnose/fixes/replay.hpp"
#include "installs/interpreter.hpp"
#include "loader/prediction.hpp"
#include "trace/log_files.hpp"

namespace torchguard::diagnose {
namespace {

// The first member that uses a symbol which nothing in the scope defines, in glibc's words.
std::string first_undefined_symbol(const FailedLoad& load, bool calls_too) {
  std::vector<const loader::LibraryFile*> providers;
  for (const std::string& path : load.scope()) providers.push_back(&load.evidence.library(path));
  if (!std::all_of(providers.begin(), providers.end(), [](const auto* file) { return file->readable(); }))
    return "";
  for (const Member& member : load.members) {
    const std::vector<loader::Import> missing =
        load.evidence.library(member.path).unresolved(providers, calls_too);
    if (missing.empty()) continue;
    return member.path + ": undefined symbol: " + missing[0].name +
           (missing[0].version != nullptr ? std::string(", version ") + missing[0].version : "");
  }
  return "";
}

std::string missing_version_error(const std::string& provider, const std::string& version,
                                  const std::string& user) {
  return provider + ": version `" + version + "' not found (required by " + user + ")";
}

std::string first_startup_error(const FailedLoad& start, int status) {
  for (const Member& member : start.members) {
    if (!member.path.empty()) continue;
    const bool is_fatal =
        !member.planned->passed.empty() &&
        base::includes(base::Strings{"not-elf", "unloadable"}, member.planned->passed.back().verdict);
    return member.name + (is_fatal ? ": invalid ELF header"
                                   : ": cannot open shared object file: No such file or directory");
  }
  for (const Member& member : start.members) {
    for (const Member& provider : start.members) {
      const base::Strings versions =
          start.evidence.library(member.path)
              .missing_versions(provider.name, start.evidence.library(provider.path));
      if (!versions.empty()) return missing_version_error(provider.path, versions[0], member.path);
    }
  }
  return status == 127 ? first_undefined_symbol(start, true) : "";
}

trace::Finding inferred(Evidence& evidence, const trace::Load& load, const std::string& remark) {
  trace::Finding finding = diagnose_failure(evidence, load);
  finding.details.push_back({"", remark});
  return finding;
}

// A script's interpreter, through `env` if need be.
std::string executable_behind(const std::string& program, const base::Environment& environment) {
  const std::string start = base::read_file(program, 256).value_or("");
  if (!start.starts_with("#!")) return program;
  base::Strings words = base::split(start.substr(2, start.find('\n') - 2), " \t\r");
  std::erase(words, "");
  if (words.empty()) return program;
  return words[0].ends_with("/env") && words.size() > 1 ? installs::find_program(words[1], environment)
                                                        : words[0];
}

// The log that the process would have written, as far as its first record and its program.
trace::Log imagine_log(const std::string& program, const loader::LibraryFile& file,
                       const base::Environment& environment) {
  trace::Log log;
  trace::Process& process = log.process;
  process.program = base::real_path(program);
  process.arch = loader::machine_name(loader::kHostMachine);
  process.cwd = base::current_directory();
  process.home = base::value_of(environment, "HOME");
  process.environment = environment;
  std::erase_if(process.environment,
                [](const auto& entry) { return !trace::is_logged_variable(entry.first); });
  const std::string interpreter = loader::read_interpreter(file.image());
  const loader::Platform platform = loader::probe_platform(base::MappedFile(interpreter).bytes());
  process.glibc = platform.version;
  process.loader = {interpreter,
                    platform.default_directories,
                    platform.subdirectories,
                    platform.lib_token,
                    platform.platform_token,
                    base::value_of(environment, "LD_LIBRARY_PATH"),
                    platform.has_tls_tunables};
  const loader::ElfInfo elf = loader::read_elf_info(file.image());
  trace::Object& object = log.objects[1];
  object.id = 1;
  object.path = object.realpath = process.program;
  object.found_by = "startup";
  object.needed = elf.needed;
  object.rpath = elf.rpath;
  object.runpath = elf.runpath;
  return log;
}

trace::Load starting_load(Evidence& evidence) {
  trace::Load load;
  load.open.id = 1;
  load.open.call = kStartCall;
  const std::string& program = evidence.log.process.program;
  load.open.predicted.push_back({program, std::nullopt, 0, program, "path"});
  loader::Search& search = evidence.search();
  base::Strings preloads = base::split(evidence.variable("LD_PRELOAD"), ": ");
  std::erase_if(preloads,
                [&](const std::string& name) { return !search.find(name, *search.executable()).winner; });
  std::map<const loader::Object*, int> index;
  for (const loader::Resolution& resolution : loader::predict_startup(search, {}, preloads)) {
    if (resolution.fresh) index[resolution.object.get()] = static_cast<int>(load.open.predicted.size());
    trace::Planned& entry = load.open.predicted.emplace_back();
    entry.name = resolution.name;
    entry.by = index[resolution.requester.get()];
    if (resolution.object) entry.path = resolution.object->path;
    entry.found_by = loader::step_name(resolution.step());
    for (const loader::Candidate& lost : resolution.search.passed) {
      entry.passed.push_back({lost.path, loader::step_name(lost.place.step),
                              loader::verdict_name(lost.verdict()), lost.probe->detail});
    }
  }
  return load;
}

}  // namespace

std::optional<trace::Finding> startup_failure(const std::string& program,
                                              const base::Environment& environment, int status) {
  const std::string executable = executable_behind(program, environment);
  const loader::LibraryFile file(executable);
  if ((status != 1 && status != 127) || loader::read_interpreter(file.image()).empty()) return std::nullopt;
  trace::Log log = imagine_log(executable, file, environment);
  Evidence evidence(log);
  trace::Load& load = log.loads.emplace_back(starting_load(evidence));
  const std::string error = first_startup_error(FailedLoad(evidence, load), status);
  if (error.empty()) return std::nullopt;
  load.result.emplace().error = error;
  return inferred(evidence, load,
                  "The loader stopped the program itself; this is worked out from its files.");
}

std::optional<trace::Finding> unversioned_provider(const FailedLoad& unfinished) {
  Evidence& evidence = unfinished.evidence;
  for (const Member& user : unfinished.members) {
    if (user.loaded != nullptr || !evidence.has(user.path)) continue;
    std::string error;
    evidence.library(user.path).symbols().for_each_version_need([&](const loader::VersionNeed& need) {
      const Member* provider = unfinished.member(need.file);
      if (provider != nullptr && evidence.has(provider->path) &&
          evidence.library(provider->path).image().value(DT_VERSYM) == 0)
        error = missing_version_error(provider->path, need.version, user.path);
    });
    if (error.empty()) continue;
    trace::Load load = unfinished.load;
    load.result.emplace().error = error;
    return inferred(
        evidence, load,
        "It has no symbol versions at all, so the loader stops with \"Inconsistency detected\"; this "
        "is worked out from the files.");
  }
  return std::nullopt;
}

std::optional<trace::Finding> lazy_binding_failure(const trace::Log& log) {
  Evidence evidence(log);
  std::vector<trace::Load> suspects(log.loads.rbegin(), log.loads.rend());
  std::erase_if(suspects,
                [](const trace::Load& load) { return load.failed() || (load.open.flags & RTLD_NOW) != 0; });
  if (evidence.is_here()) suspects.push_back(starting_load(evidence));
  for (trace::Load& load : suspects) {
    // A lazy call sees whatever has become global since its library was loaded.
    trace::Load latest = load;
    latest.open.id = INT64_MAX;
    const std::string error = first_undefined_symbol(FailedLoad(evidence, latest), true);
    if (error.empty()) continue;
    load.open.flags |= RTLD_NOW;
    load.result.emplace().error = error;
    return inferred(evidence, load,
                    "Status 127 is how the loader ends a process at such a call; which symbol it was is "
                    "worked out from the files.");
  }
  return std::nullopt;
}

}  // namespace torchguard::diagnose
