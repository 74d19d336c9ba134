// Libraries that are released together came from two installs.
#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/missing_library_fixes.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/process/scopes.hpp"

namespace torchguard::tool {
namespace {

// The directory that stands for the install that a file is part of.
std::string install_of(const World& world, const trace::Object& object) {
  // uv can make each wheel's files links into its cache.
  for (const std::string& file : {object.path, object.realpath}) {
    if (const std::string wheels = installs::wheel_set_of(file); !wheels.empty())
      return world.real_path(wheels);
  }
  const installs::Catalogue::Layouts& layouts = installs::catalogue().layouts;
  const Strings above = base::ancestors(object.realpath);
  const auto root = std::find_if(above.rbegin(), above.rend(), [&](const std::string& path) {
    return base::matches_any(layouts.roots, path);
  });
  if (root != above.rend()) return *root;
  const auto is_part = [&](const std::string& path) {
    return base::matches_any(layouts.parts, base::base_name(path));
  };
  auto part = above.begin();
  if (base::site_directory(object.realpath).empty()) part = std::ranges::find_if(above, is_part);
  const auto install = std::find_if_not(part, above.end(), is_part);
  return install != above.end() ? *install : base::directory_name(object.realpath);
}

Fix keep_to_one(const Process& process, const std::string& odd, const std::string& product) {
  Fix fix = take_off_library_path(process, odd);
  return fix.empty() ? advice("keep only one " + product + " install on the search path") : fix;
}

// The loaded libraries of each product that must come from one install.
std::map<std::string, std::vector<const trace::Object*>> parts_by_product(const trace::Log& log) {
  std::map<std::string, std::vector<const trace::Object*>> products;
  for (const trace::Object* object : log.libraries()) {
    const std::string name = base::base_name(object->path);
    const installs::Family& family = installs::family_of(name);
    // A copy that a wheel bundles under a hashed name is private to its package.
    if (family.one_install && !base::has_hashed_name(name) &&
        !base::matches_any(installs::catalogue().layouts.strays, object->realpath))
      products[family.product].push_back(object);
  }
  return products;
}

}  // namespace

// For example, an environment lacks one part of MKL, and gets that from conda's base.
MaybeFault failed_mixed_install(const FailedLoad& failure) {
  const std::string user = failure.blamed();
  std::string provider;
  if (!failure.error.symbol.empty()) provider = expected_provider(failure);
  const installs::Family& family = installs::family_of(provider);
  Process& process = failure.process;
  const auto install = [&](const std::string& path) {
    return install_of(process.world, {.path = path, .realpath = process.world.real_path(path)});
  };
  if (!family.one_install || family.product != installs::family_of(user).product ||
      install(user) == install(provider))
    return ruled_out(Code::mixed_install, "no two parts of one product are from different installs");
  const std::string& odd = base::is_within(provider, process.world.facts().prefix) ? user : provider;
  const std::string& usual = odd == user ? provider : user;
  Fault fault =
      fault_of_library(failure, Code::mixed_install, odd,
                       family.product + " is loaded from two installs; the odd part is " + shown(odd));
  fault.add("the rest", install(usual));
  add_missing_symbols(failure, fault);
  if (!add_lost_file(process, odd, fault)) add_absent_depends(process, base::base_name(odd), usual, fault);
  fault.fixes.push_back(keep_to_one(process, odd, family.product));
  return fault;
}

Faults mixed_install(Process& process) {
  Faults faults;
  const auto products = parts_by_product(process.log);
  for (const auto& [product, parts] : products) {
    // The install with the most parts is taken for the intended one, and a wheel's part counts for more.
    std::map<std::string, int> votes;
    for (const trace::Object* part : parts)
      votes[install_of(process.world, *part)] += installs::wheel_set_of(part->path).empty() ? 2 : 3;
    if (votes.size() < 2) continue;
    const auto votes_of = [&](const trace::Object* object) {
      return votes[install_of(process.world, *object)];
    };

    const trace::Object& usual = **std::ranges::max_element(parts, {}, votes_of);
    const trace::Object& odd = **std::ranges::find_if(parts, [&](const trace::Object* part) {
      return install_of(process.world, *part) != install_of(process.world, usual);
    });
    // A copy that stands in for an absent wheel has a finding of its own.
    if (!were_loaded_together(process, usual, odd) || is_stand_in(process, odd)) continue;
    Fault fault =
        fault_of_object(process.log, Code::mixed_install, odd,
                        product + " is loaded from two installs; the odd part is " + shown(odd.path));
    fault.add("the rest", install_of(process.world, usual) + ", such as " + base::base_name(usual.path));
    fault.fixes.push_back(keep_to_one(process, odd.path, product));
    faults.push_back(std::move(fault));
  }
  return faults;
}

}  // namespace torchguard::tool
