#include "tool/world/project.hpp"

#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/interpreter.hpp"
#include "installs/site.hpp"
#include "installs/toml_values.hpp"

namespace torchguard::tool {
namespace {

using installs::items_of;
using installs::text_of;
using installs::TomlValue;

toml::table read_table(const std::string& file) {
  toml::parse_result result = toml::parse(base::read_file(file).value_or(""));
  return result ? std::move(result).table() : toml::table();
}

// The name of an environment that Poetry keeps outside its project has a hash of the project's directory.
bool is_poetry_environment_of(const std::string& directory, const std::string& prefix) {
  const std::string hash = installs::digest_of_text(directory).substr(std::string_view("sha256=").size(), 8);
  return base::contains(base::base_name(prefix), "-" + hash + "-py");
}

// Where the tool keeps a project's environment, as far as files and variables tell.
std::string environment_of(ProjectTool tool, const std::string& directory,
                           const base::Environment& variables) {
  const std::string of_uv = base::value_of(variables, "UV_PROJECT_ENVIRONMENT");
  if (tool == ProjectTool::uv && !of_uv.empty()) return base::join_path(directory, of_uv);
  if (tool == ProjectTool::pixi) return directory + "/.pixi/envs/default";
  const std::string of_pdm = base::trim(base::read_file(directory + "/.pdm-python").value_or(""));
  if (tool == ProjectTool::pdm && !of_pdm.empty()) return base::directory_name(base::directory_name(of_pdm));
  return directory + "/.venv";
}

constexpr std::array kProjectTools = {ProjectTool::uv, ProjectTool::poetry, ProjectTool::pdm,
                                      ProjectTool::pixi};

bool owns(const Project& project, const std::string& prefix, const base::Environment& variables) {
  if (!base::exists(project.lock_file()) || !base::exists(project.manifest())) return false;
  return base::same_file(environment_of(project.tool, project.directory, variables), prefix) ||
         (project.tool == ProjectTool::pixi && base::is_within(prefix, project.directory + "/.pixi/envs")) ||
         (project.tool == ProjectTool::poetry && is_poetry_environment_of(project.directory, prefix));
}

std::string located_in(const Project& project, const std::string& address) {
  if (base::contains(address, "://")) return address;
  return base::normal_path(base::join_path(project.directory, address));
}

PackageSource source_at(const Project& project, const std::vector<PackageSource>& declared,
                        const std::string& address) {
  const auto bare = [](const std::string& text) { return text.substr(0, text.find_last_not_of('/') + 1); };
  const std::string place = located_in(project, address);
  for (const PackageSource& source : declared) {
    if (bare(source.address) == bare(place)) return source;
  }
  const bool has_files = !base::expand_glob(base::escape_glob(place) + "/*.whl").empty();
  return {has_files ? PackageSource::Kind::links : PackageSource::Kind::index, place};
}

TomlValue settings_of_tool(const Project& project, const toml::table& manifest) {
  if (project.manifest().ends_with("/pixi.toml")) return TomlValue(manifest);
  return manifest["tool"][base::name_of(project.tool)];
}

// It is YAML, of which only the list of packages at the top level is needed.
LockedPackages read_pixi_lock(const std::string& file) {
  LockedPackages locked;
  bool is_wheel = false;
  for (const std::string& text : base::split(base::read_file(file).value_or(""), "\n")) {
    const std::string value = base::trim(base::replace_all(text.substr(text.find(':') + 1), "'", ""));
    if (text.starts_with("- ")) is_wheel = text.starts_with("- pypi:");
    if (is_wheel && text.starts_with("  name:")) locked.push_back({installs::normal_name(value)});
    if (is_wheel && text.starts_with("  version:") && !locked.empty()) locked.back().version = value;
  }
  return locked;
}

}  // namespace

std::string Project::manifest() const {
  const std::string own = directory + "/pixi.toml";
  return tool == ProjectTool::pixi && base::exists(own) ? own : directory + "/pyproject.toml";
}

Strings Project::manifests() const {
  Strings files = {manifest()};
  if (tool != ProjectTool::uv) return files;
  const toml::table lock = read_table(lock_file());
  const Strings members = installs::texts_of(lock["manifest"]["members"]);
  for (const TomlValue package : items_of(lock["package"])) {
    const std::string place = text_of(package["source"]["editable"]) + text_of(package["source"]["virtual"]);
    if (base::includes(members, text_of(package["name"])))
      base::add_once(files, located_in(*this, place) + "/pyproject.toml");
  }
  return files;
}

std::optional<Project> project_of(const std::string& prefix, const base::Environment& variables) {
  const std::string real = base::real_path(prefix);
  const Strings around =
      base::ancestors(prefix) + base::ancestors(real) + base::ancestors(base::current_directory() + "/x");
  for (const std::string& directory : around) {
    for (const ProjectTool tool : kProjectTools) {
      Project project{tool, base::real_path(directory),
                      installs::find_program(base::name_of(tool), variables), real};
      if (!owns(project, real, variables)) continue;
      if (project.program.empty()) project.program = base::name_of(tool);
      return project;
    }
  }
  return std::nullopt;
}

std::string environment_of_project_at(const std::string& directory, const base::Environment& variables) {
  for (const std::string& top : base::ancestors(directory + "/x")) {
    // Anyone can put a project into /tmp.
    const auto status = base::status(top);
    if (!status || (status->st_mode & S_IWOTH) != 0) continue;
    // A member of a workspace has no environment of its own, so the search goes on above it.
    for (const ProjectTool tool : kProjectTools) {
      std::string prefix = environment_of(tool, top, variables);
      if (base::exists(Project{tool, top}.manifest()) && base::link_status(prefix + "/bin/python"))
        return prefix;
    }
    if (std::ranges::any_of(kProjectTools, [&](ProjectTool tool) {
          return base::exists(Project{tool, top}.lock_file());
        }))
      break;
  }
  return "";
}

std::vector<PackageSource> declared_sources(const Project& project) {
  const toml::table manifest = read_table(project.manifest());
  const TomlValue own = settings_of_tool(project, manifest);
  std::vector<PackageSource> sources;
  const auto add = [&](PackageSource::Kind kind, const std::string& address, const std::string& name = "") {
    if (!address.empty()) sources.push_back({kind, located_in(project, address), name});
  };
  const char* key = project.tool == ProjectTool::uv ? "index" : "source";
  for (const TomlValue source : items_of(own[key])) {
    const bool is_flat = text_of(source["format"]) == "flat" || text_of(source["type"]) == "find_links";
    add(is_flat ? PackageSource::Kind::links : PackageSource::Kind::index, text_of(source["url"]),
        text_of(source["name"]));
  }
  for (const TomlValue options : {own, own["pypi-options"]}) {
    add(PackageSource::Kind::index, text_of(options["index-url"]));
    for (const std::string& address : installs::texts_of(options["extra-index-urls"]))
      add(PackageSource::Kind::index, address);
    for (const TomlValue links : items_of(options["find-links"]))
      add(PackageSource::Kind::links, text_of(links) + text_of(links["path"]) + text_of(links["url"]));
  }
  return sources;
}

LockedPackages read_lock(const Project& project) {
  if (project.tool == ProjectTool::pixi) return read_pixi_lock(project.lock_file());
  const toml::table lock = read_table(project.lock_file());
  const std::vector<PackageSource> declared = declared_sources(project);
  LockedPackages locked;
  for (const TomlValue package : items_of(lock["package"])) {
    const TomlValue source = package["source"];
    const std::string address =
        text_of(source["type"]) == "legacy" ? text_of(source["url"]) : text_of(source["registry"]);
    locked.push_back({installs::normal_name(text_of(package["name"])), text_of(package["version"])});
    if (!address.empty()) locked.back().source = source_at(project, declared, address);
  }
  return locked;
}

}  // namespace torchguard::tool
