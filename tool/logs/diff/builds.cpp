#include "tool/logs/diff/builds.hpp"

#include <mutex>
#include <set>

#include "tool/logs/diff/relocation.hpp"
#include "tool/process/process.hpp"

namespace torchguard::tool {
namespace {

struct ByAllMembers {
  bool operator()(const Build& a, const Build& b) const {
    return std::tie(a.order, a.name, a.ids, a.path, a.as_found, a.found_by, a.only_tried, a.conda) <
           std::tie(b.order, b.name, b.ids, b.path, b.as_found, b.found_by, b.only_tried, b.conda);
  }
};

// Equal builds share one object, which lives as long as the tool runs.
const Build* kept_once(Build build) {
  static std::mutex mutex;
  static std::set<Build, ByAllMembers> kept;
  const std::lock_guard lock(mutex);
  return &*kept.insert(std::move(build)).first;
}

bool ended_badly(const trace::Log& log) { return !log.exit || log.exit->failed(); }

// Whether the load crashed, was refused, or failed in a way that was reported.
bool matters(const trace::Log& log, const trace::Load& load) {
  const auto is_its = [&](const trace::Finding& finding) {
    return finding.is_error() && finding.event == load.open.id;
  };
  return load.crash || load.outcome().refused ||
         (load.failed() && load.outcome().report != trace::Print::if_last) ||
         std::ranges::any_of(log.findings, is_its);
}

const CondaEnvironment* conda_environment_of(const trace::Log& log) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, base::Environment>, CondaEnvironment> kept;
  for (const trace::Packages& listed : log.packages) {
    if (!listed.directory.ends_with("/conda-meta")) continue;
    const std::lock_guard lock(mutex);
    return &kept.try_emplace({listed.directory, listed.versions},
                             CondaEnvironment{base::directory_name(listed.directory), listed.versions})
                .first->second;
  }
  return nullptr;
}

BuildIdentity identity_from(const std::string& build_id, int64_t size, const std::string& sample) {
  if (!build_id.empty()) return {build_id};
  return {"", size, sample};
}

}  // namespace

BuildIdentity BuildIdentity::of(const trace::Object& object) {
  return identity_from(object.build_id, object.size, object.sample);
}

// A truncated file still has the build ID of the whole.
BuildIdentity BuildIdentity::of(const trace::Planned& entry) {
  if (!entry.damage.empty()) return {.size = entry.size, .is_damaged = true};
  return identity_from(entry.build_id, entry.size, entry.sample);
}

bool BuildIdentity::matches(const BuildIdentity& other) const {
  return build_id == other.build_id && size == other.size && is_damaged == other.is_damaged &&
         (sample == other.sample || sample.empty() || other.sample.empty());
}

std::string BuildIdentity::text() const {
  if (!build_id.empty()) return build_id;
  if (is_damaged) return "size " + std::to_string(size) + " and damaged";
  if (sample.empty()) return "size " + std::to_string(size);
  return "size " + std::to_string(size) + ", sample " + sample;
}

bool Build::is_part_of(const Build& other) const {
  const auto is_among_its = [&](const BuildIdentity& id) {
    return std::ranges::any_of(other.ids, [&](const BuildIdentity& its) { return id.matches(its); });
  };
  return this == &other || std::ranges::all_of(ids, is_among_its) || is_relocated_copy(*this, other);
}

std::string Build::text() const {
  if (ids.empty()) return "not found";
  Strings parts;
  for (const BuildIdentity& id : ids) {
    if (id.build_id.empty()) {
      parts.push_back(id.text());
    } else {
      parts.push_back("build " + id.build_id.substr(0, 12));
    }
  }
  std::string details = base::list_some(parts, 2) + ", through " + step_phrase(found_by);
  if (only_tried) details += ", in a load that failed";
  return path + " (" + details + ")";
}

Builds::Builds(const trace::Log& log)
    : cut_short(Ending::of(log).outcome() == EndingKind::stopped || !log.damage.empty()),
      is_log_cut(!log.damage.empty()) {
  const CondaEnvironment* conda = conda_environment_of(log);
  for (const trace::Object* object : log.libraries()) {
    const std::string& path = object->role == trace::Role::program ? object->realpath : object->path;
    last_ = portable_name(object->name, path);
    add({.name = last_,
         .ids = {BuildIdentity::of(*object)},
         .path = object->realpath,
         .as_found = object->path,
         .found_by = object->search_step(),
         .order = object->id,
         .conda = conda});
    note_if_blamed(log, last_, object->path);
  }
  add_failed_loads(log, conda);
}

void Builds::add_failed_loads(const trace::Log& log, const CondaEnvironment* conda) {
  std::set<std::optional<std::string>> loaded;
  for (const trace::Load& load : log.loads) {
    if (load.succeeded()) loaded.insert(load.open.name);
  }
  for (const trace::Load& load : log.loads) {
    if (loaded.contains(load.open.name)) continue;
    const bool mattered = matters(log, load);
    if (mattered && ended_badly(log)) cut_short = true;
    if (mattered || load.failed()) add_files_of(log, load, mattered, conda);
  }
}

// Adds the files that a failed load would have mapped, and the names that it did not find.
void Builds::add_files_of(const trace::Log& log, const trace::Load& load, bool mattered,
                          const CondaEnvironment* conda) {
  for (const trace::Planned& entry : load.open.predicted) {
    const bool was_loaded =
        entry.object != 0 || (entry.found_by == trace::Step::loaded && !entry.path.empty());
    if (was_loaded) continue;
    const std::string name = portable_name(entry.name, entry.path);
    const bool was_needed = mattered && (ended_badly(log) || entry.missing());
    Build build{.name = name,
                .path = entry.path,
                .as_found = entry.path,
                .found_by = entry.found_by,
                .only_tried = !was_needed,
                .conda = conda};
    if (!entry.missing()) build.ids = {BuildIdentity::of(entry)};
    add(std::move(build));
    note_if_blamed(log, name, entry.path);
  }
}

void Builds::note_if_blamed(const trace::Log& log, const std::string& name, const std::string& path) {
  const auto blames_it = [&](const trace::Finding& finding) {
    return !finding.is_note() && (finding.culprit == name || finding.culprit == base::normal_path(path));
  };
  if (std::ranges::any_of(log.findings, blames_it)) base::add_once(culprits, name);
}

// Of two builds under one name, one that was needed wins over one that was only tried, and then one that was
// found over one that was not. In a tie the name keeps the files of both.
void Builds::add(Build build) {
  const auto place = std::ranges::lower_bound(sorted_, build.name, {}, &Build::name);
  if (place == sorted_.end() || (*place)->name != build.name) {
    sorted_.insert(place, kept_once(std::move(build)));
    return;
  }
  const auto weight = [](const Build& one) { return std::pair(!one.only_tried, !one.ids.empty()); };
  if (weight(build) > weight(**place)) {
    *place = kept_once(std::move(build));
  } else if (weight(build) == weight(**place) && !build.is_part_of(**place)) {
    Build both = **place;
    std::set<BuildIdentity> ids(both.ids.begin(), both.ids.end());
    ids.insert(build.ids.begin(), build.ids.end());
    both.ids.assign(ids.begin(), ids.end());
    *place = kept_once(std::move(both));
  }
}

const Build* Builds::find(const std::string& name) const {
  const auto place = std::ranges::lower_bound(sorted_, name, {}, &Build::name);
  if (place == sorted_.end() || (*place)->name != name) return nullptr;
  return *place;
}

bool Builds::has_passed(const Build& library, const Builds& other) const {
  if (!cut_short) return true;
  const Build* mark = other.find(last_);
  return mark != nullptr && mark->order != Build::kUnordered && mark->order > library.order;
}

void Builds::add_worker(const Builds& worker) {
  for (const Build* its : worker.sorted_) {
    if (find(its->name) == its) continue;
    Build build = *its;
    build.order = Build::kUnordered;
    add(std::move(build));
  }
  for (const std::string& name : worker.culprits) base::add_once(culprits, name);
}

std::string portable_name(const std::string& requested, const std::string& path) {
  std::string name = base::base_name(requested.empty() ? path : requested);
  if (name.starts_with("lib") || !base::contains(requested, "/")) return name;
  const std::string site = base::site_directory(path);
  return site.empty() ? name : base::normal_path(path).substr(site.size() + 1);
}

}  // namespace torchguard::tool
