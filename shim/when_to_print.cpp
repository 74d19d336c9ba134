#include "shim/when_to_print.hpp"

#include "base/paths.hpp"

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
  return root.starts_with("libtorch_global_deps") && error.kind == loader::ErrorKind::not_found &&
         (error.object.starts_with("libcu") || error.object.starts_with("libnv") ||
          error.object.starts_with("libnccl"));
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

std::string_view when_to_print(const trace::Open& open, const Plan& plan, const loader::LoadError& error,
                               const Host& host) {
  const std::string root = base::base_name(open.name.value_or(""));
  if (error.kind == loader::ErrorKind::static_tls || error.kind == loader::ErrorKind::dtv_limit)
    return trace::report::kAtOnce;
  if (torch_will_retry(root, error)) return trace::report::kOnFailure;
  // Runtimes that live in torch/lib look for optional plug-ins beside themselves.
  const bool is_torch_file =
      plan.in_torch && (root.starts_with("libtorch") || base::link_status(open.name.value_or("")));
  if (is_torch_file || is_extension_import(open, host)) return trace::report::kAtOnce;
  if (is_merely_missing(open, error)) return trace::report::kIfLast;
  return host.process.interactive ? trace::report::kAtOnce : trace::report::kOnFailure;
}

}  // namespace torchguard::shim
