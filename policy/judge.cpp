#include "policy/judge.hpp"

#include "base/ownership.hpp"
#include "base/paths.hpp"
#include "installs/guard_facts.hpp"
#include "policy/discovery.hpp"

namespace torchguard::policy {
namespace {

Copy candidate_copy(const loader::Candidate& candidate) {
  return {candidate.path, candidate.probe->file, candidate.probe->elf.soname};
}

}  // namespace

struct Judge::Case {
  const loader::Resolution& resolution;
  const loader::Prediction& load;
  std::string name;  // without directories
  bool is_root;
  bool loaded;
  std::optional<Copy> copy{};

  const Copy* found() const { return copy ? &*copy : nullptr; }
};

// An object that was read from a log has no file identity.
Copy Judge::copy_of(const loader::Object& object) {
  return {object.path, object.file ? object.file : files_.id(object.path), object.elf.soname};
}

Ruling Judge::rule_on(const loader::Resolution& resolution, const loader::Prediction& load) {
  Case c{resolution, load, base::base_name(resolution.name), &resolution == load.data(),
         load.empty() || (!resolution.fresh && base::includes(loaded_.objects(), resolution.object))};
  if (resolution.object) {
    c.copy = copy_of(*resolution.object);
  } else if (const loader::Candidate* last = resolution.search.last()) {
    c.copy = candidate_copy(*last);
  }
  // Only a dlopen can be answered by a library that shares neither its name nor its SONAME.
  if (c.copy && !c.is_root) c.copy->soname.clear();

  if (std::ranges::any_of(policy_.rules, [](const Rule& rule) { return !rule.whose.empty(); }))
    book_.set_askers(askers_of(resolution, load));
  Ruling ruling;
  ruling.breach = book_.unusable_rule(c.name);
  ruling.rule_unusable = ruling.breach.has_value();
  if (!ruling.rule_unusable) ruling = apply(c, false);
  ruling.found = c.copy ? c.copy->path : "";
  ruling.already_loaded = c.loaded;
  return ruling;
}

Ruling Judge::apply(const Case& c, bool presets_only) {
  const Rule* source = binding_source(c, presets_only);
  const bool from_source = source != nullptr && c.copy && book_.holds(*source, c.name, *c.copy);
  const bool by_path = base::contains(c.resolution.name, "/");
  Ruling ruling;
  if (c.copy)
    ruling.breach = book_.forbids(c.name, c.copy->path, !(from_source && source->preset.empty()) && !by_path);
  // The file's `from` outranks a preset's `never`, so that it can refuse.
  const bool outranks = source != nullptr &&
                        (!ruling.breach || (source->preset.empty() && !ruling.breach->rule->preset.empty()));
  if (outranks && !from_source) ruling.breach = book_.not_from(*source);
  if (!ruling.breach) return ruling;

  const bool from_file = source != nullptr && source->preset.empty();
  std::string objection;
  ruling.chosen = alternative(c, source, needs_trust(source) || needs_trust(ruling.breach->rule), objection);
  if (ruling.chosen.empty() && !objection.empty()) {
    if (from_file) ruling = apply(c, true);
    ruling.distrusted = objection;
  }
  // With nothing found and nothing to supply, the load fails by itself, as probes do.
  if (!c.copy && ruling.chosen.empty()) ruling.breach.reset();
  return ruling;
}

// The step of the search that leads to the copy that was found. There must be one.
loader::Step Judge::step_to_copy(const Case& c) {
  // The requester's RUNPATH may name a directory that LD_LIBRARY_PATH reached first.
  const auto names_it = [&](const loader::Directory& directory) {
    return files_.id(directory.path + c.name) == c.found()->file;
  };
  const std::vector<loader::Directory>& own = c.resolution.requester->runpath;
  if (std::any_of(own.begin(), own.end(), names_it)) return loader::Step::runpath;
  const std::optional<loader::Candidate>& winner = c.resolution.search.winner;
  return winner ? winner->place.step : loader::Step::loaded;
}

// The rule whose `from` this resolution must satisfy, or null.
const Rule* Judge::binding_source(const Case& c, bool presets_only) {
  const Rule* rule = book_.source_rule(c.name, c.found(), presets_only);
  if (rule == nullptr || rule->when == When::missing) return rule;
  if (c.copy && book_.holds(*rule, c.name, *c.copy)) return rule->when == When::always ? rule : nullptr;
  if (c.copy && variables_.torch_is_a_guess && outweighs_the_guess(*rule, c.copy->path, step_to_copy(c)))
    return nullptr;
  if (rule->when != When::always) {
    if (!c.copy || c.loaded || base::contains(c.resolution.name, "/")) return nullptr;
    const std::vector<Copy> copies = book_.copies(*rule, c.name, c.found());
    const bool harmful =
        !copies.empty() && (would_fail(c, *rule, copies[0]) ||
                            (rule->when == When::incompatible && would_mix(c, *rule, copies[0])));
    return harmful ? rule : nullptr;
  }
  // A preset respects a path that the program chose, and does not answer its probes.
  if (!rule->preset.empty() && c.is_root && (!c.copy || base::contains(c.resolution.name, "/")))
    return nullptr;
  return rule->allow_bundled && is_bundled(c, *rule) ? nullptr : rule;
}

bool Judge::outweighs_the_guess(const Rule& rule, const std::string& path, loader::Step step) {
  if (!variables_.torch_is_a_guess || !book_.uses_torch(rule)) return false;
  if (step == loader::Step::rpath || step == loader::Step::runpath || step == loader::Step::loaded)
    return true;
  const installs::GuardFacts& facts = installs::guard_facts();
  for (const std::string& directory :
       {base::directory_name(base::normal_path(path)), base::directory_name(files_.real_path(path))}) {
    if (base::matches_any(facts.torch_homes, directory) || !base::site_directory(directory + "/x").empty())
      return true;
    const auto is_there = [&](const std::string& core) {
      return !files_.matching(base::escape_glob(directory) + "/" + core, nullptr).empty();
    };
    if (base::matches_any(facts.lib_homes, directory) &&
        std::any_of(facts.torch_cores.begin(), facts.torch_cores.end(), is_there))
      return true;
  }
  return false;
}

std::string Judge::preset_objection(const std::string& path) {
  const std::string normal = base::normal_path(path);

  if (!variables_.torch.empty() && base::is_within(normal, base::directory_name(variables_.torch))) return "";
  const std::string writable = base::writable_by_others(files_.real_path(path));
  return writable.empty() ? "" : path + " was not used, because others can write to " + writable;
}

bool Judge::is_bundled(const Case& c, const Rule& rule) {
  const auto is_outsider = [&](const loader::Object& object) {
    return !base::is_within(base::normal_path(object.path), variables_.torch) &&
           !book_.holds(rule, base::base_name(object.path), copy_of(object));
  };
  if (!c.copy || !is_outsider(*c.resolution.requester)) return false;
  if (bundled_.contains(c.copy->file)) return true;
  const std::optional<loader::Candidate>& winner = c.resolution.search.winner;
  if (!winner || winner->place.owner == nullptr || !winner->place.directory->uses_origin) return false;
  // A conda package's $ORIGIN/../../.. leads out to the environment's lib, which is no bundle.
  const std::string site = base::site_directory(winner->place.owner->path);
  if (!is_outsider(*winner->place.owner) ||
      !(site.empty() || base::is_within(base::normal_path(winner->path), site)))
    return false;
  bundled_.insert(c.copy->file);
  return true;
}

bool Judge::would_fail(const Case& c, const Rule& rule, const Copy& good) {
  if (files_.library(c.found()->path) == nullptr) return true;
  // Once a name is loaded it is too late, so the libraries that will need it later count too.
  base::Strings users;
  for (const loader::Resolution& other : c.load) {
    if (other.fresh) users.push_back(other.object->path);
  }
  base::Strings directories = book_.directories(rule);
  if (!variables_.torch.empty()) directories.push_back(variables_.torch + "/lib");
  for (const std::string& directory : directories) {
    for (const std::string& path : files_.matching(base::escape_glob(directory) + "/*.so*", nullptr)) {
      const auto replaces_it = [&](const loader::Resolution& other) {
        return other.name == base::base_name(path);
      };
      const bool settled =
          loaded_.find(base::base_name(path)) || std::any_of(c.load.begin(), c.load.end(), replaces_it);
      if (!settled) users.push_back(path);
    }
  }
  return std::any_of(users.begin(), users.end(), [&](const std::string& path) {
    const loader::ElfInfo* user = files_.library(path);
    if (user == nullptr) return false;
    const std::string& name = base::includes(user->needed, good.soname) ? good.soname : c.name;
    return base::includes(user->needed, name) &&
           files_.needs_more_than(path, c.found()->path, good.path, name);
  });
}

bool Judge::would_mix(const Case& c, const Rule& rule, const Copy& good) {
  const std::string& build = files_.library(good.path)->build_id;
  if (!build.empty() && build == files_.library(c.found()->path)->build_id) return false;
  const auto is_sibling = [&](const loader::ObjectPtr& object) {
    if (!object) return false;
    const std::string name = base::base_name(object->path);
    return rule.matches(name) && book_.holds(rule, name, copy_of(*object));
  };
  return std::any_of(c.load.begin(), c.load.end(),
                     [&](const auto& other) { return is_sibling(other.object); }) ||
         std::any_of(loaded_.objects().begin(), loaded_.objects().end(), is_sibling);
}

// First the search goes on, which gives the very path that a clean run would load.
std::string Judge::alternative(const Case& c, const Rule* source, bool by_file, std::string& objection) {
  const auto is_trusted = [&](const std::string& path) {
    const std::string why = by_file ? supply_objection(policy_, path, variables_.prefix) : "";
    if (!why.empty()) objection = path + " was not used, because " + why + "; " + how_to_trust(policy_.file);
    return why.empty();
  };
  const bool with_presets = source == nullptr || !source->preset.empty();
  const auto pass_over = [&](const loader::Candidate& candidate) {
    return candidate.probe->verdict != loader::Verdict::usable ||
           book_.forbids(c.name, candidate.path, with_presets) ||
           (source != nullptr && !book_.holds(*source, c.name, candidate_copy(candidate)) &&
            !outweighs_the_guess(*source, candidate.path, candidate.place.step)) ||
           !is_trusted(candidate.path);
  };
  if (std::string next = files_.search(c.resolution.name, *c.resolution.requester, pass_over); !next.empty())
    return next;
  if (source == nullptr) source = book_.source_rule(c.name, nullptr);
  if (source == nullptr) return "";
  for (const Copy& copy : book_.copies(*source, c.name, c.found())) {
    if (source->preset.empty()) {
      if (is_trusted(copy.path)) return by_file ? checked_path(policy_, copy.path) : copy.path;
    } else if (std::string why = preset_objection(copy.path); why.empty()) {
      return copy.path;
    } else {
      objection = std::move(why);
    }
  }
  return "";
}

}  // namespace torchguard::policy
