#include "diagnose/fixes/remedies.hpp"

#include "base/paths.hpp"

namespace torchguard::diagnose {
namespace {

// The CUDA major version in torch's version.py, or 0.
int64_t cuda_of_torch(const trace::Log& log) {
  for (const std::string& line :
       base::split(base::read_file(log.torch.directory + "/version.py", 1 << 16).value_or(""), "\n")) {
    const base::Strings parts = base::split(line, "'\"");
    if (line.starts_with("cuda") && parts.size() >= 3 && !parts[1].empty())
      return base::parse_integer(base::split(parts[1], ".")[0]).value_or(0);
  }
  return 0;
}

Remedy wheel_remedy(const trace::Log& log, const std::string& name, const installs::Family& family) {
  const int64_t of_torch = cuda_of_torch(log);
  const std::vector<int64_t> releases = family.cuda_releases(name);
  const int64_t cuda = releases.empty() || base::includes(releases, of_torch) ? of_torch : releases.back();
  if (of_torch != 0 && cuda != of_torch) {
    return {"It is part of CUDA " + std::to_string(cuda) + ", and this torch was built for CUDA " +
                std::to_string(of_torch) + ".",
            "install a build of the package that needs it for CUDA " + std::to_string(of_torch)};
  }
  if (cuda < 11)
    return {"",
            "install the " + family.wheel + " wheel for your CUDA version, such as " + family.wheel_for(12)};
  std::string requirement = family.wheel_for(cuda);
  if (family.keeps_suffix && !family.cuda.empty())
    requirement += "==" + std::to_string(installs::major_version(name)) + ".*";
  return {"pip's CUDA libraries come in wheels of their own, which --no-deps or a lock file can leave out.",
          "pip install " + base::shell_quote(requirement), true};
}

std::string environment_script(const std::string& copy, const std::string& name) {
  for (const std::string& directory : base::ancestors(copy)) {
    if (base::exists(directory + "/" + name)) return directory + "/" + name;
  }
  return "";
}

}  // namespace

std::optional<Remedy> other_torch_remedy(const trace::Log& log, const std::string& name) {
  const std::string& kind = installs::family_of(name).product;
  const auto is_it = [&](const std::string& file) {
    return base::library_stem(file) == base::library_stem(name);
  };
  if (installs::family_of(name).kind != installs::Kind::torch_backend || log.torch.files.empty() ||
      std::any_of(log.torch.files.begin(), log.torch.files.end(), is_it))
    return std::nullopt;
  return Remedy{"It needs a " + kind + " build of torch with " + name + ", which " + log.torch.directory +
                    " does not have.",
                "install builds of torch and of this package for the same torch version and the same " +
                    kind + " version, or both for the CPU"};
}

Remedy usual_remedy(Evidence& evidence, const std::string& name, const std::string& copy) {
  const installs::Family& family = installs::family_of(name);
  if (const std::string script = family.script.empty() ? "" : environment_script(copy, family.script);
      !script.empty()) {
    return {family.product + " is installed, but its environment is not set in this shell.",
            "source " + base::shell_quote(script)};
  }
  if (!copy.empty()) return {};
  return family.wheel.empty() ? Remedy{family.remark, family.fix} : wheel_remedy(evidence.log, name, family);
}

}  // namespace torchguard::diagnose
