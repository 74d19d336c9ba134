#include "tool/staging/provenance.hpp"

#include <filesystem>
#include <set>

#include "installs/catalogue.hpp"
#include "installs/needs.hpp"
#include "tool/staging/installer_run.hpp"

namespace torchguard::tool {
namespace {

bool is_in_catalogue(const std::string& name) {
  const installs::Catalogue& known = installs::catalogue();
  return base::matches_any(known.index.packages, name) || known.companions.contains(name) ||
         std::ranges::any_of(known.families,
                             [&](const installs::Family& family) { return family.is_in_wheel(name); });
}

// The metadata that tells whose project it is, and that is the same in each build of one release.
std::set<std::string> identity_of(const installs::Package& package) {
  std::set<std::string> facts;
  for (const std::string header :
       {"Summary", "Author", "Author-email", "Maintainer", "Maintainer-email", "Home-page", "Project-URL"}) {
    for (const std::string& value : installs::header_values(package, header)) {
      if (!value.empty() && value != "UNKNOWN") facts.insert(header + ": " + value);
    }
  }
  for (const std::string& value : installs::header_values(package, "Requires-Dist")) {
    if (const auto requirement = installs::Requirement::parse(value)) facts.insert(requirement->name);
  }
  return facts;
}

std::optional<PackageSource> locked_source(const std::string& name, const LockedPackages& locked) {
  const auto found = std::ranges::find(locked, name, &LockedPackage::name);
  return found == locked.end() ? std::nullopt : found->source;
}

}  // namespace

Provenance::Provenance(const World& real, StagingCopy& staging, const WheelFetcher& fetcher,
                       std::optional<Project> project, Consent consent)
    : real_(real),
      staging_(staging),
      fetcher_(fetcher),
      usual_(fetcher.sources()),
      consent_(std::move(consent)) {
  // uv reads its project's sources by itself.
  if (project && project->tool != ProjectTool::uv)
    std::ranges::move(declared_sources(*project), std::back_inserter(usual_));
}

bool Provenance::serves(const PackageSource& source, const installs::Package& installed) {
  const std::string prefix = staging_.new_directory();
  bool is_the_same = false;
  try {
    const StagedWheel wheel =
        fetcher_.fetch({.wanted = installs::releases_of(installed.name, "==" + installed.version),
                        .sources = {source},
                        .ignores_constraints = true},
                       prefix);
    is_the_same = identity_of(wheel.package()) == identity_of(installed);
  } catch (const Rejected&) {
    is_the_same = false;
  }
  std::filesystem::remove_all(prefix);
  return is_the_same;
}

PackageSources Provenance::sources_that_serve(const installs::Package& installed) {
  PackageSources found;
  std::string failure;
  for (const PackageSource& source : usual_) {
    try {
      // uv takes the newest of all that its links and its index have, and only the index can be left out.
      if (const PackageSource links{PackageSource::Kind::usual_links};
          source.kind == PackageSource::Kind::usual && serves(links, installed)) {
        found.push_back(links);
      } else if (serves(source, installed)) {
        found.push_back(source);
      }
    } catch (const InstallerFailed& error) {
      failure = error.what();
    }
  }
  // Some indexes answer 403 for a package that they lack, so one that fails matters only if no other serves.
  if (found.empty() && !failure.empty()) throw InstallerFailed(failure);
  return found;
}

const Provenance::TrustedSources& Provenance::trusted_sources_of(const installs::Package& installed,
                                                                 const LockedPackages& locked) {
  if (const auto known = trusted_.find(installed.name); known != trusted_.end()) return known->second;
  TrustedSources trusted;
  if (const std::optional<PackageSource> source = locked_source(installed.name, locked)) {
    trusted = {{*source}};
  } else if (!installs::index_of(installed)) {
    trusted.doubt = installed.label() + " is not from a public index, so no build from one may replace it";
  } else {
    trusted = {is_in_catalogue(installed.name) ? usual_ : sources_that_serve(installed)};
    if (trusted.sources.empty())
      trusted.doubt = "no source of your installer has " + installed.label() +
                      " as it is installed, so what they have under that name may be a stranger's";
  }
  return trusted_[installed.name] = trusted;
}

// A name that no installed package requires can only have come from the catalogue.
std::string Provenance::doubt_about_absent(const std::string& name, const LockedPackages& locked) {
  std::string doubt;
  if (is_in_catalogue(name) || std::ranges::count(locked, name, &LockedPackage::name) > 0) return doubt;
  for (const installs::Need& need : installs::needs_for(name, real_.installs(), real_.marker_facts())) {
    if (!need.by->is_wheel() || !trusted_sources_of(*need.by, locked).sources.empty()) return "";
    doubt = "only " + need.by->label() +
            " requires it, which is from no source of your installer; so what they have under that name may "
            "be a stranger's";
  }
  return doubt;
}

PackageSources Provenance::sources_of(const std::string& name, const LockedPackages& locked,
                                      bool is_required_by_candidate) {
  if (const std::optional<PackageSource> source = locked_source(name, locked)) return {*source};
  const installs::Package* installed = installs::find_package(name, real_.installs());
  TrustedSources trusted{usual_};
  if (installed != nullptr) {
    trusted = trusted_sources_of(*installed, locked);
  } else if (!is_required_by_candidate) {
    trusted.doubt = doubt_about_absent(name, locked);
  }
  if (trusted.doubt.empty()) return trusted.sources;
  if (!consent_(name, trusted.doubt)) throw NotAllowed(name, trusted.doubt);
  return usual_;
}

}  // namespace torchguard::tool
