#include "tool/diagnose/fixes/joint_install.hpp"

#include "installs/versions.hpp"

namespace torchguard::tool {
namespace {

bool begins_with_an_install(const Fault& fault) {
  if (!fault.is_error() || fault.fixes.empty()) return false;
  const Fix& first = fault.fixes[0];
  return !first.empty() && first.all<Install>().size() == first.changes.size();
}

bool is_resolved(const Install& install) {
  return install.aim == Install::Aim::resolve || install.aim == Install::Aim::upgrade;
}

// Whether one run of an installer can do both.
bool can_share_a_run(const Install& a, const Install& b) {
  const auto place = [](const Install& one) {
    const Installer& by = one.installer;
    return std::tie(by.program, by.home, by.is_for_user, one.index);
  };
  const auto is_plain = [](const Install& one) {
    return one.installer.target.empty() && one.stale_cache.empty() && one.project_command.empty() &&
           one.aim != Install::Aim::rebuild && one.aim != Install::Aim::remove;
  };
  return place(a) == place(b) && is_plain(a) && is_plain(b) &&
         (a.aim == b.aim || (is_resolved(a) && is_resolved(b)));
}

// Whether no release of some package would serve both.
bool contradict(const Install& a, const Install& b) {
  for (const installs::Requirement& one : a.requirements) {
    for (const installs::Requirement& other : b.requirements) {
      if (one.name == other.name && one.specifier != other.specifier &&
          !installs::can_be_met(one.specifier + "," + other.specifier))
        return true;
    }
  }
  return false;
}

void merge_into(Install& joint, const Install& more) {
  if (more.aim == Install::Aim::upgrade) joint.aim = more.aim;
  for (const installs::Requirement& wanted : more.requirements) {
    const auto known = std::ranges::find(joint.requirements, wanted.name, &installs::Requirement::name);
    if (known == joint.requirements.end()) {
      joint.requirements.push_back(wanted);
      continue;
    }
    Strings clauses = base::split(known->specifier, ",");
    for (const std::string& clause : base::split(wanted.specifier, ",")) base::add_once(clauses, clause);
    known->specifier = base::join(clauses, ",");
  }
  std::stable_partition(joint.requirements.begin(), joint.requirements.end(),
                        [](const auto& wanted) { return wanted.name != "torch"; });
}

// False if the new installs contradict those that `joint` already has.
bool add_to_joint(std::vector<Install>& joint, const std::vector<Install>& more) {
  for (const Install& install : more) {
    if (std::ranges::any_of(joint, std::bind_front(contradict, install))) return false;
  }
  const auto is_same = [&](const Install& known) { return command_line(known) == command_line(more.back()); };
  if (std::ranges::any_of(joint, is_same)) return true;
  const auto known = std::ranges::find_if(joint, std::bind_front(can_share_a_run, more[0]));
  if (more.size() == 1 && known != joint.end()) {
    merge_into(*known, more[0]);
  } else {
    joint.insert(joint.end(), more.begin(), more.end());
  }
  return true;
}

}  // namespace

void offer_joint_install(Faults& faults) {
  std::vector<Install> joint;
  std::vector<Fault*> members;
  for (Fault& fault : faults) {
    if (begins_with_an_install(fault) && add_to_joint(joint, fault.fixes[0].all<Install>()))
      members.push_back(&fault);
  }
  if (members.size() < 2) return;
  Fix fix{{joint.begin(), joint.end()}};
  const auto command = record_of(fix).command;
  fix.remark = "for " + base::count_of(members.size(), "error") + " at once";
  for (Fault* fault : members) {
    if (record_of(fault->fixes[0]).command != command) fault->fixes.insert(fault->fixes.begin(), fix);
  }
}

}  // namespace torchguard::tool
