// A decision of the policy, in words: redirected, policy-violation, policy-invalid, or wrong-library
// where a preset could only warn.
#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/process/replay.hpp"

namespace torchguard::diagnose {
namespace {

std::string redirect_summary(const trace::Decision& decision) {
  const std::string taken = decision.name + " was taken from " + shown(base::directory_name(decision.chosen));
  const std::string rule =
      " (" + (decision.preset.empty() ? decision.rule : "preset " + decision.preset) + ")";
  if (decision.found.empty()) return taken + ", as the search found none" + rule;
  return taken + ", not " + shown(decision.found) + " through " + step_phrase(decision.found_by) + rule;
}

trace::Finding scope_event(Evidence& evidence, const trace::Decision& decision) {
  trace::Finding finding{.culprit = shown(evidence.located(decision.found)), .event = decision.id};
  finding.details.push_back({"rule", decision.rule});
  if (!decision.reason.empty()) finding.details.push_back({"reason", decision.reason});
  if (decision.action != trace::Action::rescoped) {
    finding.code = trace::Code::policy_violation;
    finding.severity = trace::Severity::warning;
    finding.summary = decision.name + " breaks the policy: " + decision.why;
    return finding;
  }
  const bool is_isolated = decision.scope == trace::Scope::isolated;
  finding.code = trace::Code::redirected;
  finding.summary = decision.name + (is_isolated ? " was isolated" : " was kept out of the global scope") +
                    " (" + decision.rule + ")";
  const trace::Object* allocator = is_isolated ? preloaded_allocator(evidence) : nullptr;
  if (allocator == nullptr) return finding;
  finding.code = trace::Code::symbol_clash;
  finding.severity = trace::Severity::warning;
  finding.summary += ", so it bypasses the allocator " + base::base_name(allocator->path);
  add_file(finding, "allocator", allocator->path);
  finding.details.push_back(
      {"", "The process will crash if memory from one allocator is freed by the other."});
  finding.fixes.push_back(advice(
      "use scope = \"local\" on the library that it clashes with instead, or do without the allocator"));
  return finding;
}

}  // namespace

trace::Finding policy_event(Evidence& evidence, const trace::Decision& decision) {
  if (decision.scope != trace::Scope::unchanged) return scope_event(evidence, decision);
  const trace::Log& log = evidence.log;
  trace::Finding finding;
  finding.event = decision.id;
  finding.culprit = decision.found.empty() ? decision.name : shown(evidence.located(decision.found));
  const bool refused = decision.action == trace::Action::refused;
  if (decision.action == trace::Action::redirected) {
    finding.code = trace::Code::redirected;

    finding.summary = redirect_summary(decision);
  } else if (decision.rule_unusable) {
    finding.code = trace::Code::policy_invalid;
    finding.culprit = log.policy.file;
    finding.summary =
        decision.rule + ": " + decision.why + (refused ? ", so " + decision.name + " was refused" : "");
    finding.fixes.push_back(
        advice("set the variable or give it a default, as in ${env:NAME:-/opt/dir}; or use fewer wildcards"));
  } else if (!decision.preset.empty() && !decision.found.empty()) {
    finding.code = trace::Code::wrong_library;
    finding.summary = "the wrong " + decision.name + " was loaded: " + shown(decision.found);
  } else {
    finding.code = trace::Code::policy_violation;
    finding.summary = decision.name + (refused ? " was refused: " : " breaks the policy: ") + decision.why;
    finding.details.push_back({"found", decision.found.empty() ? "none" : shown(decision.found)});
  }
  if (decision.action != trace::Action::redirected) {
    finding.severity = decision.preset.empty() && log.policy.mode == trace::Mode::enforce
                           ? trace::Severity::error
                           : trace::Severity::warning;
  }
  if (!decision.found.empty()) finding.details.push_back({"through", step_phrase(decision.found_by)});
  add_file(finding, "needed by", decision.requester);
  finding.details.push_back({"rule", decision.rule});
  if (!decision.reason.empty()) finding.details.push_back({"reason", decision.reason});
  if (decision.chosen.empty()) return finding;

  add_file(finding, "right copy", decision.chosen);
  if (finding.is_note()) return finding;
  std::vector<trace::Fix> ways = ways_to_replace(evidence, decision.found, decision.chosen);
  // RPATH beats LD_LIBRARY_PATH, and so does whatever put an already loaded copy there.
  const trace::Object* loaded = log.object_at(decision.found);
  const trace::Step step = loaded == nullptr ? decision.found_by : loaded->search_step();
  if (step == trace::Step::rpath || step == trace::Step::path)
    std::erase_if(ways, [](const trace::Fix& fix) { return fix.env.contains("LD_LIBRARY_PATH"); });
  const trace::Load* load = log.load(decision.load);
  if (load != nullptr && evidence.is_here())
    ways = that_work(evidence, *load, std::move(ways), decision.found);
  if (!ways.empty()) finding.fixes.push_back(std::move(ways[0]));
  return finding;
}

}  // namespace torchguard::diagnose
