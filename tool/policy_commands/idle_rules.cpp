#include "tool/policy_commands/idle_rules.hpp"

#include "tool/world/guard_environment.hpp"
#include "tool/world/inventory.hpp"

namespace torchguard::tool {
namespace {

using LibraryNames = std::set<std::string>;

void add_names_in(const Strings& directories, LibraryNames& names) {
  for (const std::string& directory : directories) {
    for (std::string& name : base::list_directory(directory)) {
      if (base::contains(name, ".so")) names.insert(std::move(name));
    }
  }
}

// The libraries that the environment's packages have or ask for, and those that the loader's search could
// find.
LibraryNames libraries_of(const World& world) {
  LibraryNames names;
  const Inventory inventory(world, {});
  for (const NativePackage* package : inventory.chosen()) {
    for (const NativeFile* file : package->files) {
      names.insert({base::base_name(file->path), file->probe->elf.soname});
      names.insert(file->probe->elf.needed.begin(), file->probe->elf.needed.end());
    }
  }
  add_names_in(world.platform().default_directories + base::split(world.variable("LD_LIBRARY_PATH"), ":;") +
                   Strings{world.facts().prefix + "/lib"},
               names);
  // The cache's paths are plain strings in it, whatever its format.
  for (const std::string& text : base::split(base::read_file("/etc/ld.so.cache").value_or(""), base::kNul)) {
    if (text.starts_with('/') && base::contains(text, ".so")) names.insert(base::base_name(text));
  }
  return names;
}

bool has_match(const LibraryNames& names, const std::string& pattern) {
  return std::ranges::any_of(names, [&](const std::string& name) { return base::glob_match(pattern, name); });
}

std::string likely_spelling(const std::string& pattern, const LibraryNames& names) {
  std::set<std::string> stems;
  for (const std::string& name : names) stems.insert(base::library_stem(name));
  const Strings near =
      base::nearest(base::library_stem(pattern.substr(0, pattern.find('*'))), {stems.begin(), stems.end()});
  if (near.empty()) return "";
  return "; did you mean `" + near[0] + ".so*`?";
}

class RuleCheck {
 public:
  RuleCheck(const policy::Rule& rule, const policy::Variables& variables, Faults& faults)
      : rule_(rule), variables_(variables), faults_(faults) {}

  void against(LibraryNames names) {
    expand_or_warn("for", rule_.whose);
    const Strings sources = expand_or_warn("from", rule_.from);
    add_names_in(expand_or_warn("never", rule_.never), names);
    LibraryNames supplied;
    add_names_in(sources, supplied);
    // A library that is forbidden everywhere ought to be absent.
    if (base::includes(rule_.never, "/")) return;
    for (const std::string& pattern : rule_.library) {
      if (has_match(supplied, pattern)) continue;
      if (!has_match(names, pattern)) {
        std::string hint = likely_spelling(pattern, supplied);
        if (hint.empty()) hint = likely_spelling(pattern, names);
        warn("`" + pattern + "` matches no library of this environment" + hint);
      } else if (!sources.empty()) {
        warn("no directory of `from` has a library that matches `" + pattern + "`");
      }
    }
  }

 private:
  void warn(const std::string& text) {
    faults_.push_back({Code::policy_invalid, kNonFatal, rule_.place + ": " + text, rule_.place});
  }

  // Expands the paths of one key, and warns if none exists. One is enough, since the others may be for other
  // machines.
  Strings expand_or_warn(const std::string& key, const Strings& paths) {
    Strings found, reasons;
    for (const std::string& path : paths) {
      const policy::Expansion expansion = policy::expand_path(path, variables_);
      if (expansion.needs_torch) {
        reasons.push_back(path + " needs a torch, and this environment has none");
      } else if (!expansion.usable()) {
        reasons.push_back(path + " needs the variable " + expansion.unset + ", which is not set");
      } else {
        found = found + base::expand_glob(expansion.pattern);
        reasons.push_back(base::unescape_glob(expansion.pattern) + " does not exist");
      }
    }
    if (found.empty() && !paths.empty()) warn("`" + key + "` matches nothing: " + base::join(reasons, "; "));
    return found;
  }

  const policy::Rule& rule_;
  const policy::Variables& variables_;
  Faults& faults_;
};

}  // namespace

Faults idle_rules(const policy::Policy& policy, const std::string& python) {
  if (!World::can_start(python))
    throw BadInput(python + " is no dynamically linked program, so no rule concerns it");
  const LibraryNames names = libraries_of(World::of_python(python, environment()));
  const policy::Variables variables = variables_for(policy, python);
  Faults faults;
  for (const policy::Rule& rule : policy.rules) {
    if (rule.preset.empty()) RuleCheck(rule, variables, faults).against(names);
  }
  return faults;
}

}  // namespace torchguard::tool
