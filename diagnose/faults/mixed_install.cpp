// Libraries that are released together came from two installs.
#include "base/paths.hpp"
#include "diagnose/faults/kinds.hpp"
#include "diagnose/fixes/variables.hpp"

namespace torchguard::diagnose {
namespace {

struct Family {
  std::string name;
  base::Strings starts;
};

// NCCL and cuSPARSELt are released on their own.
std::vector<Family> families() {
  return {
      {"cuDNN", {"libcudnn"}},
      {"CUDA",
       {"libcudart", "libcublas", "libcusparse.", "libcusolver", "libcufft", "libcurand", "libnvJitLink",
        "libnvrtc"}},
      {"CANN",
       {"libascendcl", "libacl_", "libhccl", "libge_", "libgraph.", "libopapi", "libnnopbase", "libfmk_"}}};
}

// The directory that stands for the install that a file is part of.
std::string install_of(const std::string& file) {
  const size_t wheels = file.find("-packages/nvidia/");
  if (wheels != std::string::npos) return file.substr(0, wheels + 16);
  std::string directory = base::directory_name(file);
  while (true) {
    const std::string last = base::base_name(directory);
    const bool is_layout = last.ends_with("-linux") || last.ends_with("-linux-gnu") ||
                           base::includes(base::Strings{"lib", "lib64", "targets", "fwkacllib", "runtime",
                                                        "compiler", "hccl", "acllib", "atc"},
                                          last);
    if (!is_layout) return directory;
    directory = base::directory_name(directory);
  }
}

}  // namespace

std::vector<trace::Finding> mixed_install(Evidence& evidence) {
  std::vector<trace::Finding> findings;
  for (const Family& family : families()) {
    std::vector<const trace::Object*> parts;
    std::map<std::string, int> votes;
    for (const trace::Object* object : evidence.log.libraries()) {
      const std::string name = base::base_name(object->path);
      const auto begins_it = [&](const std::string& start) { return name.starts_with(start); };
      // A copy that a wheel bundles under a hashed name is private to its package.
      const bool renamed = base::library_stem(name) != name.substr(0, name.find(".so"));
      if (renamed || std::none_of(family.starts.begin(), family.starts.end(), begins_it)) continue;
      parts.push_back(object);
      votes[install_of(object->realpath)] += install_of(object->realpath).ends_with("/nvidia") ? 3 : 2;
    }
    if (votes.size() < 2) continue;
    const auto votes_of = [&](const trace::Object* object) { return votes[install_of(object->realpath)]; };
    const auto by_votes = [&](const trace::Object* a, const trace::Object* b) {
      return votes_of(a) < votes_of(b);
    };
    const trace::Object& usual = **std::max_element(parts.begin(), parts.end(), by_votes);
    const trace::Object& odd = **std::find_if(parts.begin(), parts.end(), [&](const trace::Object* part) {
      return install_of(part->realpath) != install_of(usual.realpath);
    });
    trace::Finding finding =
        about_object(evidence.log, "mixed-install", odd,
                     family.name + " is loaded from two installs; the odd part is " + shown(odd.path));
    finding.details.push_back(
        {"the rest", install_of(usual.realpath) + ", such as " + base::base_name(usual.path)});
    trace::Fix fix = take_off_library_path(evidence, odd.path);
    finding.fixes.push_back(fix.env.empty()
                                ? advice("keep only one " + family.name + " install on the search path")
                                : std::move(fix));
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace torchguard::diagnose
