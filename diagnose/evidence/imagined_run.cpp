#include "diagnose/evidence/imagined_run.hpp"

#include "diagnose/fixes/environment_edit.hpp"
#include "trace/log_files.hpp"
#include "trace/planned.hpp"

namespace torchguard::diagnose {
namespace {

loader::Search search_of(const std::string& program, const base::Environment& environment) {
  const loader::LibraryFile file(program);
  const loader::Platform platform =
      loader::probe_platform(base::MappedFile(loader::read_interpreter(file.image())).bytes());
  return {
      platform,
      loader::make_object(base::real_path(program), {}, loader::read_elf_info(file.image()), platform, ""),
      base::value_of(environment, "LD_LIBRARY_PATH")};
}

}  // namespace

bool ImaginedRun::can_start(const std::string& program) {
  return !loader::read_interpreter(loader::LibraryFile(program).image()).empty();
}

ImaginedRun::ImaginedRun(const std::string& program, const base::Environment& environment)
    : search_(search_of(program, environment)),
      simulation_(search_, files_,
                  loader::TlsLimits::of(search_.platform(), base::value_of(environment, "GLIBC_TUNABLES"))) {
  trace::Process& process = log_.process;
  process.program = search_.executable()->path;
  process.arch = loader::machine_name(loader::kHostMachine);
  process.glibc = search_.platform().version;
  process.cwd = base::current_directory();
  process.home = base::value_of(environment, "HOME");
  process.environment = environment;
  std::erase_if(process.environment,
                [](const auto& entry) { return !trace::is_logged_variable(entry.first); });
  process.loader = trace::loader_facts(loader::read_interpreter(files_.at(program).image()),
                                       search_.platform(), base::value_of(environment, "LD_LIBRARY_PATH"));
}

loader::Failures ImaginedRun::start() {
  const loader::Simulation::Load load = simulation_.start(simulation_.predict_start(
      log_.process.loader.path, list_entries(log_.process.environment, "LD_PRELOAD")));
  record(load, trace::Call::exec, 0);
  return load.failures;
}

loader::Failures ImaginedRun::failing_calls() {
  for (const loader::ObjectPtr& object : simulation_.space().objects()) {
    if (loader::Failures failures = simulation_.failing_calls(object); !failures.empty()) return failures;
  }
  return {};
}

void ImaginedRun::record(const loader::Simulation::Load& load, trace::Call call, int flags) {
  const auto id_of = [&](const loader::ObjectPtr& object) {
    return ids_.contains(object.get()) ? ids_[object.get()] : 0;
  };
  trace::Load& logged = log_.loads.emplace_back();
  logged.open = {
      .id = std::ssize(log_.loads), .call = call, .name = load.prediction.front().name, .flags = flags};
  logged.open.predicted = trace::planned_records(load.prediction, id_of);
  for (const loader::Resolution& resolution : load.prediction) {
    const bool is_program = resolution.object == search_.executable();
    if (!resolution.fresh || !(is_program || load.failures.empty())) continue;
    const auto id = static_cast<trace::ObjectId>(log_.objects.size() + 1);
    trace::Object& object = log_.objects[id];
    object.needed_by = id_of(resolution.requester);
    object.id = ids_[resolution.object.get()] = id;
    object.path = resolution.object->path;
    object.realpath = base::real_path(object.path);
    object.name = resolution.name;
    object.role = is_program ? trace::Role::program : trace::Role::none;
    object.found_by = trace::Step::startup;
    object.step = resolution.step();
    trace::describe_object(resolution.object->elf, object);
  }
  for (const loader::Resolution& resolution : load.prediction) {
    if (!resolution.fresh || id_of(resolution.object) == 0) continue;
    for (const std::string& name : resolution.object->elf.needed)
      log_.objects[id_of(resolution.object)].needs.push_back(id_of(simulation_.space().find(name)));
  }
}

}  // namespace torchguard::diagnose
