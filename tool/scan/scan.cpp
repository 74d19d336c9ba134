#include "tool/scan/scan.hpp"

#include "base/paths.hpp"
#include "tool/diagnose/checks.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/scan/failures.hpp"
#include "tool/scan/records.hpp"
#include "tool/scan/tls_forecast.hpp"

namespace torchguard::scan {
namespace {

bool is_asked_for(const Request& request, const Package& package) {
  return request.packages.empty() || std::ranges::any_of(request.packages, [&](const std::string& name) {
           return package.is_called(name);
         });
}

base::Strings unknown_names(const Target& target, const Inventory& inventory, base::Strings names) {
  std::erase_if(names, [&](const std::string& name) {
    return installs::find_package(name, target.import_path) != nullptr ||
           std::ranges::any_of(inventory.packages(),
                               [&](const auto& entry) { return entry.second.is_called(name); });
  });
  return names;
}

bool report_start(const Target& target, Causes& causes) {
  diagnose::ImaginedRun run(target.program);
  const loader::Failures failures = run.start();
  if (failures.empty()) return false;
  diagnose::Evidence evidence(run.log());
  trace::Finding finding = diagnose::diagnose_failure({evidence, run.log().loads[0], failures[0]});
  finding.details.push_back({"", "The interpreter cannot start, so no package was judged."});
  causes.add(std::move(finding), "python " + target.interpreter.version);
  return true;
}

void report_unreadable(const Target& target, const Inventory& inventory, const Request& request,
                       Causes& causes) {
  for (const auto& [path, error] : inventory.unreadable()) {
    Package package{base::base_name(path)};
    for (const std::string& site : target.import_path) {
      if (path != site && base::is_within(path, site))
        package.name = base::split(path.substr(site.size() + 1), "/")[0];
    }
    if (!is_asked_for(request, package) && !base::includes(target.import_path, path)) continue;
    const installs::Package* installed = installs::find_package(package.name, target.import_path);
    causes.add({trace::Code::bad_file,
                trace::Severity::warning,
                path + " was not scanned: " + base::error_text(error),
                path,
                {},
                {diagnose::advice(error == ELOOP ? "remove the link, or point it at a real file"
                                                 : "chmod a+rx " + base::shell_quote(path))}},
               installed != nullptr ? installed->label() : package.name);
  }
}

// On a newer system, such as the next base image, these are errors.
void note_executable_stack(const NativeFile& file, Fate fate, Causes& causes) {
  if (fate == Fate::loads && file.probe->elf.executable_stack)
    causes.add_note(trace::Code::exec_stack, file.path, file, "asks for an executable stack",
                    "glibc refuses that in dlopen from 2.41 on");
}

}  // namespace

Outcome scan(const Target& target, const Request& request) {
  const Inventory inventory(target);
  Outcome outcome{.unknown = unknown_names(target, inventory, request.packages)};
  Causes causes(inventory);
  if (report_start(target, causes)) {
    outcome.findings = {causes.findings().front()};
    return outcome;
  }
  std::vector<const Package*> packages;
  std::set<const installs::Package*> installed;
  for (const auto& [label, package] : inventory.packages()) {
    if (!is_asked_for(request, package)) continue;
    packages.push_back(&package);
    installed.insert(package.installed);
  }

  PythonSource source;
  Review review(target, request.policy, request.find_breaches);
  TlsForecast forecast(target, source);
  Survey survey(target, inventory, source,
                {std::bind_front(&Review::add, &review), std::bind_front(&TlsForecast::add, &forecast),
                 request.progress});
  survey.run(packages);

  const bool torch_fails = report_failures(target, survey, source, packages, causes);
  review.report(causes, request.packages.empty());
  forecast.report(causes);
  report_records(
      target, inventory,
      [&](const installs::Package& package) {
        return installed.contains(&package) || is_asked_for(request, {package.name});
      },
      causes);
  report_unreadable(target, inventory, request, causes);

  for (const Package* package : packages) {
    outcome.packages.push_back(package->label());
    for (const NativeFile* file : package->files) {
      Fate fate = survey.fate_of(*file);
      note_executable_stack(*file, fate, causes);
      if (const auto assumed = survey.assumptions().find(file->path);
          fate == Fate::loads && assumed != survey.assumptions().end())
        causes.add_note(trace::Code::missing_library, base::base_name(assumed->second), *file,
                        "does not find " + assumed->second + " by itself",
                        "its package seems to load that first");
      if (fate == Fate::loads && torch_fails && survey.comes_after_torch(*package)) fate = Fate::blocked;
      outcome.files.push_back({file->path, package->label(), file->role, fate});
    }
  }
  outcome.findings.assign(causes.findings().begin(), causes.findings().end());
  return outcome;
}

}  // namespace torchguard::scan
