// Two runs: "it worked yesterday".
#include <fmt/format.h>

#include <set>

#include "tool/job/builds.hpp"
#include "tool/job/package_names.hpp"
#include "tool/launch/demangle.hpp"

namespace torchguard::tool {
namespace {

// Directories that hold the same builds in both runs.
using Moves = std::set<std::pair<std::string, std::string>>;

void note_move(std::string from, std::string to, Moves& moves) {
  if (from == to) return;
  while (base::base_name(from) == base::base_name(to) && from.size() > 1 && to.size() > 1) {
    from = base::directory_name(from);
    to = base::directory_name(to);
  }
  moves.emplace(from, to);
}

void compare_libraries(const Builds& before, const Builds& after, Comparison& result, Moves& moves) {
  size_t unreached = 0;
  for (const auto& [name, old] : before.libraries) {
    const auto now = after.libraries.find(name);
    if (now == after.libraries.end() && after.cut_short) {
      ++unreached;
    } else if (now == after.libraries.end()) {
      result.differences.push_back(
          {DifferenceKind::removed, name + " is no longer loaded", name, {}, {}, "", build_text(old), ""});
    } else if (now->second.id == old.id) {
      note_move(old.path, now->second.path, moves);
    } else {
      const char* what = now->second.id.empty() ? " is no longer found"
                         : old.id.empty()       ? " is now found"
                                                : " is another build";
      result.differences.push_back(
          {DifferenceKind::changed, name + what, name, {}, {}, "", build_text(old), build_text(now->second)});
    }
  }
  for (const auto& [name, now] : after.libraries) {
    if (before.libraries.contains(name)) continue;
    if (before.cut_short) {
      ++unreached;
    } else {
      result.differences.push_back(
          {DifferenceKind::added, name + " is new", name, {}, {}, "", "", build_text(now)});
    }
  }
  if (unreached > 0)
    result.notes.push_back("one run failed before it reached " +
                           base::count_of(unreached, "library", "libraries") + " of the other");
}

std::string comparable_value(const trace::Log& log, const std::string& name, const Moves& moves) {
  Strings entries = base::split(base::value_of(log.process.environment, name), ":");
  std::erase_if(entries,
                [](const std::string& entry) { return base::base_name(entry) == "libtorchguard.so"; });
  for (std::string& entry : entries) {
    const auto move =
        std::ranges::find_if(moves, [&](const auto& pair) { return base::is_within(entry, pair.first); });
    if (move != moves.end()) entry = base::normal_path(move->second + "/" + entry.substr(move->first.size()));
  }
  return base::join(entries, ":");
}

void compare_variables(const trace::Log& before, const trace::Log& after, const Moves& moves,
                       Comparison& result) {
  for (const std::string name : {"LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBC_TUNABLES", "LD_AUDIT", "LD_BIND_NOW",
                                 "LD_DYNAMIC_WEAK", "PYTHONPATH", "PYTHONHOME"}) {
    const std::string now = comparable_value(after, name, {});
    if (comparable_value(before, name, moves) == now || comparable_value(before, name, {}) == now) continue;
    const auto value = [&](const trace::Log& log) {
      return log.process.environment.contains(name) ? log.process.environment.at(name) : "(unset)";
    };
    result.differences.push_back(
        {DifferenceKind::variable, name + " changed", "", {}, {}, name, value(before), value(after)});
  }
}

// The provider of each (user, symbol), by portable names.
std::map<std::pair<std::string, std::string>, std::string> providers_in(const trace::Log& log) {
  const auto name_of = [&](trace::ObjectId id) {
    return portable_name(log.object(id).name, log.object(id).path);
  };
  std::map<std::pair<std::string, std::string>, std::string> providers;
  for (const trace::Bindings& bindings : log.bindings) {
    const std::string user = name_of(bindings.from);
    const std::string provider = name_of(bindings.to);
    for (const std::string& symbol : bindings.symbols) providers.try_emplace({user, symbol}, provider);
  }
  for (const trace::Lookup& lookup : log.lookups) {
    if (lookup.provider != 0)
      providers.try_emplace({name_of(lookup.handle != 0 ? lookup.handle : lookup.caller), lookup.symbol},
                            name_of(lookup.provider));
  }
  return providers;
}

void compare_providers(const trace::Log& before, const trace::Log& after, const Builds& old,
                       const Builds& now, Comparison& result) {
  if (before.process.detail == trace::BindingDetail::libraries ||
      after.process.detail == trace::BindingDetail::libraries) {
    result.notes.emplace_back("symbols were not compared, because a run had TORCHGUARD_DETAIL=libraries");
    return;
  }
  auto earlier = providers_in(before);
  auto later = providers_in(after);
  // Bindings within one object have no names. If the same build names a symbol that it defines in only
  // one run, it served itself in the other.
  Process process(after);
  const auto add_own = [&](const auto& named, auto& other, const trace::Log& other_log) {
    if (other_log.process.detail == trace::BindingDetail::all) return;
    for (const auto& [key, provider] : named) {
      const auto a = old.libraries.find(key.first);
      const auto b = now.libraries.find(key.first);
      if (other.contains(key) || a == old.libraries.end() || b == now.libraries.end() ||
          a->second.id != b->second.id)
        continue;
      if (other_log.object_at((&other_log == &before ? a : b)->second.path) == nullptr) continue;
      if (process.library(b->second.path).defines(loader::SymbolName(key.second.c_str())))
        other.emplace(key, key.first);
    }
  };
  add_own(later, earlier, before);
  add_own(earlier, later, after);

  std::map<std::pair<std::string, std::string>, Difference> changes;
  for (const auto& [key, provider] : earlier) {
    const auto current = later.find(key);
    if (current == later.end() || current->second == provider) continue;
    Difference& change = changes[{provider, current->second}];
    change.before = provider;
    change.library = change.after = current->second;
    change.symbols.push_back(key.second);
  }
  for (auto& [ends, change] : changes) {
    std::sort(change.symbols.begin(), change.symbols.end());
    change.symbols.erase(std::unique(change.symbols.begin(), change.symbols.end()), change.symbols.end());
    change.kind = DifferenceKind::provider;
    change.summary =
        fmt::format("{} now provides {}, such as {}", change.after,
                    base::count_of(change.symbols.size(), "symbol"), short_name(change.symbols[0]));
    result.differences.push_back(std::move(change));
  }
}

std::string version_in(const trace::Log& log, const std::string& package) {
  for (const trace::Packages& listed : log.packages) {
    for (const auto& [name, version] : listed.versions) {
      if (installs::normal_name(name) == package) return version;
    }
  }
  return "";
}

// Puts each difference down to a package that was upgraded, added or removed, if there is one.
void explain_by_packages(const trace::Log& before, const trace::Log& after, const Builds& old,
                         const Builds& now, Comparison& result) {
  if (before.packages.empty() || after.packages.empty()) return;
  const auto disk = std::make_shared<Disk>();
  const Process earlier(before, disk), later(after, disk);
  for (Difference& difference : result.differences) {
    const bool is_now =
        now.libraries.contains(difference.library) && !now.libraries.at(difference.library).path.empty();
    if (!is_now && !old.libraries.contains(difference.library)) continue;
    const std::string name =
        package_in(is_now ? later : earlier, (is_now ? now : old).libraries.at(difference.library).path).name;
    const PackageChange change{name, version_in(before, name), version_in(after, name)};
    if (change.before == change.after) continue;
    difference.package = name;
    auto known = std::ranges::find(result.packages, name, &PackageChange::name);
    if (known == result.packages.end()) known = result.packages.insert(known, change);
    known->libraries += static_cast<size_t>(difference.kind != DifferenceKind::provider);
  }
}

}  // namespace

Comparison compare_runs(const trace::Log& before, const trace::Log& after) {
  const Builds old = builds_of(before);
  const Builds now = builds_of(after);
  Comparison result;
  Moves moves;
  compare_libraries(old, now, result, moves);
  compare_variables(before, after, moves, result);
  compare_providers(before, after, old, now, result);
  for (const auto& [from, to] : moves)
    result.notes.push_back("the same builds moved from " + from + " to " + to);

  // What a finding blames; a copy from another place; another build in place; then the rest.
  const auto suspicion = [&](const Difference& difference) {
    if (base::includes(now.culprits, difference.library) || base::includes(old.culprits, difference.library))
      return 0;
    if (difference.kind == DifferenceKind::changed)
      return old.libraries.at(difference.library).found_by != now.libraries.at(difference.library).found_by
                 ? 1
                 : 2;
    return 2 + static_cast<int>(difference.kind);
  };
  std::ranges::stable_sort(result.differences, {}, suspicion);
  explain_by_packages(before, after, old, now, result);
  const size_t shown =
      result.packages.size() + std::ranges::count_if(result.differences, [](const Difference& difference) {
        return difference.package.empty();
      });
  result.summary =
      result.differences.empty()
          ? "no differences: both runs loaded the same " + base::count_of(now.libraries.size(), "build")
          : base::count_of(shown, "difference") + ", the likeliest cause first";
  return result;
}

}  // namespace torchguard::tool
