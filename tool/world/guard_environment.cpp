#include "tool/world/guard_environment.hpp"

#include <sys/auxv.h>

#include "loader/static_tls.hpp"
#include "policy/preload.hpp"
#include "tool/common/terminal.hpp"
#include "tool/world/python.hpp"
#include "tool/world/world.hpp"

namespace torchguard::tool {
namespace {

std::string option_or_variable(const std::string& option, const char* variable) {
  return option.empty() ? base::value_of(environment(), variable) : option;
}

// A preloaded AddressSanitizer stops the program unless it comes first.
void add_to_preloads(EnvironmentEdit& edit, Strings entries) {
  const Strings before = list_entries(edit.result(), "LD_PRELOAD");
  if (!before.empty() && base::library_stem(before[0]) == "libasan")
    entries.insert(entries.begin(), before[0]);
  edit.put_first("LD_PRELOAD", entries);
}

// A conda environment or a hand-made Python can have a loader of its own.
loader::Platform platform_of(const std::string& python) {
  for (const std::string& program : {python, std::string("/bin/sh")}) {
    const std::string path = loader::read_interpreter(loader::LibraryFile(program).image());
    if (!path.empty()) return loader::probe_platform(base::MappedFile(path).bytes());
  }
  return {};
}

}  // namespace

std::string tool_path() {
  const std::string self = base::link_target("/proc/self/exe");
  return self.empty() ? base::real_path(reinterpret_cast<const char*>(getauxval(AT_EXECFN))) : self;
}

std::string shim_path() {
  const std::string prefix = base::directory_name(base::directory_name(tool_path()));
  for (const char* directory : {TORCHGUARD_LIBDIR, "lib", "lib64"}) {
    std::string path = base::join_path(base::join_path(prefix, directory), "libtorchguard.so");
    if (base::exists(path)) return path;
  }
  throw BadInput(base::join_path(prefix, "lib/libtorchguard.so") +
                 " is missing; keep bin/ and lib/ together");
}

policy::Discovered find_policy(const PolicyChoice& choice, const std::string& prefix) {
  return policy::discover(option_or_variable(choice.file, "TORCHGUARD_POLICY"), base::current_directory(),
                          option_or_variable(choice.profile, "TORCHGUARD_PROFILE"), prefix, environment());
}

policy::Policy usable_policy(const PolicyChoice& choice, const std::string& prefix) {
  policy::Discovered found = find_policy(choice, prefix);
  if (found.error) throw BadInput(found.error->what());
  if (!found.distrust.empty())
    tell(found.file + " was not used, because " + found.distrust + "; " + policy::how_to_trust(found.file));
  for (const auto& [file, why] : found.unused) tell(file + " was not used, because " + why);
  return std::move(found.policy);
}

void refuse_distrusted_policy(const PolicyChoice& choice) {
  if (const policy::Discovered found = find_policy(choice); !found.distrust.empty())
    throw BadInput(found.file + " cannot be used, because " + found.distrust + "; name it with --policy");
}

policy::Variables variables_for(const policy::Policy& policy, const std::string& python) {
  policy::Variables variables = World::of_python(python, environment()).policy_variables(policy);
  variables.environment = &environment();                       // which outlives that World
  variables.arch = loader::machine_name(loader::kHostMachine);  // also where there is no interpreter
  return variables;
}

void add_guard(EnvironmentEdit& edit) {
  const std::string path = shim_path();
  if (path.find_first_of(":;$") != std::string::npos)
    throw BadInput("the loader cannot preload " + path + ": move it to a path without `:`, `;` or `$`");
  // LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not.
  if (base::contains(path, " ")) {
    add_to_preloads(edit, {base::base_name(path)});
    edit.put_first("LD_LIBRARY_PATH", {base::directory_name(path)});
  } else {
    add_to_preloads(edit, {path});
  }
}

Strings add_preloads(EnvironmentEdit& edit, const policy::Policy& policy, const std::string& python) {
  if (policy.preload.empty()) return {};
  Strings preloads;
  Strings objections;
  for (const policy::PreloadFile& file : policy::resolve_preloads(policy, variables_for(policy, python))) {
    if (file.objection.empty()) {
      preloads.push_back(file.path);
    } else {
      objections.push_back(file.place + ": " + file.path + " is not preloaded: " + file.objection);
    }
  }
  add_to_preloads(edit, preloads);
  return objections;
}

std::string add_static_tls(EnvironmentEdit& edit, const policy::Policy& policy, const std::string& python) {
  if (policy.static_tls == 0) return "";
  const std::string tunables = base::value_of(edit.result(), "GLIBC_TUNABLES");
  if (loader::TlsLimits::of({.has_tls_tunables = true}, tunables).optional < policy.static_tls)
    edit.set_tunable("glibc.rtld.optional_static_tls", std::to_string(policy.static_tls));
  // On aarch64 any library with TLS may use up the optional static TLS, though it could do without. What
  // glibc reserves for more namespaces goes only to libraries that must have static TLS.
  if (loader::kHostMachine == EM_AARCH64 && !base::contains(tunables, "glibc.rtld.nns="))
    edit.set_tunable("glibc.rtld.nns", "16");
  if (platform_of(python).has_tls_tunables) return "";
  return "`static_tls` has no effect on a glibc before 2.32; name the library that needs the room in "
         "`preload`";
}

void add_guard_and_policy(EnvironmentEdit& edit, const PolicyChoice& choice, const std::string& python) {
  const policy::Policy policy = usable_policy(choice, prefix_of(python));
  add_guard(edit);
  for (const std::string& objection : add_preloads(edit, policy, python)) tell(objection);
  if (const std::string remark = add_static_tls(edit, policy, python); !remark.empty()) tell(remark);
  // A policy that was only found stays unnamed, since naming it would trust it.
  if (policy.named) edit.set("TORCHGUARD_POLICY", policy.file);
  if (!choice.profile.empty()) edit.set("TORCHGUARD_PROFILE", choice.profile);
}

}  // namespace torchguard::tool
