#include "tool/diagnose/verdict.hpp"

#include <dlfcn.h>

#include <csignal>

#include "base/paths.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::diagnose {
namespace {

using trace::Severity;

bool is_probe(const trace::Load& load) {
  return load.open.predicted.empty() ||
         (load.open.predicted[0].missing() && load.open.predicted[0].passed.empty());
}

// The same for libcore7.so and libcore6.so, for libx.so.9.1 and libx.so.9, and for one name in two
// directories of a package.
std::string variant_key(const trace::Load& load) {
  const std::string name = base::normal_path(load.open.name.value_or(""));
  std::string key = base::library_stem(name);
  std::erase_if(key, [](char c) { return c >= '0' && c <= '9'; });
  return key.starts_with("lib") ? key : base::directory_name(name) + "/" + key;
}

std::string package_directory(const trace::Load& load) {
  const std::string path = base::normal_path(load.target());
  const std::string site = base::site_directory(path);
  return site.empty() ? "" : path.substr(0, path.find('/', site.size() + 1));
}

std::vector<const trace::Load*> variants_of(const trace::Log& log, const trace::Load& load) {
  constexpr ptrdiff_t kNearby = 64;  // a search tries its candidates one after another
  const std::string key = variant_key(load);
  const ptrdiff_t at = &load - log.loads.data();
  std::vector<const trace::Load*> variants;
  for (const trace::Load& other : log.loads) {
    const bool is_retry = other.open.name == load.open.name;
    const bool is_near =
        std::abs(&other - log.loads.data() - at) <= kNearby && other.open.caller == load.open.caller;
    if (is_retry ||
        (is_near && variant_key(other) == key &&
         (is_probe(load) || is_probe(other) || package_directory(other) == package_directory(load))))
      variants.push_back(&other);
  }
  return variants;
}

size_t distance_from_loading(const trace::Load& load) {
  const std::vector<trace::Planned>& entries = load.open.predicted;
  return is_probe(load)
             ? SIZE_MAX
             : std::count_if(entries.begin(), entries.end(), std::mem_fn(&trace::Planned::missing));
}

// Of variants that lack libraries, only the nearest is reported. Numbered files that fail for reasons of
// their own, as a JIT's may, are each reported.
bool is_superseded(const trace::Log& log, const trace::Load& load) {
  const std::vector<const trace::Load*> variants = variants_of(log, load);
  const size_t distance = distance_from_loading(load);
  return std::any_of(variants.begin(), variants.end(), [&](const trace::Load* other) {
    if (other->succeeded())
      return other->open.id > load.open.id && (distance > 0 || other->open.name == load.open.name ||
                                               base::base_name(load.target()).starts_with("lib"));
    return other->failed() && distance > 0 && other->open.name != load.open.name &&
           std::pair(distance_from_loading(*other), other->open.id) < std::pair(distance, load.open.id);
  });
}

bool lacks_only(const trace::Load& load, std::initializer_list<installs::Kind> kinds) {
  const std::vector<trace::Planned>& entries = load.open.predicted;
  const auto is_other = [&](const trace::Planned& entry) {
    return entry.missing() && !base::includes(kinds, installs::family_of(entry.name).kind);
  };
  return std::any_of(entries.begin(), entries.end(), std::mem_fn(&trace::Planned::missing)) &&
         std::none_of(entries.begin(), entries.end(), is_other);
}

bool has_failed(const trace::Log& log) { return log.exit && log.exit->failed(); }

bool came_last(const trace::Log& log, const trace::Load& load) {
  const std::vector<const trace::Load*> variants = variants_of(log, load);
  return has_failed(log) && std::any_of(variants.begin(), variants.end(), [&](const trace::Load* other) {
           return other->open.id == log.exit->last_event;
         });
}

// By the program's own text, as against a library that looks for something on its own account.
bool was_asked_for(const trace::Log& log, const trace::Load& load) {
  const trace::Object& caller = log.object(load.open.caller);
  const std::string name = base::base_name(caller.path);
  return caller.role == trace::Role::program || name.starts_with("libpython") ||
         name.starts_with("_ctypes") || name.starts_with("_cffi_backend");
}

bool is_quoted(const Evidence& evidence, const trace::Load& load) {
  return !load.outcome().error.empty() && base::contains(evidence.exception, load.outcome().error);
}

bool environment_has_copy(Evidence& evidence, const trace::Load& load) {
  const base::Strings copies = evidence.likely_copies(load.open.name.value_or(""));
  const std::string& prefix = evidence.log.process.prefix;
  return std::any_of(copies.begin(), copies.end(), [&](const std::string& copy) {
    return !base::site_directory(copy).empty() ||
           (evidence.is_python() && prefix != "/usr" && base::is_within(copy, prefix));
  });
}

bool probe_matters(Evidence& evidence, const trace::Load& load) {
  constexpr ptrdiff_t kMostRecent = 1000;  // each costs a search of the environment
  const trace::Log& log = evidence.log;
  if (!has_failed(log) || (load.open.flags & RTLD_NOLOAD) != 0 || &log.loads.back() - &load > kMostRecent ||
      lacks_only(load, {installs::Kind::driver, installs::Kind::optional}))
    return false;
  if (came_last(log, load) &&
      (log.exit->signal == SIGABRT || (was_asked_for(log, load) && evidence.exception.empty())))
    return true;
  const std::vector<const trace::Load*> variants = variants_of(log, load);
  return !base::contains(load.open.name.value_or("/"), "/") &&
         std::any_of(variants.begin(), variants.end(),
                     [&](const trace::Load* other) { return environment_has_copy(evidence, *other); });
}

// Of variants that were all absent, the nearest is the first of which the machine has a copy.
const trace::Load* probe_with_a_copy(Evidence& evidence, const trace::Load& load) {
  const std::vector<const trace::Load*> variants = variants_of(evidence.log, load);
  const auto was_absent = [](const trace::Load* other) { return !other->succeeded() && is_probe(*other); };
  if (!std::all_of(variants.begin(), variants.end(), was_absent)) return nullptr;
  for (const trace::Load* other : variants) {
    if (!evidence.likely_copies(other->target()).empty()) return other;
  }
  return nullptr;
}

Severity severity_of(const FailedLoad& failure, trace::Finding& finding) {
  const trace::Log& log = failure.log;
  const trace::Load& load = failure.load;
  if (is_surely_harmless(failure.evidence, load)) return Severity::note;
  const bool is_torchs = failure.evidence.is_torch_file(load.target()) && has_failed(log);
  if (load.outcome().report == trace::Print::at_once || is_probe(load) || is_torchs ||
      is_quoted(failure.evidence, load) || (log.exit && log.process.interactive))
    return Severity::error;
  if (finding.code == trace::Code::missing_library &&
      base::matches_any(installs::catalogue().optional_parts, load.target())) {
    finding.tentative = has_failed(log) && came_last(log, load) && failure.evidence.exception.empty();
    return finding.tentative ? Severity::warning : Severity::note;
  }
  if (!has_failed(log))
    return lacks_only(load, {installs::Kind::driver}) ? Severity::note : Severity::warning;
  const bool may_do_without = lacks_only(load, {installs::Kind::driver, installs::Kind::optional});
  const std::vector<const trace::Load*> variants = variants_of(log, load);
  const bool has_variants = std::any_of(variants.begin(), variants.end(), [&](const trace::Load* other) {
    return other->open.name != load.open.name && !is_probe(*other);
  });
  if (finding.code != trace::Code::missing_library ||
      (!may_do_without && (has_variants || (came_last(log, load) && was_asked_for(log, load)))))
    return Severity::error;
  if (lacks_only(load, {installs::Kind::driver}) && !came_last(log, load)) return Severity::note;
  finding.tentative = true;
  return Severity::warning;
}

}  // namespace

bool is_surely_harmless(Evidence& evidence, const trace::Load& load) {
  const bool at_once = load.outcome().report == trace::Print::at_once;
  if (is_probe(load) && !at_once && !is_quoted(evidence, load) && !probe_matters(evidence, load)) return true;
  if (const trace::Load* nearest = probe_with_a_copy(evidence, load))
    return nearest->open.name != load.open.name;
  return is_superseded(evidence.log, load);
}

void weigh(const FailedLoad& failure, trace::Finding& finding) {
  finding.severity = severity_of(failure, finding);
  if (finding.is_note()) finding.summary += "; the program went on";
  if (!finding.tentative) return;
  finding.summary += ", for " + base::base_name(failure.load.target());
  trace::make_tentative(finding);
}

}  // namespace torchguard::diagnose
