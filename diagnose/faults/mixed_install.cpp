// Libraries that are released together came from two installs.
#include "base/paths.hpp"
#include "diagnose/evidence/logged_process.hpp"
#include "diagnose/faults/kinds.hpp"
#include "diagnose/fixes/fixes.hpp"

namespace torchguard::diagnose {
namespace {

// The directory that stands for the install that a file is part of.
std::string install_of(const std::string& file) {
  if (std::string wheels = installs::wheel_set_of(file); !wheels.empty()) return wheels;
  std::string directory = base::directory_name(file);
  while (base::matches_any(installs::catalogue().layouts.parts, base::base_name(directory)))
    directory = base::directory_name(directory);
  return directory;
}

}  // namespace

std::vector<trace::Finding> mixed_install(Evidence& evidence) {
  std::vector<trace::Finding> findings;
  std::map<std::string, std::vector<const trace::Object*>> products;
  for (const trace::Object* object : evidence.log.libraries()) {
    const std::string name = base::base_name(object->path);
    const installs::Family& family = installs::family_of(name);
    // A copy that a wheel bundles under a hashed name is private to its package.
    const bool renamed = base::library_stem(name) != name.substr(0, name.find(".so"));
    if (family.one_install && !renamed) products[family.product].push_back(object);
  }
  for (const auto& [product, parts] : products) {
    std::map<std::string, int> votes;
    for (const trace::Object* part : parts)
      votes[install_of(part->realpath)] += installs::wheel_set_of(part->realpath).empty() ? 2 : 3;
    if (votes.size() < 2) continue;
    const auto votes_of = [&](const trace::Object* object) { return votes[install_of(object->realpath)]; };
    const auto by_votes = [&](const trace::Object* a, const trace::Object* b) {
      return votes_of(a) < votes_of(b);
    };
    const trace::Object& usual = **std::max_element(parts.begin(), parts.end(), by_votes);
    const trace::Object& odd = **std::find_if(parts.begin(), parts.end(), [&](const trace::Object* part) {
      return install_of(part->realpath) != install_of(usual.realpath);
    });
    if (!were_loaded_together(evidence, usual, odd)) continue;
    trace::Finding finding =
        about_object(evidence.log, trace::Code::mixed_install, odd,
                     product + " is loaded from two installs; the odd part is " + shown(odd.path));
    finding.details.push_back(
        {"the rest", install_of(usual.realpath) + ", such as " + base::base_name(usual.path)});
    trace::Fix fix = take_off_library_path(evidence, odd.path);
    finding.fixes.push_back(fix.env.empty()
                                ? advice("keep only one " + product + " install on the search path")
                                : std::move(fix));
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace torchguard::diagnose
