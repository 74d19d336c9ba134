// "cannot allocate memory in static TLS block". loader/static_tls.hpp explains the area. glibc has this
// one message for three causes, and names the module that came last, not those that took the room.
//
//   cause                 how it shows                                fix
//   no room               its block is larger than what is free       preload it or the holders; more surplus
//   too strict alignment  it asks for more than the area has          preload it
//   already in use        it was loaded before, and there is room     preload it
//
// Before glibc 2.22 there is a fourth, under another text: too many modules with TLS. A preload fixes
// them all, because a module that is there at start is given its room before the surplus is added.
#include "tool/common/verbose.hpp"
#include "tool/diagnose/account.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/process/scopes.hpp"

namespace torchguard::tool {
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

// The modules that this load puts in the static area, in order.
std::vector<loader::TlsClaim> claims_of(const FailedLoad& failure) {
  Scopes scopes(failure.process);
  const loader::Prediction prediction = scopes.map(failure.load);
  std::vector<loader::TlsClaim> claims =
      loader::tls_claims(prediction, scopes.space(), failure.process.world.files());
  // Without the files, only the module that the loader named is known.
  const loader::ObjectPtr named = scopes.space().find(failure.blamed());
  if (named && std::ranges::none_of(claims, [&](const auto& claim) { return claim.owner == named; }))
    claims.push_back({named, named, true});
  return claims;
}

// The new modules among them, once each.
std::vector<Holder> takers_among(const FailedLoad& failure, const std::vector<loader::TlsClaim>& claims) {
  std::vector<Holder> takers;
  for (const loader::TlsClaim& claim : claims) {
    const Member* member = failure.member(claim.owner->path);
    if (member == nullptr || member->loaded != nullptr) continue;
    auto taker = std::ranges::find(takers, member->path, &Holder::path);
    if (taker == takers.end()) taker = takers.insert(taker, {member->path, claim.owner->elf.tls_size, false});
    taker->must_be_static = taker->must_be_static || claim.mandatory;
  }
  return takers;
}

bool has_tls_reference(Process& process, const std::string& path, bool mandatory) {
  const std::vector<loader::TlsReference>& references = process.library(path).tls_references();
  return std::ranges::any_of(references,
                             [&](const auto& reference) { return reference.mandatory == mandatory; });
}

// The area as it was when the loader came to the module that failed.
loader::TlsArea area_at_failure(const FailedLoad& failure, const std::vector<loader::TlsClaim>& claims,
                                const trace::StaticTls& before) {
  loader::TlsLimits limits = failure.process.world.tls_limits();
  limits.surplus = before.free;
  limits.alignment = std::max(limits.alignment, before.alignment);
  for (const trace::TlsHolder& holder : before.holders) {
    if (!has_tls_reference(failure.process, failure.log.object(holder.object).path, true))
      limits.optional -= std::min(limits.optional, holder.size);
  }
  loader::TlsArea area(limits);
  for (const loader::TlsClaim& claim : claims) {
    if (claim.owner->path == failure.blamed() && claim.mandatory) break;
    const Member* member = failure.member(claim.owner->path);
    if (member != nullptr && member->loaded == nullptr) area.grant(claim);
  }
  return area;
}

std::string holders_text(std::vector<Holder> holders) {
  std::ranges::stable_sort(holders, std::greater(), &Holder::size);
  Strings items;
  for (const Holder& holder : holders)
    items.push_back(base::base_name(holder.path) + " (" + base::count_of(holder.size, "byte") + ")");
  return base::list_some(items, 4);
}

// A module that is loaded at start uses none of the surplus.
Fixes preload_fixes(const FailedLoad& failure, const std::string& module, const std::vector<Holder>& takers,
                    const std::vector<Holder>& earlier, uint64_t free, bool lack_of_room) {
  std::vector<Holder> rest = takers;
  std::erase_if(rest, [&](const Holder& taker) { return taker.path == module; });
  Strings modules = {module};
  for (const Holder& taker : total_size(rest) + 16 * rest.size() > free ? rest : std::vector<Holder>()) {
    if (taker.must_be_static) modules.push_back(taker.path);  // or the next one fails in its place
  }
  Fixes ways = {preload(failure.process, modules)};
  if (!failure.process.world.is_here() || !failure.process.has(module))  // so the load cannot be replayed
    return ways[0].empty() ? Fixes() : ways;

  // Some modules cannot be preloaded alone: they rely on the interpreter, or on an inherited RPATH.
  const Member* member = failure.member(module);
  for (int i = member != nullptr ? member->needed_by : -1; i >= 0 && ways.size() < 3;
       i = failure.members[i].needed_by) {
    ways.push_back(preload(failure.process, {failure.members[i].path}));
  }
  if (lack_of_room && !earlier.empty() && free + total_size(earlier) >= total_size(takers)) {
    Strings paths;
    for (const Holder& holder : earlier) paths.push_back(holder.path);
    ways.push_back(preload(failure.process, paths));
  }
  ways = that_work(failure.process, failure.load, std::move(ways));
  ways.resize(std::min<size_t>(ways.size(), 1));
  return ways;
}

// Modules with TLS descriptors take from the same budget whenever they fit, so it must cover them all.
Fix larger_surplus(const FailedLoad& failure, const std::vector<Holder>& takers,
                   const trace::StaticTls& area) {
  uint64_t wanted = total_size(takers) + 64 * takers.size();
  for (const trace::TlsHolder& holder : area.holders) wanted += holder.size;
  for (const trace::Object* object : failure.log.libraries()) {
    const bool late = !object->at_start() && object->tls_size > 0;
    if (late && has_tls_reference(failure.process, object->realpath, false)) wanted += object->tls_size;
  }
  return set_tunable(failure.process, "glibc.rtld.optional_static_tls",
                     std::to_string((wanted / 4096 + 2) * 4096));
}

}  // namespace

MaybeFault static_tls(const FailedLoad& failure) {
  const bool dtv_limit = failure.error.kind == loader::ErrorKind::dtv_limit;
  if (failure.error.kind != loader::ErrorKind::static_tls && !dtv_limit)
    return ruled_out(Code::static_tls, "the loader's error is of another kind");
  const trace::StaticTls area = failure.load.outcome().static_tls.value_or(trace::StaticTls());
  const std::vector<loader::TlsClaim> claims = claims_of(failure);
  const std::vector<Holder> takers = takers_among(failure, claims);
  const auto first_forced = std::ranges::find_if(takers, &Holder::must_be_static);
  const std::string module =
      dtv_limit && first_forced != takers.end() ? first_forced->path : failure.blamed();
  const std::string name = base::base_name(module);
  const Member* member = failure.member(module);
  const trace::Object* loaded = member != nullptr ? member->loaded : failure.log.object_at(module);
  const bool is_new = member != nullptr && loaded == nullptr;
  const loader::ElfInfo elf = loader::read_elf_info(failure.process.library(module).image());
  const uint64_t size = is_new              ? member->planned->tls_size
                        : loaded != nullptr ? loaded->tls_size
                                            : elf.tls_size;
  const uint64_t alignment = is_new ? member->planned->tls_alignment : elf.tls_alignment;

  std::vector<Holder> earlier;
  for (const trace::TlsHolder& holder : area.holders)
    earlier.push_back({failure.log.object(holder.object).path, holder.size});
  const loader::TlsArea at_failure = area_at_failure(failure, claims, area);
  const uint64_t free = at_failure.free();
  std::vector<Holder> holders;
  for (const loader::TlsArea::Block& block : at_failure.blocks())
    holders.push_back({block.owner->path, block.owner->elf.tls_size});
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
  Fault fault = fault_of_library(failure, Code::static_tls, module, summary);
  if (lack_of_room && !holders.empty()) fault.add("in use", holders_text(holders));
  Strings users;
  for (const loader::TlsClaim& claim : claims) {
    if (claim.mandatory && claim.owner->path == module) users.push_back(claim.user->path);
  }
  if (!users.empty() && !base::includes(users, module)) {
    fault.add("forced by", shown(users[0]) + ", which reaches that TLS with the initial-exec model");
  }
  if (lack_of_room && area.exact && size + alignment <= free) {
    fault.explain("Libraries that were unloaded have left holes, which the loader does not reuse.");
  }
  fault.explain("This is not a shortage of RAM: the library must be loaded when the process starts.");

  fault.fixes = preload_fixes(failure, module, takers, earlier, area.free, lack_of_room);
  if (lack_of_room && failure.log.process.loader.tls_tunables)
    fault.fixes.push_back(larger_surplus(failure, takers, area));
  if (fault.fixes.empty())
    fault.fixes.push_back(
        advice("load it before other native libraries, or rebuild it with -ftls-model=global-dynamic"));
  return fault;
}

}  // namespace torchguard::tool
