#include "tool/job/load_tree.hpp"

#include <set>

#include "tool/process/failed_load.hpp"

namespace torchguard::tool {
namespace {

TreeRow row_for(const trace::Object& object, size_t depth) {
  std::string reason = step_phrase(object.found_by);
  if (object.at_start())
    reason = object.role == trace::Role::none ? "at start, " + step_phrase(object.step)
                                              : base::name_of(object.role);
  if (object.opened) reason = object.found_by == trace::Step::path ? "dlopen" : "dlopen, " + reason;
  if (object.bypassed) reason += ", not through a hook";
  return {depth,
          base::base_name(object.name.empty() ? object.path : object.name),
          shown(object.path),
          reason,
          false,
          object.found_by == trace::Step::policy};
}

}  // namespace

std::vector<TreeRow> load_tree(const trace::Log& log) {
  constexpr size_t kDeepest = 40;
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
    for (auto [first, last] = children.equal_range(parent); first != last;)
      stack.emplace_back((--last)->second, depth);
  };
  for (push_children(0, 0); !stack.empty();) {
    const auto [object, depth] = stack.back();
    stack.pop_back();
    rows.push_back(row_for(*object, depth));
    push_children(object->id, std::min(depth + 1, kDeepest));
  }
  std::set<std::string> seen;
  for (const trace::Load& load : log.loads) {
    if (!load.failed() || !seen.insert(load.outcome().error).second) continue;
    rows.push_back({0, base::base_name(load.target()), load.outcome().error,
                    "failed, for " + base::base_name(log.object(load.open.caller).path), true});
  }
  return rows;
}

}  // namespace torchguard::tool
