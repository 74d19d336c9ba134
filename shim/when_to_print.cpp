#include "shim/when_to_print.hpp"

#include "base/paths.hpp"
#include "installs/guard_facts.hpp"

namespace torchguard::shim {
namespace {

// Some interpreters have ctypes built in, so the caller alone does not tell.
bool is_extension_import(const trace::Open& open, const Host& host) {
  const std::string path = open.name.value_or("");
  const std::string name = base::base_name(path);
  return open.caller == host.python && base::contains(path, "/") && name.ends_with(".so") &&
         base::exists(path) &&
         (!name.starts_with("lib") || base::contains(name, ".cpython-") || base::contains(name, ".abi3"));
}

// torch catches this, loads the nvidia-* wheels itself and tries again.
bool torch_will_retry(const std::string& root, const loader::LoadError& error) {
  const installs::GuardFacts& facts = installs::guard_facts();
  return base::matches_any(facts.retried, root) && error.kind == loader::ErrorKind::not_found &&
         base::matches_any(facts.retried_for, error.object);
}

bool is_merely_missing(const trace::Open& open, const loader::LoadError& error) {
  const auto met_a_broken_file = [&](const trace::Planned& entry) {
    return entry.missing() && !entry.passed.empty();
  };
  if (error.kind == loader::ErrorKind::bad_call) return true;
  return error.kind == loader::ErrorKind::not_found &&
         std::none_of(open.predicted.begin(), open.predicted.end(), met_a_broken_file);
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
  if (is_torch_file || is_extension_import(open, host)) return trace::Print::at_once;
  if (is_merely_missing(open, error)) return trace::Print::if_last;
  return host.process.interactive ? trace::Print::at_once : trace::Print::on_failure;
}

}  // namespace torchguard::shim
