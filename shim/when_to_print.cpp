#include "shim/when_to_print.hpp"

#include "base/paths.hpp"
#include "installs/guard_facts.hpp"

namespace torchguard::shim {
namespace {

// torch catches this, loads the nvidia-* wheels itself and tries again.
bool torch_will_retry(const std::string& root, const loader::LoadError& error) {
  const installs::GuardFacts& facts = installs::guard_facts();
  return base::matches_any(facts.retried, root) && base::matches_any(facts.retried_for, error.message());
}

// What was asked for is not there at all, as against a file that lacks a dependency.
bool is_merely_missing(const trace::Open& open, const loader::LoadError& error) {
  if (error.kind == loader::ErrorKind::bad_call) return true;
  return error.kind == loader::ErrorKind::not_found &&
         (open.predicted.empty() || (open.predicted[0].missing() && open.predicted[0].passed.empty()));
}

}  // namespace

trace::Print when_to_print(const trace::Open& open, const Plan& plan, const loader::LoadError& error,
                           const Host& host) {
  const std::string root = base::base_name(open.name.value_or(""));
  if (error.kind == loader::ErrorKind::static_tls || error.kind == loader::ErrorKind::dtv_limit)
    return trace::Print::at_once;
  if (torch_will_retry(root, error)) return trace::Print::on_failure;
  // Runtimes that live in torch/lib look for optional plug-ins beside themselves.
  const bool is_torch_file = plan.in_torch && (base::matches_any(installs::guard_facts().torch, root) ||
                                               base::link_status(open.name.value_or("")));
  if (is_torch_file) return trace::Print::at_once;
  if (is_merely_missing(open, error)) return trace::Print::if_last;
  return host.process.interactive ? trace::Print::at_once : trace::Print::on_failure;
}

}  // namespace torchguard::shim
