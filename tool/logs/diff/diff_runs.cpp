// Two runs: "it worked yesterday".
#include <fmt/format.h>

#include <set>

#include "tool/common/demangle.hpp"
#include "tool/common/environment_edit.hpp"
#include "tool/logs/diff/comparison.hpp"
#include "tool/logs/package_names.hpp"

namespace torchguard::tool {
namespace {

// Pairs of an old and a new directory that hold the same builds.
using MovedDirectories = std::set<std::pair<std::string, std::string>>;

// Notes the directories in which the two paths of one build differ. A file of a failed load has no real path
// in the log, so in that case the paths are compared as the search gave them.
void note_move(const Build& old, const Build& now, MovedDirectories& moves) {
  if (old.path == now.path) return;
  std::string from = old.path, to = now.path;
  if (old.order == Build::kUnordered || now.order == Build::kUnordered) {
    from = base::normal_path(old.as_found);
    to = base::normal_path(now.as_found);
    if (from == to || base::same_file(from, to)) return;
  }
  while (base::base_name(from) == base::base_name(to) && from.size() > 1 && to.size() > 1) {
    from = base::directory_name(from);
    to = base::directory_name(to);
  }
  moves.emplace(from, to);
}

// The build that counts for a run, or null. One that was only tried counts if the other run loaded a
// different build under that name.
const Build* counted(const Build* own, const Build* other) {
  if (own == nullptr || !own->only_tried) return own;
  if (other != nullptr && own->stands_in_for(*other)) return own;
  return nullptr;
}

const char* change_between(const Build& old, const Build& now) {
  if (now.ids.empty()) return " is no longer found";
  return old.ids.empty() ? " is now found" : " is another build";
}

// A run that ended early may have loaded only some of the files that go by one name.
bool is_partial(const Builds& run, const Build& own, const Build& other) {
  return run.cut_short && !own.ids.empty() && own.is_part_of(other);
}

// Whether `run` would have loaded the library of `other` by the time it ended, if it were going to.
bool has_reached(const Builds& run, const Build& library, const Builds& other) {
  return run.find(library.name) != nullptr || run.has_passed(library, other);
}

// Either build may be null.
Difference library_difference(DifferenceKind kind, const std::string& name, const char* what,
                              const Build* old, const Build* now) {
  Difference difference{.kind = kind, .summary = name + what, .library = name};
  if (old != nullptr) difference.before = old->text();
  if (now != nullptr) difference.after = now->text();
  return difference;
}

void compare_libraries(const Builds& before, const Builds& after, Comparison& result,
                       MovedDirectories& moves) {
  std::set<std::string> names;
  for (const Builds* builds : {&before, &after}) {
    for (const Build* build : builds->all()) names.insert(build->name);
  }
  size_t unreached = 0;
  for (const std::string& name : names) {
    const Build* old = counted(before.find(name), after.find(name));
    const Build* now = counted(after.find(name), before.find(name));
    const auto add = [&](DifferenceKind kind, const char* what) {
      result.differences.push_back(library_difference(kind, name, what, old, now));
    };
    if (old != nullptr && now != nullptr) {
      if (old->is_same(*now) || is_partial(before, *old, *now) || is_partial(after, *now, *old)) {
        note_move(*old, *now, moves);
      } else {
        add(DifferenceKind::changed, change_between(*old, *now));
      }
    } else if (old != nullptr && has_reached(after, *old, before)) {
      add(DifferenceKind::removed, " is no longer loaded");
    } else if (now != nullptr && has_reached(before, *now, after)) {
      add(DifferenceKind::added, " is new");
    } else if (old != nullptr || now != nullptr) {
      ++unreached;
    }
  }
  if (unreached > 0)
    result.notes.push_back("one run ended before it reached " +
                           base::count_of(unreached, "library", "libraries") + " of the other");
}

// The entries of a variable without the guard itself, and with each moved directory at its new place.
Strings comparable_entries(const trace::Log& log, const std::string& name, const MovedDirectories& moves) {
  const char* separators = name == "LD_PRELOAD" ? ": " : ":";
  Strings entries = base::split(base::value_of(log.process.environment, name), separators);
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

std::string value_text(const trace::Log& log, const std::string& variable) {
  const auto found = log.process.environment.find(variable);
  if (found == log.process.environment.end()) return "(unset)";
  return found->second;
}

// `moved` has the entries of `old`, each with its directory at the new place.
void list_changed_entries(const Strings& old, const Strings& moved, const Strings& now,
                          Difference& difference) {
  difference.added = entries_beyond(now, old + moved);
  for (size_t i = 0; i < old.size(); ++i) {
    if (!base::includes(now, old[i]) && !base::includes(now, moved[i]))
      base::add_once(difference.removed, old[i]);
  }
  if (difference.added.empty() && difference.removed.empty())
    difference.summary = difference.variable + " has its entries in another order";
}

void compare_variables(const trace::Log& before, const trace::Log& after, const MovedDirectories& moves,
                       Comparison& result) {
  for (const std::string name : {"LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBC_TUNABLES", "LD_AUDIT", "LD_BIND_NOW",
                                 "LD_DYNAMIC_WEAK", "PYTHONPATH", "PYTHONHOME"}) {
    const Strings old = comparable_entries(before, name, {}), moved = comparable_entries(before, name, moves);
    const Strings now = comparable_entries(after, name, {});
    if (old == now || moved == now) continue;
    Difference difference{.kind = DifferenceKind::variable,
                          .summary = name + " changed",
                          .variable = name,
                          .before = value_text(before, name),
                          .after = value_text(after, name)};
    if (is_list_variable(name)) list_changed_entries(old, moved, now, difference);
    result.differences.push_back(std::move(difference));
  }
}

// The provider of each (user, symbol), by portable names.
using SymbolProviders = std::map<std::pair<std::string, std::string>, std::string>;

SymbolProviders providers_in(const trace::Log& log) {
  const auto name_of = [&](trace::ObjectId id) {
    return portable_name(log.object(id).name, log.object(id).path);
  };
  SymbolProviders providers;
  for (const trace::Bindings& bindings : log.bindings) {
    const std::string user = name_of(bindings.from);
    const std::string provider = name_of(bindings.to);
    for (const std::string& symbol : bindings.symbols) providers.try_emplace({user, symbol}, provider);
  }
  for (const trace::Lookup& lookup : log.lookups) {
    if (lookup.provider == 0) continue;
    const trace::ObjectId searched = lookup.handle != 0 ? lookup.handle : lookup.caller;
    providers.try_emplace({name_of(searched), lookup.symbol}, name_of(lookup.provider));
  }
  return providers;
}

// One of the two runs whose bindings are compared.
struct RunBindings {
  const trace::Log& log;
  const Builds& builds;
  SymbolProviders providers;
};

// Bindings within one object are logged without names. So if a build took a symbol from another library in
// `other` only, and defines that symbol too, it was bound to its own definition in `run`. The definitions are
// read from the files of the later run, which has `process` and the builds `now`.
void add_self_bindings(RunBindings& run, const RunBindings& other, const Builds& now, Process& process) {
  if (run.log.process.detail == trace::BindingDetail::all) return;
  for (const auto& [key, provider] : other.providers) {
    const auto& [user, symbol] = key;
    const Build* own = run.builds.find(user);
    const Build* its = other.builds.find(user);
    if (run.providers.contains(key) || own == nullptr || its == nullptr || !own->is_same(*its)) continue;
    if (run.log.object_at(own->path) == nullptr) continue;
    if (process.library(now.find(user)->path).defines(loader::SymbolName(symbol.c_str())))
      run.providers.emplace(key, user);
  }
}

// Adds one difference for each pair of a former and a present provider.
void add_provider_changes(const SymbolProviders& earlier, const SymbolProviders& later, Comparison& result) {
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

void compare_providers(const trace::Log& before, const trace::Log& after, const Builds& old,
                       const Builds& now, Comparison& result) {
  for (const trace::Log* log : {&before, &after}) {
    if (log->lack_of_bindings().empty()) continue;
    result.notes.push_back("symbols were not compared, because a run had TORCHGUARD_DETAIL=" +
                           base::name_of(log->process.detail));
    return;
  }
  RunBindings earlier{before, old, providers_in(before)};
  RunBindings later{after, now, providers_in(after)};
  Process process(after);
  add_self_bindings(earlier, later, now, process);
  add_self_bindings(later, earlier, now, process);
  add_provider_changes(earlier.providers, later.providers, result);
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
    Process& process = is_now ? later : earlier;
    const std::string name = package_in(process, build->path).name;
    const VersionChange change{name, logged_version(before, name), logged_version(after, name)};
    if (change.before == change.after) continue;
    difference.package = name;
    auto known = std::ranges::find(result.packages, name, &VersionChange::name);
    if (known == result.packages.end()) known = result.packages.insert(known, change);
    if (difference.kind != DifferenceKind::provider) ++known->libraries;
  }
}

// The likeliest cause has the lowest number: a library that a finding blames, then a copy from another place,
// then another build in the same place, then the other kinds in their order.
int priority_of(const Difference& difference, const Builds& old, const Builds& now) {
  const std::string& library = difference.library;
  if (base::includes(now.culprits, library) || base::includes(old.culprits, library)) return 0;
  if (difference.kind == DifferenceKind::changed &&
      old.find(library)->found_by != now.find(library)->found_by)
    return 1;
  return 2 + static_cast<int>(difference.kind);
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
  MovedDirectories moves;
  compare_libraries(old, now, result, moves);
  compare_variables(before, after, moves, result);
  compare_providers(before, after, old, now, result);
  for (const auto& [from, to] : moves)
    result.notes.push_back("the same builds moved from " + from + " to " + to);

  for (Difference& difference : result.differences) difference.priority = priority_of(difference, old, now);
  std::ranges::stable_sort(result.differences, {}, &Difference::priority);
  explain_by_packages(before, after, old, now, result);
  if (result.differences.empty()) {
    const size_t builds = std::ranges::count(now.all(), false, &Build::only_tried);
    result.summary = "no differences: both runs loaded the same " + base::count_of(builds, "build");
  } else {
    result.summary = result.count_text();
  }
  return result;
}

}  // namespace torchguard::tool
