#include "tool/diagnose/fixes/declared.hpp"

#include "installs/catalogue.hpp"
#include "installs/conda.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/installers.hpp"

namespace torchguard::tool {
namespace {

std::string without_lib_prefix(const std::string& name) {
  return name.starts_with("lib") ? name.substr(3) : name;
}

// Whether a library is named after a project, as libcudf.so is after libcudf-cu12, and libQt5Core.so.5 after
// PyQt5-Qt5.
bool is_named_after(const std::string& project, const std::string& library) {
  const std::string stem = without_lib_prefix(installs::normal_name(base::library_stem(library)));
  return std::ranges::any_of(base::split(installs::normal_name(project), "-"), [&](const std::string& word) {
    const std::string bare = without_lib_prefix(word);
    return bare.size() >= 3 && stem.starts_with(bare);
  });
}

// Whether installing this requirement could bring the library. A part that was split off from its package,
// such as NAME-core, may have libraries of any name.
bool may_bring(const installs::Need& need, const std::string& library) {
  const installs::Family& family = installs::family_of(library);
  if (family.is_in_wheel(need.requirement.name)) return true;
  if (need.installed == nullptr && !need.requirement.extras.empty() && family.is_of_cuda())
    return true;  // a meta-package
  return family.libraries.empty() && need.requirement.name != "torch" &&
         (is_named_after(need.requirement.name, library) ||
          need.requirement.name.starts_with(need.by->name + "-"));
}

std::string name_in(const std::string& match_spec) { return match_spec.substr(0, match_spec.find(' ')); }

Requirements from_match_specs(const Strings& specs) {
  Requirements requirements;
  for (const std::string& spec : specs)
    requirements.push_back(installs::releases_of(name_in(spec), spec.substr(name_in(spec).size())));
  return requirements;
}

Strings unmet_depends_of(const installs::Package* package) {
  if (package == nullptr || !package->has_conda_record()) return {};
  return installs::unmet_depends(*package);
}

// Whether nothing is installed for this requirement, and it is a wheel of native libraries or a meta-package.
bool is_absent_library_wheel(const installs::Need& need) {
  if (need.installed != nullptr) return false;
  if (!need.requirement.extras.empty()) return true;
  return std::ranges::any_of(installs::catalogue().families, [&](const installs::Family& family) {
    return family.is_in_wheel(need.requirement.name);
  });
}

// If `by` requires another release of `owner`, which is the package of `file`.
std::optional<WrongRelease> release_ruled_out_by(Process& process, const installs::Package* by,
                                                 const installs::Package& owner, const std::string& file) {
  const auto statement = [&](const std::string& wanted) {
    return by->label() + " requires " + wanted + ", and " + owner.version + " is installed";
  };
  for (const std::string& spec : unmet_depends_of(by)) {
    if (name_in(spec) != owner.name) continue;
    return WrongRelease{file, statement(spec),
                        conda_fix(process.world, *by, Install::Aim::resolve, from_match_specs({spec}))};
  }
  for (const installs::Need& unmet : process.world.unmet_requirements(by)) {
    if (unmet.installed == nullptr || unmet.installed != process.distribution(file)) continue;
    const installs::Requirement wanted =
        installs::releases_of(unmet.requirement.name, unmet.requirement.specifier);
    return WrongRelease{file, statement(unmet.requirement.text()),
                        install_beside(process, *unmet.installed, {wanted})};
  }
  return std::nullopt;
}

}  // namespace

std::vector<installs::Need> absent_wheels(Process& process, const std::string& name,
                                          const std::string& user) {
  for (const installs::Package* package : {process.distribution(user), process.world.torch().package}) {
    if (package == nullptr || !package->is_wheel()) continue;
    std::vector<installs::Need> absent = process.world.unmet_requirements(package);
    if (std::ranges::none_of(absent, [&](const installs::Need& need) { return may_bring(need, name); }))
      continue;
    // Its other absent wheels of libraries stay in the list, because they would be missed next.
    std::erase_if(absent, [&](const installs::Need& need) {
      return !may_bring(need, name) && !is_absent_library_wheel(need);
    });
    return absent;
  }
  return {};
}

void add_absent_wheels(Process& process, const std::vector<installs::Need>& absent, Fault& fault) {
  const installs::Package& by = *absent[0].by;
  Strings names;
  Requirements requirements;
  bool through_extras = false;
  for (const installs::Need& unmet : absent) {
    if (unmet.installed == nullptr) {
      names.push_back(unmet.requirement.name);
    } else {
      names.push_back(unmet.requirement.text());
      fault.add("installed", unmet.installed->label());
    }
    requirements.push_back(unmet.requirement);
    through_extras = through_extras || !unmet.requirement.extras.empty();
  }
  fault.cause = wheels_of(by);
  fault.add("absent", base::list_some(names) + ", which " + by.label() + " requires");
  fault.fixes.push_back(install_beside(process, by, requirements, through_extras));
}

bool add_absent_depends(Process& process, const std::string& name, const std::string& user, Fault& fault) {
  const installs::Package* package = process.owner(user);
  Strings unmet = unmet_depends_of(package);
  const installs::Kind kind = installs::family_of(name).kind;
  if (unmet.empty() || kind == installs::Kind::driver || kind == installs::Kind::torch_backend) return false;
  const auto has_other_name = [&](const std::string& spec) { return !is_named_after(name_in(spec), name); };
  if (!std::ranges::all_of(unmet, has_other_name)) std::erase_if(unmet, has_other_name);
  fault.add("absent", base::list_some(unmet) + ", which " + package->label() + " requires");
  fault.fixes.push_back(conda_fix(process.world, *package, Install::Aim::resolve, from_match_specs(unmet)));
  return true;
}

Requirements unmet_depends_named_in(const std::string& message, const installs::Package& package) {
  const Strings words = base::split(message, " \n'\"`:,()");
  Strings unmet = unmet_depends_of(&package);
  std::erase_if(unmet, [&](const std::string& spec) {
    // A library's name may go on, as libspatialindex_c.so does.
    const std::string name = without_lib_prefix(name_in(spec));
    return std::ranges::none_of(words, [&](const std::string& word) {
      return base::matches_any({name, name + "[-_.]*"}, without_lib_prefix(word));
    });
  });
  return from_match_specs(unmet);
}

std::optional<WrongRelease> wrong_release(const FailedLoad& failure, const std::string& user,
                                          const std::string& provider) {
  Process& process = failure.process;
  const installs::Package* torch = process.world.torch().package;
  for (const std::string& file : {provider, user}) {
    const installs::Package* owner = process.owner(file);
    if (owner == nullptr || process.world.is_torch_file(file)) continue;
    for (const installs::Package* by : {process.owner(user), process.owner(failure.load.target()), torch}) {
      if (std::optional<WrongRelease> wrong = release_ruled_out_by(process, by, *owner, file)) return wrong;
    }
  }
  return std::nullopt;
}

}  // namespace torchguard::tool
