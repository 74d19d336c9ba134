#include "tool/scan/process.hpp"

#include <dlfcn.h>

#include "base/paths.hpp"

namespace torchguard::scan {

Process::Process(const Target& target, const Steps& first) : target_(target), run_(target.program) {
  run_.log().torch = {target.torch.directory, false, target.torch_files};
  run_.start(Checks::none);
  for (const Step& step : first) open_the_rest(step, Checks::none);
}

void Process::prepare(const std::string& path) {
  run_.forget_failure();
  if (base::is_within(path, target_.torch.directory)) run_.log().torch.loaded = true;
}

// cuDNN opens its parts by their bare names, long after the import, so LD_LIBRARY_PATH can supply others.
loader::ObjectPtr Process::opener_of(const NativeFile& file) const {
  const installs::Family& family = installs::family_of(file.path);
  if (!family.one_install || installs::wheel_set_of(file.path).empty()) return nullptr;
  for (const loader::ObjectPtr& object : simulation().space().objects()) {
    if (&installs::family_of(object->path) == &family &&
        base::normal_path(object->origin) == base::directory_name(file.path) &&
        target_.program->search.find(base::base_name(file.path), *object).winner)
      return object;
  }
  return nullptr;
}

Load Process::open(const NativeFile& file, int flags) {
  prepare(file.path);
  const loader::ObjectPtr opener = file.is_usable() && (flags & RTLD_GLOBAL) == 0 ? opener_of(file) : nullptr;
  Load load = run_.open(opener ? base::base_name(file.path) : file.path, flags, opener);
  if (load.failures.empty()) steps_.push_back({load.root()->path, flags});
  return load;
}

Load Process::open_with_helpers(const NativeFile& file, int flags, const FindHelper& find_helper) {
  constexpr size_t kMostHelpers = 64;
  for (;;) {
    Load load = open(file, flags);
    std::vector<const NativeFile*> helpers(std::min(load.failures.size(), kMostHelpers));
    std::transform(load.failures.begin(), load.failures.begin() + std::ssize(helpers), helpers.begin(),
                   find_helper);
    // If a helper is all that stands in the way, the load fails as that helper does.
    const bool fails_as_helper = !base::includes(helpers, nullptr) && !helpers.empty() &&
                                 load.failures[0].kind == loader::ErrorKind::not_found;
    const size_t before = helpers_.size();
    for (const NativeFile* helper : helpers) {
      if (helper == nullptr || helpers_.size() >= kMostHelpers || !helpers_.insert(helper).second) continue;
      Load ahead = open_with_helpers(*helper, RTLD_NOW | RTLD_GLOBAL, find_helper);
      if (ahead.failures.empty()) continue;
      if (fails_as_helper) return ahead;
      // Files that lean on each other, as MKL's layers do, work once all are there.
      open_the_rest({helper->path, RTLD_LAZY | RTLD_GLOBAL}, Checks::none);
    }
    if (helpers_.size() == before) return load;
  }
}

Load Process::open_the_rest(const Step& step, Checks checks) {
  prepare(step.path);
  Load load = run_.open_the_rest(step.path, step.flags, checks);
  if (load.failures.empty()) steps_.push_back(step);
  return load;
}

}  // namespace torchguard::scan
