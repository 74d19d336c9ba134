#include "tool/logs/load_tree.hpp"

#include <iterator>
#include <set>

#include "tool/process/failed_load.hpp"

namespace torchguard::tool {
namespace {

constexpr size_t kDeepest = 40;

std::string how_it_was_loaded(const trace::Object& object) {
  if (object.opened && object.found_by == trace::Step::path) return "dlopen";
  std::string reason;
  if (!object.at_start()) {
    reason = step_phrase(object.found_by);
  } else if (object.role == trace::Role::none) {
    reason = "at start, " + step_phrase(object.step);
  } else {
    reason = base::name_of(object.role);
  }
  return object.opened ? "dlopen, " + reason : reason;
}

TreeRow row_for(const trace::Object& object, size_t depth) {
  const std::string& name = object.name.empty() ? object.path : object.name;
  TreeRow row{.depth = depth,
              .name = base::base_name(name),
              .path = shown(object.path),
              .reason = how_it_was_loaded(object),
              .by_policy = object.found_by == trace::Step::policy,
              .as_logged = object.path};
  if (object.bypassed) row.reason += ", not through a hook";
  return row;
}

TreeRow row_for(const UnloadedFile& file) {
  const trace::Planned& entry = *file.entry;
  TreeRow row{
      .depth = file.depth, .name = base::base_name(entry.name), .failed = true, .as_logged = entry.path};
  if (!entry.path.empty()) row.path = shown(entry.path);
  if (file.depth == 0) {
    row.reason = "failed, for " + base::base_name(file.needed_by);
    row.error = why_unloaded(*file.load);
  } else if (entry.missing()) {
    row.reason = "in a load that failed";
  } else {
    row.reason = step_phrase(entry.found_by) + ", in a load that failed";
  }
  return row;
}

void add_files_of(const trace::Load& load, int index, size_t depth, const std::string& user,
                  std::vector<UnloadedFile>& files) {
  const std::vector<trace::Planned>& entries = load.open.predicted;
  files.push_back({&load, &entries[index], depth, user});
  for (int i = index + 1; i < std::ssize(entries) && depth < kDeepest; ++i) {
    const trace::Planned& entry = entries[i];
    const bool is_new = entry.missing() || (entry.object == 0 && entry.found_by != trace::Step::loaded);
    if (entry.by == index && is_new) add_files_of(load, i, depth + 1, entries[index].path, files);
  }
}

}  // namespace

std::string why_unloaded(const trace::Load& load) {
  return load.failed() ? load.outcome().error : "the log ends in this load";
}

std::vector<UnloadedFile> unloaded_files(const trace::Log& log) {
  std::vector<UnloadedFile> files;
  std::set<std::pair<std::string, std::string>> seen;
  for (const trace::Load& load : log.loads) {
    const bool never_ended = !load.result && !load.open.deferred;
    if (!(load.failed() || never_ended) || load.open.predicted.empty()) continue;
    if (seen.emplace(load.target(), why_unloaded(load)).second)
      add_files_of(load, 0, 0, log.object(load.open.caller).path, files);
  }
  return files;
}

std::vector<TreeRow> load_tree(const trace::Log& log) {
  std::multimap<trace::ObjectId, const trace::Object*> children;
  for (const trace::Object* object : log.libraries()) {
    // A parent comes before its child, except in a damaged log.
    const bool has_parent = object->needed_by < object->id && log.object(object->needed_by).id != 0 &&
                            log.object(object->needed_by).role != trace::Role::guard;
    children.emplace(has_parent ? object->needed_by : 0, object);
  }
  std::vector<TreeRow> rows;
  std::vector<std::pair<const trace::Object*, size_t>> stack;
  const auto push_children = [&](trace::ObjectId parent, size_t depth) {
    // In reverse, so that the first child is popped first.
    const auto [first, last] = children.equal_range(parent);
    for (auto child = std::make_reverse_iterator(last); child != std::make_reverse_iterator(first); ++child)
      stack.emplace_back(child->second, depth);
  };
  push_children(0, 0);
  while (!stack.empty()) {
    const auto [object, depth] = stack.back();
    stack.pop_back();
    rows.push_back(row_for(*object, depth));
    push_children(object->id, std::min(depth + 1, kDeepest));
  }
  for (const UnloadedFile& file : unloaded_files(log)) rows.push_back(row_for(file));
  return rows;
}

}  // namespace torchguard::tool
