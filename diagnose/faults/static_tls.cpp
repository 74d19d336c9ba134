// A library that uses the initial-exec TLS model needs its thread-local variables at a fixed offset in
// every thread, in an area that is sized when the process starts and has about 1,700 spare bytes. glibc
// has one message for four causes: no room, too strict an alignment, TLS that is already in use
// dynamically, and (under another text, before 2.22) too many modules.
#include "base/paths.hpp"
#include "diagnose/faults/kinds.hpp"
#include "diagnose/fixes/replay.hpp"
#include "diagnose/fixes/variables.hpp"

namespace torchguard::diagnose {
namespace {

struct Holder {
  std::string path;
  uint64_t size = 0;
  bool must_be_static = true;
};

uint64_t total_size(const std::vector<Holder>& holders) {
  uint64_t total = 0;
  for (const Holder& holder : holders) total += holder.size;
  return total;
}

// The members whose relocations force the TLS of `owner` into the static area.
base::Strings forced_by(const FailedLoad& failure, const Member& owner) {
  base::Strings users;
  for (const Member& member : failure.members) {
    if (member.loaded != nullptr || !failure.evidence.has(member.path)) continue;
    const ElfFile::TlsUse use = failure.evidence.elf(member.path).tls_use();
    const auto is_owners = [&](const std::string& name) {
      return failure.evidence.library(owner.path).defines(loader::SymbolName(name.c_str()));
    };
    if ((&member == &owner && use.own_static) ||
        std::any_of(use.foreign_static.begin(), use.foreign_static.end(), is_owners)) {
      users.push_back(member.path);
    }
  }
  return users;
}

// The new members that take static space, in the order in which the loader relocates them: each after
// its dependencies, and otherwise last loaded first.
std::vector<Holder> takers_in_this_load(const FailedLoad& failure) {
  std::vector<Holder> takers;
  std::vector<const Member*> seen;
  const std::function<void(const Member*)> visit = [&](const Member* member) {
    if (member == nullptr || member->loaded != nullptr || member->path.empty() ||
        base::includes(seen, member))
      return;
    seen.push_back(member);
    for (const std::string& name :
         loader::read_elf_info(failure.evidence.library(member->path).image()).needed)
      visit(failure.member(name));
    if (member->planned->tls_size == 0) return;
    const bool forced = member->path == failure.blamed() || !forced_by(failure, *member).empty();
    if (forced || failure.evidence.elf(member->path).tls_use().descriptors)
      takers.push_back({member->path, member->planned->tls_size, forced});
  };
  for (auto member = failure.members.rbegin(); member != failure.members.rend(); ++member) visit(&*member);
  return takers;
}

// Those of them that were given their space before the module that failed.
std::vector<Holder> served_earlier(const FailedLoad& failure, const std::vector<Holder>& takers,
                                   uint64_t free, uint64_t optional_used) {
  constexpr uint64_t kOptionalBudget = 512;
  std::vector<Holder> served;
  for (const Holder& taker : takers) {
    if (taker.path == failure.blamed()) break;
    const bool over_budget =
        failure.log.process.loader.tls_tunables && optional_used + taker.size > kOptionalBudget;
    if (total_size(served) + taker.size > free || (!taker.must_be_static && over_budget)) continue;
    if (!taker.must_be_static) optional_used += taker.size;
    served.push_back(taker);
  }
  return served;
}

std::string holders_text(std::vector<Holder> holders) {
  std::stable_sort(holders.begin(), holders.end(),
                   [](const Holder& a, const Holder& b) { return a.size > b.size; });
  base::Strings items;
  for (const Holder& holder : holders)
    items.push_back(base::base_name(holder.path) + " (" + base::count_of(holder.size, "byte") + ")");
  return base::list_some(items, 4);
}

// A module that is loaded at start uses none of the surplus.
std::vector<trace::Fix> preload_fixes(const FailedLoad& failure, const std::string& module,
                                      const std::vector<Holder>& takers, const std::vector<Holder>& earlier,
                                      uint64_t free, bool lack_of_room) {
  std::vector<Holder> rest = takers;
  std::erase_if(rest, [&](const Holder& taker) { return taker.path == module; });
  base::Strings modules = {module};
  for (const Holder& taker : total_size(rest) + 16 * rest.size() > free ? rest : std::vector<Holder>()) {
    if (taker.must_be_static) modules.push_back(taker.path);  // or the next one fails in its place
  }
  std::vector<trace::Fix> ways = {preload(failure.evidence, modules)};
  if (!failure.evidence.is_here() || !failure.evidence.has(module))  // so the load cannot be replayed
    return ways[0].env.empty() ? std::vector<trace::Fix>() : ways;

  // Some modules cannot be preloaded alone: they rely on the interpreter, or on an inherited RPATH.
  const Member* member = failure.member(module);
  for (int i = member != nullptr ? member->needed_by : -1; i >= 0 && ways.size() < 3;
       i = failure.members[i].needed_by) {
    ways.push_back(preload(failure.evidence, {failure.members[i].path}));
  }
  if (lack_of_room && !earlier.empty() && free + total_size(earlier) >= total_size(takers)) {
    base::Strings paths;
    for (const Holder& holder : earlier) paths.push_back(holder.path);
    ways.push_back(preload(failure.evidence, paths));
  }
  ways = that_work(failure.evidence, failure.load, std::move(ways));
  ways.resize(std::min<size_t>(ways.size(), 1));
  return ways;
}

// Modules with TLS descriptors take from the same budget whenever they fit, so it must cover them all.
trace::Fix larger_surplus(const FailedLoad& failure, const std::vector<Holder>& takers,
                          const trace::StaticTls& area) {
  uint64_t wanted = total_size(takers) + 64 * takers.size();
  for (const trace::TlsHolder& holder : area.holders) wanted += holder.size;
  for (const trace::Object* object : failure.log.libraries()) {
    const bool late = object->found_by != "startup" && object->tls_size > 0;
    if (late && failure.evidence.elf(object->realpath).tls_use().descriptors) wanted += object->tls_size;
  }
  return set_tunable(failure.evidence, "glibc.rtld.optional_static_tls",
                     std::to_string((wanted / 4096 + 2) * 4096));
}

}  // namespace

MaybeFinding static_tls(const FailedLoad& failure) {
  const bool dtv_limit = failure.error.kind == loader::ErrorKind::dtv_limit;
  if (failure.error.kind != loader::ErrorKind::static_tls && !dtv_limit) return std::nullopt;
  const trace::StaticTls area = failure.load.outcome().static_tls.value_or(trace::StaticTls());
  const std::vector<Holder> takers = takers_in_this_load(failure);
  const auto first_forced = std::find_if(takers.begin(), takers.end(), [&](const Holder& taker) {
    return !forced_by(failure, *failure.member(taker.path)).empty();
  });
  const std::string module =
      dtv_limit && first_forced != takers.end() ? first_forced->path : failure.blamed();
  const std::string name = base::base_name(module);
  const Member* member = failure.member(module);
  const trace::Object* loaded = member != nullptr ? member->loaded : failure.log.object_at(module);
  const bool is_new = member != nullptr && loaded == nullptr;
  const loader::ElfInfo elf = loader::read_elf_info(failure.evidence.library(module).image());
  const uint64_t size = is_new              ? member->planned->tls_size
                        : loaded != nullptr ? loaded->tls_size
                                            : elf.tls_size;
  const uint64_t alignment = is_new ? member->planned->tls_alignment : elf.tls_alignment;

  std::vector<Holder> earlier;
  uint64_t optional_used = 0;
  for (const trace::TlsHolder& holder : area.holders) {
    earlier.push_back({failure.log.object(holder.object).path, holder.size});
    if (!failure.evidence.elf(earlier.back().path).tls_use().own_static) optional_used += holder.size;
  }
  std::vector<Holder> holders = served_earlier(failure, takers, area.free, optional_used);
  const uint64_t free = area.free - total_size(holders);
  holders.insert(holders.end(), earlier.begin(), earlier.end());

  const bool over_aligned = area.alignment != 0 && alignment > area.alignment;
  const bool used_dynamically = !dtv_limit && !over_aligned && loaded != nullptr && size <= free;
  const bool lack_of_room = !dtv_limit && !over_aligned && !used_dynamically;
  std::string summary = name + " needs " + base::count_of(size, "byte") + " of static TLS";
  if (dtv_limit) {
    summary += ", and glibc " + failure.log.process.glibc +
               " has no slot left: too many libraries with TLS are loaded";
  } else if (over_aligned) {
    summary += " aligned to " + std::to_string(alignment) + ", and the area is aligned to " +
               std::to_string(area.alignment);
  } else if (used_dynamically) {
    summary += ", but its TLS is already in use dynamically";
  } else if (size > free || area.exact) {
    summary += (area.exact ? "; " : "; about ") + std::to_string(free) + " are free";
  } else {
    summary += ", more than is free";
  }
  trace::Finding finding = failure.finding("static-tls", module, summary, module);
  finding.details.insert(finding.details.begin(), {"library", shown(module)});
  if (lack_of_room && !holders.empty()) finding.details.push_back({"in use", holders_text(holders)});
  if (const base::Strings users = member != nullptr ? forced_by(failure, *member) : base::Strings();
      !users.empty() && !base::includes(users, module)) {
    finding.details.push_back(
        {"forced by", shown(users[0]) + ", which reaches that TLS with the initial-exec model"});
  }
  if (lack_of_room && area.exact && size + alignment <= free) {
    finding.details.push_back(
        {"", "Libraries that were unloaded have left holes, which the loader does not reuse."});
  }
  finding.details.push_back(
      {"", "This is not a shortage of RAM: the library must be loaded when the process starts."});

  finding.fixes = preload_fixes(failure, module, takers, earlier, area.free, lack_of_room);
  if (lack_of_room && failure.log.process.loader.tls_tunables)
    finding.fixes.push_back(larger_surplus(failure, takers, area));
  if (finding.fixes.empty())
    finding.fixes.push_back(
        advice("load it before other native libraries, or rebuild it with -ftls-model=global-dynamic"));
  return finding;
}

}  // namespace torchguard::diagnose
