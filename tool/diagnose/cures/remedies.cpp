#include "tool/diagnose/cures/remedies.hpp"

#include "base/paths.hpp"
#include "tool/diagnose/attribution.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/diagnose/cures/install_commands.hpp"

namespace torchguard::diagnose {
namespace {

// Archives and copies often drop the link from a library's SONAME to its file.
bool add_lost_link(const FailedLoad& failure, const Member& missing, trace::Finding& finding) {
  Evidence& evidence = failure.evidence;
  if (!evidence.is_here() || base::contains(missing.name, "/")) return false;
  const loader::ObjectPtr requester = failure.requester_of(missing);
  for (const loader::Place& place : evidence.search().places(*requester)) {
    if (place.directory == nullptr) continue;
    const std::string link = shown(evidence.located(place.directory->path + missing.name));
    for (const std::string& file :
         base::expand_glob(base::escape_glob(link.substr(0, link.rfind(".so"))) + "*.so*")) {
      const auto probe = evidence.search().probe(file);
      if (probe->verdict != loader::Verdict::usable || probe->elf.soname != missing.name) continue;
      add_file(finding, "it is at", file);
      finding.details.push_back({"", "The link that gives that file its name is gone."});
      finding.fixes.push_back(command_fix({"ln", "-s", base::base_name(file), link}));
      return true;
    }
  }
  return false;
}

// A wheel that nothing requires is safe to add only where no other release of it is in use.
void add_optional_wheel(Evidence& evidence, const std::string& name, const std::string& user,
                        trace::Finding& finding) {
  const installs::Family& family = installs::family_of(name);
  const installs::TorchBuild& torch = evidence.torch();
  const std::vector<int64_t> releases = family.cuda_releases(name);
  const int64_t cuda = torch.cuda != 0 || releases.empty() ? torch.cuda : releases.back();
  const installs::Package* neighbour = evidence.owner(user);
  const auto has_one = [&](const std::string& site) {
    const std::deque<installs::Package>& packages = installs::Site::at(site).packages();
    return std::any_of(packages.begin(), packages.end(),
                       [&](const installs::Package& package) { return family.is_in_wheel(package.name); });
  };
  const bool uses_system_cuda =
      torch.cuda != 0 && base::expand_glob(base::escape_glob(base::directory_name(torch.directory)) +
                                           installs::catalogue().places.wheel_sets.at(0))
                             .empty();
  constexpr int64_t kFirstWithWheels = 11;
  if (cuda < kFirstWithWheels || uses_system_cuda || evidence.is_torch_file(user) || neighbour == nullptr ||
      !neighbour->is_wheel() || !evidence.is_python() ||
      (!releases.empty() && !base::includes(releases, cuda)) ||
      std::any_of(evidence.sites().begin(), evidence.sites().end(), has_one)) {
    const std::string product =
        family.product.empty() || family.product == "CUDA" ? "the CUDA toolkit" : family.product;
    finding.fixes.push_back(advice("install the release of " + product + " that has " + name +
                                   (cuda == 0 ? "" : ", for CUDA " + std::to_string(cuda)) +
                                   ", and put its lib directory on LD_LIBRARY_PATH"));
    return;
  }
  const bool has_own_numbers = family.keeps_suffix && !family.cuda.empty();
  finding.details.push_back(
      {"", "A wheel has it. If it is still not found once that is installed, run this again for the path."});
  finding.fixes.push_back(
      install_beside(evidence, *neighbour,
                     {family.wheel_for(cuda) +
                      (has_own_numbers ? "==" + std::to_string(installs::major_version(name)) + ".*" : "")}));
}

}  // namespace

bool should_restore(Evidence& evidence, const installs::RecordedFile& lost) {
  const bool is_shared = installs::Site::at(lost.package->home).libraries().count(lost.path) > 1;
  return installs::is_current(*lost.package) &&
         (!is_shared || torchs_rival_of(evidence, *lost.package) == nullptr);
}

bool add_lost_file(Evidence& evidence, const std::string& name, trace::Finding& finding) {
  for (const std::string& site : evidence.sites()) {
    for (const auto& [path, record] : installs::Site::at(site).libraries()) {
      if (base::base_name(path) != base::base_name(name) || !record.package->is_wheel() ||
          base::link_status(path) || !should_restore(evidence, record))
        continue;
      finding.details.push_back({"lost", path + ", which " + record.package->label() + " installed"});
      finding.fixes.push_back(reinstall(evidence, record.package));
      return true;
    }
  }
  return false;
}

std::vector<installs::Need> absent_wheels(Evidence& evidence, const std::string& name,
                                          const std::string& user) {
  const std::vector<installs::Family>& families = installs::catalogue().families;
  for (const installs::Package* package : {evidence.distribution(user), evidence.torch().package}) {
    std::vector<installs::Need> absent = package != nullptr && package->is_wheel()
                                             ? evidence.unmet_requirements(package)
                                             : std::vector<installs::Need>();
    const auto brings = [](const installs::Family& family, const installs::Need& unmet) {
      return family.is_in_wheel(unmet.requirement.name);
    };
    // A meta-package asks for wheels through its extras.
    std::erase_if(absent, [&](const installs::Need& unmet) {
      return unmet.installed != nullptr ||
             (unmet.requirement.extras.empty() &&
              std::none_of(families.begin(), families.end(),
                           [&](const auto& family) { return brings(family, unmet); }));
    });
    const installs::Family& family = installs::family_of(name);
    if (std::any_of(absent.begin(), absent.end(), [&](const auto& unmet) {
          return brings(family, unmet) || (!unmet.requirement.extras.empty() && family.is_of_cuda());
        }))
      return absent;
  }
  return {};
}

void add_absent_wheels(Evidence& evidence, const std::vector<installs::Need>& absent,
                       trace::Finding& finding) {
  base::Strings names;
  base::Strings requirements;
  bool through_extras = false;
  for (const installs::Need& unmet : absent) {
    const base::Strings& extras = unmet.requirement.extras;
    names.push_back(unmet.requirement.name);
    requirements.push_back(unmet.requirement.name +
                           (extras.empty() ? "" : "[" + base::join(extras, ",") + "]") +
                           unmet.requirement.specifier);
    through_extras = through_extras || !extras.empty();
  }
  finding.details.push_back(
      {"absent", base::list_some(names) + ", which " + absent[0].by->label() + " requires"});
  finding.fixes.push_back(install_beside(evidence, *absent[0].by, requirements, through_extras));
}

bool is_stand_in(Evidence& evidence, const trace::Object& object) {
  const std::string& user = evidence.log.object(object.needed_by).path;
  return !installs::family_of(object.name).wheel.empty() && base::site_directory(object.path).empty() &&
         (evidence.is_torch_file(user) || !installs::wheel_set_of(user).empty()) &&
         !absent_wheels(evidence, object.name, user).empty();
}

bool add_package_remedy(const FailedLoad& failure, const Member& missing, trace::Finding& finding) {
  Evidence& evidence = failure.evidence;
  const std::string user = missing.needed_by >= 0 ? failure.members[missing.needed_by].path
                                                  : failure.log.object(failure.load.open.caller).path;
  if (add_lost_link(failure, missing, finding) || add_lost_file(evidence, missing.name, finding)) return true;
  const std::vector<installs::Need> absent = absent_wheels(evidence, missing.name, user);
  if (!absent.empty()) add_absent_wheels(evidence, absent, finding);
  return !absent.empty();
}

void add_environment_script(const std::string& copy, trace::Finding& finding) {
  const installs::Family& family = installs::family_of(copy);
  for (const std::string& directory : family.script.empty() ? base::Strings() : base::ancestors(copy)) {
    const std::string script = base::join_path(directory, family.script);
    if (!base::exists(script)) continue;
    finding.details.push_back(
        {"", family.product + " is installed, but its environment is not set in this shell."});
    finding.fixes.push_back(advice("source " + base::shell_quote(script)));
    return;
  }
}

void add_usual_remedy(Evidence& evidence, const std::string& name, const std::string& user,
                      trace::Finding& finding) {
  const installs::Family& family = installs::family_of(name);
  if (family.is_of_cuda()) return add_optional_wheel(evidence, name, user, finding);
  if (!family.remark.empty()) finding.details.push_back({"", family.remark});
  if (family.kind == installs::Kind::torch) {
    finding.fixes.push_back(advice(evidence.is_python()
                                       ? "install torch in this environment, and import it first"
                                       : "put the lib directory of its libtorch on LD_LIBRARY_PATH"));
  } else {
    finding.fixes.push_back(advice(family.fix.empty() ? "install the package that has " + name +
                                                            ", or add its directory to LD_LIBRARY_PATH"
                                                      : family.fix));
  }
}

}  // namespace torchguard::diagnose
