// A package's metadata asks for another that is absent or of another release. Most environments have such a
// line and work, so it is an error only where a traceback leads from the one to the other.
#include "installs/catalogue.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/declared.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/diagnose/fixes/installers.hpp"
#include "tool/world/modules.hpp"

namespace torchguard::tool {
namespace {

using Needs = std::vector<installs::Need>;

std::string statement_of(const installs::Need& need) {
  const std::string requirement = need.by->label() + " requires " + need.requirement.text();
  if (need.installed == nullptr) return requirement + ", which is not installed";
  return requirement + ", and " + need.installed->version + " is installed";
}

Fault fault_of_needs(const Needs& needs) {
  const installs::Need& first = needs[0];
  Fault fault{Code::unmet_requirement, kNonFatal, statement_of(first),
              first.installed == nullptr ? first.requirement.name : main_module_of(*first.installed)};
  fault.cause = "the requirements of " + first.by->label();
  fault.package = first.by->id();
  Strings others;
  for (size_t i = 1; i < needs.size(); ++i) others.push_back(needs[i].requirement.text());
  if (!others.empty()) fault.add("also unmet", base::list_some(others));
  return fault;
}

// The first fix changes the required package, unless other packages would have to change with it. torch's
// own release is never changed.
void add_requirement_fixes(Process& process, const Needs& needs, Fault& fault) {
  const installs::Package& by = *needs[0].by;
  if (&by != process.world.torch().package) add_other_releases(by, fault);
  Requirements wanted;
  for (const installs::Need& need : needs) {
    if (need.requirement.name != "torch") wanted.push_back(need.requirement);
  }
  const installs::Package* installed = needs[0].installed;
  if (needs[0].requirement.name == "torch") {
    if (installed == nullptr) {
      fault.fixes = {advice("install the build of torch for this machine")};
    } else {
      fault.fixes = fit_to_torch(process, &by, main_module_of(by));
    }
    return;
  }
  const ReleaseChange move = change_releases(process, installed != nullptr ? *installed : by, wanted);
  if (move.fix) fault.fixes.push_back(*move.fix);
  if (!move.others.empty()) fault.explain("That does not go with " + move.others[0]->label() + ".");
  if (installed != nullptr) {
    if (const std::optional<Fix> later = upgrade(process, &by))
      fault.fixes.insert(move.others.empty() ? fault.fixes.end() : fault.fixes.begin(), *later);
  }
  if (fault.fixes.empty())
    fault.fixes.push_back(
        advice("install another release of " + by.name + ", or keep it in an environment of its own"));
}

// Whether another flavour of the package is installed, as opencv-python-headless is of opencv-python.
bool has_stand_in(const World& world, const std::string& name) {
  return std::ranges::any_of(world.installs(), [&](const installs::Site* site) {
    return std::ranges::any_of(site->packages(), [&](const installs::Package& other) {
      return other.name.starts_with(name + "-") ||
             (base::contains(name, "-headless") && name.starts_with(other.name));
    });
  });
}

// Whether the package is simply missing, as after `pip install --no-deps`, and will be the next to fail. This
// leaves out the requirements that a vendor's stack omits on purpose.
bool is_plainly_absent(const World& world, const installs::Need& need) {
  const auto is_its_wheel = [&](const installs::Family& family) {
    return family.is_in_wheel(need.requirement.name);
  };
  return need.installed == nullptr && need.by != world.torch().package && need.requirement.name != "torch" &&
         !has_stand_in(world, need.requirement.name) &&
         std::ranges::none_of(installs::catalogue().families, is_its_wheel);
}

// Whether the exception points to the package that `need` asks for.
bool leads_to(const FailedImport& failure, const installs::Need& need) {
  if (need.installed != nullptr) return failure.points_to(*need.installed);
  const std::string& module = failure.missing_module;
  const auto project = installs::Requirement::parse(base::value_of(installs::catalogue().modules, module));
  const std::string top = installs::normal_name(module.substr(0, module.find('.')));
  const std::string& name = need.requirement.name;
  return mentions(failure.messages, name) || (project && project->name == name) ||
         (!top.empty() && (name == "py" + top || base::includes(base::split(name, "-"), top)));
}

// conda's packages keep the requirements of their wheels, which conda does not go by.
Needs unmet_by(const World& world, const installs::Package& package) {
  Needs needs = world.unmet_requirements(&package);
  if (!package.is_wheel())
    std::erase_if(needs, [&](const installs::Need& need) {
      return need.installed == nullptr &&
             !find_module(world, base::replace_all(need.requirement.name, "-", "_")).empty();
    });
  return needs;
}

Fault fault_of_import(const FailedImport& failure, const Needs& needs, Facts facts) {
  Fault fault = fault_of_needs(needs);
  fault.facts = facts;
  fault.add_file("failed in", failure.steps[0].frame.file);
  add_requirement_fixes(failure.process, needs, fault);
  if (needs[0].installed != nullptr)
    add_unshadowing_fix(failure.process, *needs[0].installed, needs[0].requirement.specifier, fault);
  return fault;
}

// conda also has packages of plain libraries, which a wheel's requirements never name. One that pip has put
// in conda's place is there all the same.
MaybeFault unmet_conda_depends(const FailedImport& failure) {
  const installs::Package* owner = failure.process.owner(failure.steps.at(0).frame.file);
  if (owner == nullptr) return std::nullopt;
  const installs::Package& package = *owner;
  Requirements unmet = unmet_depends_named_in(failure.messages, package);
  std::erase_if(unmet, [&](const installs::Requirement& wanted) {
    return installs::find_package(installs::normal_name(wanted.name), failure.world.installs()) != nullptr;
  });
  if (unmet.empty()) return std::nullopt;
  Fault fault{Code::unmet_requirement, kFatal,
              package.label() + " requires " + unmet[0].text() + ", which conda has not installed",
              unmet[0].name};
  fault.cause = "the requirements of " + package.label();
  fault.package = package.id();
  fault.add_file("failed in", failure.steps[0].frame.file);
  fault.fixes.push_back(conda_fix(failure.world, package, Install::Aim::resolve, unmet));
  return fault;
}

// An unmet requirement between two packages with native code is a warning, and any other only a note. If
// `needs` has some of the first kind, this drops the rest and returns true.
bool keep_native_needs(const std::set<const installs::Package*>& native, const installs::Package& package,
                       Needs& needs) {
  const auto is_native = [&](const installs::Need& need) {
    return need.installed != nullptr && native.contains(need.installed);
  };
  if (!native.contains(&package) || std::ranges::none_of(needs, is_native)) return false;
  std::erase_if(needs, std::not_fn(is_native));
  return true;
}

}  // namespace

MaybeFault unmet_requirement(const FailedImport& failure) {
  // In a call, the arguments may be at fault. Only the failure of an import there is the package's own.
  const bool is_import = std::ranges::any_of(failure.steps, [](const FailedImport::PackageFrame& step) {
    return step.frame.function == "<module>" ||
           base::matches_any({"import *", "from * import *"}, step.frame.source);
  });
  if (!is_import) return std::nullopt;
  for (const installs::Package* package : failure.packages) {
    Needs needs = unmet_by(failure.world, *package);
    const auto others =
        std::stable_partition(needs.begin(), needs.end(), std::bind_front(leads_to, std::cref(failure)));
    if (others == needs.begin()) continue;
    const auto can_wait = [&](const installs::Need& need) { return !is_plainly_absent(failure.world, need); };
    needs.erase(std::remove_if(others, needs.end(), can_wait), needs.end());
    return fault_of_import(failure, needs, kFatal);
  }
  return unmet_conda_depends(failure);
}

MaybeFault suspected_requirement(const FailedImport& failure) {
  if (!failure.is_in_a_release()) return std::nullopt;
  Needs needs = unmet_by(failure.world, *failure.packages[0]);
  std::erase_if(needs, [&](const installs::Need& need) {
    if (need.installed == nullptr) return !is_plainly_absent(failure.world, need);
    return !failure.missing_module.empty();
  });
  if (needs.empty()) return std::nullopt;
  return fault_of_import(failure, needs, kSuspected);
}

Faults unmet_requirements(Process& process, const Inventory& inventory) {
  constexpr size_t kMostWithFixes = 60;
  const World& world = process.world;
  std::set<const installs::Package*> native;
  for (const auto& [label, package] : inventory.packages()) native.insert(package.installed);
  Faults faults;
  for (const installs::Site* site : world.installs()) {
    for (const installs::Package& package : site->packages()) {
      // Other installers keep lists of their own, and may have patched the package.
      if (!package.is_wheel() || !inventory.is_chosen(package.name) ||
          installs::find_package(package.name, world.installs()) != &package)
        continue;
      Needs needs = world.unmet_requirements(&package);
      if (needs.empty()) continue;
      const bool is_native = keep_native_needs(native, package, needs);
      Fault& fault = faults.emplace_back(fault_of_needs(needs));
      fault.facts = when(!is_native, kHarmless);
      if (is_native && faults.size() <= kMostWithFixes) add_requirement_fixes(process, needs, fault);
    }
  }
  return faults;
}

}  // namespace torchguard::tool
