// A dlsym that found nothing. Healthy programs probe for many symbols, so one counts only if the process
// fails:
//
//   the exception quotes it                                            error
//   a plug-in that is off its path has it                              error
//   it came last, and the process aborted or a fitting file has it     error
//   it came last                                                       warning
//   it had no handle, came last, and the process crashed               warning
#include <csignal>
#include <set>
#include "base/paths.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/launch/demangle.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/launch/environment_edit.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/process/replay.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::diagnose {
namespace {

// Printing a traceback can import standard modules, which is no sign that the program went on.
bool is_standard_module(const trace::Object& object) { return base::contains(object.path, "/lib-dynload/"); }

size_t successes_after(const trace::Log& log, const trace::Lookup& lookup) {
  size_t count = 0;
  for (const trace::Load& load : log.loads)
    count += static_cast<size_t>(load.open.id > lookup.id && !load.failed() &&
                                 !is_standard_module(log.object(load.outcome().object)));
  for (const trace::Lookup& other : log.lookups)
    count += static_cast<size_t>(other.id > lookup.id && other.provider != 0 &&
                                 !is_standard_module(log.object(other.provider)));
  // Repeats are not logged one by one, but the guard counts them in this.
  const bool has_later_repeat = log.exit && !log.exit->seen_by_run && log.exit->last_event > lookup.id;
  return std::max(count, static_cast<size_t>(has_later_repeat));
}

// The last one for each symbol that was never found, newest first.
std::vector<const trace::Lookup*> vain_lookups(const trace::Log& log) {
  constexpr size_t kMost = 50;
  std::set<std::string_view> seen;
  for (const trace::Lookup& lookup : log.lookups) {
    if (lookup.provider != 0) seen.insert(lookup.symbol);
  }
  std::vector<const trace::Lookup*> vain;
  for (auto lookup = log.lookups.rbegin(); lookup != log.lookups.rend() && vain.size() < kMost; ++lookup) {
    if (seen.insert(lookup->symbol).second) vain.push_back(&*lookup);
  }
  return vain;
}

class VainLookup {
 public:
  VainLookup(Evidence& evidence, const trace::Lookup& lookup)
      : evidence_(evidence), log_(evidence.log), lookup_(lookup), searched_(log_.object(lookup.handle)) {
    for (const installs::PluginPath& known : installs::catalogue().plugin_paths) {
      if (base::matches_any(known.symbols, lookup.symbol)) plugins_ = &known;
    }
  }

  bool is_quoted() const {
    return base::includes(base::split(evidence_.exception, " \n'\"`:;,.()"), lookup_.symbol);
  }

  bool is_known_probe() const {
    return base::matches_any(installs::catalogue().probed_symbols, lookup_.symbol) ||
           installs::family_of(searched_.path).kind == installs::Kind::driver;
  }

  // An adapter looks up all that an operator needs before it checks any of it.
  bool came_last() const { return successes_after(log_, lookup_) <= (plugins_ != nullptr ? 8 : 0); }

  // The directory to put on the plug-ins' path, or "".
  std::string plugin_home() const {
    if (plugins_ == nullptr || !evidence_.is_here()) return "";
    base::Strings roots = evidence_.sites();
    for (const std::string& name : plugins_->root_variables) roots.push_back(evidence_.variable(name));
    roots.insert(roots.end(), {log_.process.cwd, log_.process.home, "/usr/local"});
    for (const std::string& root : roots) {
      for (const std::string& place : root.starts_with('/') ? plugins_->places : base::Strings()) {
        for (const std::string& home : base::expand_glob(base::escape_glob(root) + place)) {
          if (has_it(home + plugins_->file)) return home;
        }
      }
    }
    return "";
  }

  // Says in `has_fitting_file` whether the environment has a file that was meant to supply the symbol.
  trace::Finding finding(bool& has_fitting_file) const {
    const trace::Object& caller = log_.object(lookup_.caller);
    const bool has_handle = lookup_.scope == trace::LookupScope::handle;
    trace::Finding finding{
        .code = trace::Code::failed_lookup,
        .severity = trace::Severity::error,
        .summary = short_name(lookup_.symbol) + (has_handle ? " is not in " + shown(searched_.path)
                                                            : " is in no library of the global scope"),
        .culprit = shown(evidence_.located((has_handle ? searched_ : caller).path)),
        .event = lookup_.id};
    add_file(finding, "asked by", caller.path);
    if (has_handle) finding.details.push_back({"searched", base::list_some(places_searched(), 4)});
    has_fitting_file = add_plugin(finding) || add_failed_load(finding) || add_other_copy(finding);
    if (has_fitting_file) return finding;
    const bool has_variant = add_other_definers(finding);
    if (plugins_ != nullptr) {
      finding.fixes.push_back(advice(plugins_->otherwise));
    } else if (has_variant) {
      finding.fixes.push_back(advice("see in the package's own warnings why it chose " +
                                     base::base_name(searched_.path) + " and not a variant that has it"));
    } else if (has_handle) {
      finding.fixes.push_back(advice("use a release of " + base::base_name(searched_.path) +
                                     " that has it, or code that fits this one"));
    }
    return finding;
  }

 private:
  bool has_it(const std::string& path) const {
    return evidence_.is_here() &&
           evidence_.library(path).defines(
               loader::SymbolName(lookup_.symbol.c_str(), nullptr, loader::SymbolName::Unversioned::newest));
  }

  // The caller's last few, newest first.
  std::vector<const trace::Load*> failed_opens() const {
    constexpr size_t kMost = 3;
    std::vector<const trace::Load*> loads;
    for (auto load = log_.loads.rbegin(); load != log_.loads.rend() && loads.size() < kMost; ++load) {
      if (load->failed() && load->open.id < lookup_.id && load->open.caller == lookup_.caller)
        loads.push_back(&*load);
    }
    return loads;
  }

  base::Strings places_searched() const {
    base::Strings names;
    for (const trace::Lookup& other : log_.lookups) {
      if (other.symbol == lookup_.symbol && other.handle != 0)
        base::add_once(names, base::base_name(log_.object(other.handle).path));
    }
    for (const trace::Load* load : failed_opens())
      base::add_once(names, base::base_name(load->target()) + " (did not load)");
    return names;
  }

  bool add_plugin(trace::Finding& finding) const {
    const std::string home = plugin_home();
    if (home.empty()) return false;
    add_file(finding, "it is in", home + plugins_->file);
    finding.fixes.push_back(
        EnvironmentEdit(log_.process.environment).put_first(plugins_->variable, {home}).fix());
    return true;
  }

  // The program fell back on another library. The cure is that of the one which it wanted.
  bool add_failed_load(trace::Finding& finding) const {
    for (const trace::Load* load : failed_opens()) {
      base::Strings files = evidence_.likely_copies(load->target());
      files.insert(files.begin(), load->target());
      const auto file =
          std::find_if(files.begin(), files.end(), [&](const std::string& path) { return has_it(path); });
      if (file == files.end()) continue;
      trace::Finding cause = diagnose_failure({evidence_, *load});
      add_file(finding, "it is in", *file);
      finding.details.push_back({"not loaded", cause.summary});
      finding.fixes = std::move(cause.fixes);
      return true;
    }
    return false;
  }

  bool add_other_copy(trace::Finding& finding) const {
    if (searched_.name.empty() || base::contains(searched_.name, "/")) return false;
    for (const std::string& copy : evidence_.likely_copies(searched_.name)) {
      if (!has_it(copy)) continue;
      add_file(finding, "it is in", copy);
      finding.fixes = that_work_for(copy);
      return true;
    }
    return false;
  }

  std::vector<trace::Fix> that_work_for(const std::string& copy) const {
    const trace::Load* load = log_.load(searched_.load);
    if (load == nullptr) return {};
    return that_work(evidence_, *load, ways_to_replace(evidence_, searched_.path, copy), searched_.path);
  }

  // Loaded libraries, and the other variants that a package keeps beside the one that was searched. Says
  // whether there is such a variant.
  bool add_other_definers(trace::Finding& finding) const {
    base::Strings files;
    for (const trace::Object* object : log_.libraries()) {
      if (has_it(object->path)) files.push_back(object->path);
    }
    const size_t loaded = files.size();
    if (!base::site_directory(searched_.path).empty()) {
      for (const std::string& path :
           base::expand_glob(base::escape_glob(base::directory_name(searched_.path)) + "/*.so*")) {
        if (has_it(path)) base::add_once(files, path);
      }
    }
    if (!files.empty()) finding.details.push_back({"it is in", base::list_some(files, 2)});
    return files.size() > loaded;
  }

  Evidence& evidence_;
  const trace::Log& log_;
  const trace::Lookup& lookup_;
  const trace::Object& searched_;
  const installs::PluginPath* plugins_ = nullptr;
};

}  // namespace

MaybeFinding failed_lookup(Evidence& evidence, const Death& death) {
  const std::vector<const trace::Lookup*> vain = vain_lookups(evidence.log);
  bool has_fitting_file = false;
  for (const trace::Lookup* record : vain) {
    const VainLookup lookup(evidence, *record);
    if (lookup.is_quoted() || !lookup.plugin_home().empty()) return lookup.finding(has_fitting_file);
  }
  if (!evidence.exception.empty() && !death.is_crash())
    return ruled_out(trace::Code::failed_lookup, "the exception quotes none of them");
  for (const trace::Lookup* record : vain) {
    const VainLookup lookup(evidence, *record);
    const bool has_handle = record->scope == trace::LookupScope::handle;
    if (lookup.is_known_probe() || !lookup.came_last() || (!has_handle && !death.is_crash())) continue;
    trace::Finding finding = lookup.finding(has_fitting_file);
    if (!has_handle || (!has_fitting_file && death.signal != SIGABRT)) trace::make_tentative(finding);
    return finding;
  }
  return ruled_out(trace::Code::failed_lookup, "the program went on after each of them");
}

}  // namespace torchguard::diagnose
