#include "shim/enforce/start_check.hpp"

#include "base/paths.hpp"
#include "base/sys.hpp"
#include "installs/interpreter.hpp"
#include "policy/discovery.hpp"
#include "policy/rulebook.hpp"
#include "shim/runtime/invocation.hpp"
#include "shim/runtime/link_map.hpp"

namespace torchguard::shim {
namespace {

// Preloads are left out: they reach every child, and each of those would write a log.
base::Strings linked_names() {
  std::unordered_map<std::string, base::Strings> needs;
  base::Strings names;
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    const loader::ElfInfo elf = loader::read_elf_info(image_of(*map));
    if (map == _r_debug.r_map) names = elf.needed;
    for (const std::string& name : {base::base_name(map->l_name), elf.soname})
      needs.emplace(name, elf.needed);
  }
  for (size_t next = 0; next < names.size(); ++next) {
    names[next] = base::base_name(names[next]);
    const auto entry = needs.extract(names[next]);
    if (entry.empty()) continue;
    for (const std::string& name : entry.mapped()) base::add_once(names, name);
  }
  return names;
}

std::string prefix_of_program(const Settings& settings) {
  const std::string program = base::link_target("/proc/self/exe");
  if (!base::base_name(program).starts_with("python"))
    return base::directory_name(base::directory_name(program));
  return installs::inspect_interpreter(read_invocation(settings).started_as, settings.environment).prefix;
}

bool is_named_by_a_rule(const Settings& settings) {
  const policy::Discovered found =
      policy::discover(settings.get("TORCHGUARD_POLICY"), settings.directory,
                       settings.get("TORCHGUARD_PROFILE"), prefix_of_program(settings), settings.environment);
  const auto is_named = [&](const std::string& name) {
    return policy::names_library(found.policy.rules, name) || policy::names_library(found.set_aside, name);
  };
  // The link map's names are at hand, and mostly settle it.
  for (const link_map* map = _r_debug.r_map->l_next; map != nullptr; map = map->l_next) {
    if (map != own_link_map() && is_named(base::base_name(map->l_name)))
      return std::ranges::any_of(linked_names(), is_named);
  }
  return false;
}

}  // namespace

StartNeed need_at_start() {
  const Settings settings = read_settings();
  if (!settings.handover.redirects.empty() || is_named_by_a_rule(settings)) return StartNeed::judgement;
  const std::optional<int64_t> launcher = base::parse_integer(settings.get(trace::kLauncherVariable));
  return launcher && *launcher == syscall(SYS_getppid) ? StartNeed::log : StartNeed::none;
}

}  // namespace torchguard::shim
