// A module, or a name in one, is not there, and no metadata says who should bring it.
#include <csignal>

#include "installs/catalogue.hpp"
#include "installs/versions.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/world/modules.hpp"

namespace torchguard::tool {
namespace {

// The project to install for a module. The module's own name is not safe to install, since anyone may have
// published a project of that name. So the project must be in an extra of the importer, or in the catalogue.
std::optional<installs::Requirement> requirement_providing(const World& world,
                                                           const installs::Package* importer,
                                                           const std::string& module) {
  const std::string top = module.substr(0, module.find('.'));
  const base::Environment& known = installs::catalogue().modules;
  const std::string listed = top == "google" ? "google.protobuf" : top;
  std::optional<installs::Requirement> project;
  if (module.starts_with(listed) || listed.starts_with(module))
    project = installs::Requirement::parse(base::value_of(known, listed));
  if (importer == nullptr) return project;
  const std::string name = project ? project->name : installs::normal_name(top);
  for (const auto& [extra, wanted] : installs::extras_of(*importer, world.marker_facts())) {
    if (wanted.name == "torch" || wanted.name != name) continue;
    if (project && !project->specifier.empty()) return installs::releases_of(name, project->specifier);
    return installs::releases_of(name, wanted.specifier);
  }
  return project;
}

// Returns "q.x" for "module 'q' has no attribute 'x'" and for "cannot import name 'x' from 'q'". Otherwise it
// returns the missing module, which may be "".
std::string name_that_is_gone(const FailedImport& failure) {
  for (const std::string& line : base::split(failure.messages, "\n")) {
    const Strings parts = base::split(line, "'");
    if (parts.size() < 4) continue;
    if (parts[0] == "module " && parts[2] == " has no attribute ") return parts[1] + "." + parts[3];
    if (parts[0] == "cannot import name " && parts[2] == " from ") return parts[3] + "." + parts[1];
  }
  return failure.missing_module;
}

// A project that is installed in a suitable release and yet lacks its module is damaged.
std::optional<Fix> install_or_restore(const FailedImport& failure, const installs::Package& importer,
                                      const installs::Requirement& project) {
  const installs::Package* present = installs::find_package(project.name, failure.world.installs());
  if (present != nullptr && installs::satisfies(present->version, project.specifier) != false)
    return reinstall(failure.process, &as_installed(failure.world, *present));
  return change_releases(failure.process, importer, {project}).fix;
}

Fault absent_native_imports(Process& process, const installs::NativeImporter& importer, const Strings& absent,
                            Facts facts) {
  Fault fault{Code::missing_module, facts,
              importer.name + " imports Python modules that are not installed: " + base::list_some(absent),
              absent[0]};
  fault.explain("It drops Python's error, so which of them stopped it is not known.");
  Requirements wanted;
  for (const std::string& module : absent)
    wanted.push_back(requirement_providing(process.world, nullptr, module).value());
  std::optional<Fix> fix;
  if (const installs::Package* torch = process.world.torch().package)
    fix = change_releases(process, *torch, wanted).fix;
  fault.fixes.push_back(fix.value_or(advice("install " + base::join(arguments_of(wanted), " "))));
  return fault;
}

}  // namespace

MaybeFault missing_part_of_python(const FailedImport& failure) {
  const auto& parts = installs::catalogue().python_parts;
  const auto part = parts.find(failure.missing_module);
  if (part == parts.end()) return std::nullopt;
  Fault fault{Code::missing_module, kFatal,
              "Python " + failure.world.facts().python + " was built without its module " + part->first,
              part->first};
  fault.add("python", failure.world.facts().program);
  fault.explain("Its build leaves that out if the system lacks some headers.");
  fault.fixes.push_back(advice(part->second.commands() + ", and then build this Python again"));
  return fault;
}

MaybeFault undeclared_import(const FailedImport& failure) {
  const std::string& module = failure.missing_module;
  if (module.empty() || !failure.is_in_a_release() || package_of_module(failure.world, module) != nullptr ||
      !base::matches_any({"import *", "from * import *"}, failure.steps[0].frame.source))
    return std::nullopt;
  const installs::Package& importer = *failure.packages[0];
  Fault fault{Code::missing_module, kFatal,
              importer.label() + " imports " + module + ", which is not installed", module};
  fault.package = importer.id();
  fault.add_file("imported by", failure.steps[0].frame.file);
  if (const std::optional<installs::Requirement> project =
          requirement_providing(failure.world, &importer, module)) {
    if (const std::optional<Fix> fix = install_or_restore(failure, importer, *project))
      fault.fixes.push_back(*fix);
  } else {
    fault.fixes.push_back(
        advice("install the package that has " + module + "; " + importer.name + " does not say which"));
  }
  if (const std::optional<Fix> later = upgrade(failure.process, &importer)) {
    fault.fixes.push_back(*later);
    add_other_releases(importer, fault);
  }
  return fault;
}

// One package uses a name that another does not have. Nothing tells which of the two is the older.
MaybeFault changed_interface(const FailedImport& failure) {
  if (!failure.is_in_a_release()) return std::nullopt;
  const std::string name = name_that_is_gone(failure);
  if (name.empty()) return std::nullopt;
  const installs::Package* provider = package_of_module(failure.world, name);
  const auto step = std::ranges::find_if(
      failure.steps, [&](const FailedImport::PackageFrame& one) { return one.package != provider; });
  if (provider == nullptr || step == failure.steps.end() || step->package->is_from_a_directory())
    return std::nullopt;
  // If the traceback goes through the top level of the provider, its own import is what failed.
  const auto is_import = [](const FailedImport::PackageFrame& one) {
    return one.frame.function == "<module>";
  };
  if (std::any_of(failure.steps.begin(), step, is_import)) return std::nullopt;

  const installs::Package& user = *step->package;
  Fault fault{Code::version_mismatch, kFatal,
              user.label() + " was written for another " + provider->name + " than " + provider->version,
              step->frame.file};
  fault.cause = "the " + provider->name + " of " + user.label();
  fault.package = user.id();
  fault.add("missing", name);
  fault.add_file("expected in", main_module_of(*provider));
  const installs::Package* torch = failure.world.torch().package;
  for (const installs::Package* package : {&user, provider}) {
    if (package == torch) continue;
    add_other_releases(*package, fault);
    if (const std::optional<Fix> later = upgrade(failure.process, package)) fault.fixes.push_back(*later);
  }
  const installs::Package* to_change = provider;
  const installs::Package* to_keep = &user;
  if (provider == torch) std::swap(to_change, to_keep);
  fault.fixes.push_back(
      advice("install the release of " + to_change->name + " that goes with " + to_keep->label()));
  return fault;
}

// Some native libraries import Python modules themselves, and fail obscurely if one is absent.
MaybeFault native_import(Process& process) {
  const World& world = process.world;
  const Death& death = process.death;
  if (!world.is_python() || !world.is_here()) return std::nullopt;
  for (const installs::NativeImporter& known : installs::catalogue().native_importers) {
    const auto is_its_frame = [&](const StackFrame& frame) {
      return base::matches_any(known.paths, frame.module);
    };
    const auto is_its_file = [&](const trace::Object* object) {
      return base::matches_any(known.paths, object->path);
    };
    if (std::ranges::none_of(process.log.libraries(), is_its_file)) continue;
    const bool is_certain = std::ranges::any_of(death.stack, is_its_frame) ||
                            base::matches_any(known.symptoms, exception_messages(death.exception));
    if (!is_certain && !(death.signal == SIGABRT && death.stack.empty())) continue;
    Strings absent = known.modules;
    std::erase_if(absent, [&](const std::string& module) { return !find_module(world, module).empty(); });
    if (absent.empty()) continue;
    return absent_native_imports(process, known, absent, is_certain ? kFatal : kSuspected);
  }
  return std::nullopt;
}

}  // namespace torchguard::tool
