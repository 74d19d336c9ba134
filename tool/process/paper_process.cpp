#include "tool/process/paper_process.hpp"

#include "base/paths.hpp"
#include "tool/launch/environment_edit.hpp"
#include "trace/log_files.hpp"
#include "trace/planned.hpp"

namespace torchguard::diagnose {
namespace {

// Before 2.33 the loader does not state its version, but the libc beside it does.
std::string version_of_libc(const std::string& loader_path) {
  constexpr std::string_view kLead = "release version ";
  const std::string text =
      loader::LibraryFile(base::directory_name(base::real_path(loader_path)) + "/libc.so.6")
          .constant_starting(kLead);
  const base::Strings numbers = base::split(text.substr(std::min(kLead.size(), text.size())), ".,\n");
  return numbers.size() < 2 ? "" : numbers[0] + "." + numbers[1];
}

loader::Search search_of(const std::string& program, const base::Environment& environment) {
  const loader::LibraryFile file(program);
  const std::string loader_path = loader::read_interpreter(file.image());
  loader::Platform platform = loader::probe_platform(base::MappedFile(loader_path).bytes(), file.machine());
  if (platform.version.empty()) platform.version = version_of_libc(loader_path);
  return {
      platform,
      loader::make_object(base::real_path(program), {}, loader::read_elf_info(file.image()), platform, ""),
      base::value_of(environment, "LD_LIBRARY_PATH")};
}

}  // namespace

ImaginedProgram::ImaginedProgram(const std::string& path, const base::Environment& environment)
    : search(search_of(path, environment)) {
  process.program = search.executable()->path;
  process.arch = loader::machine_name(search.platform().machine);
  process.glibc = search.platform().version;
  process.cwd = base::current_directory();
  process.home = base::value_of(environment, "HOME");
  process.environment = environment;
  std::erase_if(process.environment,
                [](const auto& entry) { return !trace::is_logged_variable(entry.first); });
  process.loader = trace::loader_facts(loader::read_interpreter(files.at(path).image()), search.platform(),
                                       base::value_of(environment, "LD_LIBRARY_PATH"));
}

bool ImaginedRun::can_start(const std::string& program) {
  return !loader::read_interpreter(loader::LibraryFile(program).image()).empty();
}

ImaginedRun::ImaginedRun(std::shared_ptr<ImaginedProgram> program)
    : program_(std::move(program)),
      simulation_(program_->search, program_->files,
                  loader::TlsLimits::of(program_->search.platform(),
                                        base::value_of(program_->process.environment, "GLIBC_TUNABLES"))) {
  log_.process = program_->process;
}

loader::Failures ImaginedRun::start(Checks checks) {
  const base::Strings preloads = list_entries(log_.process.environment, "LD_PRELOAD");
  const Load load = simulation_.start(simulation_.predict_start(log_.process.loader.path, preloads), checks);
  record(load, trace::Call::exec, 0);
  for (auto& [id, object] : log_.objects) {
    if (base::includes(preloads, object.name)) object.role = trace::Role::preload;
  }
  return load.failures;
}

ImaginedRun::Load ImaginedRun::open(const std::string& name, int flags, const loader::ObjectPtr& caller) {
  Load load = simulation_.open(simulation_.predict_open(name, caller), flags);
  record(load, trace::Call::dlopen, flags);
  return load;
}

ImaginedRun::Load ImaginedRun::open_the_rest(const std::string& path, int flags, Checks checks) {
  loader::Prediction prediction = simulation_.predict_open(path);
  if (!prediction.front().object) return open(path, flags);
  Load load = simulation_.open_the_rest(std::move(prediction), flags, checks);
  record(load, trace::Call::dlopen, flags);
  return load;
}

void ImaginedRun::forget_failure() {
  if (log_.loads.back().failed()) log_.loads.pop_back();
}

loader::Failures ImaginedRun::failing_calls() {
  for (const loader::ObjectPtr& object : simulation_.space().objects()) {
    if (loader::Failures failures = simulation_.failing_calls(object); !failures.empty()) return failures;
  }
  return {};
}

trace::ObjectId ImaginedRun::id_of(const loader::ObjectPtr& object) const {
  const auto found = ids_.find(object.get());
  return found == ids_.end() ? 0 : found->second;
}

void ImaginedRun::record(const Load& load, trace::Call call, int flags) {
  const bool is_start = call == trace::Call::exec;
  trace::Load& logged = log_.loads.emplace_back();
  logged.open = {.id = std::ssize(log_.loads),
                 .call = call,
                 .name = load.prediction.front().name,
                 .flags = flags,
                 .caller = is_start ? 0 : id_of(load.prediction.front().requester)};
  logged.open.predicted =
      trace::planned_records(load.prediction, [&](const loader::ObjectPtr& object) { return id_of(object); });
  for (const loader::Resolution& resolution : load.prediction) {
    if (resolution.fresh && (load.failures.empty() || resolution.object == program_->search.executable()))
      record_object(resolution, logged.open);
  }
  for (const loader::Resolution& resolution : load.prediction) {
    if (!resolution.fresh || id_of(resolution.object) == 0) continue;
    for (const std::string& name : resolution.object->elf.needed)
      log_.objects[id_of(resolution.object)].needs.push_back(id_of(simulation_.space().find(name)));
  }
  if (is_start) return;
  logged.result = {.load = logged.open.id, .object = load.failures.empty() ? id_of(load.root()) : 0};
  if (load.failures.empty()) return;
  logged.result->error = load.failures[0].message();
  logged.result->static_tls = static_tls();
}

void ImaginedRun::record_object(const loader::Resolution& resolution, const trace::Open& call) {
  const bool is_start = call.call == trace::Call::exec;
  const auto id = static_cast<trace::ObjectId>(log_.objects.size() + 1);
  trace::Object& object = log_.objects[id];
  object.needed_by = id_of(resolution.requester);
  object.id = ids_[resolution.object.get()] = id;
  object.path = resolution.object->path;
  object.realpath = base::real_path(object.path, &program_->links);
  object.name = resolution.name;
  object.role = resolution.object == program_->search.executable() ? trace::Role::program : trace::Role::none;
  object.opened = !is_start && resolution.name == call.name;
  object.load = is_start ? 0 : call.id;
  object.step = resolution.step();
  object.found_by = is_start ? trace::Step::startup : object.step;
  trace::describe_object(resolution.object->elf, object);
}

trace::StaticTls ImaginedRun::static_tls() const {
  const loader::TlsArea& area = simulation_.tls();
  trace::StaticTls state{.free = area.free(), .alignment = area.limits().alignment};
  for (const loader::TlsArea::Block& block : area.blocks()) {
    if (block.owner) state.holders.push_back({id_of(block.owner), block.owner->elf.tls_size});
  }
  return state;
}

}  // namespace torchguard::diagnose
