#include "tool/staging/project_copy.hpp"

#include <filesystem>
#include <fstream>

#include "base/files.hpp"
#include "installs/versions.hpp"
#include "tool/staging/installer_run.hpp"

namespace torchguard::tool {
namespace {

void write_text(const std::string& file, const std::string& text) {
  std::filesystem::remove(file);
  if (!(std::ofstream(file) << text << std::flush))
    throw InstallerFailed("cannot write " + file + ": " + base::error_text(errno));
}

// With these the tool would go to the real environment, or look for another Python.
bool leads_to_an_environment(const std::string& name) {
  return base::includes(Strings{".venv", "envs", "solve-group-envs", ".python-version", ".pdm-python"}, name);
}

}  // namespace

// The copy lies at the project's own path below `top_`, among links to all that is around the project. So a
// relative path in a manifest still leads where it did.
ProjectCopy::ProjectCopy(const Project& project, const PlanSteps& earlier, const World& real,
                         StagingCopy& staging)
    : real_(real), staging_(staging), top_(staging.new_directory()), project_(project), copy_(project) {
  copy_.directory = top_ + project.directory;
  Strings directories = {project.directory + "/.pixi"};
  for (const std::string& manifest : project.manifests())
    directories = directories + base::ancestors(manifest);
  copy_directory("/", directories);
  for (const std::string& file : project.manifests() + Strings{project.lock_file()}) {
    std::string text = base::read_file(file).value_or("");
    for (const PlanStep& step : earlier) {
      if (const auto edit = step.edits.find(base::real_path(file)); edit != step.edits.end())
        text = edit->second.value;
    }
    write_text(top_ + file, text);
  }
}

void ProjectCopy::copy_directory(const std::string& directory, const Strings& wanted) const {
  std::filesystem::create_directories(top_ + directory);
  Strings names = base::list_directory(directory);
  for (const std::string& path : wanted) {
    if (base::directory_name(path) == directory && path != directory && base::exists(path))
      base::add_once(names, base::base_name(path));
  }
  for (const std::string& name : names) {
    const std::string path = base::join_path(directory, name);
    if (base::includes(wanted, path)) {
      copy_directory(path, wanted);
    } else if (!base::is_within(directory, project_.directory) || !leads_to_an_environment(name)) {
      std::filesystem::create_symlink(path, top_ + path);
    }
  }
}

void ProjectCopy::run(const Strings& arguments, const base::Environment& more) const {
  base::Environment variables = more;
  variables.merge(variables_for_installer());
  for (const char* name :
       {"VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT", "UV_PROJECT_ENVIRONMENT", "UV_FROZEN", "UV_LOCKED",
        "PDM_PROJECT", "PIXI_PROJECT_MANIFEST", "PIXI_IN_SHELL", "PIXI_FROZEN", "PIXI_LOCKED"})
    variables.erase(name);
  // Each is to resolve for the environment's Python, and to make no environment of its own.
  const std::string& python = real_.facts().interpreter;
  const base::Environment settings = {{"UV_PYTHON", python},          {"PDM_PYTHON", python},
                                      {"PDM_CHECK_UPDATE", "false"},  {"POETRY_VIRTUALENVS_CREATE", "false"},
                                      {"POETRY_NO_INTERACTION", "1"}, {"PWD", copy_.directory}};
  for (const auto& [name, value] : settings) variables[name] = value;
  ChildSpec spec{copy_.program, Strings{copy_.program} + arguments, variables, copy_.directory};
  spec.before_exec = staging_.files().protection({project_.directory});
  try {
    run_installer(base::name_of(copy_.tool), spec);
  } catch (const Rejected& rejected) {
    throw Rejected("the project cannot be locked with it; " + base::replace_all(rejected.what(), top_, ""));
  }
}

// It keeps every release that the lock has and the manifests allow.
void ProjectCopy::relock() const {
  Strings words = {"lock"};
  if (copy_.tool == ProjectTool::pdm) words.emplace_back("--update-reuse");
  if (copy_.tool == ProjectTool::poetry &&
      base::contains(base::read_file(copy_.lock_file(), 200).value_or(""), "by Poetry 1."))
    words.emplace_back("--no-update");
  run(words);
}

void ProjectCopy::declare(const Strings& requirements) const {
  switch (copy_.tool) {
    case ProjectTool::uv:
    case ProjectTool::pdm: run(Strings{"add", "--no-sync"} + requirements); break;
    case ProjectTool::poetry: run(Strings{"add", "--lock"} + requirements); break;
    case ProjectTool::pixi: run(Strings{"add", "--no-install", "--pypi"} + requirements); break;
  }
}

// Declaring a requirement locks the project too.
void ProjectCopy::declare_or_relock(const Strings& requirements) const {
  if (requirements.empty()) {
    relock();
  } else {
    declare(requirements);
  }
}

bool ProjectCopy::relock_if_possible() const {
  try {
    relock();
    return true;
  } catch (const Rejected&) {
    return false;
  }
}

ProjectCopy::Texts ProjectCopy::manifest_texts() const {
  Texts texts;
  for (const std::string& file : copy_.manifests()) texts[file] = base::read_file(file).value_or("");
  return texts;
}

void ProjectCopy::restore(const Texts& texts) const {
  for (const auto& [file, text] : texts) write_text(file, text);
}

void ProjectCopy::pin_declarations(const installs::PackageId& release, bool only_where_needed) const {
  std::vector<Declaration> declarations = declarations_of(copy_, release.name, real_.marker_facts());
  std::ranges::sort(declarations, std::greater(), &Declaration::begin);  // so that no edit moves the next
  for (const Declaration& declared : declarations) {
    if (only_where_needed && declared.is_known_to_allow(release.version)) continue;
    std::string text = base::read_file(declared.file).value_or("");
    write_text(declared.file, text.replace(declared.begin, declared.end - declared.begin,
                                           declared.pinned_to(release.version)));
  }
}

bool ProjectCopy::holds(const std::vector<installs::PackageId>& releases) const {
  const LockedPackages now = locked();
  return std::ranges::all_of(releases, [&](const installs::PackageId& release) {
    return std::ranges::any_of(now, [&](const LockedPackage& one) {
      return one.name == release.name && installs::satisfies(one.version, "==" + release.version) == true;
    });
  });
}

// Only uv can ask its lock for one release. But each tool keeps a locked release that the manifests allow. So
// the releases are pinned and locked, and then the pins are taken back as far as the lock holds without them.
void ProjectCopy::pin(const std::vector<installs::PackageId>& releases) {
  const Texts original = manifest_texts();
  const LockedPackages before = locked();
  // The pins of the releases that no manifest declares: those that the lock has, and those that it lacks.
  Strings indirect, unlocked;
  for (const installs::PackageId& release : releases) {
    pin_declarations(release, /*only_where_needed=*/false);
    if (!declarations_of(copy_, release.name, real_.marker_facts()).empty()) continue;
    const bool is_locked = std::ranges::count(before, release.name, &LockedPackage::name) > 0;
    Strings& pins = is_locked ? indirect : unlocked;
    pins.push_back(release.name + "==" + release.version);
  }
  declare_or_relock(indirect + unlocked);
  const Texts pinned_lock = {{copy_.lock_file(), base::read_file(copy_.lock_file()).value_or("")}};

  // It is best if the lock keeps the releases with the manifests as they were.
  restore(original);
  restore(pinned_lock);
  if (relock_if_possible() && holds(releases)) return;

  // Otherwise the manifests change as little as they can.
  restore(original);
  restore(pinned_lock);
  for (const installs::PackageId& release : releases) pin_declarations(release, /*only_where_needed=*/true);
  declare_or_relock(unlocked);
  if (!holds(releases)) throw Rejected("the project's lock does not keep it");
}

Edits ProjectCopy::edits() const {
  Edits edits;
  for (const std::string& file : project_.manifests() + Strings{project_.lock_file()})
    add_text(edits, file, base::replace_all(base::read_file(top_ + file).value_or(""), top_, ""));
  return edits;
}

}  // namespace torchguard::tool
