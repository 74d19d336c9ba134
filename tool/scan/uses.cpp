#include "tool/scan/uses.hpp"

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

Uses::Uses(const World& world, Survey& survey, PythonSource& source)
    : world_(world), survey_(survey), source_(source) {
  for (const FailedFile& failure : survey.failures()) failures_[failure.file] = &failure;
}

Facts Uses::facts_of(const NativeFile& file) {
  const bool is_top = survey_.is_torch_import(file) || base::directory_name(file.path) == file.site;
  return kCannotLoad | when(!file.site.empty() && !has_main_part(*file.package), kNothingElseLoads) |
         when(is_imported(file),
              kImported | when(is_top || source_.is_imported_with_its_package(file), kImportedWithPackage));
}

Facts Uses::facts_of(const FailedFile& failure) {
  const NativeFile& file = *failure.file;
  const ErrorKind kind = failure.errors[0].kind;
  const Strings missing = file.is_usable() ? missing_for(failure) : Strings();
  const Facts facts = kCannotLoad | when(is_damaged(file), kDamaged) | facts_of_absence(file.path, missing);
  if ((facts & (kDamaged | kOptionalPart | kLacksOnlyDriver)) != 0) return facts;

  const bool is_module = file.role == FileRole::module;
  const bool extends_torch = file.links_torch() && !world_.is_torch_file(file.path);
  const bool for_other_libc =
      (kind == ErrorKind::missing_version && installs::is_system_runtime(failure.errors[0].object)) ||
      std::ranges::any_of(
          missing, [](const std::string& name) { return installs::family_of(name).kind == Kind::musl; });
  const bool is_misbuilt =
      ((is_module || extends_torch) &&
       (kind != ErrorKind::not_found || for_other_libc || !file.is_usable())) ||
      (extends_torch && (has_cuda(missing) || std::ranges::any_of(missing, is_torch_library)));
  const auto is_named = [&](const NativeFile* member) { return source_.names(*member); };
  return facts | facts_of(file) | facts_of_purpose(failure) | facts_of_variants(failure) |
         when(is_misbuilt, kMisbuilt) |
         when(is_module || extends_torch || std::ranges::any_of(failure.members, is_named), kUsed) |
         when(!file.is_usable(), kForeign) |
         when(for_other_libc || kind == ErrorKind::exec_stack || kind == ErrorKind::bad_file ||
                  (has_cuda(missing) && !file.site.empty()),
              kForOtherSystem);
}

bool Uses::is_imported(const NativeFile& file) {
  return survey_.is_torch_import(file) ||
         (file.role != FileRole::library &&
          (base::directory_name(file.path) == file.site || source_.imports_outright(file)));
}

// Whether the package has a file that works, or would with a driver, or is judged as what it cannot do
// without.
bool Uses::has_main_part(const NativePackage& package) {
  const auto [known, fresh] = has_main_part_.try_emplace(&package);
  if (!fresh) return known->second;
  return known->second = std::ranges::any_of(package.files, [&](const NativeFile* file) {
           return survey_.fate_of(*file) == Fate::loads ||
                  (failures_.contains(file) &&
                   ((facts_of_absence(file->path, missing_for(*failures_[file])) & kLacksOnlyDriver) != 0 ||
                    is_imported(*file)));
         });
}

// A package may ship files for other systems, and links that lead nowhere. Those go by their use.
bool Uses::is_damaged(const NativeFile& file) const {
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

// Some files are not meant to load in a plain process, as ray's jemalloc and open3d's operators for torch.
Facts Uses::facts_of_purpose(const FailedFile& failure) {
  const NativeFile& file = *failure.file;
  const NativePackage& package = *file.package;
  const auto is_torchs = [&](const loader::LoadError& error) {
    return error.kind == ErrorKind::not_found
               ? world_.torch().directory.empty() && is_torch_library(error.object)
               : !file.links_torch() &&
                     base::matches_any(installs::catalogue().torch.c_symbols, error.symbol);
  };
  return when(file.role == FileRole::library && failure.errors[0].kind == ErrorKind::static_tls &&
                  source_.names(file, "LD_PRELOAD"),
              kPreloadedByPackage) |
         when(base::matches_any(installs::catalogue().scan.opened_if_they_fit, file.path), kOpenedIfItFits) |
         when(std::ranges::all_of(failure.errors, is_torchs) && !is_imported(file) &&
                  has_main_part(package) && !survey_.comes_after_torch(package) &&
                  !survey_.requires_any(package, {"torch"}),
              kBridgesToTorch);
}

std::vector<const NativeFile*> Uses::variants_of(const NativeFile& file) {
  constexpr size_t kLargestFamily = 64;
  const auto [families, fresh] = families_.try_emplace(file.package);
  if (fresh) {
    for (const NativeFile* member : file.package->files)
      families->second[variant_family(variant_of(*member).path)].push_back(member);
  }
  std::vector<const NativeFile*> variants = families->second[variant_family(variant_of(file).path)];
  if (variants.size() > kLargestFamily) return {};
  // `import MPI` takes MPI.mpich.so or MPI.openmpi.so, and no module of another name.
  const bool needs_its_name = is_imported(file);
  std::erase_if(variants, [&](const NativeFile* other) {
    return other->probe->file == file.probe->file || other->role == FileRole::other_python ||
           !are_variants(variant_of(file), variant_of(*other)) ||
           (needs_its_name && (other->module_name() != file.module_name() ||
                               base::directory_name(other->path) != base::directory_name(file.path)));
  });
  return variants;
}

Facts Uses::facts_of_variants(const FailedFile& failure) {
  const auto distance = [](const FailedFile& one) {
    return one.file->is_usable() ? missing_for(one).size() : SIZE_MAX;
  };
  Facts facts = 0;
  bool one_has_cuda = false;
  for (const NativeFile* other : variants_of(*failure.file)) {
    const bool loads = survey_.fate_of(*other) == Fate::loads;
    one_has_cuda = one_has_cuda || (loads && has_cuda(other->probe->elf.needed));
    // Of two that are equally near, the later name is mostly for the newer release.
    const bool is_nearer =
        failures_.contains(other) && std::pair(distance(*failures_[other]), failure.file->path) <
                                         std::pair(distance(failure), other->path);
    facts |= when(loads, kVariantLoads) | when(is_nearer, kVariantIsNearer) |
             when(!failure.file->site.empty(), kNoVariantLoads);
  }
  // An extension takes its CUDA build whenever torch has CUDA.
  return facts | when((facts & kVariantLoads) != 0 && !one_has_cuda && world_.torch().cuda != 0 &&
                          failure.file->links_torch() && has_cuda(missing_for(failure)),
                      kOnlyCpuVariantLoads);
}

}  // namespace torchguard::tool
