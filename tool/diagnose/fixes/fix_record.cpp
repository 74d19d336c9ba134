// A fix as it is printed and stored: its words, its command, and its members for JSON.
#include "tool/diagnose/fixes/change.hpp"
#include "tool/diagnose/fixes/policy_lines.hpp"

namespace torchguard::tool {
namespace {

std::string entries_text(Strings entries) {
  std::ranges::replace(entries, std::string(), std::string("the empty entry"));
  return base::join(entries, ", ");
}

// The entries of `after` that were put first, so that the rest is what is left of `before`.
Strings entries_put_first(Strings before, const Strings& after) {
  std::erase_if(before, [&](const std::string& entry) { return !base::includes(after, entry); });
  auto rest = after.begin();
  for (; rest != after.end() && !std::equal(rest, after.end(), before.begin(), before.end()); ++rest)
    std::erase(before, *rest);
  return {after.begin(), rest};
}

// A search path can have dozens of entries, so the words name only those that come, go or move.
std::string words_for(const SetVariable& set) {
  if (!is_list_variable(set.name) && !set.name.ends_with("PATH"))
    return set.after.empty() ? "unset " + set.name : "set " + set.name + " to " + set.after;
  const base::Environment before = {{set.name, set.before}};
  const base::Environment after = {{set.name, set.after}};
  if (set.name == "GLIBC_TUNABLES")
    return "set " + entries_text(entries_gained(before, after, set.name)) + " in " + set.name;
  const Strings new_entries = list_entries(after, set.name);
  Strings lost;
  for (const std::string& entry : list_entries(before, set.name)) {
    if (!base::includes(new_entries, entry)) base::add_once(lost, entry);
  }
  Strings parts;
  if (!lost.empty()) parts.push_back("take " + entries_text(lost) + " off " + set.name);
  const std::string first = entries_text(entries_put_first(list_entries(before, set.name), new_entries));
  if (!first.empty())
    parts.push_back(set.name == "LD_PRELOAD" ? "preload " + first : "put " + first + " first on " + set.name);
  return base::join(parts, ", and ");
}

std::string words_for(const Install& install) {
  Strings names;
  for (const installs::Requirement& wanted : install.requirements) names.push_back(wanted.text());
  const std::string packages = base::list_some(names);
  switch (install.aim) {
    case Install::Aim::restore: return "reinstall " + packages;
    case Install::Aim::swap: return "install another build of " + packages;
    case Install::Aim::rebuild: return "rebuild " + packages + " from source";
    case Install::Aim::upgrade: return "upgrade " + packages;
    case Install::Aim::remove: return "uninstall " + packages;
    default: return "install " + packages;
  }
}

// Takes the changes of one fix in order.
class RecordWriter {
 public:
  void operator()(const SetVariable& set) {
    record_.env[set.name] = set.after.empty() ? std::nullopt : std::optional(set.after);
    EnvironmentEdit edit(base::Environment{{set.name, set.before}});
    add_shell_line(words_for(set), edit.set(set.name, set.after).shell_lines().at(0));
  }

  void operator()(const AddRule& add) {
    const std::string& library = add.rule.library.at(0);
    record_.policy += rule_lines(with_patterns(add.rule));
    record_.scopes.push_back({library, add.rule.scope, add.rule.whose});
    const std::string how = ", with scope = \"" + base::name_of(add.rule.scope) + "\" in the policy";
    if (add.rule.scope == trace::Scope::local) {
      add_words("keep " + library + " out of the global scope" + how);
    } else {
      add_words("let " + library + " bind to its own symbols first" + how);
    }
  }

  void operator()(const ImportFirst& order) {
    record_.import_first = order.module;
    const std::string place = order.before.empty() ? " first" : " before " + order.before;
    add_words("import " + order.module + place);
  }

  void operator()(const LeaveDirectory& leave) {
    record_.change_directory = true;
    add_words("run from another directory than " + base::shell_quote(leave.directory));
  }

  void operator()(const Install& install) {
    if (!install.stale_cache.empty())
      (*this)(RunCommand{{"rm", "-r", install.stale_cache}, "remove the damaged copy in the package cache"});
    (*this)(RunCommand{command_line(install), words_for(install)});
  }

  void operator()(const SetAside& entry) {
    (*this)(
        RunCommand{{"rm", "-r", entry.path}, "remove " + base::base_name(entry.path) + " from the cache"});
  }

  void operator()(const RunCommand& run) {
    commands_.push_back(run.words);
    add_shell_line(run.purpose, base::shell_words(run.words));
  }

  void operator()(const Advice& advice) {
    record_.policy += advice.policy;
    if (advice.purpose.empty()) {
      add_words(advice.text);
    } else {
      add_shell_line(advice.purpose, advice.text);
    }
  }

  trace::FixRecord finish() {
    record_.text = base::join(texts_, "; ");
    record_.words = base::join(words_, ", and ");
    record_.shell = base::join(shell_lines_, "; ");
    if (commands_.size() == 1) record_.command = commands_[0];
    if (commands_.size() > 1) {
      Strings script;
      for (const Strings& command : commands_) script.push_back(base::shell_words(command));
      record_.command = {"sh", "-c", base::join(script, " && ")};
    }
    return record_;
  }

 private:
  void add_words(const std::string& words) {
    texts_.push_back(words);
    words_.push_back(words);
  }

  void add_shell_line(const std::string& words, const std::string& line) {
    texts_.push_back(line);
    shell_lines_.push_back(line);
    if (!words.empty()) words_.push_back(words);
  }

  trace::FixRecord record_;
  Strings texts_;  // of each change: its line for a shell, or else its words
  Strings words_;
  Strings shell_lines_;
  std::vector<Strings> commands_;
};

}  // namespace

trace::FixRecord record_of(const Fix& fix) {
  RecordWriter writer;
  for (const Change& change : fix.changes) std::visit(writer, change);
  trace::FixRecord record = writer.finish();
  record.next_error = fix.next_error;
  if (fix.was_tried()) record.verified = fix.trial == TrialResult::worked;
  if (!fix.recorded.empty()) {
    record.text = fix.recorded;
    if (!record.shell.empty()) record.shell = fix.recorded;
  } else if (!fix.remark.empty()) {
    record.text += "  # " + fix.remark;
    if (!record.words.empty()) record.words += "; " + fix.remark;
  }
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
