#include "installs/wheel_tags.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "installs/versions.hpp"

namespace torchguard::installs {
namespace {

bool is_at_least(const std::string& version, const std::string& bound) {
  return satisfies(version, ">=" + bound).value_or(false);
}

// Whether a tag such as "cp38" is of this Python or an earlier Python 3.
bool is_up_to(const std::string& tag, const std::string& lead, const WheelHost& host) {
  return tag.starts_with(lead + "3") && is_at_least(host.python, "3." + tag.substr(lead.size() + 1));
}

bool fits_python(const std::string& python, const std::string& abi, const WheelHost& host) {
  const std::string own = "cp" + base::replace_all(host.python, ".", "");
  if (abi == "none") return python == own || python == "py3" || is_up_to(python, "py", host);
  if (host.is_free_threaded) {
    if (abi == "abi3t") return is_up_to(python, "cp", host);
    return python == own && abi == own + "t";
  }
  if (abi == "abi3") return is_up_to(python, "cp", host);
  if (python != own) return false;
  if (is_at_least(host.python, "3.8")) return abi == own;
  return abi == own + "m";
}

bool fits_platform(const std::string& tag, const WheelHost& host) {
  static const base::Environment older_names = {{"manylinux1", "manylinux_2_5"},
                                                {"manylinux2010", "manylinux_2_12"},
                                                {"manylinux2014", "manylinux_2_17"}};
  if (!tag.ends_with("_" + host.machine)) return false;
  std::string system = tag.substr(0, tag.size() - host.machine.size() - 1);
  if (older_names.contains(system)) system = older_names.at(system);
  const base::Strings words = base::split(system, "_");
  if (words.size() != 3 || words[0] != "manylinux") return system == "linux";
  return host.glibc.empty() || is_at_least(host.glibc, words[1] + "." + words[2]);
}

}  // namespace

std::string objection_to_wheel(const std::string& file_name, const WheelHost& host) {
  // NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl, where each of the last three is a list.
  const base::Strings fields = base::split(file_name.substr(0, file_name.rfind(".whl")), "-");
  if (fields.size() != 5 && fields.size() != 6)
    return "has a name without the tags that an installer asks for";
  const std::string &pythons = fields.end()[-3], &abis = fields.end()[-2], &platforms = fields.back();
  bool has_python = false;
  for (const std::string& python : base::split(pythons, ".")) {
    for (const std::string& abi : base::split(abis, "."))
      has_python = has_python || fits_python(python, abi, host);
  }
  if (!has_python) return "is for " + pythons + "-" + abis + ", and this is Python " + host.python;
  const auto fits = [&](const std::string& tag) {
    return (tag == "any" && base::contains(abis, "none")) || fits_platform(tag, host);
  };
  if (std::ranges::any_of(base::split(platforms, "."), fits)) return "";
  return "is for " + platforms + ", and this is " + host.machine + " with glibc " + host.glibc;
}

}  // namespace torchguard::installs
