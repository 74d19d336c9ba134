#include "tool/diagnose/fixes/change.hpp"

#include "tool/diagnose/fixes/policy_lines.hpp"

namespace torchguard::tool {
namespace {

using Aim = Install::Aim;
using installs::Manager;

Strings flag(const char* name, bool is_set) { return is_set ? Strings{name} : Strings(); }
Strings option(const char* name, const std::string& value) {
  return value.empty() ? Strings() : Strings{name, value};
}

// uv's --upgrade takes in every dependency.
Strings upgrade_options(const Install& install) {
  if (install.installer.manager != Manager::uv) return {"--upgrade"};
  Strings options;
  for (const installs::Requirement& wanted : install.requirements) {
    if (wanted.name != "torch") options = options + option("--upgrade-package", wanted.name);
  }
  return options;
}

Strings wheel_options(const Install& install) {
  switch (install.aim) {
    case Aim::add: return {"--no-deps"};
    case Aim::resolve:
    case Aim::remove: return {};
    case Aim::restore: return {"--force-reinstall", "--no-deps", "--no-cache-dir"};
    case Aim::swap: return {"--force-reinstall", "--no-deps"};
    // Without isolation, the build sees the installed torch. The cache would give the old build back.
    case Aim::rebuild:
      return Strings{"--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation"} +
             option("--no-binary", install.requirements[0].url.empty() ? install.requirements[0].name : "");
    case Aim::upgrade: return upgrade_options(install);
  }
  return {};
}

// Each fills in the members of a fix that stand for its change, and returns the words.
struct Printer {
  trace::FixRecord& record;
  std::vector<Strings>& commands;

  std::string operator()(const SetVariable& set) const {
    record.env[set.name] = set.after.empty() ? std::nullopt : std::optional(set.after);
    return EnvironmentEdit(base::Environment{{set.name, set.before}})
        .set(set.name, set.after)
        .shell_lines()
        .at(0);
  }
  std::string operator()(const AddRule& add) const {
    const std::string& library = add.rule.library.at(0);
    record.policy += rule_lines(with_patterns(add.rule));
    record.scopes.push_back({library, add.rule.scope, add.rule.whose});
    return (add.rule.scope == trace::Scope::local ? "keep " + library + " out of the global scope"
                                                  : "let " + library + " bind to its own symbols first") +
           ", with scope = \"" + base::name_of(add.rule.scope) + "\" in the policy";
  }
  std::string operator()(const ImportFirst& order) const {
    record.import_first = order.module;
    return "import " + order.module + (order.before.empty() ? " first" : " before " + order.before);
  }
  std::string operator()(const LeaveDirectory& leave) const {
    record.change_directory = true;
    return "run from another directory than " + base::shell_quote(leave.directory);
  }
  std::string operator()(const Install& install) const {
    const std::string first =
        install.stale_cache.empty() ? "" : (*this)(RunCommand{{"rm", "-r", install.stale_cache}}) + "; ";
    return first + (*this)(RunCommand{command_line(install)});
  }
  std::string operator()(const SetAside& entry) const {
    return (*this)(RunCommand{{"rm", "-r", entry.path}});
  }
  std::string operator()(const RunCommand& run) const {
    return base::shell_words(commands.emplace_back(run.words));
  }
  std::string operator()(const Advice& words) const {
    record.policy += words.policy;
    return words.text;
  }
};

}  // namespace

Strings arguments_of(const Requirements& requirements) {
  Strings arguments(requirements.size());
  std::ranges::transform(requirements, arguments.begin(), &installs::Requirement::argument);
  return arguments;
}

bool Fix::sets(const std::string& variable) const {
  return std::ranges::count(all<SetVariable>(), variable, &SetVariable::name) > 0;
}

base::Environment Fix::applied_to(const base::Environment& variables) const {
  EnvironmentEdit edit(variables);
  for (const SetVariable& set : all<SetVariable>()) edit.set(set.name, set.after);
  return edit.result();
}

Fix Fix::followed_by(const Fix& next) const {
  if (empty()) return next;
  Fix both{changes, next.remark};
  for (const Change& change : next.changes) {
    const auto* set = std::get_if<SetVariable>(&change);
    const auto earlier = std::ranges::find_if(both.changes, [&](const Change& other) {
      const auto* known = std::get_if<SetVariable>(&other);
      return set != nullptr && known != nullptr && known->name == set->name;
    });
    if (earlier == both.changes.end()) {
      both.changes.push_back(change);
    } else {
      std::get<SetVariable>(*earlier).after = set->after;
    }
  }
  return both;
}

Fix fix_by(const EnvironmentEdit& edit) {
  Fix fix;
  for (const std::string& name : edit.changed())
    fix.changes.emplace_back(
        SetVariable{name, base::value_of(edit.before(), name), base::value_of(edit.result(), name)});
  return fix;
}

Strings command_line(const Install& install) {
  const Installer& by = install.installer;
  if (!install.project_command.empty()) return install.project_command;
  if (install.aim == Aim::remove && by.manager == Manager::conda)
    return by.program + Strings{"remove", "--yes", "--prefix", by.home, "--force"} +
           arguments_of(install.requirements);
  if (install.aim == Aim::remove)
    return by.program + Strings{"uninstall"} + option("--python", by.home) +
           flag("--yes", by.manager == Manager::pip) + arguments_of(install.requirements);
  if (by.manager == Manager::dpkg)
    return by.program + Strings{"install", "--yes", "--reinstall"} + arguments_of(install.requirements);
  if (by.manager == Manager::rpm)
    return by.program + Strings{"reinstall", "-y"} + arguments_of(install.requirements);
  if (by.manager == Manager::conda) {
    return by.program + Strings{"install", "--yes", "--prefix", by.home} +
           option("--channel", install.index) + flag("--force-reinstall", install.aim == Aim::restore) +
           flag("--freeze-installed", install.aim == Aim::add) + arguments_of(install.requirements);
  }
  return by.program + Strings{"install"} + option("--python", by.home) +
         flag("--upgrade", !by.target.empty()) + option("--target", by.target) +
         flag("--user", by.is_for_user) + flag("--break-system-packages", by.is_externally_managed) +
         wheel_options(install) + option("--index-url", install.index) +
         flag("--editable", install.is_editable) + arguments_of(install.requirements);
}

trace::FixRecord record_of(const Fix& fix) {
  trace::FixRecord record{.next_error = fix.next_error};
  if (fix.was_tried()) record.verified = fix.trial == TrialResult::worked;
  Strings texts;
  std::vector<Strings> commands;
  for (const Change& change : fix.changes) texts.push_back(std::visit(Printer{record, commands}, change));
  Strings script(commands.size());
  std::ranges::transform(commands, script.begin(), base::shell_words);
  if (!commands.empty())
    record.command = commands.size() == 1 ? commands[0] : Strings{"sh", "-c", base::join(script, " && ")};
  record.text = !fix.recorded.empty()
                    ? fix.recorded
                    : base::join(texts, "; ") + (fix.remark.empty() ? "" : "  # " + fix.remark);
  return record;
}

Fix fix_from(const trace::FixRecord& record, const base::Environment& variables) {
  Fix fix{.recorded = record.text};
  for (const auto& [name, value] : record.env)
    fix.changes.emplace_back(SetVariable{name, base::value_of(variables, name), value.value_or("")});
  for (const trace::ScopeRule& rule : record.scopes)
    fix.changes.emplace_back(AddRule{{.library = {rule.library}, .scope = rule.scope, .whose = rule.whose}});
  if (!record.import_first.empty()) fix.changes.emplace_back(ImportFirst{record.import_first});
  if (!record.command.empty()) fix.changes.emplace_back(RunCommand{record.command});
  if (fix.empty()) fix.changes.emplace_back(Advice{record.text, record.policy});
  return fix;
}

}  // namespace torchguard::tool
