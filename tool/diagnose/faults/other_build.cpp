// A package was built for another torch or CUDA. The first symptom is often a missing library, such as
// libcudart.so.12 beside a torch for CUDA 13, or libc10_cuda.so beside one for the CPU. Supplying that
// library would be no fix, so the package is the culprit.
#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/fit_to_torch.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"

namespace torchguard::tool {
namespace {

// The parts of the sentence "PACKAGE was built for `built_for`, but `but`".
struct BuildMismatch {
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

// For a missing library of torch's own, such as libc10_cuda.so.
std::optional<BuildMismatch> torch_library_mismatch(const installs::TorchBuild& torch,
                                                    const std::string& name) {
  const std::string path = torch.directory + "/lib/" + name;
  if (base::exists(path) || !base::expand_glob(base::escape_glob(path) + ".*").empty()) return std::nullopt;
  const std::string& product = installs::family_of(name).product;
  const std::string but = torch.label() + " has no " + name;
  if (product.empty()) return BuildMismatch{"another torch", but, Age::may_be_too_old};
  return BuildMismatch{"a torch with " + product, but, Age::for_another_device};
}

bool is_cpu_only(const installs::TorchBuild& torch) {
  return base::exists(torch.directory + "/version.py") &&
         !base::exists(torch.directory + "/lib/libtorch_cuda.so");
}

// The age of a package that needs release `needed` of something, where torch has release `present`.
Age age_by_release(int64_t needed, int64_t present) {
  return needed < present ? Age::may_be_too_old : Age::too_new;
}

// For a missing library of CUDA's, beside a torch that was built with CUDA.
std::optional<BuildMismatch> cuda_library_mismatch(const installs::TorchBuild& torch,
                                                   const std::string& name) {
  const std::vector<int64_t> releases = installs::family_of(name).cuda_releases(name);
  if (!releases.empty() && !base::includes(releases, torch.cuda))
    return BuildMismatch{"CUDA " + std::to_string(releases.back()),
                         torch.label() + " is for CUDA " + std::to_string(torch.cuda),
                         age_by_release(releases.back(), torch.cuda)};
  const std::string present = release_in_wheels(torch, name);
  const int64_t needed = installs::major_version(name);
  if (present.empty() || needed == 0 || installs::major_version(present) == needed) return std::nullopt;
  return BuildMismatch{name, torch.label() + " needs " + present + ", and one wheel cannot have both",
                       age_by_release(needed, installs::major_version(present))};
}

// What the missing library `name` shows about the torch or CUDA that its user was built for.
std::optional<BuildMismatch> build_mismatch_of(const installs::TorchBuild& torch, const std::string& name,
                                               bool links_torch) {
  if (is_torch_library(name)) return torch_library_mismatch(torch, name);
  if (!installs::family_of(name).is_of_cuda()) return std::nullopt;
  if (torch.cuda != 0) return cuda_library_mismatch(torch, name);
  if (links_torch && is_cpu_only(torch))
    return BuildMismatch{"CUDA", torch.label() + " was built without it"};
  return std::nullopt;
}

Fault other_build_fault(const FailedLoad& failure, const BuildMismatch& mismatch,
                        const std::vector<const Member*>& missing, bool links_torch) {
  Process& process = failure.process;
  const std::string root = failure.load.target();
  const installs::Package* package = process.distribution(root);
  const std::string who = process.label_of(root);
  Fault fault = fault_of_library(failure, Code::version_mismatch, root,
                                 who + " was built for " + mismatch.built_for + ", but " + mismatch.but);
  fault.is_incompatible = true;
  Strings names;
  for (const Member* member : missing) names.push_back(member->name);
  fault.add("not found", base::list_some(names));
  if (links_torch) {
    fault.fixes = fit_to_torch(process, package, root, mismatch.age);
    return fault;
  }
  const std::string& name = package != nullptr ? package->name : who;
  fault.fixes.push_back(advice("install a build of " + name + " for the CUDA libraries of " +
                               process.world.torch().label() + ", or keep the two in separate environments"));
  return fault;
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
    if (const std::optional<BuildMismatch> mismatch = build_mismatch_of(torch, member->name, links_torch))
      return other_build_fault(failure, *mismatch, missing, links_torch);
  }
  return ruled_out(Code::version_mismatch, "what is missing is not tied to another torch or CUDA");
}

}  // namespace torchguard::tool
