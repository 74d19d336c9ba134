// A package's metadata asks for another that is absent or of another release. Most environments have such a
// line and work, so it is an error only where a traceback leads from the one to the other.
#include "installs/catalogue.hpp"
#include "tool/diagnose/account.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/world/modules.hpp"

namespace torchguard::tool {
namespace {

using Needs = std::vector<installs::Need>;

std::string statement_of(const installs::Need& need) {
  return need.by->label() + " requires " + need.requirement.text() +
         (need.installed == nullptr ? ", which is not installed"
                                    : ", and " + need.installed->version + " is installed");
}

Fault fault_of_needs(const Needs& needs) {
  const installs::Need& first = needs[0];
  Fault fault{Code::unmet_requirement, kUnsound, statement_of(first),
              first.installed == nullptr ? first.requirement.name : main_module_of(*first.installed)};
  fault.cause = "the requirements of " + first.by->label();
  fault.package = first.by->id();
  Strings others;
  for (size_t i = 1; i < needs.size(); ++i) others.push_back(needs[i].requirement.text());
  if (!others.empty()) fault.add("also unmet", base::list_some(others));
  return fault;
}

// What is required moves, unless that would take other packages with it. torch never does.
void add_requirement_fixes(Process& process, const Needs& needs, Fault& fault) {
  const installs::Package& by = *needs[0].by;
  if (&by != process.world.torch().package) add_other_releases(by, fault);
  Requirements wanted;
  for (const installs::Need& need : needs) {
    if (need.requirement.name != "torch") wanted.push_back(need.requirement);
  }
  if (needs[0].requirement.name == "torch") {
    fault.fixes = needs[0].installed == nullptr ? Fixes{advice("install the build of torch for this machine")}
                                                : fit_to_torch(process, &by, main_module_of(by));
    return;
  }
  const Move move = move_to(process, needs[0].installed != nullptr ? *needs[0].installed : by, wanted);
  if (move.fix) fault.fixes.push_back(*move.fix);
  if (!move.others.empty()) fault.explain("That does not go with " + move.others[0]->label() + ".");
  if (const std::optional<Fix> later = needs[0].installed == nullptr ? std::nullopt : upgrade(process, &by))
    fault.fixes.insert(move.others.empty() ? fault.fixes.end() : fault.fixes.begin(), *later);
  if (fault.fixes.empty())
    fault.fixes.push_back(
        advice("install another release of " + by.name + ", or keep it in an environment of its own"));
}

// As opencv-python-headless is for opencv-python.
bool has_stand_in(const World& world, const std::string& name) {
  return std::ranges::any_of(world.installs(), [&](const installs::Site* site) {
    return std::ranges::any_of(site->packages(), [&](const installs::Package& other) {
      return other.name.starts_with(name + "-") ||
             (base::contains(name, "-headless") && name.starts_with(other.name));
    });
  });
}

// One that will be missed next, as after `pip install --no-deps`. A vendor's stack goes without some on
// purpose.
bool is_plainly_absent(const World& world, const installs::Need& need) {
  const auto is_its_wheel = [&](const installs::Family& family) {
    return family.is_in_wheel(need.requirement.name);
  };
  return need.installed == nullptr && need.by != world.torch().package && need.requirement.name != "torch" &&
         !has_stand_in(world, need.requirement.name) &&
         std::ranges::none_of(installs::catalogue().families, is_its_wheel);
}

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
    add_way_past(failure.process, *needs[0].installed, needs[0].requirement.specifier, fault);
  return fault;
}

}  // namespace

MaybeFault unmet_requirement(const FailedImport& failure) {
  // In a call, the arguments may be at fault. Only the failure of an import there is the package's own.
  const bool is_import = std::ranges::any_of(failure.steps, [](const FailedImport::Step& step) {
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
  return std::nullopt;
}

MaybeFault suspected_requirement(const FailedImport& failure) {
  if (!failure.is_in_a_release()) return std::nullopt;
  Needs needs = unmet_by(failure.world, *failure.packages[0]);
  std::erase_if(needs, [&](const installs::Need& need) {
    return need.installed == nullptr ? !is_plainly_absent(failure.world, need)
                                     : !failure.missing_module.empty();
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
      const auto others = std::stable_partition(needs.begin(), needs.end(), [&](const installs::Need& need) {
        return need.installed != nullptr && native.contains(&package) && native.contains(need.installed);
      });
      const bool is_native = others != needs.begin();
      if (is_native) needs.erase(others, needs.end());
      Fault& fault = faults.emplace_back(fault_of_needs(needs));
      fault.facts = when(!is_native, kRemark);
      if (is_native && faults.size() <= kMostWithFixes) add_requirement_fixes(process, needs, fault);
    }
  }
  return faults;
}

}  // namespace torchguard::tool
