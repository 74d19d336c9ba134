#include "tool/diagnose/fixes/remedies.hpp"

#include <set>
#include "installs/catalogue.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/other_names.hpp"

namespace torchguard::tool {
namespace {

// An image for JetPack 4 has that much of CUDA, and counts on the container's runtime for the rest.
bool add_absent_mounts(Process& process, const std::string& name, Fault& fault) {
  const Strings& directories = process.directories();
  const auto has_only_stubs = [](const std::string& directory) {
    return base::exists(directory + "/libcudart_static.a") &&
           base::expand_glob(base::escape_glob(directory) + "/libcudart.so.*").empty();
  };
  const auto toolkit = std::ranges::find_if(directories, has_only_stubs);
  if (toolkit == directories.end()) return false;
  for (const auto& [preset, paths] : installs::catalogue().platforms) {
    const std::string words = base::value_of(installs::catalogue().unmounted, preset);
    const bool is_that_platform = process.log.process.arch == "aarch64" ||
                                  base::contains(base::real_path(*toolkit), "/aarch64-linux/") ||
                                  std::ranges::any_of(directories, std::bind_front(base::matches_any, paths));
    if (words.empty() || !is_that_platform) continue;
    fault.explain(shown(*toolkit) + " has only stubs and static libraries, and no " + name +
                  " is mounted there.");
    fault.fixes.push_back(advice(words));
    return true;
  }
  return false;
}

std::string usual_fix(const std::string& name) {
  const installs::Family& family = installs::family_of(name);
  if (base::exists("/etc/NIXOS"))
    return "put the lib directory of " + (family.nix.empty() ? "the Nix package that has it" : family.nix) +
           " on LD_LIBRARY_PATH, in your Nix shell";
  if (!family.fix.empty()) return family.fix;
  if (const installs::SystemPackage* package = installs::system_package_of(name)) return package->commands();
  return "install the package that has " + name + ", or add its directory to LD_LIBRARY_PATH";
}

// That of torch, or else of the wheels that are installed; 0 if nothing tells.
int64_t cuda_in_use(const World& world) {
  std::set<int64_t> releases;
  for (const installs::Site* site : world.installs()) {
    for (const installs::Package& package : site->packages()) {
      const size_t mark = package.name.rfind("-cu");
      if (const auto release =
              mark == std::string::npos ? std::nullopt : base::parse_integer(package.name.substr(mark + 3)))
        releases.insert(*release);
    }
  }
  return world.torch().cuda != 0 ? world.torch().cuda : releases.size() == 1 ? *releases.begin() : 0;
}

// A wheel that nothing requires is safe to add only where no other release of it is in use.
void add_optional_wheel(Process& process, const std::string& name, const std::string& user, Fault& fault) {
  const installs::Family& family = installs::family_of(name);
  const installs::TorchBuild& torch = process.world.torch();
  const std::vector<int64_t> releases = family.cuda_releases(name);
  const int64_t in_use = cuda_in_use(process.world);
  const int64_t cuda =
      torch.cuda != 0 || releases.empty() || base::includes(releases, in_use) ? in_use : releases.back();
  if (const std::string system = installs::product_of(name); system != family.product) {
    if (!family.fix.empty()) return fault.fixes.push_back(advice(family.fix));
    fault.fixes.push_back(advice("install the build of " + process.label_of(user) + " for this release of " +
                                 system + ", or the " + system + " that has " + name));
    return;
  }
  const installs::Package* neighbour = process.owner(user);
  const auto has_one = [&](const installs::Site* site) {
    return std::ranges::any_of(
        site->packages(), [&](const installs::Package& package) { return family.is_in_wheel(package.name); });
  };
  const bool uses_system_cuda =
      torch.cuda != 0 && base::expand_glob(base::escape_glob(base::directory_name(torch.directory)) +
                                           installs::catalogue().places.wheel_sets.at(0))
                             .empty();
  if (cuda < family.first_cuda || uses_system_cuda || process.world.is_torch_file(user) ||
      neighbour == nullptr || !neighbour->is_wheel() || !process.world.is_python() ||
      (!releases.empty() && !base::includes(releases, cuda)) ||
      std::ranges::any_of(process.world.installs(), has_one)) {
    if (!family.fix.empty()) return fault.fixes.push_back(advice(family.fix));
    const std::string product =
        family.product.empty() || family.product == "CUDA" ? "the CUDA toolkit" : family.product;
    fault.fixes.push_back(advice("install the release of " + product + " that has " + name +
                                 (cuda == 0 ? "" : ", for CUDA " + std::to_string(cuda)) +
                                 ", and put its lib directory on LD_LIBRARY_PATH"));
    return;
  }
  const bool has_own_numbers = family.keeps_suffix && !family.cuda.empty();
  installs::Requirement wanted = installs::releases_of(
      family.wheel_for(cuda),
      has_own_numbers ? "==" + std::to_string(installs::major_version(name)) + ".*" : family.releases);
  for (const auto& [extra, requirement] : installs::extras_of(*neighbour, process.world.marker_facts())) {
    if (requirement.name == wanted.name && !requirement.specifier.empty())
      wanted.specifier = requirement.specifier;
  }
  fault.explain(
      "A wheel has it. If it is still not found once that is installed, run this again for the path.");
  fault.fixes.push_back(install_beside(process, *neighbour, {wanted}));
}

}  // namespace

bool should_restore(Process& process, const installs::RecordedFile& lost) {
  const bool is_shared = lost.package->site->libraries().count(lost.path) > 1;
  return installs::is_current(*lost.package) &&
         (!is_shared || torchs_rival_of(process, *lost.package) == nullptr);
}

const installs::RecordedFile* lost_file(Process& process, const std::string& name) {
  const std::string ending = "/" + base::base_name(name);
  for (const installs::Site* site : process.world.installs()) {
    for (const auto& [path, record] : site->libraries()) {
      if (path.ends_with(ending) && record.package->is_wheel() && !base::link_status(path) &&
          should_restore(process, record))
        return &record;
    }
  }
  return nullptr;
}

void add_interruption(const installs::Package& package, Fault& fault) {
  if (package.is_half_removed)
    fault.explain("pip was stopped while it replaced " + package.label() + ", and left " +
                  base::base_name(package.metadata) + " behind.");
}

bool add_lost_file(Process& process, const std::string& name, Fault& fault) {
  const installs::RecordedFile* lost = lost_file(process, name);
  if (lost == nullptr) return false;
  fault.cause = files_of(*lost->package);
  fault.add("lost", lost->path + ", which " + lost->package->label() + " installed");
  add_interruption(*lost->package, fault);
  fault.fixes.push_back(reinstall(process, lost->package));
  return true;
}

bool is_stand_in(Process& process, const trace::Object& object) {
  const std::string& user = process.log.object(object.needed_by).path;
  return !installs::family_of(object.name).wheel.empty() && base::site_directory(object.path).empty() &&
         (process.world.is_torch_file(user) || !installs::wheel_set_of(user).empty()) &&
         !absent_wheels(process, object.name, user).empty();
}

bool add_package_remedy(const FailedLoad& failure, const Member& missing, Fault& fault) {
  Process& process = failure.process;
  const std::string& user = failure.user_of(missing);
  if (add_lost_link(failure, missing, fault) || add_lost_file(process, missing.name, fault)) return true;
  const std::vector<installs::Need> absent = absent_wheels(process, missing.name, user);
  if (!absent.empty()) add_absent_wheels(process, absent, fault);
  return !absent.empty() || add_absent_depends(process, missing.name, user, fault);
}

void add_environment_script(const std::string& copy, Fault& fault) {
  const installs::Family& family = installs::family_of(copy);
  for (const std::string& directory : family.script.empty() ? Strings() : base::ancestors(copy)) {
    const std::string script = base::join_path(directory, family.script);
    if (!base::exists(script)) continue;
    fault.explain(family.product + " is installed, but its environment is not set in this shell.");
    fault.fixes.push_back(advice("source " + base::shell_quote(script)));
    return;
  }
}

bool may_be_bundled(const std::string& name) {
  const installs::Family& family = installs::family_of(name);
  using installs::Kind;
  return family.product.empty() && family.wheel.empty() &&
         !base::includes(std::array{Kind::driver, Kind::torch, Kind::torch_backend}, family.kind);
}

void add_usual_remedy(Process& process, const std::string& name, const std::string& user, Fault& fault) {
  const installs::Family& family = installs::family_of(name);
  if (family.is_of_cuda() && family.fix.empty() && add_absent_mounts(process, name, fault)) return;
  if (family.is_of_cuda()) return add_optional_wheel(process, name, user, fault);
  if (!family.remark.empty()) fault.explain(family.remark);
  if (family.kind == installs::Kind::torch) {
    fault.fixes.push_back(advice(process.world.is_python()
                                     ? "install torch in this environment, and import it first"
                                     : "put the lib directory of its libtorch on LD_LIBRARY_PATH"));
  } else {
    fault.fixes.push_back(advice(usual_fix(name)));
  }
}

}  // namespace torchguard::tool
