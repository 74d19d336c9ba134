#include "tool/repair/installing.hpp"

#include <filesystem>
#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/conda.hpp"
#include "tool/launch/child.hpp"
#include "tool/launch/environment_edit.hpp"

namespace torchguard::tool {
namespace {

// pip ends with its error, and uv and conda begin with theirs.
std::string complaint_in(const Captured& run) {
  constexpr size_t kLongest = 300;
  Strings lines = base::split(run.output, "\n");
  std::ranges::transform(lines, lines.begin(), base::trim);
  const auto error = std::ranges::find_if(lines, [](const std::string& text) {
    return base::matches_any({"ERROR: No matching*", "*Retrying*", "error*", "critical*", "×*", "*Error:*"},
                             text);
  });
  const std::string text =
      error == lines.end()
          ? run.cause()
          : base::join(
                {error,
                 error->starts_with("ERROR") || base::contains(*error, "Retrying") ? error + 1 : lines.end()},
                " ");
  return installs::without_credentials(base::trim(text)).substr(0, kLongest);
}

void run(const Strings& words, const Installer& by) {
  ChildSpec spec{words.at(0), words, environment(), by.project};
  spec.environment = EnvironmentEdit(spec.environment)
                         .take_out("LD_PRELOAD", is_guard)
                         .set("TORCHGUARD_MODE", "off")
                         .set("PIP_USER", "0")
                         .set("NO_COLOR", "1")
                         .result();
  const Captured done = capture(spec);
  if (!done.ending.succeeded())
    throw Rejected((by.manager == installs::Manager::pip ? "pip" : base::base_name(words[0])) + ": " +
                   complaint_in(done));
}

}  // namespace

StagedWheel fetch_wheel(const Install& install, const std::string& requirement, const std::string& stage) {
  const Installer& by = install.installer;
  Strings words = by.program + Strings{"install", "--no-deps", "--only-binary", ":all:", "--prefix", stage};
  // uv links files from its cache, which shares their damage.
  words = words + (by.manager == installs::Manager::pip   ? Strings{"--ignore-installed", "--no-compile",
                                                                  "--no-input", "--disable-pip-version-check"}
                   : install.aim == Install::Aim::restore ? Strings{"--python", by.home, "--no-cache"}
                                                          : Strings{"--python", by.home});
  if (!install.index.empty()) words = words + Strings{"--extra-index-url", install.index};
  run(words + Strings{requirement}, by);
  return StagedWheel(stage);
}

void run_installer(const Install& install) {
  if (!install.stale_cache.empty()) std::filesystem::remove_all(install.stale_cache);
  run(command_line(install), install.installer);
}

Footprint footprint_of(const Installer& installer, const std::string& prefix) {
  Footprint footprint{.edited = {prefix + "/conda-meta/history"}};

  for (const std::string& name :
       base::list_directory(prefix) + Strings{"bin", "etc", "include", "lib", "libexec", "share"}) {
    if (is_changed_by_conda(name)) base::add_once(footprint.trees, base::escape_glob(prefix + "/" + name));
  }
  if (!installer.project.empty())
    footprint.edited = {installer.project + "/pyproject.toml", installer.project + "/uv.lock"};
  return footprint;
}

}  // namespace torchguard::tool
