// A stale or foreign copy won, by search order or by being loaded first, and the copy that the load was
// built for is there too. glibc then blames whichever library needs something from it.
#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/account.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/declared.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

struct Swap {
  const Member* bad;
  std::string good;
  bool proven;  // the good copy has the missing symbol, or the policy names it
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

// Where the package is of another release than is required, a stranger's copy would only hide that.
bool hides_wrong_release(const FailedLoad& failure, const Swap& swap) {
  const std::string& path = swap.bad->path;
  if (!policy_choice(failure, *swap.bad).empty()) return false;
  const std::optional<WrongRelease> wrong = wrong_release(failure, failure.blamed(), path);
  return wrong && wrong->file == path && expected_provider(failure) == path;
}

// Where the file that fails is a stranger and the environment has one of that name, what it lacks is no fault
// of the environment's other libraries.
void keep_to_the_environment(const FailedLoad& failure, std::vector<Swap>& swaps) {
  const std::string& prefix = failure.log.process.prefix;
  const Member* user = failure.member(failure.blamed());
  if (failure.error.symbol.empty() || user == nullptr || base::contains(user->name, "/") ||
      !failure.process.world.is_python() || prefix.starts_with("/usr"))
    return;
  const auto is_own = [&](const std::string& path) { return base::is_within(shown(path), prefix); };
  const Strings copies = failure.process.likely_copies(user->name);
  const auto own = std::ranges::find_if(copies, is_own);
  if (own == copies.end() || is_own(user->path)) return;
  const auto blames_own = [&](const Swap& swap) { return is_own(swap.bad->path) && !is_own(swap.good); };
  if (std::erase_if(swaps, blames_own) > 0) swaps.insert(swaps.begin(), {user, *own, true});
}

std::vector<Swap> possible_swaps(const FailedLoad& failure) {
  Process& process = failure.process;
  const loader::LoadError& error = failure.error;
  const loader::SymbolName symbol(error.symbol.c_str(),
                                  error.version.empty() ? nullptr : error.version.c_str());
  std::vector<Swap> swaps;
  for (const Member& member : failure.members) {
    if (member.path.empty() || base::contains(member.name, "/") || is_torchs_own(failure, member)) continue;
    if (base::base_name(member.path).starts_with("ld-linux")) continue;  // no variable replaces it
    const std::string by_policy = policy_choice(failure, member);
    if (!by_policy.empty() && !process.world.is_here()) swaps.push_back({&member, by_policy, true});
    Strings copies = failure.hidden_copies(member);
    if (!by_policy.empty()) copies.insert(copies.begin(), by_policy);
    // A copy from beyond the search path counts only against one that its user did not bring along.
    const size_t on_path = copies.size();
    if (!error.symbol.empty() && member.found_by != trace::Step::rpath &&
        member.found_by != trace::Step::runpath && !installs::is_system_runtime(member.path)) {
      for (const std::string& copy : process.likely_copies(member.name)) {
        const auto is_in = [&](const std::string& directory) { return base::contains(copy, directory); };
        const Strings& by_abi = installs::catalogue().layouts.abi_directories;  // those are cxx_abi.cpp's
        if (std::ranges::none_of(by_abi, is_in)) base::add_once(copies, copy);
      }
    }
    // A copy that is itself in trouble is the wrong one only if it pushed in.
    const bool pushed_in = member.found_by == trace::Step::ld_library_path ||
                           member.found_by == trace::Step::loaded || !by_policy.empty();
    for (size_t i = 0; i < copies.size(); ++i) {
      const bool has_symbol = !error.symbol.empty() && process.library(copies[i]).defines(symbol);
      if (has_symbol || (i < on_path && pushed_in && leads_to_the_error(failure, member))) {
        swaps.push_back({&member, copies[i], i < on_path && (has_symbol || copies[i] == by_policy)});
      }
    }
  }
  std::erase_if(swaps, [&](const Swap& swap) { return hides_wrong_release(failure, swap); });
  keep_to_the_environment(failure, swaps);
  std::stable_partition(swaps.begin(), swaps.end(), [](const Swap& swap) { return swap.proven; });
  swaps.resize(std::min<size_t>(swaps.size(), 6));
  return swaps;
}

Fault describe(const FailedLoad& failure, const Swap& swap) {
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
  const std::vector<Swap> swaps = possible_swaps(failure);
  for (const Swap& swap : swaps) {
    auto fixes = that_work(failure.process, failure.load,
                           ways_to_replace(failure.process, swap.bad->path, swap.good), swap.bad->path);
    if (fixes.empty()) continue;
    Fault fault = describe(failure, swap);
    fault.fixes = std::move(fixes);
    return fault;
  }
  if (swaps.empty() || !swaps[0].proven)
    return ruled_out(Code::wrong_library, swaps.empty() ? "there is no other copy that could help"
                                                        : "no other copy gets the load through");
  Fault fault = describe(failure, swaps[0]);
  if (failure.process.world.is_here())
    fault.explain("No change of LD_LIBRARY_PATH or LD_PRELOAD alone would get this load through.");
  return fault;
}

}  // namespace torchguard::tool
