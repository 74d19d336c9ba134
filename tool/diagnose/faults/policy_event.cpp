// A decision of the policy, in words: redirected, policy-violation, policy-invalid, or wrong-library
// where a preset could only warn.
#include "loader/twins.hpp"
#include "tool/diagnose/causes.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/outdated_rule.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

std::string redirect_summary(const trace::Decision& decision) {
  const std::string taken = decision.name + " was taken from " + shown(base::directory_name(decision.chosen));
  const std::string rule =
      " (" + (decision.preset.empty() ? decision.rule : "preset " + decision.preset) + ")";
  if (decision.found.empty()) return taken + ", as the search found none" + rule;
  return taken + ", not " + shown(decision.found) + " through " + step_phrase(decision.found_by) + rule;
}

Fault scope_event(Process& process, const trace::Decision& decision) {
  Fault fault{
      .facts = kRemark, .culprit = shown(process.world.located(decision.found)), .event = decision.id};
  fault.add("rule", decision.rule);
  if (!decision.reason.empty()) fault.add("reason", decision.reason);
  if (decision.action != trace::Action::rescoped) {
    fault.code = Code::policy_violation;
    fault.facts = kBreaksRule;
    fault.summary = decision.name + " breaks the policy: " + decision.why;
    return fault;
  }
  const bool is_isolated = decision.scope == trace::Scope::isolated;
  fault.code = Code::redirected;
  fault.summary = decision.name + (is_isolated ? " was isolated" : " was kept out of the global scope") +
                  " (" + decision.rule + ")";
  const trace::Object* allocator = is_isolated ? preloaded_allocator(process) : nullptr;
  if (allocator == nullptr) return fault;
  fault.code = Code::symbol_clash;
  fault.facts = kUnsound;
  fault.summary += ", so it bypasses the allocator " + base::base_name(allocator->path);
  fault.add_file("allocator", allocator->path);
  fault.explain("The process will crash if memory from one allocator is freed by the other.");
  fault.fixes.push_back(advice(
      "use scope = \"local\" on the library that it clashes with instead, or do without the allocator"));
  return fault;
}

// Whether the launcher could have pinned it.
bool can_be_redirected_at_start(const trace::Log& log, const trace::Decision& decision,
                                const trace::Object& loaded) {
  return loaded.at_start() && decision.found_by == trace::Step::startup && loaded.step != trace::Step::path &&
         (decision.requester != log.object(1).path ||
          !loader::preload_entry(decision.chosen, base::directory_name(log.process.program)).empty());
}

Fix start_through_run(const trace::Log& log) {
  const Strings choice = log.policy.named ? Strings{"--policy", log.policy.file} : Strings();
  const std::string& program =
      log.process.interpreter.empty() ? log.process.program : log.process.interpreter;
  return advice("start it with: " +
                base::shell_words(Strings{"torchguard", "run"} + choice + Strings{"--", program}) + " ...");
}

}  // namespace

Fault policy_event(Process& process, const trace::Decision& decision) {
  if (decision.scope != trace::Scope::unchanged) return scope_event(process, decision);
  const trace::Log& log = process.log;
  Fault fault;
  fault.event = decision.id;
  fault.culprit = decision.found.empty() ? decision.name : shown(process.world.located(decision.found));
  const bool refused = decision.action == trace::Action::refused;
  if (decision.action == trace::Action::redirected) {
    fault.code = Code::redirected;

    fault.summary = redirect_summary(decision);
  } else if (decision.rule_unusable) {
    fault.code = Code::policy_invalid;
    fault.culprit = log.policy.file;
    fault.summary =
        decision.rule + ": " + decision.why + (refused ? ", so " + decision.name + " was refused" : "");
    fault.fixes.push_back(
        advice("set the variable or give it a default, as in ${env:NAME:-/opt/dir}; or use fewer wildcards"));
  } else if (!decision.preset.empty() && !decision.found.empty()) {
    fault.code = Code::wrong_library;
    fault.summary = "the wrong " + decision.name + " was loaded: " + shown(decision.found);
  } else {
    fault.code = Code::policy_violation;
    fault.summary = decision.name + (refused ? " was refused: " : " breaks the policy: ") + decision.why;
    fault.add("found", decision.found.empty() ? "none" : shown(decision.found));
  }
  fault.facts =
      decision.action == trace::Action::redirected
          ? kRemark
          : kBreaksRule | when(decision.preset.empty() && log.policy.mode == trace::Mode::enforce, kEnforced);
  const trace::Load* load = log.load(decision.load);
  if (fault.code == Code::policy_violation && decision.found.empty())
    fault.cause = cause_of_absence(process, decision.name, decision.requester,
                                   load == nullptr || load->open.name != decision.name);
  if (!decision.found.empty()) fault.add("through", step_phrase(decision.found_by));
  fault.add_file("needed by", decision.requester);
  fault.add("rule", decision.rule);
  if (!decision.reason.empty()) fault.add("reason", decision.reason);
  add_mended_rule(process, decision, fault);
  if (decision.chosen.empty()) return fault;

  fault.add_file("right copy", decision.chosen);
  if (fault.is_note()) return fault;
  Fixes ways = ways_to_replace(process, decision.found, decision.chosen);
  // RPATH beats LD_LIBRARY_PATH, and so does whatever put an already loaded copy there.
  const trace::Object* loaded = log.object_at(decision.found);
  const trace::Step step = loaded == nullptr ? decision.found_by : loaded->search_step();
  if (step == trace::Step::rpath || step == trace::Step::path)
    std::erase_if(ways, [](const Fix& fix) { return fix.sets("LD_LIBRARY_PATH"); });
  if (load != nullptr && process.world.is_here())
    ways = that_work(process, *load, std::move(ways), decision.found);
  if (loaded != nullptr && log.policy.mode == trace::Mode::enforce &&
      can_be_redirected_at_start(log, decision, *loaded)) {
    fault.explain(
        "It was not redirected: it is a start-up library, and the program was not started by torchguard "
        "itself.");
    fault.fixes.push_back(start_through_run(log));
  }
  if (!ways.empty()) fault.fixes.push_back(std::move(ways[0]));
  return fault;
}

}  // namespace torchguard::tool
