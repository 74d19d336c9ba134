#include "loader/twins.hpp"

#include <set>

#include "base/paths.hpp"
#include "loader/stub_elf.hpp"

namespace torchguard::loader {
namespace {

bool is_pinned(const Resolution& resolution) { return resolution.step() == Step::policy; }

const std::string& found_path(const Resolution& resolution) {
  return resolution.search.winner ? resolution.search.winner->path : resolution.object->path;
}

// A search list is split at colons and expanded again, so these cannot be copied into one.
bool survives_copying(const std::string& directory) {
  return directory.find_first_of(":$") == std::string::npos;
}

bool needs_alias(const Resolution& resolution) {
  const std::string& path = found_path(resolution);
  return resolution.object->elf.soname != resolution.name && base::base_name(path) == resolution.name &&
         survives_copying(base::directory_name(path));
}

std::string copy_of(const std::vector<Directory>& list) {
  base::Strings entries;
  for (const Directory& directory : list) {
    if (survives_copying(directory.path)) entries.push_back(directory.path);
  }
  return base::join(entries, ":");
}

std::unordered_map<std::string, const Resolution*> by_name(const Prediction& prediction) {
  std::unordered_map<std::string, const Resolution*> result;
  for (const Resolution& resolution : prediction) result.emplace(resolution.name, &resolution);
  return result;
}

class TwinWriter {
 public:
  TwinWriter(const Prediction& prediction, unsigned machine, StubFiles& files)
      : prediction_(prediction), machine_(machine), files_(files), by_name_(by_name(prediction)) {}

  std::string write() {
    write_ancestors(nullptr);
    const Resolution& root = prediction_.front();
    StubSpec top;
    if (needs_alias(root)) top.needed.push_back(write_alias(root));
    add_with_twin(root, found_path(root), top.needed);
    const std::string path = add(top);
    return failed_ ? "" : path;
  }

  base::Strings write_preloads() {
    const ObjectPtr& program = prediction_.front().object;
    write_ancestors(program);
    base::Strings entries;
    for (const Resolution& resolution : prediction_) {
      if (resolution.requester != program || !resolution.object || resolution.object == program) continue;
      const bool by_path = is_pinned(resolution);
      add_with_twin(resolution, by_path ? found_path(resolution) : resolution.name, entries);
      if (by_path && resolution.object->elf.soname != resolution.name)
        entries.push_back(add({.needed = {found_path(resolution)}, .soname = resolution.name}));
    }
    return failed_ ? base::Strings() : entries;
  }

 private:
  // A program can have no twin.
  void write_ancestors(const ObjectPtr& program) {
    // Children come after their parents, so going backwards writes each twin before it is named.
    std::set<const Object*> ancestors;
    for (auto resolution = prediction_.rbegin(); resolution != prediction_.rend(); ++resolution) {
      const bool has_twin =
          resolution->fresh && resolution->object != program && ancestors.contains(resolution->object.get());
      if (has_twin) write_twin(resolution->object);
      if (has_twin || is_pinned(*resolution)) ancestors.insert(resolution->requester.get());
    }
  }

  std::string add(const StubSpec& spec) {
    std::string path = failed_ ? "" : files_.add(stub_elf(spec, machine_));
    failed_ = path.empty();
    return path;
  }

  std::string write_alias(const Resolution& resolution) {
    return add({{resolution.name}, base::directory_name(found_path(resolution))});
  }

  void add_with_twin(const Resolution& resolution, const std::string& entry, base::Strings& needed) {
    if (resolution.fresh) {
      const base::Strings& stubs = stubs_before_[resolution.object.get()];
      needed.insert(needed.end(), stubs.begin(), stubs.end());
    }
    needed.push_back(entry);
  }

  void write_twin(const ObjectPtr& original) {
    StubSpec twin;
    base::Strings aliases;
    for (const std::string& name : original->elf.needed) {
      const Resolution& resolution = *by_name_.at(name);
      if (resolution.requester != original || !resolution.search.winner) {
        twin.needed.push_back(name);
        continue;
      }
      const Directory* directory = resolution.search.winner->place.directory;
      const bool by_path =
          is_pinned(resolution) || (directory != nullptr && !survives_copying(directory->path) &&
                                    !base::contains(directory->path, "$"));
      add_with_twin(resolution, by_path ? found_path(resolution) : name, twin.needed);
      if (by_path && needs_alias(resolution)) aliases.push_back(write_alias(resolution));
    }
    if (original->elf.rpath) twin.rpath = copy_of(original->rpath);
    if (original->elf.runpath) twin.runpath = copy_of(original->runpath);
    twin.no_default_directories = original->elf.no_default_directories;
    aliases.insert(aliases.begin(), add(twin));
    stubs_before_[original.get()] = std::move(aliases);
  }

  const Prediction& prediction_;
  unsigned machine_;
  StubFiles& files_;
  std::unordered_map<std::string, const Resolution*> by_name_;
  std::map<const Object*, base::Strings> stubs_before_;  // the twin, then its aliases
  bool failed_ = false;
};

}  // namespace

bool needs_twins(const Prediction& prediction) {
  return std::any_of(prediction.begin() + 1, prediction.end(), is_pinned) ||
         (is_pinned(prediction.front()) && needs_alias(prediction.front()));
}

std::string write_twins(const Prediction& prediction, StubFiles& files) {
  return TwinWriter(prediction, kHostMachine, files).write();
}

base::Strings write_preloads(const Prediction& start, unsigned machine, StubFiles& files) {
  return TwinWriter(start, machine, files).write_preloads();
}

std::string preload_entry(const std::string& path, const std::string& origin) {
  const auto fits = [](const std::string& text) { return text.find_first_of(" :$") == std::string::npos; };
  if (fits(path)) return path;
  // From the nearest directory that the two have in common.
  std::string way = "$ORIGIN";
  for (const std::string& directory : base::ancestors(origin + "/program")) {
    if (path.starts_with(directory + "/"))
      return fits(path.substr(directory.size())) ? way + path.substr(directory.size()) : "";
    way += "/..";
  }
  return "";
}

base::Strings pins_bottom_up(const Prediction& prediction) {
  auto unvisited = by_name(prediction);
  unvisited.erase(prediction.front().name);
  base::Strings order;
  std::vector<std::pair<const Resolution*, size_t>> stack = {{&prediction.front(), 0}};
  while (!stack.empty()) {
    auto& [resolution, next] = stack.back();
    if (resolution->fresh && next < resolution->object->elf.needed.size()) {
      const auto child = unvisited.extract(resolution->object->elf.needed[next++]);
      if (!child.empty()) stack.emplace_back(child.mapped(), 0);
      continue;
    }
    if (stack.size() > 1 && is_pinned(*resolution)) order.push_back(found_path(*resolution));
    stack.pop_back();
  }
  return order;
}

}  // namespace torchguard::loader
