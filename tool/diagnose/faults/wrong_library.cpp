// A stale or foreign copy won, by search order or by being loaded first, and the copy that the load was
// built for is there too. glibc then blames whichever library needs something from it.
#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/declared.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

// A library of the load, and another copy of it that may be the right one.
struct CopySwap {
  const Member* bad;
  std::string good;
  bool is_certain;  // the good copy has the missing symbol, or the policy names it
};

std::string policy_choice(const FailedLoad& failure, const Member& member) {
  for (const trace::Decision& decision : failure.log.decisions) {
    if (decision.action == trace::Action::allowed && decision.found == member.path) return decision.chosen;
  }
  return "";
}

bool is_torchs_own(const FailedLoad& failure, const Member& member) {
  return base::includes(failure.log.torch.files, base::real_path(failure.process.world.located(member.path)));
}

// Whether the member is the one that glibc names, or brought that one in.
bool leads_to_the_error(const FailedLoad& failure, const Member& member) {
  const std::string& subject =
      failure.error.required_by.empty() ? failure.error.object : failure.error.required_by;
  for (const Member* link = failure.member(subject); link != nullptr;) {
    if (link == &member) return true;
    link = link->needed_by < 0 ? nullptr : &failure.members[link->needed_by];
  }
  return false;
}

// If its package is of another release than is required, a copy from elsewhere would only hide that.
bool hides_wrong_release(const FailedLoad& failure, const CopySwap& swap) {
  const std::string& path = swap.bad->path;
  if (!policy_choice(failure, *swap.bad).empty()) return false;
  const std::optional<WrongRelease> wrong = wrong_release(failure, failure.blamed(), path);
  return wrong && wrong->file == path && expected_provider(failure) == path;
}

// If the file that fails is from outside the environment, and the environment has one of that name, then that
// file is the wrong copy. The environment's other libraries are not to blame for what it lacks.
void keep_to_the_environment(const FailedLoad& failure, std::vector<CopySwap>& swaps) {
  const std::string& prefix = failure.log.process.prefix;
  const Member* user = failure.member(failure.blamed());
  if (failure.error.symbol.empty() || user == nullptr || base::contains(user->name, "/") ||
      !failure.process.world.is_python() || prefix.starts_with("/usr"))
    return;
  const auto is_own = [&](const std::string& path) { return base::is_within(shown(path), prefix); };
  const Strings copies = failure.process.likely_copies(user->name);
  const auto own = std::ranges::find_if(copies, is_own);
  if (own == copies.end() || is_own(user->path)) return;
  const auto blames_own = [&](const CopySwap& swap) { return is_own(swap.bad->path) && !is_own(swap.good); };
  if (std::erase_if(swaps, blames_own) > 0) swaps.insert(swaps.begin(), {user, *own, true});
}

// Copies that are not on the search path. They count only against a library that its user did not bring along
// through an RPATH or RUNPATH.
Strings copies_off_the_path(const FailedLoad& failure, const Member& member) {
  if (failure.error.symbol.empty() || member.found_by == trace::Step::rpath ||
      member.found_by == trace::Step::runpath || installs::is_system_runtime(member.path))
    return {};
  Strings copies = failure.process.likely_copies(member.name);
  // A build for the other C++ ABI is left to cxx_abi.cpp.
  for (const std::string& directory : installs::catalogue().layouts.abi_directories)
    std::erase_if(copies, [&](const std::string& copy) { return base::contains(copy, directory); });
  return copies;
}

void add_swaps_of(const FailedLoad& failure, const Member& member, std::vector<CopySwap>& swaps) {
  Process& process = failure.process;
  const loader::LoadError& error = failure.error;
  const std::string by_policy = policy_choice(failure, member);
  if (!by_policy.empty() && !process.world.is_here()) swaps.push_back({&member, by_policy, true});
  Strings copies = failure.hidden_copies(member);
  if (!by_policy.empty()) copies.insert(copies.begin(), by_policy);
  const size_t copies_on_path = copies.size();
  for (const std::string& copy : copies_off_the_path(failure, member)) base::add_once(copies, copy);

  // A library that fails itself is the wrong copy only if it took the place of another.
  const bool took_precedence = member.found_by == trace::Step::ld_library_path ||
                               member.found_by == trace::Step::loaded || !by_policy.empty();
  const bool fails_itself = took_precedence && leads_to_the_error(failure, member);
  const loader::SymbolName symbol(error.symbol.c_str(),
                                  error.version.empty() ? nullptr : error.version.c_str());
  for (size_t i = 0; i < copies.size(); ++i) {
    const bool is_on_path = i < copies_on_path;
    const bool has_symbol = !error.symbol.empty() && process.library(copies[i]).defines(symbol);
    if (has_symbol || (is_on_path && fails_itself))
      swaps.push_back({&member, copies[i], is_on_path && (has_symbol || copies[i] == by_policy)});
  }
}

// The likeliest few, with the certain ones first.
std::vector<CopySwap> possible_swaps(const FailedLoad& failure) {
  std::vector<CopySwap> swaps;
  for (const Member& member : failure.members) {
    if (member.path.empty() || base::contains(member.name, "/") || is_torchs_own(failure, member)) continue;
    if (base::base_name(member.path).starts_with("ld-linux")) continue;  // no variable replaces it
    add_swaps_of(failure, member, swaps);
  }
  std::erase_if(swaps, [&](const CopySwap& swap) { return hides_wrong_release(failure, swap); });
  keep_to_the_environment(failure, swaps);
  std::stable_partition(swaps.begin(), swaps.end(), [](const CopySwap& swap) { return swap.is_certain; });
  swaps.resize(std::min<size_t>(swaps.size(), 6));
  return swaps;
}

Fault wrong_copy_fault(const FailedLoad& failure, const CopySwap& swap) {
  const Member& bad = *swap.bad;
  Fault fault = fault_of(failure, Code::wrong_library, bad.path,
                         "the wrong " + bad.name + " was loaded: " + shown(bad.path), bad.name);
  fault.add("wrong copy", failure.how_it_came(bad));
  fault.add_file("right copy", swap.good);
  if (failure.error.symbol.empty()) {
    fault.add("failure", failure.error.message());
  } else {
    add_missing_symbols(failure, fault);
  }
  if (failure.blamed() != bad.path && !failure.error.symbol.empty()) {
    fault.explain("The error names " + base::base_name(failure.blamed()) + ", which is not at fault.");
  }
  return fault;
}

}  // namespace

MaybeFault wrong_library(const FailedLoad& failure) {
  const loader::ErrorKind kind = failure.error.kind;
  if (kind != loader::ErrorKind::undefined_symbol && kind != loader::ErrorKind::not_found &&
      kind != loader::ErrorKind::missing_version) {
    return ruled_out(Code::wrong_library, "the loader's error is of another kind");
  }
  const std::vector<CopySwap> swaps = possible_swaps(failure);
  for (const CopySwap& swap : swaps) {
    auto fixes = fixes_that_work(failure.process, failure.load,
                                 ways_to_replace(failure.process, swap.bad->path, swap.good), swap.bad->path);
    if (fixes.empty()) continue;
    Fault fault = wrong_copy_fault(failure, swap);
    fault.fixes = std::move(fixes);
    return fault;
  }
  if (swaps.empty()) return ruled_out(Code::wrong_library, "there is no other copy that could help");
  if (!swaps[0].is_certain) return ruled_out(Code::wrong_library, "no other copy gets the load through");
  Fault fault = wrong_copy_fault(failure, swaps[0]);
  if (failure.process.world.is_here())
    fault.explain("No change of LD_LIBRARY_PATH or LD_PRELOAD alone would get this load through.");
  return fault;
}

}  // namespace torchguard::tool
