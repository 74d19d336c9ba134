// An entry of LD_PRELOAD that the loader could not use. It says so in one line, which is easily lost, and
// runs the program without it.
#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/launch/environment_edit.hpp"
#include "tool/diagnose/cures/variables.hpp"

namespace torchguard::diagnose {
namespace {

// The same library under its full name, as when only a development package has the link without a version.
std::string meant_preload(Evidence& evidence, const std::string& entry) {
  base::Strings directories = evidence.log.process.loader.default_directories;
  if (base::contains(entry, "/"))
    directories.insert(directories.begin(), base::directory_name(evidence.located(entry)));
  directories.insert(directories.end(), evidence.directories().begin(), evidence.directories().end());
  const std::string name = base::base_name(entry);
  for (const std::string& directory : directories) {
    const std::string start = base::escape_glob(base::join_path(directory, name.substr(0, name.find(".so"))));
    for (const std::string& path : base::expand_glob(start + ".so*")) {
      if (evidence.search().probe(path)->verdict == loader::Verdict::usable) return path;
    }
  }
  return "";
}

trace::Finding preload_finding(Evidence& evidence, const std::string& entry, const loader::Outcome& search) {
  const loader::Candidate* unusable = search.last();
  trace::Finding finding{
      trace::Code::ignored_preload, trace::Severity::warning,
      entry + " is in LD_PRELOAD, but " +
          (unusable == nullptr ? "does not exist"
                               : "cannot be loaded (" + base::name_of(unusable->verdict()) + ")") +
          ", so the program ran without it",
      entry};
  const auto without_it = [&] {
    return EnvironmentEdit(evidence.log.process.environment)
        .take_out("LD_PRELOAD", [&](const std::string& other) { return other == entry; });
  };
  if (const std::string meant = meant_preload(evidence, entry); !meant.empty()) {
    add_file(finding, "present", meant);
    finding.fixes.push_back(without_it().put_first("LD_PRELOAD", {meant}).fix());
  }
  finding.fixes.push_back(without_it().fix());
  return finding;
}

}  // namespace

std::vector<trace::Finding> ignored_preloads(Evidence& evidence) {
  const trace::Log& log = evidence.log;
  std::vector<trace::Finding> findings;
  for (const std::string& entry : list_entries(log.process.environment, "LD_PRELOAD")) {
    const auto is_it = [&](const auto& logged) {
      const trace::Object& object = logged.second;
      return object.at_start() &&
             (base::base_name(object.path) == base::base_name(entry) || object.soname == entry);
    };
    if (entry.empty() || std::any_of(log.objects.begin(), log.objects.end(), is_it) || !evidence.is_here())
      continue;
    // Another name for a file that is loaded leaves no object of its own.
    const loader::Object& program = *evidence.search().executable();
    const std::string name = loader::expand_tokens(entry, program.origin, evidence.search().platform());
    const loader::Outcome search =
        evidence.search().find(base::contains(name, "/") ? evidence.located(name) : name, program);
    if (!search.winner) findings.push_back(preload_finding(evidence, entry, search));
  }
  return findings;
}

}  // namespace torchguard::diagnose
