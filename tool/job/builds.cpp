#include "tool/job/builds.hpp"

#include <mutex>
#include <set>

#include "tool/process/process.hpp"

namespace torchguard::tool {
namespace {

struct ByAllMembers {
  bool operator()(const Build& a, const Build& b) const {
    return std::tie(a.name, a.ids, a.path, a.found_by, a.only_tried, a.order) <
           std::tie(b.name, b.ids, b.path, b.found_by, b.only_tried, b.order);
  }
};

const Build* kept_once(Build build) {
  static std::mutex mutex;
  static std::set<Build, ByAllMembers> kept;
  const std::lock_guard lock(mutex);
  return &*kept.insert(std::move(build)).first;
}

bool matters(const trace::Log& log, const trace::Load& load) {
  const auto is_its = [&](const trace::Finding& finding) {
    return finding.is_error() && finding.event == load.open.id;
  };
  return load.crash || load.outcome().refused ||
         (load.failed() && load.outcome().report != trace::Print::if_last) ||
         std::ranges::any_of(log.findings, is_its);
}

// A truncated file still has the build ID of the whole.
Strings ids_of(const trace::Planned& entry) {
  if (entry.missing()) return {};
  if (!entry.damage.empty()) return {"size " + std::to_string(entry.size) + " and damaged"};
  return {build_identity(entry.build_id, entry.sample, entry.size)};
}

}  // namespace

std::string build_identity(const std::string& build_id, const std::string& sample, int64_t size) {
  if (!build_id.empty()) return build_id;
  return "size " + std::to_string(size) + (sample.empty() ? "" : ", sample " + sample);
}

bool Build::is_part_of(const Build& other) const {
  return std::ranges::all_of(ids, [&](const std::string& id) {
    return std::ranges::any_of(other.ids, [&](const std::string& its) {
      return id == its || id.starts_with(its + ",") || its.starts_with(id + ",");
    });
  });
}

std::string Build::text() const {
  if (ids.empty()) return "not found";
  Strings parts;
  for (const std::string& id : ids)
    parts.push_back(id.starts_with("size") ? id : "build " + id.substr(0, 12));
  return path + " (" + base::list_some(parts, 2) + ", through " + step_phrase(found_by) +
         (only_tried ? ", in a load that failed)" : ")");
}

Builds::Builds(const trace::Log& log) : cut_short(Ending::of(log).outcome() == Outcome::stopped) {
  const auto note_culprit = [&](const std::string& name, const std::string& path) {
    const auto blames_it = [&](const trace::Finding& finding) {
      return !finding.is_note() && (finding.culprit == name || finding.culprit == base::normal_path(path));
    };
    if (std::ranges::any_of(log.findings, blames_it)) base::add_once(culprits, name);
  };
  for (const trace::Object* object : log.libraries()) {
    last_ =
        portable_name(object->name, object->role == trace::Role::program ? object->realpath : object->path);
    add({last_,
         {build_identity(object->build_id, object->sample, object->size)},
         object->realpath,
         object->search_step(),
         false,
         object->id});
    note_culprit(last_, object->path);
  }
  std::set<std::optional<std::string>> loaded;
  for (const trace::Load& load : log.loads) {
    if (load.succeeded()) loaded.insert(load.open.name);
  }
  const bool ended_badly = !log.exit || log.exit->failed();
  for (const trace::Load& load : log.loads) {
    if (loaded.contains(load.open.name)) continue;
    const bool mattered = matters(log, load);
    if (!mattered && !load.failed()) continue;
    cut_short = cut_short || (mattered && ended_badly);
    for (const trace::Planned& entry : load.open.predicted) {
      if (entry.object != 0 || (entry.found_by == trace::Step::loaded && !entry.path.empty())) continue;
      const std::string name = portable_name(entry.name, entry.path);
      add({name, ids_of(entry), entry.path, entry.found_by, !(mattered && (ended_badly || entry.missing()))});
      note_culprit(name, entry.path);
    }
  }
}

// Of two under one name, what counts for more stays; if they count alike, both files do.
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
    for (const std::string& id : build.ids) base::add_once(both.ids, id);
    std::ranges::sort(both.ids);
    *place = kept_once(std::move(both));
  }
}

const Build* Builds::find(const std::string& name) const {
  const auto place = std::ranges::lower_bound(sorted_, name, {}, &Build::name);
  return place != sorted_.end() && (*place)->name == name ? *place : nullptr;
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
