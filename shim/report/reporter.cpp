#include "shim/report/reporter.hpp"

#include <utility>

#include "base/paths.hpp"
#include "loader/error_text.hpp"
#include "shim/report/repeats.hpp"
#include "shim/runtime/loader_lock.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::shim {

void Reporter::notice(const trace::Finding& finding) {
  if (!said_.insert(key_of(finding.code, finding.summary)).second) return;
  if (trace::ignore_for(ignores_, finding.code, finding.culprit) == nullptr) console_.finding(finding);
  log_.write_important(finding);
  log_.keep();
}

void Reporter::request(trace::EventId event, const std::string& raw_fact, Need need) {
  constexpr size_t kMostExplained =
      1000;  // a host that fails without end must not start the tool without end
  constexpr size_t kMostRemembered = 30'000;
  if (said_.size() >= kMostRemembered) said_.clear();
  if (!said_.insert(key_of(raw_fact)).second) return;
  if (++requests_ > kMostExplained) {
    if (need == Need::opinion) return;
    if (requests_ == kMostExplained + 1)
      console_.say("from here on only the raw facts are printed; `torchguard explain` explains them");
    return console_.say(raw_fact);
  }
  ToolRequest*& report = thread_state().report;
  if (report == nullptr) report = new ToolRequest;
  if (need != Need::opinion) report->raw_facts.push_back(raw_fact);
  report->with_stack = report->with_stack || need == Need::stack;
  base::add_once(report->events, event);
}

void Reporter::seal_request() {
  ToolRequest* report = thread_state().report;
  if (report == nullptr) return;
  log_.keep();
  report->tool = tool_hangs_ ? "" : find_tool(shim_path_);
  seal(*report, log_, settings_);
}

void Reporter::close_request(Delivery delivery) {
  const std::unique_ptr<ToolRequest> report(std::exchange(thread_state().report, nullptr));
  tool_hangs_ = tool_hangs_ || delivery == Delivery::timed_out;
  if (delivery != Delivery::done && !report->raw_facts.empty()) {
    for (const std::string& fact : report->raw_facts) console_.say(fact);
    const std::string cause = tool_hangs_                    ? "did not answer in time"
                              : report->tool.empty()         ? "is not installed beside this library"
                              : delivery == Delivery::failed ? "failed"
                                                             : "cannot be started";
    console_.say("the torchguard tool " + cause +
                 (log_.path().empty()
                      ? ", so this is not explained"
                      : "; to explain this, run: torchguard explain " + base::shell_quote(log_.path())));
  }
  log_.admit_loss();
}

std::string raw_fact(const trace::Decision& decision) {
  if (decision.action == trace::Action::rescoped)
    return "note[redirected]: " + decision.name + " is " + base::name_of(decision.scope) + " (" +
           decision.rule + ")";
  const std::string found = decision.found.empty() ? "none was found" : "found " + decision.found;
  if (decision.action == trace::Action::redirected) {
    return "note[redirected]: " + decision.name + " is taken from " + decision.chosen + "; " + found;
  }
  return decision.name + " was " + base::name_of(decision.action) + ": " + found + ", but " + decision.why +
         " (" + decision.rule + ")";
}

std::string raw_fact(const trace::Open& open, const trace::Result& result) {
  std::string fact = "loading " + open.name.value_or("the program") + " failed: " + result.error;
  const std::string object = loader::parse_load_error(result.english_error()).object;
  for (const trace::Planned& entry : open.predicted) {
    if (entry.name != object && entry.path != object) continue;
    if (entry.by) fact += "; needed by " + open.predicted[*entry.by].path;
    if (result.static_tls) fact += "; it needs " + std::to_string(entry.tls_size) + " bytes";
    break;
  }
  if (result.static_tls)
    fact += "; " + std::to_string(result.static_tls->free) + " bytes of static TLS are free";
  return fact;
}

}  // namespace torchguard::shim
