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
  const std::string source = decision.preset.empty() ? decision.rule : "preset " + decision.preset;
  const std::string rule = " (" + source + ")";
  if (decision.found.empty()) return taken + ", as the search found none" + rule;
  return taken + ", not " + shown(decision.found) + " through " + step_phrase(decision.found_by) + rule;
}

Fault scope_event(Process& process, const trace::Decision& decision) {
  Fault fault{
      .facts = kHarmless, .culprit = shown(process.world.located(decision.found)), .event = decision.id};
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
  if (!is_isolated) {
    fault.summary = decision.name + " was kept out of the global scope (" + decision.rule + ")";
    return fault;
  }
  fault.summary = decision.name + " was isolated (" + decision.rule + ")";
  const trace::Object* allocator = preloaded_allocator(process);
  if (allocator == nullptr) return fault;
  fault.code = Code::symbol_clash;
  fault.facts = kNonFatal;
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
  Strings command = {"torchguard", "run"};
  if (log.policy.named) command.insert(command.end(), {"--policy", log.policy.file});
  command.emplace_back("--");
  command.push_back(log.process.interpreter.empty() ? log.process.program : log.process.interpreter);
  return advice("start it with: " + base::shell_words(command) + " ...");
}

// A fault with the code, summary, culprit and facts of a decision about which copy to load.
Fault headline_of_decision(Process& process, const trace::Decision& decision) {
  const trace::Log& log = process.log;
  const bool was_found = !decision.found.empty();
  Fault fault{.culprit = decision.name, .event = decision.id};
  if (was_found) fault.culprit = shown(process.world.located(decision.found));
  if (decision.action == trace::Action::redirected) {
    fault.code = Code::redirected;
    fault.facts = kHarmless;
    fault.summary = redirect_summary(decision);
    return fault;
  }
  fault.facts =
      kBreaksRule | when(decision.preset.empty() && log.policy.mode == trace::Mode::enforce, kEnforced);
  const bool refused = decision.action == trace::Action::refused;
  if (decision.rule_unusable) {
    fault.code = Code::policy_invalid;
    fault.culprit = log.policy.file;
    fault.summary = decision.rule + ": " + decision.why;
    if (refused) fault.summary += ", so " + decision.name + " was refused";
    fault.fixes.push_back(
        advice("set the variable or give it a default, as in ${env:NAME:-/opt/dir}; or use fewer wildcards"));
  } else if (!decision.preset.empty() && was_found) {
    fault.code = Code::wrong_library;
    fault.summary = "the wrong " + decision.name + " was loaded: " + shown(decision.found);
  } else {
    const char* outcome = refused ? " was refused: " : " breaks the policy: ";
    fault.code = Code::policy_violation;
    fault.summary = decision.name + outcome + decision.why;
    fault.add("found", was_found ? shown(decision.found) : "none");
  }
  return fault;
}

// Adds the fixes that make the loader take the copy which the policy chose.
void add_fixes_for_chosen_copy(Process& process, const trace::Decision& decision, Fault& fault) {
  const trace::Log& log = process.log;
  Fixes ways = ways_to_replace(process, decision.found, decision.chosen);
  // RPATH beats LD_LIBRARY_PATH, and so does whatever put an already loaded copy there.
  const trace::Object* loaded = log.object_at(decision.found);
  const trace::Step step = loaded == nullptr ? decision.found_by : loaded->search_step();
  if (step == trace::Step::rpath || step == trace::Step::path)
    std::erase_if(ways, [](const Fix& fix) { return fix.sets("LD_LIBRARY_PATH"); });
  const trace::Load* load = log.load(decision.load);
  if (load != nullptr && process.world.is_here())
    ways = fixes_that_work(process, *load, std::move(ways), decision.found);
  if (loaded != nullptr && log.policy.mode == trace::Mode::enforce &&
      can_be_redirected_at_start(log, decision, *loaded)) {
    fault.explain(
        "It was not redirected: it is a start-up library, and the program was not started by torchguard "
        "itself.");
    fault.fixes.push_back(start_through_run(log));
  }
  if (!ways.empty()) fault.fixes.push_back(std::move(ways[0]));
}

}  // namespace

Fault policy_event(Process& process, const trace::Decision& decision) {
  if (decision.scope != trace::Scope::unchanged) return scope_event(process, decision);
  Fault fault = headline_of_decision(process, decision);
  if (!decision.found.empty()) {
    fault.add("through", step_phrase(decision.found_by));
  } else if (fault.code == Code::policy_violation) {
    const trace::Load* load = process.log.load(decision.load);
    const bool is_dependency = load == nullptr || load->open.name != decision.name;
    fault.cause = cause_of_absence(process, decision.name, decision.requester, is_dependency);
  }
  fault.add_file("needed by", decision.requester);
  fault.add("rule", decision.rule);
  if (!decision.reason.empty()) fault.add("reason", decision.reason);
  add_mended_rule(process, decision, fault);
  if (decision.chosen.empty()) return fault;

  fault.add_file("right copy", decision.chosen);
  if (!fault.is_note()) add_fixes_for_chosen_copy(process, decision, fault);
  return fault;
}

}  // namespace torchguard::tool
