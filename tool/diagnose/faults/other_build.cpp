// A package was built for another torch or CUDA. The first symptom is often a missing library, such as
// libcudart.so.12 beside a torch for CUDA 13, or libc10_cuda.so beside one for the CPU. Supplying that
// library would be no fix, so the package is the culprit.
#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/account.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"

namespace torchguard::tool {
namespace {

struct Misfit {
  std::string built_for;
  std::string but;
  Age age = Age::for_another_device;
};

// A release of the same library that torch's own wheels have.
std::string release_in_wheels(const installs::TorchBuild& torch, const std::string& name) {
  for (const std::string& wheels : installs::catalogue().places.wheel_sets) {
    const Strings found =
        base::expand_glob(base::escape_glob(base::directory_name(torch.directory)) + wheels + "/" +
                          base::escape_glob(base::library_stem(name)) + ".so.*");
    if (!found.empty()) return base::base_name(found[0]);
  }
  return "";
}

std::optional<Misfit> misfit_of(const installs::TorchBuild& torch, const std::string& name,
                                bool links_torch) {
  const installs::Family& family = installs::family_of(name);
  if (is_torch_library(name)) {
    if (base::exists(torch.directory + "/lib/" + name) ||
        !base::expand_glob(base::escape_glob(torch.directory + "/lib/" + name) + ".*").empty())
      return std::nullopt;
    return Misfit{family.product.empty() ? "another torch" : "a torch with " + family.product,
                  torch.label() + " has no " + name,
                  family.product.empty() ? Age::may_be_too_old : Age::for_another_device};
  }
  if (!family.is_of_cuda()) return std::nullopt;
  const std::vector<int64_t> releases = family.cuda_releases(name);
  if (torch.cuda == 0)
    return links_torch && base::exists(torch.directory + "/version.py") &&
                   !base::exists(torch.directory + "/lib/libtorch_cuda.so")
               ? std::optional(Misfit{"CUDA", torch.label() + " was built without it"})
               : std::nullopt;
  if (!releases.empty() && !base::includes(releases, torch.cuda))
    return Misfit{"CUDA " + std::to_string(releases.back()),
                  torch.label() + " is for CUDA " + std::to_string(torch.cuda),
                  releases.back() < torch.cuda ? Age::may_be_too_old : Age::too_new};
  const std::string present = release_in_wheels(torch, name);
  if (present.empty() || installs::major_version(name) == 0 ||
      installs::major_version(present) == installs::major_version(name))
    return std::nullopt;
  return Misfit{
      name, torch.label() + " needs " + present + ", and one wheel cannot have both",
      installs::major_version(name) < installs::major_version(present) ? Age::may_be_too_old : Age::too_new};
}

}  // namespace

MaybeFault other_build(const FailedLoad& failure) {
  Process& process = failure.process;
  const installs::TorchBuild& torch = process.world.torch();
  const std::string root = failure.load.target();
  if (failure.error.kind != loader::ErrorKind::not_found || failure.members.empty() ||
      failure.members[0].path.empty())
    return ruled_out(Code::version_mismatch, "no dependency is missing");
  if (torch.directory.empty() || process.world.is_torch_file(root))
    return ruled_out(Code::version_mismatch, "there is no torch for it to differ from");
  const auto is_of_torch = [](const Member& member) { return is_torch_library(member.name); };
  const bool links_torch = std::ranges::any_of(failure.members, is_of_torch);
  std::vector<const Member*> missing = failure.missing();
  std::stable_partition(missing.begin(), missing.end(),
                        [&](const Member* member) { return is_of_torch(*member); });
  for (const Member* member : missing) {
    const std::string& user = failure.members[member->needed_by].path;
    // A package that does not share torch's tensors can bring a CUDA of its own.
    if (process.world.is_torch_file(user) || (!links_torch && !process.likely_copies(member->name).empty()))
      continue;
    const std::optional<Misfit> misfit = misfit_of(torch, member->name, links_torch);
    if (!misfit) continue;
    const installs::Package* package = process.distribution(root);
    const std::string who = process.label_of(root);
    Fault fault = fault_of_library(failure, Code::version_mismatch, root,
                                   who + " was built for " + misfit->built_for + ", but " + misfit->but);
    fault.is_misfit = true;
    Strings names;
    for (const Member* each : missing) names.push_back(each->name);
    fault.add("not found", base::list_some(names));
    fault.fixes = links_torch ? fit_to_torch(process, package, root, misfit->age) : Fixes();
    if (!links_torch)
      fault.fixes.push_back(advice("install a build of " + (package != nullptr ? package->name : who) +
                                   " for the CUDA libraries of " + torch.label() +
                                   ", or keep the two in separate environments"));
    return fault;
  }
  return ruled_out(Code::version_mismatch, "what is missing is not tied to another torch or CUDA");
}

}  // namespace torchguard::tool
