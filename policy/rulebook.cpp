#include "policy/rulebook.hpp"

#include "base/paths.hpp"

namespace torchguard::policy {

const base::Strings& Rulebook::matches_of(const Rule& rule, const std::string& path) {
  const auto [entry, fresh] = matches_.try_emplace(path);
  if (fresh) {
    const Expansion expansion = expand_path(path, variables_);
    if (expansion.usable())
      entry->second = files_.matching(expansion.pattern, rule.preset.empty() ? &budget_ : nullptr);
  }
  return entry->second;
}

const base::Strings& Rulebook::libraries_in(const std::string& directory) {
  const auto [entry, fresh] = libraries_.try_emplace(directory);
  if (fresh) {
    entry->second = files_.entries(directory);
    std::erase_if(entry->second, [](const std::string& name) { return !base::contains(name, ".so"); });
  }
  return entry->second;
}

bool Rulebook::is_below(const std::string& path, const std::string& directory) {
  const std::string real = files_.real_path(directory);
  const base::Strings spellings = {
      files_.real_path(path), base::normal_path(path),
      base::join_path(files_.real_path(base::directory_name(path)), base::base_name(path))};
  return std::ranges::any_of(spellings, [&](const std::string& spelling) {
    return base::is_within(spelling, real) || base::is_within(spelling, base::normal_path(directory));
  });
}

bool Rulebook::applies(const Rule& rule, const std::string& name) {
  if (!rule.matches(name)) return false;
  for (const std::string& path : rule.whose) {
    for (const std::string& place : matches_of(rule, path)) {
      if (std::ranges::any_of(askers_, [&](const std::string& asker) { return is_below(asker, place); }))
        return true;
    }
  }
  return rule.whose.empty();
}

base::Strings Rulebook::directories(const Rule& rule) {
  base::Strings result;
  for (const std::string& path : rule.from) {
    for (const std::string& directory : matches_of(rule, path)) base::add_once(result, directory);
  }
  return result;
}

bool Rulebook::uses_torch(const Rule& rule) const {
  return std::any_of(rule.from.begin(), rule.from.end(),
                     [&](const std::string& path) { return expand_path(path, variables_).uses_torch; });
}

std::optional<Breach> Rulebook::unusable_rule(const std::string& name) {
  for (const Rule& rule : policy_.rules) {
    if (!rule.preset.empty() || !rule.matches(name)) continue;
    for (const base::Strings* paths : {&rule.whose, &rule.from, &rule.never}) {
      if (paths != &rule.whose && !applies(rule, name)) break;
      for (const std::string& path : *paths) {
        const std::string unset = expand_path(path, variables_).unset;
        if (!unset.empty())
          return Breach{&rule, false, "the rule needs the variable " + unset + ", which is not set"};
        matches_of(rule, path);
        if (budget_.is_spent())
          return Breach{&rule, false,
                        "the rule's patterns take more than the limit of 10,000 file operations"};
      }
    }
  }
  return std::nullopt;
}

const Rule* Rulebook::source_rule(const std::string& name, const Copy* found, bool presets_only) {
  for (const Rule& rule : policy_.rules) {
    const bool is_preset = !rule.preset.empty();
    if (rule.from.empty() || (presets_only && !is_preset) || !applies(rule, name) || is_idle(rule)) continue;
    if (rule.when == When::missing && found != nullptr) continue;
    if (!is_preset || (found != nullptr && holds(rule, name, *found)) || !copies(rule, name, found).empty())
      return &rule;
  }
  return nullptr;
}

bool Rulebook::holds(const Rule& rule, const std::string& name, const Copy& copy) {
  const base::Strings places = directories(rule);
  const auto is_copy = [&](const std::string& directory, const std::string& entry) {
    return copy.file && files_.id(base::join_path(directory, entry)) == copy.file;
  };
  // The usual case costs one stat.
  if (base::includes(places, base::directory_name(base::normal_path(copy.path))) &&
      is_copy(base::directory_name(base::normal_path(copy.path)), base::base_name(copy.path))) {
    return true;
  }
  for (const std::string& directory : places) {
    if (is_copy(directory, name)) return true;
  }
  for (const std::string& directory : places) {
    for (const std::string& entry : libraries_in(directory)) {
      if (is_copy(directory, entry)) return true;
    }
  }
  return false;
}

std::vector<Copy> Rulebook::copies(const Rule& rule, const std::string& name, const Copy* found) {
  std::vector<Copy> result;
  const auto consider = [&](const std::string& path, bool by_name) {
    const loader::ElfInfo* elf = files_.library(path);
    if (elf == nullptr) return;
    const bool same_library =
        elf->soname == name || (found != nullptr && !elf->soname.empty() && elf->soname == found->soname);
    if ((by_name || same_library) && !forbids(name, path, !rule.preset.empty())) {
      result.push_back({path, files_.id(path), elf->soname});
    }
  };
  const std::string stem = base::library_stem(name);
  for (const std::string& directory : directories(rule)) {
    consider(base::join_path(directory, name), true);
    const base::Strings& entries = libraries_in(directory);
    // A SONAME nearly always shares its file's stem; reading every file is for small directories.
    for (const std::string& entry : entries) {
      if (entry != name && (entries.size() <= 32 || entry.starts_with(stem)))
        consider(base::join_path(directory, entry), false);
    }
  }
  return result;
}

std::optional<Breach> Rulebook::forbids(const std::string& name, const std::string& path, bool with_presets) {
  for (const Rule& rule : policy_.rules) {
    if (rule.never.empty() || (!with_presets && !rule.preset.empty()) || !applies(rule, name)) continue;
    for (const std::string& never : rule.never) {
      for (const std::string& directory : matches_of(rule, never)) {
        if (is_below(path, directory)) return Breach{&rule, true, "it must never come from " + directory};
      }
    }
  }
  return std::nullopt;
}

Breach Rulebook::not_from(const Rule& rule) const {
  base::Strings places;
  for (const std::string& path : rule.from) {
    const Expansion expansion = expand_path(path, variables_);
    if (expansion.usable()) places.push_back(base::unescape_glob(expansion.pattern));
  }
  return {&rule, false, "it must come from " + base::join(places, " or ")};
}

base::Strings askers_of(const loader::Resolution& resolution, const loader::Prediction& load) {
  base::Strings paths;
  for (loader::ObjectPtr asker = resolution.requester; asker && !base::includes(paths, asker->path);
       asker = asker->parent.lock())
    paths.push_back(asker->path);
  if (!load.empty() && load[0].requester) paths.push_back(load[0].requester->path);
  return paths;
}

bool names_library(const std::vector<Rule>& rules, const std::string& name) {
  return std::any_of(rules.begin(), rules.end(), [&](const Rule& rule) { return rule.matches(name); });
}

std::vector<std::pair<const Rule*, std::string>> unmet_requirements(const Policy& policy,
                                                                    const base::Strings& loaded) {
  std::vector<std::pair<const Rule*, std::string>> unmet;
  for (const Rule& rule : policy.rules) {
    for (const std::string& pattern : rule.required ? rule.library : base::Strings()) {
      const auto fits = [&](const std::string& name) { return base::glob_match(pattern, name); };
      if (std::none_of(loaded.begin(), loaded.end(), fits)) unmet.emplace_back(&rule, pattern);
    }
  }
  return unmet;
}

}  // namespace torchguard::policy
