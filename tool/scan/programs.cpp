#include "tool/scan/programs.hpp"

#include <dlfcn.h>

#include "tool/common/environment_edit.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/load_facts.hpp"

namespace torchguard::tool {
namespace {

bool lacks_driver(const loader::LoadError& error) {
  return error.kind == loader::ErrorKind::not_found &&
         (facts_of_absence("", {error.object}) & kLacksOnlyDriver) != 0;
}

// The loader stops at its first error. Each missing library may have a cause of its own.
loader::Failures errors_to_explain(loader::Failures errors) {
  constexpr size_t kMostMissing = 8;
  if (!std::ranges::all_of(errors, lacks_driver)) std::erase_if(errors, lacks_driver);
  const bool is_missing = !errors.empty() && errors[0].kind == loader::ErrorKind::not_found;
  errors.resize(std::min(errors.size(), is_missing ? kMostMissing : 1));
  return errors;
}

Facts facts_of_error(const loader::LoadError& error) {
  return lacks_driver(error) ? kCannotLoad | kLacksOnlyDriver : kFatal;
}

class ProgramScan {
 public:
  ProgramScan(const Targets& targets, policy::Policy policy)
      : policy_(std::move(policy)),
        variables_(EnvironmentEdit(environment()).take_out("LD_PRELOAD", is_guard).result()) {
    // A required library may come with a later dlopen.
    for (policy::Rule& rule : policy_.rules) rule.required = false;
    for (const std::string& path : targets.libraries) {
      target_names_.insert(base::base_name(path));
      target_names_.insert(loader::read_elf_info(loader::LibraryFile(path).image()).soname);
    }
  }

  void add_program(const std::string& path) {
    constexpr size_t kMostHosts = 4;
    const loader::LibraryFile file(path);
    JudgedProgram& judged = result_.programs.emplace_back(
        JudgedProgram{path, loader::machine_name(file.machine()), "", LoadStatus::fails});
    if (MaybeFault fault = fault_of_exec(path, file)) {
      add(*fault, path);
      return;
    }
    if (!World::can_start(path)) {  // it is linked statically
      judged.verdict = LoadStatus::loads;
      return;
    }
    const World world = World::of_program(path, variables_at(path));
    judged.glibc = world.facts().glibc;
    SimulatedRun run(world);
    const SimulatedLoad start = run.start();
    Process process = run.process();
    for (const loader::LoadError& error : errors_to_explain(start.failures))
      add(explain(process, error, facts_of_error(error)), path);
    const bool works = start.failures.empty() && calls_work(run, path);
    record_load(start, works);
    if (!works) return;
    judged.verdict = LoadStatus::loads;
    review(run, path);
    if (hosts_.size() < kMostHosts) hosts_.push_back(world);
  }

  void add_library(const std::string& path) {
    if (!statuses_.contains(base::file_id(path))) open_as_plug_in(path);
    result_.libraries.push_back({path, "", FileRole::library, statuses_[base::file_id(path)]});
  }

  ScannedPrograms finish() {
    for (Fault& fault : result_.faults) apply_ignores(policy_.ignores, fault);
    return std::move(result_);
  }

 private:
  // A frozen program starts again with its own libraries first.
  base::Environment variables_at(const std::string& path) const {
    const std::string own = frozen_directory_of(path);
    if (own.empty()) return variables_;
    return EnvironmentEdit(variables_).put_first("LD_LIBRARY_PATH", {own}).result();
  }

  // What the kernel would refuse, before any loader runs.
  static MaybeFault fault_of_exec(const std::string& path, const loader::LibraryFile& file) {
    const std::string loader_path = loader::read_interpreter(file.image());
    if (loader::read_elf_info(file.image()).file_extent > static_cast<uint64_t>(base::status(path)->st_size))
      return Fault{Code::bad_file, kFatal, path + " is truncated",
                   path,           {},     {advice("copy or build it again")}};
    if (loader_path.empty() || loader::LibraryFile(loader_path).machine() == file.machine())
      return std::nullopt;
    return Fault{Code::missing_library,
                 kFatal,
                 path + " needs the " + loader::machine_name(file.machine()) + " loader " + loader_path +
                     ", which is not there",
                 loader_path,
                 {},
                 {advice("install the glibc that has it, or build the program for this system")}};
  }

  // The linker has checked a program's own calls. A library may have some that it never makes.
  bool calls_work(SimulatedRun& run, const std::string& path) {
    Process process = run.process();
    bool works = true;
    for (const loader::ObjectPtr& user : run.simulation().space().objects()) {
      const loader::Failures failures = run.simulation().failing_calls(user);
      if (failures.empty()) continue;
      Fault fault = explain(process, failures[0], kFatal);
      if (user != process.world.search().executable() && fault.code == Code::undefined_symbol) {
        fault.facts = kNonFatal;
        fault.explain("The program starts, and would stop at the first call of that function.");
      }
      works = works && !fault.is_error();
      add(std::move(fault), path);
    }
    return works;
  }

  void open_as_plug_in(const std::string& path) {
    const std::vector<World> hosts = hosts_for(path);
    statuses_[base::file_id(path)] = LoadStatus::fails;
    if (hosts.empty()) {
      add({Code::bad_file, kFatal, path + " " + loader::probe_file(path).detail, path}, path);
      return;
    }
    // The first is the likeliest host, so it goes last and its failure is the one that is explained.
    for (auto host = hosts.rbegin(); host != hosts.rend(); ++host) {
      SimulatedRun run(*host, {});
      const SimulatedLoad load = run.open(run.simulation().predict_open(path), RTLD_NOW);
      const bool works = load.failures.empty();
      const bool is_last_host = std::next(host) == hosts.rend();
      if (!works && !is_last_host) continue;
      record_load(load, works);
      if (works) {
        review(run, path);
      } else {
        explain_plug_in(run, load.failures, path);
      }
      return;
    }
  }

  void explain_plug_in(SimulatedRun& run, loader::Failures errors, const std::string& path) {
    const auto lacks_python_symbol = [](const loader::LoadError& error) {
      return error.symbol.starts_with("Py") || error.symbol.starts_with("_Py");
    };
    std::erase_if(errors, lacks_python_symbol);
    if (errors.empty()) statuses_[base::file_id(path)] = LoadStatus::untried;
    Process process = run.process();
    Strings missing;
    for (const loader::LoadError& error : errors) {
      if (error.kind == loader::ErrorKind::not_found) missing.push_back(error.object);
    }
    const Facts of_absence = facts_of_absence(path, missing);
    for (const loader::LoadError& error : errors_to_explain(errors)) {
      const Facts facts = of_absence != 0 ? kCannotLoad | of_absence : facts_of_error(error);
      Fault fault = explain(process, error, facts);
      if (fault.code == Code::undefined_symbol) {
        fault.facts = kHarmless;
        fault.explain("The program that opens it may define that.");
        statuses_[base::file_id(path)] = LoadStatus::untried;
      } else if (fault.is_error() && error.kind == loader::ErrorKind::not_found &&
                 target_names_.contains(error.object)) {
        fault.facts = kNonFatal;
        fault.explain(
            "It loads only if the program that opens it has loaded that library, or its RPATH leads there.");
      }
      add(std::move(fault), path);
    }
  }

  // The scanned programs that could open it, and last the bare C library.
  std::vector<World> hosts_for(const std::string& library) {
    const unsigned own = loader::LibraryFile(library).machine();
    const unsigned machine = own == EM_X86_64 || own == EM_AARCH64 ? own : loader::kHostMachine;
    std::vector<World> hosts = hosts_;
    const base::Environment variables = variables_at(library);
    const std::string path = base::value_of(variables, "LD_LIBRARY_PATH");
    std::erase_if(hosts, [&](const World& host) {
      return host.platform().machine != machine || host.variable("LD_LIBRARY_PATH") != path;
    });
    if (!bare_hosts_.contains({machine, path})) {
      const std::string libc = libc_for(machine);
      if (!libc.empty()) bare_hosts_.emplace(std::pair(machine, path), World::of_program(libc, variables));
    }
    if (const auto bare = bare_hosts_.find({machine, path}); bare != bare_hosts_.end())
      hosts.push_back(bare->second);
    return hosts;
  }

  static Fault explain(Process& process, const loader::LoadError& error, Facts facts) {
    Fault fault = diagnose_failure({process, process.log.loads.back(), error});
    fault.facts = facts;
    return fault;
  }

  void review(SimulatedRun& run, const std::string& path) {
    Process process = run.process();
    for (const Faults& some : {faults_of_loaded(process), breaches(process, policy_)}) {
      for (const Fault& fault : some) add(fault, path);
    }
    process.world.files().drop_unused();
  }

  void record_load(const SimulatedLoad& load, bool works) {
    for (const loader::Resolution& resolution : load.prediction) {
      if (!resolution.object) continue;
      LoadStatus& status = statuses_.try_emplace(resolution.object->file, LoadStatus::blocked).first->second;
      if (works) status = LoadStatus::loads;
    }
  }

  void add(Fault fault, const std::string& target) {
    fault.package = {base::base_name(target)};
    fault.affects = {target};
    add_fault(result_.faults, std::move(fault));
  }

  policy::Policy policy_;
  base::Environment variables_;
  std::set<std::string> target_names_;  // the names of the libraries among the targets
  std::vector<World> hosts_;
  std::map<std::pair<unsigned, std::string>, World> bare_hosts_;  // by machine and LD_LIBRARY_PATH
  std::map<base::FileId, LoadStatus> statuses_;
  ScannedPrograms result_;
};

}  // namespace

ScannedPrograms scan_programs(const Targets& targets, const policy::Policy& policy) {
  ProgramScan scan(targets, policy);
  for (const std::string& path : targets.programs) scan.add_program(path);
  for (const std::string& path : targets.libraries) scan.add_library(path);
  return scan.finish();
}

}  // namespace torchguard::tool
