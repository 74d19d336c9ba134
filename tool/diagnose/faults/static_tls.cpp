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
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/process/scopes.hpp"

namespace torchguard::tool {
namespace {

// A module that has, or asks for, a block of the static TLS area.
struct TlsModule {
  std::string path;
  uint64_t size = 0;
  bool must_be_static = true;
};

uint64_t total_size(const std::vector<TlsModule>& holders) {
  uint64_t total = 0;
  for (const TlsModule& holder : holders) total += holder.size;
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

// The modules among `claims` that this load brings in, once each.
std::vector<TlsModule> takers_among(const FailedLoad& failure, const std::vector<loader::TlsClaim>& claims) {
  std::vector<TlsModule> takers;
  for (const loader::TlsClaim& claim : claims) {
    const Member* member = failure.member(claim.owner->path);
    if (member == nullptr || member->loaded != nullptr) continue;
    auto taker = std::ranges::find(takers, member->path, &TlsModule::path);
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

std::string holders_text(std::vector<TlsModule> holders) {
  std::ranges::stable_sort(holders, std::greater(), &TlsModule::size);
  Strings items;
  for (const TlsModule& holder : holders)
    items.push_back(base::base_name(holder.path) + " (" + base::count_of(holder.size, "byte") + ")");
  return base::list_some(items, 4);
}

// What is known about a load that was refused static TLS.
struct TlsShortage {
  enum class Kind { no_room, over_aligned, used_dynamically, too_many_modules };

  Kind kind = Kind::no_room;
  trace::StaticTls area;  // as it was before the load
  std::vector<loader::TlsClaim> claims;
  std::vector<TlsModule> takers;   // the modules of this load that ask for a block
  std::vector<TlsModule> earlier;  // those that had one before the load
  std::vector<TlsModule> holders;  // all that had one when the load failed
  uint64_t free = 0;               // bytes, when the load failed

  // The module that was refused, and what it asked for.
  std::string module;
  uint64_t size = 0;
  uint64_t alignment = 0;
  bool was_loaded = false;
};

// The log has the size of a new module and of a loaded one. For any other, only its file has.
void measure_refused_module(const FailedLoad& failure, TlsShortage& shortage) {
  const Member* member = failure.member(shortage.module);
  const trace::Object* loaded = member != nullptr ? member->loaded : failure.log.object_at(shortage.module);
  shortage.was_loaded = loaded != nullptr;
  if (member != nullptr && loaded == nullptr) {
    shortage.size = member->planned->tls_size;
    shortage.alignment = member->planned->tls_alignment;
    return;
  }
  const loader::ElfInfo elf = loader::read_elf_info(failure.process.library(shortage.module).image());
  shortage.size = loaded != nullptr ? loaded->tls_size : elf.tls_size;
  shortage.alignment = elf.tls_alignment;
}

TlsShortage shortage_of(const FailedLoad& failure) {
  const bool dtv_limit = failure.error.kind == loader::ErrorKind::dtv_limit;
  TlsShortage shortage;
  shortage.area = failure.load.outcome().static_tls.value_or(trace::StaticTls());
  shortage.claims = claims_of(failure);
  shortage.takers = takers_among(failure, shortage.claims);
  shortage.module = failure.blamed();
  const auto first_forced = std::ranges::find_if(shortage.takers, &TlsModule::must_be_static);
  if (dtv_limit && first_forced != shortage.takers.end()) shortage.module = first_forced->path;
  measure_refused_module(failure, shortage);

  for (const trace::TlsHolder& holder : shortage.area.holders)
    shortage.earlier.push_back({failure.log.object(holder.object).path, holder.size});
  const loader::TlsArea at_failure = area_at_failure(failure, shortage.claims, shortage.area);
  shortage.free = at_failure.free();
  for (const loader::TlsArea::Block& block : at_failure.blocks())
    shortage.holders.push_back({block.owner->path, block.owner->elf.tls_size});
  shortage.holders.insert(shortage.holders.end(), shortage.earlier.begin(), shortage.earlier.end());

  if (dtv_limit) {
    shortage.kind = TlsShortage::Kind::too_many_modules;
  } else if (shortage.area.alignment != 0 && shortage.alignment > shortage.area.alignment) {
    shortage.kind = TlsShortage::Kind::over_aligned;
  } else if (shortage.was_loaded && shortage.size <= shortage.free) {
    shortage.kind = TlsShortage::Kind::used_dynamically;
  }
  return shortage;
}

std::string shortage_summary(const FailedLoad& failure, const TlsShortage& shortage) {
  const std::string needs =
      base::base_name(shortage.module) + " needs " + base::count_of(shortage.size, "byte") + " of static TLS";
  switch (shortage.kind) {
    case TlsShortage::Kind::too_many_modules:
      return needs + ", and glibc " + failure.log.process.glibc +
             " has no slot left: too many libraries with TLS are loaded";
    case TlsShortage::Kind::over_aligned:
      return needs + " aligned to " + std::to_string(shortage.alignment) + ", and the area is aligned to " +
             std::to_string(shortage.area.alignment);
    case TlsShortage::Kind::used_dynamically: return needs + ", but its TLS is already in use dynamically";
    case TlsShortage::Kind::no_room: break;
  }
  if (shortage.area.exact) return needs + "; " + std::to_string(shortage.free) + " are free";
  if (shortage.size > shortage.free) return needs + "; about " + std::to_string(shortage.free) + " are free";
  return needs + ", more than is free";
}

// Names the library that forces the module's TLS to be static, if that is not the module itself.
void add_forcing_library(const TlsShortage& shortage, Fault& fault) {
  Strings users;
  for (const loader::TlsClaim& claim : shortage.claims) {
    if (claim.mandatory && claim.owner->path == shortage.module) users.push_back(claim.user->path);
  }
  if (!users.empty() && !base::includes(users, shortage.module))
    fault.add("forced by", shown(users[0]) + ", which reaches that TLS with the initial-exec model");
}

// The refused module, and the others of its load if one of them would be refused in its place.
Strings modules_to_preload(const TlsShortage& shortage) {
  std::vector<TlsModule> rest = shortage.takers;
  std::erase_if(rest, [&](const TlsModule& taker) { return taker.path == shortage.module; });
  Strings modules = {shortage.module};
  if (total_size(rest) + 16 * rest.size() <= shortage.area.free) return modules;
  for (const TlsModule& taker : rest) {
    if (taker.must_be_static) modules.push_back(taker.path);
  }
  return modules;
}

// A module that is loaded at start uses none of the surplus. Returns at most one fix.
Fixes preload_fixes(const FailedLoad& failure, const TlsShortage& shortage) {
  Process& process = failure.process;
  Fixes ways = {preload(process, modules_to_preload(shortage))};
  const bool can_simulate = process.world.is_here() && process.has(shortage.module);
  if (!can_simulate) {
    if (ways[0].empty()) return {};
    return ways;
  }

  // Some modules cannot be preloaded alone: they rely on the interpreter, or on an inherited RPATH.
  if (const Member* member = failure.member(shortage.module)) {
    for (int i = member->needed_by; i >= 0 && ways.size() < 3; i = failure.members[i].needed_by)
      ways.push_back(preload(process, {failure.members[i].path}));
  }
  if (shortage.kind == TlsShortage::Kind::no_room && !shortage.earlier.empty() &&
      shortage.area.free + total_size(shortage.earlier) >= total_size(shortage.takers)) {
    Strings paths;
    for (const TlsModule& holder : shortage.earlier) paths.push_back(holder.path);
    ways.push_back(preload(process, paths));
  }
  ways = fixes_that_work(process, failure.load, std::move(ways));
  ways.resize(std::min<size_t>(ways.size(), 1));
  return ways;
}

// Modules with TLS descriptors take from the same budget whenever they fit, so it must cover them all.
Fix larger_surplus(const FailedLoad& failure, const std::vector<TlsModule>& takers,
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
  if (failure.error.kind != loader::ErrorKind::static_tls &&
      failure.error.kind != loader::ErrorKind::dtv_limit)
    return ruled_out(Code::static_tls, "the loader's error is of another kind");
  const TlsShortage shortage = shortage_of(failure);
  const bool lacks_room = shortage.kind == TlsShortage::Kind::no_room;
  Fault fault =
      fault_of_library(failure, Code::static_tls, shortage.module, shortage_summary(failure, shortage));
  if (lacks_room && !shortage.holders.empty()) fault.add("in use", holders_text(shortage.holders));
  add_forcing_library(shortage, fault);
  if (lacks_room && shortage.area.exact && shortage.size + shortage.alignment <= shortage.free)
    fault.explain("Libraries that were unloaded have left holes, which the loader does not reuse.");
  fault.explain("This is not a shortage of RAM: the library must be loaded when the process starts.");

  fault.fixes = preload_fixes(failure, shortage);
  if (lacks_room && failure.log.process.loader.tls_tunables)
    fault.fixes.push_back(larger_surplus(failure, shortage.takers, shortage.area));
  if (fault.fixes.empty())
    fault.fixes.push_back(
        advice("load it before other native libraries, or rebuild it with -ftls-model=global-dynamic"));
  return fault;
}

}  // namespace torchguard::tool
