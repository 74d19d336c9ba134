#include "tool/job/builds.hpp"

#include "tool/process/process.hpp"

namespace torchguard::tool {
namespace {

void add_build(Builds& builds, const std::string& name, const Build& build) {
  const auto [entry, fresh] = builds.libraries.try_emplace(name, build);
  if (fresh || build.id.empty()) return;
  if (entry->second.id.empty()) entry->second = build;
  Strings ids = base::split(entry->second.id, "+");  // several files under one name
  for (const std::string& id : base::split(build.id, "+")) base::add_once(ids, id);
  std::sort(ids.begin(), ids.end());
  entry->second.id = base::join(ids, "+");
}

std::string build_identity(const std::string& build_id, int64_t size) {
  return build_id.empty() ? "size " + std::to_string(size) : build_id;
}

}  // namespace

void Builds::merge(const Builds& other) {
  for (const auto& [name, build] : other.libraries) add_build(*this, name, build);
  for (const std::string& name : other.culprits) base::add_once(culprits, name);
  cut_short = cut_short || other.cut_short;
}

std::string portable_name(const std::string& requested, const std::string& path) {
  std::string name = base::base_name(requested.empty() ? path : requested);
  if (name.starts_with("lib") || !base::contains(requested, "/")) return name;
  const std::string site = base::site_directory(path);
  return site.empty() ? name : base::normal_path(path).substr(site.size() + 1);
}

Builds builds_of(const trace::Log& log) {
  Builds builds;
  const auto note_culprit = [&](const std::string& name, const std::string& path) {
    const auto blames_it = [&](const trace::Finding& finding) {
      return !finding.is_note() && (finding.culprit == name || finding.culprit == base::normal_path(path));
    };
    if (std::ranges::any_of(log.findings, blames_it)) base::add_once(builds.culprits, name);
  };
  for (const trace::Object* object : log.libraries()) {
    const std::string name =
        portable_name(object->name, object->role == trace::Role::program ? object->realpath : object->path);
    add_build(builds, name,
              {build_identity(object->build_id, object->size), object->realpath, object->search_step()});
    note_culprit(name, object->path);
  }
  for (const trace::Load& load : log.loads) {
    const bool mattered = load.crash || load.outcome().refused ||
                          (load.failed() && load.outcome().report != trace::Print::if_last);
    const auto retried = [&](const trace::Load& later) {
      return later.succeeded() && later.open.name == load.open.name;
    };
    const auto is_its = [&](const trace::Finding& finding) {
      return finding.is_error() && finding.event == load.open.id;
    };
    if (!(mattered || std::ranges::any_of(log.findings, is_its)) || std::ranges::any_of(log.loads, retried))
      continue;
    builds.cut_short = builds.cut_short || !log.exit || log.exit->failed();
    for (const trace::Planned& entry : load.open.predicted) {
      if (entry.object != 0 || (entry.found_by == trace::Step::loaded && !entry.path.empty())) continue;
      const std::string name = portable_name(entry.name, entry.path);
      add_build(
          builds, name,
          {entry.missing() ? "" : build_identity(entry.build_id, entry.size), entry.path, entry.found_by});
      note_culprit(name, entry.path);
    }
  }
  return builds;
}

std::string build_text(const Build& build) {
  if (build.id.empty()) return "not found";
  return build.path + " (" + (build.id.starts_with("size") ? build.id : "build " + build.id.substr(0, 12)) +
         ", through " + step_phrase(build.found_by) + ")";
}

}  // namespace torchguard::tool
