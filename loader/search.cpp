#include "loader/search.hpp"

#include <cerrno>

#include "loader/cache.hpp"

namespace torchguard::loader {

const Candidate* Outcome::last() const {
  if (winner) return &*winner;
  return !passed.empty() && !passed.back().forbidden && passed.back().probe->fatal() ? &passed.back()
                                                                                     : nullptr;
}

Search::Search(Platform platform, ObjectPtr executable, std::string_view library_path)
    : platform_(std::move(platform)),
      executable_(std::move(executable)),
      library_path_(parse_search_list(library_path, ":;", executable_->origin, platform_)) {
  for (const std::string& path : platform_.default_directories) defaults_.push_back({path});
}

std::vector<Place> Search::places(const Object& requester) const {
  std::vector<Place> result;
  const auto add = [&](Step step, const std::vector<Directory>& list, const Object* owner) {
    for (const Directory& directory : list) result.push_back({step, &directory, owner});
  };
  if (!requester.elf.runpath) {
    for (const Object* link = &requester; link != nullptr && link->path != executable_->path;
         link = link->parent.lock().get()) {
      add(Step::rpath, link->rpath, link);
    }
    add(Step::rpath, executable_->rpath, executable_.get());
  }
  add(Step::ld_library_path, library_path_, nullptr);
  add(Step::runpath, requester.runpath, &requester);
  result.push_back({Step::cache});
  if (!requester.elf.no_default_directories) add(Step::default_directory, defaults_, nullptr);
  return result;
}

Outcome Search::find(const std::string& name, const Object& requester, const Filter& pass_over) {
  Outcome outcome;
  if (base::contains(name, "/")) {
    try_path(name, {}, pass_over, outcome);
    return outcome;
  }
  std::optional<Place> dropped;
  for (const Place& place : places(requester)) {
    if (dropped && dropped->step == place.step && dropped->owner == place.owner) continue;
    Next next = Next::go_on;
    if (place.directory != nullptr) {
      next = try_directory(name, place, pass_over, outcome);
    } else if (const std::string path = cached_path(name, requester); !path.empty()) {
      next = try_path(path, place, pass_over, outcome);
    }
    if (next == Next::stop) break;
    if (next == Next::drop_list) dropped = place;
  }
  return outcome;
}

Search::Next Search::try_directory(const std::string& name, const Place& place, const Filter& pass_over,
                                   Outcome& outcome) {
  Next next = Next::go_on;  // only the last attempt in a directory can drop the list
  for (const std::string& directory : variants(place.directory->path)) {
    next = may_hold(directory, name) ? try_path(directory + name, place, pass_over, outcome) : Next::go_on;
    if (next == Next::stop) break;
  }
  return next;
}

Search::Next Search::try_path(const std::string& path, const Place& place, const Filter& pass_over,
                              Outcome& outcome) {
  Candidate candidate{path, place, probe(path)};
  const Probe& found = *candidate.probe;
  if (found.verdict == Verdict::absent) return Next::go_on;
  if (found.error == ENOTDIR) return platform_.not_a_directory_ends_list ? Next::drop_list : Next::go_on;
  candidate.forbidden = (found.accepted() || found.fatal()) && pass_over && pass_over(candidate);
  if (found.accepted() && !candidate.forbidden) {
    outcome.winner = std::move(candidate);
    return Next::stop;
  }
  outcome.passed.push_back(candidate);
  if (found.verdict == Verdict::cannot_open) return Next::drop_list;
  return found.fatal() && !candidate.forbidden ? Next::stop : Next::go_on;
}

// The subdirectories worth trying, then the directory itself.
const base::Strings& Search::variants(const std::string& directory) {
  const auto [entry, fresh] = variants_.try_emplace(directory);
  const bool relative = !directory.starts_with('/');
  if (!fresh || (!relative && !base::is_directory(directory))) return entry->second;
  std::map<std::string, bool> present;
  for (const std::string& subdirectory : platform_.subdirectories) {
    const auto [top, unknown] = present.try_emplace(subdirectory.substr(0, subdirectory.find('/')));
    if (unknown) top->second = relative || base::is_directory(directory + top->first);
    if (top->second && (relative || base::is_directory(directory + subdirectory))) {
      entry->second.push_back(directory + subdirectory);
    }
  }
  entry->second.push_back(directory);
  return entry->second;
}

// Most directories lack the name, which takes less to find out than a probe. A load of thousands of
// libraries along a long path asks each directory so often that one listing is cheaper still.
bool Search::may_hold(const std::string& directory, const std::string& name) {
  constexpr int kLookupsBeforeListing = 256;
  Listing& listing = listings_[directory];
  if (++listing.lookups == kLookupsBeforeListing) {
    listing.names = base::list_directory(directory + ".");
    if (listing.names.empty() && base::read_file(directory + ".", 0)) listing.names = {"."};
  }
  if (listing.names.empty()) return base::link_status(directory + name) || errno != ENOENT;
  return std::binary_search(listing.names.begin(), listing.names.end(), name);
}

std::string Search::cached_path(const std::string& name, const Object& requester) {
  if (!std::exchange(cache_checked_, true)) {  // the loader reads it anew for each load
    const auto status = base::status(platform_.cache_path);
    const auto stamp =
        status ? decltype(cache_stamp_)(status->st_ino, status->st_mtim.tv_sec, status->st_mtim.tv_nsec)
               : decltype(cache_stamp_)();
    if (std::exchange(cache_stamp_, stamp) != stamp || cache_.empty())
      cache_ = base::read_file(platform_.cache_path).value_or("");
  }
  std::string path = lookup_cache(cache_, name, platform_);
  const auto below = [&](const Directory& directory) { return path.starts_with(directory.path); };
  if (requester.elf.no_default_directories && std::any_of(defaults_.begin(), defaults_.end(), below))
    return "";
  return path;
}

Place Search::place_of(const std::string& path, const std::string& name, const Object& requester) {
  if (base::contains(name, "/") || !path.ends_with(name)) {
    return {base::contains(name, "/") ? Step::path : Step::cache};
  }
  const std::string_view parent = std::string_view(path).substr(0, path.size() - name.size());
  for (const Place& place : places(requester)) {
    if (place.directory == nullptr) {
      if (cached_path(name, requester) == path) return place;
      continue;
    }
    std::string_view rest = parent;
    if (place.directory->path.empty() && rest.starts_with("./")) rest.remove_prefix(2);  // before 2.19
    if (!rest.starts_with(place.directory->path)) continue;
    rest.remove_prefix(place.directory->path.size());
    if (rest.empty() || base::includes(platform_.subdirectories, rest)) return place;
  }
  return {};
}

std::shared_ptr<const Probe> Search::probe(const std::string& path) {
  if (const auto known = probes_.find(path); known != probes_.end()) return known->second;
  return probes_[path] = std::make_shared<const Probe>(probe_file(path, platform_.machine));
}

void Search::forget_files() {
  if (!probes_.empty()) probes_ = {};
  if (!listings_.empty()) listings_ = {};
  cache_checked_ = false;
}

}  // namespace torchguard::loader
