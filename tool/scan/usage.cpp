#include "tool/scan/usage.hpp"

#include "installs/catalogue.hpp"
#include "tool/diagnose/load_facts.hpp"
#include "tool/diagnose/variants.hpp"

namespace torchguard::tool {
namespace {

using installs::Kind;
using loader::ErrorKind;

Strings missing_for(const FailedFile& failure) {
  Strings names;
  for (const loader::LoadError& error : failure.errors) {
    if (error.kind == ErrorKind::not_found) names.push_back(error.object);
  }
  return names;
}

bool has_cuda(const Strings& names) {
  return std::ranges::any_of(names,
                             [](const std::string& name) { return installs::family_of(name).is_of_cuda(); });
}

Variant variant_of(const NativeFile& file) {
  return {file.path.substr(file.site.size()), file.probe->elf.needed};
}

}  // namespace

UsageAnalysis::UsageAnalysis(const World& world, const Inventory& inventory, Survey& survey,
                             PackageCode& code)
    : world_(world), inventory_(inventory), survey_(survey), code_(code) {
  for (const FailedFile& failure : survey.failures()) failures_[failure.file] = &failure;
}

Facts UsageAnalysis::facts_of(const NativeFile& file) {
  if (file.site.empty()) return kCannotLoad;
  const bool is_module = file.role != FileRole::library;
  if (survey_.is_torch_import(file) || (is_module && base::directory_name(file.path) == file.site))
    return kCannotLoad | kNeededByImport;
  const Certainty certainty = code_.certainty_of(file);
  if (certainty == Certainty::always) return kCannotLoad | kNeededByImport;
  const bool is_in_submodule = !code_.public_module_needing(file).empty();
  const bool is_named =
      !is_module && code_.on_import(*file.package).names_for_later(base::base_name(file.path));
  // A package that imports a module inside `try` can do without it. One that opens libraries inside `try`
  // mostly gives up after the last.
  bool is_counted_on = certainty != Certainty::never || is_named;
  if (is_module) {
    is_counted_on =
        certainty != Certainty::tried && base::exists(base::directory_name(file.path) + "/__init__.py");
  }
  return kCannotLoad | when(is_in_submodule, kNeededBySubmodule) |
         when(is_in_submodule && code_.dependent_needing(file) != nullptr, kNeededByImport) |
         when(certainty != Certainty::never || is_named, kOptionallyImported) |
         when(is_counted_on && !has_main_part(*file.package), kNothingElseLoads);
}

std::string UsageAnalysis::importer_of(const NativeFile& file) {
  if (code_.certainty_of(file) == Certainty::always) return "";
  const std::string module = code_.public_module_needing(file);
  if (module.empty()) return "";
  const installs::Package* dependent = code_.dependent_needing(file);
  return dependent != nullptr ? dependent->label() : module;
}

Facts UsageAnalysis::facts_of(const FailedFile& failure) {
  const NativeFile& file = *failure.file;
  const ErrorKind kind = failure.errors[0].kind;
  const Strings missing = file.is_usable() ? missing_for(failure) : Strings();
  const Facts facts = kCannotLoad | when(is_damaged(file), kDamaged) | facts_of_absence(file.path, missing);
  if ((facts & (kDamaged | kOptionalPart | kLacksOnlyDriver)) != 0) return facts;

  const Facts of_variants = facts_of_variants(failure);
  if (verdict_on(facts | of_variants | kNeededByImport).severity == Severity::note)
    return facts | of_variants;

  const bool is_for_other_torch = seems_built_for_other_torch(failure, missing);
  Facts of_use = facts_with_related_files(failure);
  // If code names a library whose TLS is too large for any dlopen, such as an allocator, it is to preload it.
  if (kind == ErrorKind::static_tls && file.role == FileRole::library) of_use &= ~Facts{kOptionallyImported};
  return facts | of_variants | of_use | when(is_for_other_torch, kForOtherTorch) |
         when(is_of_absent_extra(file, missing), kForAbsentExtra) |
         when(base::matches_any(installs::catalogue().scan.opened_if_they_fit, file.path),
              kOpenedIfCompatible);
}

bool UsageAnalysis::seems_built_for_other_torch(const FailedFile& failure, const Strings& missing) {
  const NativeFile& file = *failure.file;
  const bool is_mismatch = !file.is_usable() || failure.errors[0].kind != ErrorKind::not_found ||
                           has_cuda(missing) || std::ranges::any_of(missing, is_torch_library);
  if (!file.links_torch() || !is_mismatch || world_.is_torch_file(file.path) || file.site.empty())
    return false;
  return survey_.requires_any(*file.package, {"torch"}) || code_.on_import(*file.package).imports("torch");
}

// A failed file stands for its variants, and for the dependencies that fail with it.
Facts UsageAnalysis::facts_with_related_files(const FailedFile& failure) {
  Facts facts = facts_of(*failure.file);
  for (const auto& files : {failure.members, variants_of(*failure.file)}) {
    for (const NativeFile* other : files) {
      if (other->role == FileRole::library && survey_.status_of(*other) != LoadStatus::loads)
        facts |= facts_of(*other);
    }
  }
  return facts;
}

// A main part is a module or a plug-in that works, or would with a driver, or that the package's import is
// known to need. A bundled dependency is never one.
bool UsageAnalysis::is_main_part(const NativeFile& file) {
  if (file.role != FileRole::module && inventory_.is_linked(file)) return false;
  if (survey_.status_of(file) == LoadStatus::loads || code_.certainty_of(file) == Certainty::always)
    return true;
  const auto failure = failures_.find(&file);
  return failure != failures_.end() &&
         (facts_of_absence("", missing_for(*failure->second)) & kLacksOnlyDriver) != 0;
}

bool UsageAnalysis::has_main_part(const NativePackage& package) {
  const auto [known, is_new] = has_main_part_.try_emplace(&package);
  if (is_new) {
    known->second =
        std::ranges::any_of(package.files, [&](const NativeFile* file) { return is_main_part(*file); });
  }
  return known->second;
}

// A package may ship files for other systems, and links that lead nowhere. Those are judged by their use.
bool UsageAnalysis::is_damaged(const NativeFile& file) const {
  const installs::Package* package = file.package->installed;
  switch (file.probe->verdict) {
    case loader::Verdict::usable:
    case loader::Verdict::wrong_class:
    case loader::Verdict::wrong_machine: return false;
    case loader::Verdict::dangling:
      return package == nullptr || package->is_wheel() || package->manager == installs::Manager::none;
    case loader::Verdict::not_elf:
    case loader::Verdict::unloadable:
      return file.probe->defect != loader::Defect::other || file.probe->size == 0 ||
             std::ranges::none_of(world_.disk().installed.records_of(file.path),
                                  [](const auto* record) { return record->is_intact(true); });
    default: return true;
  }
}

// Whether the file serves an extra of its package that is not installed.
bool UsageAnalysis::is_of_absent_extra(const NativeFile& file, const Strings& missing) const {
  const installs::Package* package = file.package->installed;
  if (missing.empty() || package == nullptr || package->site == nullptr) return false;
  const std::string names = base::lower_case(
      file.path.substr(std::min(file.path.find('/', file.site.size() + 1), file.path.size())) + " " +
      base::join(missing, " "));
  return std::ranges::any_of(installs::extras_of(*package, world_.marker_facts()), [&](const auto& extra) {
    const std::string& wanted = extra.second.name;
    const auto brings_it = [&](const std::string& name) {
      return installs::family_of(name).is_in_wheel(wanted) ||
             base::library_stem(name).starts_with("lib" + wanted);
    };
    return installs::find_package(wanted, world_.installs()) == nullptr &&
           (std::ranges::any_of(missing, brings_it) ||
            base::includes(base::split(names, " /._-"), extra.first));
  });
}

std::vector<const NativeFile*> UsageAnalysis::variants_of(const NativeFile& file) {
  constexpr size_t kLargestFamily = 64;
  const auto [families, is_new] = families_.try_emplace(file.package);
  if (is_new) {
    for (const NativeFile* member : file.package->files)
      families->second[variant_family(variant_of(*member).path)].push_back(member);
  }
  std::vector<const NativeFile*> variants = families->second[variant_family(variant_of(file).path)];
  if (variants.size() > kLargestFamily) return {};
  // `import MPI` takes MPI.mpich.so or MPI.openmpi.so, and no module of another name.
  const bool needs_its_name = file.role == FileRole::module && variants.size() > 1 &&
                              code_.on_import(*file.package).of_module(stem_of(file)) == Certainty::always;
  std::erase_if(variants, [&](const NativeFile* other) {
    return other->probe->file == file.probe->file || other->role == FileRole::other_python ||
           !are_variants(variant_of(file), variant_of(*other)) ||
           (needs_its_name && (other->module_name() != file.module_name() ||
                               base::directory_name(other->path) != base::directory_name(file.path)));
  });
  return variants;
}

Facts UsageAnalysis::facts_of_variants(const FailedFile& failure) {
  const auto distance = [](const FailedFile& one) {
    return one.file->is_usable() ? missing_for(one).size() : SIZE_MAX;
  };
  Facts facts = 0;
  bool one_has_cuda = false;
  for (const NativeFile* other : variants_of(*failure.file)) {
    const bool loads = survey_.status_of(*other) == LoadStatus::loads;
    one_has_cuda = one_has_cuda || (loads && has_cuda(other->probe->elf.needed));
    // Of two that are equally near, the later name is mostly for the newer release.
    const bool is_nearer =
        failures_.contains(other) && std::pair(distance(*failures_[other]), failure.file->path) <
                                         std::pair(distance(failure), other->path);
    facts |= when(loads, kVariantLoads) | when(is_nearer, kCloserVariantExists) |
             when(!failure.file->site.empty(), kNoVariantLoads);
  }
  // An extension takes its CUDA build whenever torch has CUDA.
  const bool loses_cuda = (facts & kVariantLoads) != 0 && !one_has_cuda && world_.torch().cuda != 0 &&
                          failure.file->links_torch() && has_cuda(missing_for(failure));
  return facts | when(loses_cuda, kOnlyCpuVariantLoads);
}

}  // namespace torchguard::tool
