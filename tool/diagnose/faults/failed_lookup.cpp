// A dlsym that found nothing. Healthy programs probe for many symbols, so a failed lookup counts only if the
// process fails, and then as follows:
//
//   the exception names the symbol                                                       error
//   a plug-in that is not on its search path has the symbol                              error
//   it was the last event, and the process aborted or the intended file has the symbol   error
//   it was the last event                                                                warning
//   it was the last event, it searched the global scope, and the process crashed         warning
#include <csignal>

#include "installs/catalogue.hpp"
#include "tool/common/demangle.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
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

// The last lookup of each symbol that was never found, newest first.
std::vector<const trace::Lookup*> failed_lookups_in(const trace::Log& log) {
  constexpr size_t kMost = 50;
  std::set<std::string_view> seen;
  for (const trace::Lookup& lookup : log.lookups) {
    if (lookup.provider != 0) seen.insert(lookup.symbol);
  }
  std::vector<const trace::Lookup*> failed;
  for (auto lookup = log.lookups.rbegin(); lookup != log.lookups.rend() && failed.size() < kMost; ++lookup) {
    if (seen.insert(lookup->symbol).second) failed.push_back(&*lookup);
  }
  return failed;
}

class FailedLookup {
 public:
  FailedLookup(Process& process, const trace::Lookup& lookup)
      : process_(process), log_(process.log), lookup_(lookup), searched_(log_.object(lookup.handle)) {
    for (const installs::PluginPath& known : installs::catalogue().plugin_paths) {
      if (base::matches_any(known.symbols, lookup.symbol)) plugins_ = &known;
    }
  }

  bool is_quoted() const {
    return base::includes(base::split(process_.death.exception, " \n'\"`:;,.()"), lookup_.symbol);
  }

  bool is_known_probe() const {
    return base::matches_any(installs::catalogue().probed_symbols, lookup_.symbol) ||
           installs::family_of(searched_.path).kind == installs::Kind::driver;
  }

  // A library that loads plug-ins looks up all the symbols of an operator before it checks any of them, so a
  // few later lookups are allowed.
  bool came_last() const {
    const size_t allowed = plugins_ != nullptr ? 8 : 0;
    return successes_after(log_, lookup_) <= allowed;
  }

  // The directory to put on the plug-ins' path, or "".
  std::string plugin_home() const {
    if (plugins_ == nullptr || !process_.world.is_here()) return "";
    Strings roots = process_.world.sites();
    for (const std::string& name : plugins_->root_variables) roots.push_back(process_.world.variable(name));
    roots.insert(roots.end(), {log_.process.cwd, log_.process.home, "/usr/local"});
    for (const std::string& root : roots) {
      if (!root.starts_with('/')) continue;
      for (const std::string& place : plugins_->places) {
        for (const std::string& home : base::expand_glob(base::escape_glob(root) + place)) {
          if (defines_symbol(home + plugins_->file)) return home;
        }
      }
    }
    return "";
  }

  // Says in `has_intended_file` whether the environment has a file that was meant to supply the symbol.
  Fault fault(bool& has_intended_file) const {
    const trace::Object& caller = log_.object(lookup_.caller);
    const bool has_handle = lookup_.scope == trace::LookupScope::handle;
    const std::string where =
        has_handle ? " is not in " + shown(searched_.path) : " is in no library of the global scope";
    const trace::Object& culprit = has_handle ? searched_ : caller;
    Fault fault{.code = Code::failed_lookup,
                .facts = kFatal,
                .summary = short_name(lookup_.symbol) + where,
                .culprit = shown(process_.world.located(culprit.path)),
                .event = lookup_.id};
    fault.add_file("asked by", caller.path);
    if (has_handle) fault.add("searched", base::list_some(places_searched(), 4));
    has_intended_file = add_plugin(fault) || add_failed_load(fault) || add_other_copy(fault);
    if (has_intended_file) return fault;
    const bool has_variant = add_other_definers(fault);
    if (plugins_ != nullptr) {
      fault.fixes.push_back(advice(plugins_->otherwise));
    } else if (has_variant) {
      fault.fixes.push_back(advice("see in the package's own warnings why it chose " +
                                   base::base_name(searched_.path) + " and not a variant that has it"));
    } else if (has_handle) {
      fault.fixes.push_back(advice("use a release of " + base::base_name(searched_.path) +
                                   " that has it, or code that fits this one"));
    }
    return fault;
  }

 private:
  bool defines_symbol(const std::string& path) const {
    return process_.world.is_here() &&
           process_.library(path).defines(
               loader::SymbolName(lookup_.symbol.c_str(), nullptr, loader::SymbolName::Unversioned::newest));
  }

  // The caller's last few failed dlopens before the lookup, newest first.
  std::vector<const trace::Load*> failed_opens() const {
    constexpr size_t kMost = 3;
    std::vector<const trace::Load*> loads;
    for (auto load = log_.loads.rbegin(); load != log_.loads.rend() && loads.size() < kMost; ++load) {
      if (load->failed() && load->open.id < lookup_.id && load->open.caller == lookup_.caller)
        loads.push_back(&*load);
    }
    return loads;
  }

  Strings places_searched() const {
    Strings names;
    for (const trace::Lookup& other : log_.lookups) {
      if (other.symbol == lookup_.symbol && other.handle != 0)
        base::add_once(names, base::base_name(log_.object(other.handle).path));
    }
    for (const trace::Load* load : failed_opens())
      base::add_once(names, base::base_name(load->target()) + " (did not load)");
    return names;
  }

  bool add_plugin(Fault& fault) const {
    const std::string home = plugin_home();
    if (home.empty()) return false;
    fault.add_file("it is in", home + plugins_->file);
    fault.fixes.push_back(fix_by(edit_of(process_).put_first(plugins_->variable, {home})));
    return true;
  }

  // The library with the symbol failed to load, and the program fell back on another. So the fixes are those
  // of the failed load.
  bool add_failed_load(Fault& fault) const {
    for (const trace::Load* load : failed_opens()) {
      Strings files = process_.likely_copies(load->target());
      files.insert(files.begin(), load->target());
      const auto file =
          std::ranges::find_if(files, [&](const std::string& path) { return defines_symbol(path); });
      if (file == files.end()) continue;
      Fault cause = diagnose_failure({process_, *load});
      fault.add_file("it is in", *file);
      fault.add("not loaded", cause.summary);
      fault.fixes = std::move(cause.fixes);
      return true;
    }
    return false;
  }

  bool add_other_copy(Fault& fault) const {
    if (searched_.name.empty() || base::contains(searched_.name, "/")) return false;
    for (const std::string& copy : process_.likely_copies(searched_.name)) {
      if (!defines_symbol(copy)) continue;
      fault.add_file("it is in", copy);
      fault.fixes = fixes_that_switch_to(copy);
      return true;
    }
    return false;
  }

  Fixes fixes_that_switch_to(const std::string& copy) const {
    const trace::Load* load = log_.load(searched_.load);
    if (load == nullptr) return {};
    return fixes_that_work(process_, *load, ways_to_replace(process_, searched_.path, copy), searched_.path);
  }

  // Lists the files that do define the symbol: loaded libraries, and variants that a package keeps beside the
  // library that was searched. Returns whether there is such a variant.
  bool add_other_definers(Fault& fault) const {
    Strings files;
    for (const trace::Object* object : log_.libraries()) {
      if (defines_symbol(object->path)) files.push_back(object->path);
    }
    const size_t loaded = files.size();
    if (!base::site_directory(searched_.path).empty()) {
      for (const std::string& path :
           base::expand_glob(base::escape_glob(base::directory_name(searched_.path)) + "/*.so*")) {
        if (defines_symbol(path)) base::add_once(files, path);
      }
    }
    if (!files.empty()) fault.add("it is in", base::list_some(files, 2));
    return files.size() > loaded;
  }

  Process& process_;
  const trace::Log& log_;
  const trace::Lookup& lookup_;
  const trace::Object& searched_;
  const installs::PluginPath* plugins_ = nullptr;
};

}  // namespace

MaybeFault failed_lookup(Process& process) {
  const Death& death = process.death;
  const std::vector<const trace::Lookup*> failed = failed_lookups_in(process.log);
  bool has_intended_file = false;
  for (const trace::Lookup* record : failed) {
    const FailedLookup lookup(process, *record);
    if (lookup.is_quoted() || !lookup.plugin_home().empty()) return lookup.fault(has_intended_file);
  }
  if (!process.death.exception.empty() && !death.is_crash())
    return ruled_out(Code::failed_lookup, "the exception quotes none of them");
  for (const trace::Lookup* record : failed) {
    const FailedLookup lookup(process, *record);
    const bool has_handle = record->scope == trace::LookupScope::handle;
    if (lookup.is_known_probe() || !lookup.came_last() || (!has_handle && !death.is_crash())) continue;
    Fault fault = lookup.fault(has_intended_file);
    if (!has_handle || (!has_intended_file && death.signal != SIGABRT)) fault.facts |= kSuspected;
    return fault;
  }
  return ruled_out(Code::failed_lookup, "the program went on after each of them");
}

}  // namespace torchguard::tool
