#include "tool/diagnose/load_facts.hpp"

#include <dlfcn.h>

#include <csignal>

#include "installs/catalogue.hpp"
#include "tool/diagnose/variants.hpp"
#include "tool/process/traceback.hpp"

namespace torchguard::tool {
namespace {

using Loads = std::vector<const trace::Load*>;

// Whether the requested file itself does not exist. Programs often call dlopen just to find that out.
bool is_probe(const trace::Load& load) {
  return load.open.predicted.empty() ||
         (load.open.predicted[0].missing() && load.open.predicted[0].passed.empty());
}

Strings missing_from(const trace::Load& load) {
  Strings names;
  for (const trace::Planned& entry : load.open.predicted) {
    if (entry.missing()) names.push_back(entry.name);
  }
  return names;
}

Variant as_variant(const trace::Load& load) {
  Variant variant{base::normal_path(load.open.name.value_or("")), {}, is_probe(load)};
  for (const trace::Planned& entry : load.open.predicted) {
    if (entry.by == 0) variant.needed.push_back(entry.name);
  }
  return variant;
}

// The load itself, its retries, and the loads of its variants.
Loads attempts_like(const trace::Log& log, const trace::Load& load) {
  constexpr ptrdiff_t kNearby = 64;  // a search tries its candidates one after another
  const Variant variant = as_variant(load);
  const auto is_of_a_variant = [&](const trace::Load& other) {
    if (std::abs(&other - &load) > kNearby || other.open.caller != load.open.caller) return false;
    const bool may_be_one_package = is_probe(load) || is_probe(other) ||
                                    base::import_name(other.target()) == base::import_name(load.target());
    return may_be_one_package && are_variants(variant, as_variant(other));
  };
  Loads attempts;
  for (const trace::Load& other : log.loads) {
    if (other.open.name == load.open.name || is_of_a_variant(other)) attempts.push_back(&other);
  }
  return attempts;
}

bool environment_has_copy(Process& process, const trace::Load& load) {
  const std::string& prefix = process.log.process.prefix;
  return std::ranges::any_of(
      process.likely_copies(load.open.name.value_or("")), [&](const std::string& copy) {
        return !base::site_directory(copy).empty() ||
               (process.world.is_python() && prefix != "/usr" && base::is_within(copy, prefix));
      });
}

// Whether a probe may be why the run failed: it came last, or the environment has a copy off the search path.
bool probe_matters(Process& process, const trace::Load& load, const Loads& attempts, Facts facts) {
  if ((facts & kLastBeforeFailure) != 0 &&
      (process.death.signal == SIGABRT ||
       (facts & (kRequestedByProgram | kUnrelatedException)) == kRequestedByProgram))
    return true;
  return !base::contains(load.open.name.value_or("/"), "/") &&
         std::ranges::any_of(attempts,
                             [&](const trace::Load* other) { return environment_has_copy(process, *other); });
}

Facts facts_of_variants(Process& process, const trace::Load& load, const Loads& attempts) {
  // If all the variants were absent, the closest to loading is the first of which the machine has a copy.
  if (std::ranges::all_of(attempts,
                          [](const trace::Load* other) { return !other->succeeded() && is_probe(*other); })) {
    for (const trace::Load* other : attempts) {
      if (!process.likely_copies(other->target()).empty())
        return when(other->open.name != load.open.name, kCloserVariantExists);
    }
  }
  // How far a load was from working. Of two that lack as many libraries, the earlier is the closer.
  const auto distance = [](const trace::Load& one) {
    const size_t missing = is_probe(one) ? SIZE_MAX : missing_from(one).size();
    return std::pair(missing, one.open.id);
  };
  Facts facts = 0;
  for (const trace::Load* other : attempts) {
    facts |= when(other->succeeded() && other->open.id > load.open.id, kVariantLoads);
    if (other->open.name == load.open.name) continue;
    facts |= when(other->failed() && distance(load).first > 0 && distance(*other) < distance(load),
                  kCloserVariantExists) |
             when(!is_probe(*other), kNoVariantLoads);
  }
  return facts;
}

// Whether the exception has the loader's message for this load, or the library's name.
bool is_quoted_by(const std::string& exception, const trace::Load& load) {
  if (exception.empty()) return false;
  if (!load.outcome().error.empty() && base::contains(exception, load.outcome().error)) return true;
  const std::string name = base::base_name(load.target());
  return name.starts_with("lib") && base::contains(name, ".so") &&
         mentions(exception_messages(exception), name);
}

// For example, libcuda.so is missing while libcuda.so.1 is loaded. Then the driver is there, and only the
// link without a version is not.
bool lacks_only_unversioned_link(const trace::Log& log, const trace::Load& load) {
  const std::string name = load.open.name.value_or("");
  return is_probe(load) && name.ends_with(".so") &&
         std::ranges::any_of(log.libraries(), [&](const trace::Object* object) {
           return object->load < load.open.id && base::base_name(object->path).starts_with(name + ".");
         });
}

}  // namespace

Facts facts_of_absence(const std::string& file, const Strings& missing) {
  const auto are_all = [&](std::initializer_list<installs::Kind> kinds) {
    return !missing.empty() && std::ranges::all_of(missing, [&](const std::string& name) {
      return base::includes(kinds, installs::family_of(name).kind);
    });
  };
  return when(!missing.empty() && base::matches_any(installs::catalogue().optional_parts, file),
              kOptionalPart) |
         when(are_all({installs::Kind::driver}), kLacksOnlyDriver) |
         when(are_all({installs::Kind::driver, installs::Kind::optional}), kLacksOnlyOptional);
}

Facts facts_of_load(Process& process, const trace::Load& load) {
  constexpr ptrdiff_t kMostRecent = 1000;  // each probe costs a search of the environment
  const trace::Log& log = process.log;
  const std::string& exception = process.death.exception;
  const bool failed = process.has_failed();
  const bool is_quoted = is_quoted_by(exception, load);
  const bool is_urgent = load.outcome().report == trace::Print::at_once;
  Facts facts = kCannotLoad | (failed ? kRunFailed : kProgramContinued) | when(is_quoted, kNamedInException) |
                when(!is_quoted && !exception.empty(), kUnrelatedException) |
                when(is_the_program_itself(log.object(load.open.caller)), kRequestedByProgram) |
                when(!failed || !lacks_only_unversioned_link(log, load),
                     facts_of_absence(load.target(), missing_from(load)));
  const bool may_be_only_a_probe = is_probe(load) && !is_urgent && !is_quoted;
  if (may_be_only_a_probe && (!failed || (load.open.flags & RTLD_NOLOAD) != 0 ||
                              &log.loads.back() - &load > kMostRecent || (facts & kLacksOnlyOptional) != 0))
    return facts | kOnlyProbed;

  const Loads attempts = attempts_like(log, load);
  const auto is_last = [&](const trace::Load* other) { return other->open.id == log.exit->last_event; };
  facts |= when(failed && std::ranges::any_of(attempts, is_last), kLastBeforeFailure);
  if (may_be_only_a_probe && !probe_matters(process, load, attempts, facts)) return facts | kOnlyProbed;
  const bool is_needed = is_urgent || is_probe(load) ||
                         (failed && process.world.is_torch_file(load.target())) ||
                         (log.exit && log.process.interactive);
  return facts | when(is_needed, kKnownToBeNeeded) | facts_of_variants(process, load, attempts);
}

}  // namespace torchguard::tool
