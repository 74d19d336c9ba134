// Two runs: "it worked yesterday".
#include <fmt/format.h>

#include <set>

#include "tool/common/demangle.hpp"
#include "tool/common/environment_edit.hpp"
#include "tool/logs/diff/comparison.hpp"
#include "tool/logs/package_names.hpp"

namespace torchguard::tool {
namespace {

// Directories that hold the same builds in both runs.
using Moves = std::set<std::pair<std::string, std::string>>;

// A load that failed has no path without links, so there only the paths as found can be compared.
void note_move(const Build& old, const Build& now, Moves& moves) {
  const bool both_loaded = old.order != Build::kUnordered && now.order != Build::kUnordered;
  std::string from = both_loaded ? old.path : base::normal_path(old.as_found);
  std::string to = both_loaded ? now.path : base::normal_path(now.as_found);
  if (from == to || old.path == now.path || (!both_loaded && base::same_file(from, to))) return;
  while (base::base_name(from) == base::base_name(to) && from.size() > 1 && to.size() > 1) {
    from = base::directory_name(from);
    to = base::directory_name(to);
  }
  moves.emplace(from, to);
}

// What one run has under a name, where the other has `other`; or null.
const Build* counted(const Build* own, const Build* other) {
  return own != nullptr && (!own->only_tried || (other != nullptr && own->stands_in_for(*other))) ? own
                                                                                                  : nullptr;
}

const char* change_between(const Build& old, const Build& now) {
  if (now.ids.empty()) return " is no longer found";
  return old.ids.empty() ? " is now found" : " is another build";
}

void compare_libraries(const Builds& before, const Builds& after, Comparison& result, Moves& moves) {
  std::set<std::string> names;
  for (const Builds* builds : {&before, &after}) {
    for (const Build* build : builds->all()) names.insert(build->name);
  }
  size_t unreached = 0;
  for (const std::string& name : names) {
    const Build* old = counted(before.find(name), after.find(name));
    const Build* now = counted(after.find(name), before.find(name));
    const auto add = [&](DifferenceKind kind, const char* what) {
      result.differences.push_back({.kind = kind,
                                    .summary = name + what,
                                    .library = name,
                                    .before = old != nullptr ? old->text() : "",
                                    .after = now != nullptr ? now->text() : ""});
    };
    const auto is_partial = [](const Builds& builds, const Build& own, const Build& other) {
      return builds.cut_short && !own.ids.empty() && own.is_part_of(other);
    };
    if (old != nullptr && now != nullptr) {
      if (old->is_same(*now) || is_partial(before, *old, *now) || is_partial(after, *now, *old)) {
        note_move(*old, *now, moves);
      } else {
        add(DifferenceKind::changed, change_between(*old, *now));
      }
    } else if (old != nullptr && (after.find(name) != nullptr || after.has_passed(*old, before))) {
      add(DifferenceKind::removed, " is no longer loaded");
    } else if (now != nullptr && (before.find(name) != nullptr || before.has_passed(*now, after))) {
      add(DifferenceKind::added, " is new");
    } else if (old != nullptr || now != nullptr) {
      ++unreached;
    }
  }
  if (unreached > 0)
    result.notes.push_back("one run ended before it reached " +
                           base::count_of(unreached, "library", "libraries") + " of the other");
}

Strings comparable_entries(const trace::Log& log, const std::string& name, const Moves& moves) {
  Strings entries =
      base::split(base::value_of(log.process.environment, name), name == "LD_PRELOAD" ? ": " : ":");
  std::erase_if(entries,
                [](const std::string& entry) { return base::base_name(entry) == "libtorchguard.so"; });
  for (std::string& entry : entries) {
    const auto move =
        std::ranges::find_if(moves, [&](const auto& pair) { return base::is_within(entry, pair.first); });
    if (move != moves.end()) entry = base::normal_path(move->second + "/" + entry.substr(move->first.size()));
  }
  return entries;
}

Strings entries_beyond(const Strings& own, const Strings& others) {
  Strings entries;
  for (const std::string& entry : own) {
    if (!base::includes(others, entry)) base::add_once(entries, entry);
  }
  return entries;
}

void compare_variables(const trace::Log& before, const trace::Log& after, const Moves& moves,
                       Comparison& result) {
  for (const std::string name : {"LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBC_TUNABLES", "LD_AUDIT", "LD_BIND_NOW",
                                 "LD_DYNAMIC_WEAK", "PYTHONPATH", "PYTHONHOME"}) {
    const Strings old = comparable_entries(before, name, {}), moved = comparable_entries(before, name, moves);
    const Strings now = comparable_entries(after, name, {});
    if (old == now || moved == now) continue;
    const auto value = [&](const trace::Log& log) {
      return log.process.environment.contains(name) ? log.process.environment.at(name) : "(unset)";
    };
    Difference difference{.kind = DifferenceKind::variable,
                          .summary = name + " changed",
                          .variable = name,
                          .before = value(before),
                          .after = value(after)};
    if (is_list_variable(name)) {
      difference.added = entries_beyond(now, old + moved);
      for (size_t i = 0; i < old.size(); ++i) {
        if (!base::includes(now, old[i]) && !base::includes(now, moved[i]))
          base::add_once(difference.removed, old[i]);
      }
      if (difference.added.empty() && difference.removed.empty())
        difference.summary = name + " has its entries in another order";
    }
    result.differences.push_back(std::move(difference));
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
  for (const trace::Log* log : {&before, &after}) {
    if (log->lack_of_bindings().empty()) continue;
    result.notes.push_back("symbols were not compared, because a run had TORCHGUARD_DETAIL=" +
                           base::name_of(log->process.detail));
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
      const Build* a = old.find(key.first);
      const Build* b = now.find(key.first);
      if (other.contains(key) || a == nullptr || b == nullptr || !a->is_same(*b)) continue;
      if (other_log.object_at((&other_log == &before ? a : b)->path) == nullptr) continue;
      if (process.library(b->path).defines(loader::SymbolName(key.second.c_str())))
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

// Puts each difference down to a package that was upgraded, added or removed, if there is one.
void explain_by_packages(const trace::Log& before, const trace::Log& after, const Builds& old,
                         const Builds& now, Comparison& result) {
  if (before.packages.empty() || after.packages.empty()) return;
  const auto disk = std::make_shared<Disk>();
  Process earlier(before, disk), later(after, disk);
  for (Difference& difference : result.differences) {
    const Build* build = now.find(difference.library);
    const bool is_now = build != nullptr && !build->path.empty();
    if (!is_now) build = old.find(difference.library);
    if (build == nullptr) continue;
    const std::string name = package_in(is_now ? later : earlier, build->path).name;
    const VersionChange change{name, logged_version(before, name), logged_version(after, name)};
    if (change.before == change.after) continue;
    difference.package = name;
    auto known = std::ranges::find(result.packages, name, &VersionChange::name);
    if (known == result.packages.end()) known = result.packages.insert(known, change);
    known->libraries += static_cast<size_t>(difference.kind != DifferenceKind::provider);
  }
}

}  // namespace

std::string VersionChange::text() const {
  if (before.empty()) return name + " " + after + " is new";
  if (after.empty()) return name + " " + before + " is gone";
  return name + " " + before + " → " + after;
}

std::string Comparison::count_text() const {
  const auto is_its_own = [](const Difference& difference) { return difference.package.empty(); };
  return base::count_of(packages.size() + std::ranges::count_if(differences, is_its_own), "difference") +
         ", the likeliest cause first";
}

Comparison compare_runs(const trace::Log& before, const trace::Log& after, const Builds& old,
                        const Builds& now) {
  Comparison result;
  Moves moves;
  compare_libraries(old, now, result, moves);
  compare_variables(before, after, moves, result);
  compare_providers(before, after, old, now, result);
  for (const auto& [from, to] : moves)
    result.notes.push_back("the same builds moved from " + from + " to " + to);

  // What a finding blames; a copy from another place; another build in place; then the rest.
  const auto priority = [&](const Difference& difference) {
    if (base::includes(now.culprits, difference.library) || base::includes(old.culprits, difference.library))
      return 0;
    if (difference.kind == DifferenceKind::changed)
      return old.find(difference.library)->found_by != now.find(difference.library)->found_by ? 1 : 2;
    return 2 + static_cast<int>(difference.kind);
  };
  for (Difference& difference : result.differences) difference.priority = priority(difference);
  std::ranges::stable_sort(result.differences, {}, &Difference::priority);
  explain_by_packages(before, after, old, now, result);
  const size_t builds = std::ranges::count(now.all(), false, &Build::only_tried);
  result.summary = result.differences.empty()
                       ? "no differences: both runs loaded the same " + base::count_of(builds, "build")
                       : result.count_text();
  return result;
}

}  // namespace torchguard::tool
