#include "tool/scan/weigh.hpp"

#include "base/paths.hpp"

namespace torchguard::scan {
namespace {

using installs::Kind;
using loader::ErrorKind;
using loader::Verdict;
using trace::Severity;

bool lacks_any(const Failure& failure, const std::function<bool(const installs::Family&)>& test) {
  return std::ranges::any_of(failure.errors, [&](const loader::LoadError& error) {
    return error.kind == ErrorKind::not_found && test(installs::family_of(error.object));
  });
}

bool lacks_cuda(const Failure& failure) {
  return lacks_any(failure, std::mem_fn(&installs::Family::is_of_cuda));
}

bool uses_cuda(const NativeFile& file) {
  return std::ranges::any_of(file.probe->elf.needed,
                             [](const std::string& name) { return installs::family_of(name).is_of_cuda(); });
}

size_t distance_from_loading(const Failure& failure) {
  if (!failure.file->is_usable()) return SIZE_MAX;
  return std::ranges::count(failure.errors, ErrorKind::not_found, &loader::LoadError::kind);
}

bool is_as_installed(const std::string& path) {
  return std::ranges::any_of(installs::records_of(path),
                             [](const installs::RecordedFile* record) { return record->is_intact(true); });
}

}  // namespace

bool lacks_only(const loader::Failures& errors, std::initializer_list<Kind> kinds) {
  return std::ranges::all_of(errors, [&](const loader::LoadError& error) {
    return error.kind == ErrorKind::not_found &&
           base::includes(kinds, installs::family_of(error.object).kind);
  });
}

Scales::Scales(const Target& target, Survey& survey, PythonSource& source)
    : target_(target), survey_(survey), source_(source) {
  for (const Failure& failure : survey.failures()) failures_[failure.file] = &failure;
}

Weight Scales::weigh(const Failure& failure) {
  const NativeFile& file = *failure.file;
  if (std::optional<Weight> weight = weigh_damage(file)) return *weight;
  if (file.is_usable() && failure.errors[0].kind == ErrorKind::not_found &&
      base::matches_any(installs::catalogue().optional_parts, file.path))
    return {Severity::note, "the package works without that part"};
  if (lacks_only(failure.errors, {Kind::driver})) return {Severity::note, "that comes with a driver"};
  if (std::optional<Weight> weight = weigh_purpose(failure)) return *weight;
  if (is_essential(file)) return weigh_essential(failure);
  const std::optional<Weight> as_variant = weigh_variant(failure, variants_.of(file));
  if (as_variant && as_variant->has_stand_in) return *as_variant;
  if (lacks_only(failure.errors, {Kind::driver, Kind::optional})) return {Severity::note, "that is optional"};
  return as_variant ? *as_variant : weigh_by_use(failure);
}

bool Scales::is_essential(const NativeFile& file) {
  return survey_.is_torch_import(file) ||
         (file.role != Role::library &&
          (base::directory_name(file.path) == file.site || source_.imports_outright(file)));
}

// Whether the package has a file that works, or would with a driver, or is judged as what it cannot do
// without.
bool Scales::has_main_part(const Package& package) {
  const auto [known, fresh] = has_main_part_.try_emplace(&package);
  if (!fresh) return known->second;
  return known->second = std::ranges::any_of(package.files, [&](const NativeFile* file) {
           return survey_.fate_of(*file) == Fate::loads ||
                  (failures_.contains(file) &&
                   (lacks_only(failures_[file]->errors, {Kind::driver}) || is_essential(*file)));
         });
}

// A package may ship files for other systems, and links that lead nowhere. Those go by their use.
std::optional<Weight> Scales::weigh_damage(const NativeFile& file) {
  const installs::Package* package = file.package->installed;
  const bool is_packaged =
      package != nullptr && !package->is_wheel() && package->manager != installs::Manager::none;
  switch (file.probe->verdict) {
    case Verdict::usable:
    case Verdict::wrong_class:
    case Verdict::wrong_machine: return std::nullopt;
    case Verdict::dangling:
      if (is_packaged) return std::nullopt;
      break;
    case Verdict::not_elf:
    case Verdict::unloadable:
      if (file.probe->defect == loader::Defect::other && file.probe->size > 0 && is_as_installed(file.path))
        return std::nullopt;
      break;
    default: break;
  }
  return Weight{Severity::error};
}

// Some files are not meant to load in a plain process, as ray's jemalloc and open3d's operators for torch.
std::optional<Weight> Scales::weigh_purpose(const Failure& failure) {
  const NativeFile& file = *failure.file;
  if (file.role == Role::library && failure.errors[0].kind == ErrorKind::static_tls &&
      source_.names(file, "LD_PRELOAD"))
    return Weight{Severity::note, "its package preloads it"};
  if (base::matches_any(installs::catalogue().scan.opened_if_they_fit, file.path))
    return Weight{Severity::note, "its package opens it only where it fits", true};
  const auto is_torchs = [&](const loader::LoadError& error) {
    return error.kind == ErrorKind::not_found
               ? target_.torch.directory.empty() && is_torch_library(error.object)
               : !file.links_torch() &&
                     base::matches_any(installs::catalogue().torch.c_symbols, error.symbol);
  };
  const Package& package = *file.package;
  if (std::ranges::all_of(failure.errors, is_torchs) && !is_essential(file) && has_main_part(package) &&
      !survey_.comes_after_torch(package) && !survey_.requires_any(package, {"torch"}))
    return Weight{Severity::note, "it is for programs that have loaded torch"};
  return std::nullopt;
}

Weight Scales::weigh_essential(const Failure& failure) {
  const NativeFile& file = *failure.file;
  // `import MPI` takes MPI.mpich.so or MPI.openmpi.so.
  std::vector<const NativeFile*> namesakes = variants_.of(file);
  std::erase_if(namesakes, [&](const NativeFile* other) {
    return other->module_name() != file.module_name() ||
           base::directory_name(other->path) != base::directory_name(file.path);
  });
  if (std::optional<Weight> weight = weigh_variant(failure, namesakes)) return *weight;
  const bool is_of_an_optional_part =
      lacks_only(failure.errors, {Kind::driver, Kind::optional}) && !survey_.is_torch_import(file) &&
      base::directory_name(file.path) != file.site && !source_.is_imported_with_its_package(file);
  return {is_of_an_optional_part ? Severity::warning : Severity::error};
}

std::optional<Weight> Scales::weigh_variant(const Failure& failure,
                                            const std::vector<const NativeFile*>& variants) {
  const auto loads = [&](const NativeFile* file) { return survey_.fate_of(*file) == Fate::loads; };
  if (std::ranges::any_of(variants, loads)) {
    // An extension takes its CUDA build whenever torch has CUDA.
    if (target_.torch.cuda != 0 && failure.file->links_torch() && lacks_cuda(failure) &&
        std::ranges::none_of(variants,
                             [&](const NativeFile* file) { return loads(file) && uses_cuda(*file); }))
      return Weight{Severity::warning, "Only its variant without CUDA loads."};
    return Weight{Severity::note, "another variant loads", true};
  }
  // Of two that are equally near, the later name is mostly for the newer release.
  const auto is_nearer = [&](const NativeFile* file) {
    return failures_.contains(file) &&
           std::pair(distance_from_loading(*failures_[file]), failure.file->path) <
               std::pair(distance_from_loading(failure), file->path);
  };
  if (std::ranges::any_of(variants, is_nearer))
    return Weight{Severity::note, "another variant comes nearer", true};
  if (variants.empty() || failure.file->site.empty()) return std::nullopt;
  return Weight{Severity::error, "None of its " + std::to_string(variants.size() + 1) +
                                     " variants can load; this one comes nearest."};
}

Weight Scales::weigh_by_use(const Failure& failure) {
  const NativeFile& file = *failure.file;
  const ErrorKind kind = failure.errors[0].kind;
  const bool is_module = file.role == Role::module;
  const bool extends_torch = file.links_torch() && !target_.is_torch_file(file.path);
  const bool for_other_libc =
      (kind == ErrorKind::missing_version && installs::is_system_runtime(failure.errors[0].object)) ||
      lacks_any(failure, [](const auto& family) { return family.kind == Kind::musl; });
  const bool for_other_torch = lacks_cuda(failure) || lacks_any(failure, [](const auto& family) {
                                 return family.kind == Kind::torch || family.kind == Kind::torch_backend;
                               });
  if ((is_module || extends_torch) && (kind != ErrorKind::not_found || for_other_libc || !file.is_usable()))
    return {Severity::error};
  if (extends_torch && for_other_torch) return {Severity::error};

  const bool is_used =
      is_module || extends_torch ||
      std::ranges::any_of(failure.members, [&](const NativeFile* member) { return source_.names(*member); });
  const bool is_all_it_has = !file.site.empty() && !has_main_part(*file.package);
  if (is_used && is_all_it_has) return {Severity::error};
  if (!file.is_usable() && !is_all_it_has) return {Severity::note, "other files of the package load"};
  if (is_used || is_all_it_has || for_other_libc || kind == ErrorKind::exec_stack ||
      kind == ErrorKind::bad_file || (lacks_cuda(failure) && !file.site.empty()))
    return {Severity::warning};
  return {Severity::note, "nothing is seen to use it"};
}

std::optional<Weight> Scales::weigh_other_python(const NativeFile& file) {
  const std::string stem = base::join_path(base::directory_name(file.path), file.module_name());
  const auto replaces_it = [&](const std::string& suffix) {
    return !base::expand_glob(base::escape_glob(stem) + suffix).empty();
  };
  if (std::ranges::any_of(base::Strings{".so", ".abi3.so", "." + target_.abi_tag + "[-.m]*so"}, replaces_it))
    return std::nullopt;
  if (replaces_it(".py")) return Weight{Severity::note, "its Python source is used instead"};
  return Weight{is_essential(file) || !has_main_part(*file.package) ? Severity::error : Severity::warning};
}

}  // namespace torchguard::scan
