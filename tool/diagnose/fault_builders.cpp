#include "tool/diagnose/fault_builders.hpp"

#include "tool/common/demangle.hpp"

namespace torchguard::tool {

Fault fault_of(const FailedLoad& failure, Code code, const std::string& culprit, std::string summary,
               const std::string& subject) {
  const trace::Load& load = failure.load;
  Fault fault{code, kFatal | kCannotLoad, std::move(summary),
              base::contains(culprit, "/") ? shown(failure.process.world.located(culprit)) : culprit};
  fault.event = load.open.id;
  Strings chain;
  const Member* start = failure.member(subject);
  if (start == nullptr) {
    fault.files = {load.target()};
  } else {
    for (int i = start->needed_by; i >= 0; i = failure.members[i].needed_by)
      chain.push_back(failure.members[i].path);
    fault.files = chain;
    if (!start->path.empty()) fault.files.insert(fault.files.begin(), start->path);
  }
  if (!chain.empty()) {
    fault.add("needed by", chain_text(chain));
  } else if (start == nullptr && subject != load.target()) {
    fault.add("loading", shown(load.target()));
  } else if (load.open.caller != 0) {
    fault.add("opened by", shown(failure.log.object(load.open.caller).path));
  }
  return fault;
}

Fault fault_of_library(const FailedLoad& failure, Code code, const std::string& library,
                       std::string summary) {
  Fault fault = fault_of(failure, code, library, std::move(summary), library);
  fault.details.insert(fault.details.begin(), {"library", shown(library)});
  return fault;
}

Fault fault_of_object(const trace::Log& log, Code code, const trace::Object& object, std::string summary) {
  Fault fault{code, kNonFatal, std::move(summary), shown(object.path)};
  const std::string& user = log.object(object.needed_by).path;
  if (object.needed_by != 0 && !object.opened) fault.files.push_back(user);
  fault.add("through", step_phrase(object.search_step()));
  if (object.needed_by != 0) fault.add(object.opened ? "opened by" : "needed by", shown(user));
  return fault;
}

Fault note_on_file(const NativeFile& file, Code code, const std::string& culprit, const std::string& what,
                   const std::string& why) {
  return {.code = code,
          .facts = kHarmless,
          .summary = base::base_name(file.path) + " " + what + "; " + why,
          .culprit = culprit,
          .cause = file.package->label() + ": " + base::name_of(code) + ": " + why,
          .package = file.package->id(),
          .affects = {file.path}};
}

void add_missing_symbols(const FailedLoad& failure, Fault& fault, std::string_view similar) {
  const loader::LoadError& error = failure.error;
  std::string missing = short_name_beside(error.symbol, similar);
  if (!error.version.empty()) missing += ", version " + error.version;
  fault.add("missing", missing);
  std::vector<const loader::LibraryFile*> providers;
  for (const std::string& path : failure.scope()) {
    if (!failure.process.library(path).readable()) return;  // a count would be a guess
    providers.push_back(&failure.process.library(path));
  }
  Strings others;
  for (const loader::Import& import : failure.process.library(failure.blamed()).imports()) {
    const loader::SymbolName name = import.key();
    const auto defines_it = [&](const loader::LibraryFile* file) { return file->defines(name); };
    if (!import.weak && import.name != error.symbol && std::ranges::none_of(providers, defines_it))
      others.push_back(function_name(short_name(import.name)));
  }
  if (!others.empty())
    fault.add("missing", base::count_of(others.size() + 1, "symbol") +
                             " in all; the others: " + base::list_some(others));
}

void add_backtrace(const Death& death, Fault& fault) {
  for (const StackFrame& frame : death.stack) {
    if (!frame.in_guard()) fault.stack.push_back(frame.text());
  }
  if (const std::string line = death.stack_line(); !line.empty()) fault.add("backtrace", line);
}

void add_other_releases(const installs::Package& package, Fault& fault) {
  if (package.is_wheel() && !package.is_from_a_directory())
    base::add_once(fault.other_releases, package.id());
}

void add_other_releases(Process& process, const Strings& files, Fault& fault) {
  for (const std::string& file : files) {
    const installs::Package* package = process.owner(process.world.located(file));
    if (package != nullptr) add_other_releases(*package, fault);
  }
}

void add_packages(Process& process, Fault& fault) {
  Strings files = {fault.culprit};
  for (std::string& path : fault.files) {
    path = shown(process.world.located(path));
    base::add_once(files, path);
  }
  std::vector<std::pair<std::string, Strings>> names;  // by package
  for (const std::string& path : files) {
    const installs::Package* package = process.owner(path);
    if (package == nullptr || package->version.empty()) continue;
    fault.packages.push_back({path, package->name, package->version});
    auto entry =
        std::ranges::find_if(names, [&](const auto& other) { return other.first == package->label(); });
    if (entry == names.end()) entry = names.insert(entry, {package->label(), {}});
    base::add_once(entry->second, base::base_name(path));
  }
  if (names.empty()) return;
  Strings parts;
  for (const auto& [label, some] : names) parts.push_back(label + " (" + base::list_some(some, 2) + ")");
  // First, since a long finding loses its last lines.
  fault.details.insert(fault.details.begin(), {"packages", base::join(parts, ", ")});
}

}  // namespace torchguard::tool
