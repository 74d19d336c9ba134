// A project of uv, Poetry, PDM or pixi. It owns its environment: its next sync undoes any install that its
// lock lacks. Whatever cannot be read of it is left out.
#pragma once

#include "base/enums.hpp"
#include "installs/requirements.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

enum class ProjectTool { uv, poetry, pdm, pixi };
TORCHGUARD_NAMES(ProjectTool, "uv", "poetry", "pdm", "pixi")

struct Project {
  ProjectTool tool{};
  std::string directory;
  std::string program{};  // its tool on PATH, or else the bare name
  std::string prefix{};   // of the environment in question

  bool has_program() const { return program.starts_with('/'); }
  std::string lock_file() const { return directory + "/" + base::name_of(tool) + ".lock"; }
  std::string manifest() const;
  // With those of a workspace's members.
  Strings manifests() const;
};

// The project that owns this environment. If the environment is kept outside its project, that is found only
// when the working directory is inside it.
std::optional<Project> project_of(const std::string& prefix, const base::Environment& variables);

// The environment of the project around a directory, or "".
std::string environment_of_project_at(const std::string& directory, const base::Environment& variables);

// Where an installer looks for wheels.
struct PackageSource {
  enum class Kind {
    index,
    links,        // a directory or a page of files
    usual,        // all that uv's configuration files name
    usual_links,  // the same without any index
  };

  Kind kind = Kind::index;
  std::string address{};
  std::string name{};  // by which the project knows it
};

// Those that the manifest adds to the default index.
std::vector<PackageSource> declared_sources(const Project& project);

struct LockedPackage {
  std::string name;
  std::string version;
  std::optional<PackageSource> source{};  // if the lock names one
};
using LockedPackages = std::vector<LockedPackage>;

// Its wheels. A name has several entries if platforms differ.
LockedPackages read_lock(const Project& project);

// A place where a manifest asks for a wheel.
struct Declaration {
  std::string file;
  size_t begin = 0;  // of its string, with the quotes
  size_t end = 0;
  std::string range;                                   // such as ">=1.2" or "^1.2"
  std::optional<installs::Requirement> requirement{};  // if the string is a whole one, and not only the range
  Strings place{};                                     // the options with which the tool's `add` writes there

  bool is_known_to_allow(const std::string& version) const;
  // The string that asks for this release alone, and for the same extras under the same marker.
  std::string pinned_to(const std::string& version) const;
};

// The byte offset of a position of toml++, which counts from 1 and counts columns in characters.
size_t offset_in_toml(std::string_view text, size_t line, size_t column);

// Those that apply to this machine.
std::vector<Declaration> declarations_of(const Project& project, const std::string& name,
                                         const installs::MarkerFacts& facts);

}  // namespace torchguard::tool
