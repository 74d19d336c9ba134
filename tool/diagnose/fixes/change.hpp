// A fix is a list of changes. Each is a value that can be printed, tried or applied; none is ever read back
// from its text.
#pragma once

#include <variant>

#include "installs/package.hpp"
#include "installs/requirements.hpp"
#include "policy/policy.hpp"
#include "tool/common/environment_edit.hpp"
#include "tool/world/project.hpp"

namespace torchguard::tool {

// Whole values; an empty one is unset.
struct SetVariable {
  std::string name;
  std::string before;
  std::string after;
};

// Its paths are literal, not patterns.
struct AddRule {
  policy::Rule rule;
};

struct ImportFirst {
  std::string module;
  std::string before{};  // what it must precede, if that is known
};

struct LeaveDirectory {
  std::string directory;
};

// The program that installs into one place.
struct Installer {
  installs::Manager manager = installs::Manager::none;
  Strings program;       // such as {"python", "-m", "pip"}
  std::string home{};    // for uv, the interpreter; for conda, the environment
  std::string target{};  // for pip's --target
  bool is_for_user = false;
  bool is_externally_managed = false;
  std::optional<Project> project{};  // that owns the environment
};

using Requirements = std::vector<installs::Requirement>;
Strings arguments_of(const Requirements& requirements);

struct Install {
  enum class Aim {
    add,      // and leave out what it needs, which could replace other things
    resolve,  // with what it needs
    restore,  // the build that is installed, from its source and not from a cache
    swap,     // the same release from another index
    rebuild,
    upgrade,
    remove,
  };

  Installer installer;
  Aim aim = Aim::add;
  Requirements requirements;  // the first is the package in question
  std::string index{};        // or conda's channel; "" for the default
  std::string stale_cache{};  // a directory that has the same damage, and must go first
  bool is_editable = false;   // its source stays where it is
  Strings project_command{};  // where the install must go through the project, whose next sync would undo it
  bool needs_native_code = false;  // a release without any is no fix, even if the installed one has none
};

// An entry of a cache, which is made again when it is next needed. `repair` keeps it for an undo.
struct SetAside {
  std::string path;
};

// One that runs as it stands, from any directory.
struct RunCommand {
  Strings words;
  std::string purpose{};  // what it changes, in words; "" if it comes from a log
};

// What only a person can do.
struct Advice {
  std::string text;
  std::string policy{};   // lines that an earlier release stored with it
  std::string purpose{};  // if `text` is a line for the user's own shell, such as `source`: what it changes
};

using Change =
    std::variant<SetVariable, AddRule, ImportFirst, LeaveDirectory, Install, SetAside, RunCommand, Advice>;

// What a trial of a fix has shown.
enum class TrialResult { not_tried, failed, worked };

struct Fix {
  std::vector<Change> changes;  // none if it cannot be expressed
  std::string remark{};         // printed beside it
  TrialResult trial = TrialResult::not_tried;
  std::string next_error{};  // what failed instead, when it was tried
  std::string recorded{};    // its text, if it comes from a log

  bool empty() const { return changes.empty(); }
  bool was_tried() const { return trial != TrialResult::not_tried; }
  template <class Kind>
  std::vector<Kind> all() const {
    std::vector<Kind> found;
    for (const Change& change : changes) {
      if (const Kind* one = std::get_if<Kind>(&change)) found.push_back(*one);
    }
    return found;
  }
  bool changes_files() const { return !all<Install>().empty() || !all<SetAside>().empty(); }
  bool sets(const std::string& variable) const;
  base::Environment applied_to(const base::Environment& variables) const;
  // This fix, and then another.
  Fix followed_by(const Fix& next) const;
};
using Fixes = std::vector<Fix>;

inline Fix advice(std::string text) { return {{Advice{std::move(text)}}}; }
inline Fix shell_advice(std::string purpose, std::string line) {
  return {{Advice{.text = std::move(line), .purpose = std::move(purpose)}}};
}
inline Fix command_fix(Strings words, std::string purpose) {
  return {{RunCommand{std::move(words), std::move(purpose)}}};
}
Fix fix_by(const EnvironmentEdit& edit);

Strings command_line(const Install& install);

// As it is printed and stored, and from there back. `variables` are those of the process that it was for.
trace::FixRecord record_of(const Fix& fix);
Fix fix_from(const trace::FixRecord& record, const base::Environment& variables);

}  // namespace torchguard::tool
