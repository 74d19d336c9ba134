// What a program runs in: its files, variables, loader, interpreter and packages. Each is read when it is
// first asked for, and then kept. Copies of a World share that; a new one with a new Disk sees the disk
// afresh.
#pragma once

#include "base/paths.hpp"
#include "installs/interpreter.hpp"
#include "installs/torch_build.hpp"
#include "loader/static_tls.hpp"
#include "policy/policy.hpp"
#include "policy/variables.hpp"
#include "tool/common/basics.hpp"
#include "trace/log.hpp"

namespace torchguard::tool {

// What the worlds of many processes can share. Safe from several threads.
class Disk {
 public:
  // The first string in a library's constant data that starts so, or "".
  std::string constant_in(const std::string& path, const loader::LibraryFile& file, const std::string& start);

  installs::Installed installed;

 private:
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::string> constants_;
};

class World {
 public:
  // The world of a logged process, as far as it can be seen from here.
  World(const trace::Log& log, std::shared_ptr<Disk> disk);
  // The world of a program which is yet to start. It must pass can_start().
  static World of_program(const std::string& path, const base::Environment& variables);
  // The same for an interpreter. `first` is where it would import from ahead of PYTHONPATH, if anywhere.
  static World of_python(const std::string& path, const base::Environment& variables,
                         const std::string& first = "");
  static bool can_start(const std::string& program);
  // The same files under other variables.
  World with(const base::Environment& variables) const;
  // The same under the guard, which enforces this policy in simulated runs.
  World under(const policy::Policy& policy) const;
  const policy::Policy* enforced() const { return shared_->enforced.get(); }

  // What the variables in a policy's paths mean here. They refer to this World, which must outlive them.
  policy::Variables policy_variables(const policy::Policy& policy) const;
  // What a start loads first: LD_PRELOAD, and then /etc/ld.so.preload.
  Strings preloads() const;

  // What a log would say of it.
  const trace::ProcessRecord& facts() const { return shared_->facts; }
  const base::Environment& variables() const { return facts().environment; }
  std::string variable(const std::string& name) const { return base::value_of(variables(), name); }
  // Paths can be relative to the directory in which the process started.
  std::string located(const std::string& path) const { return base::join_path(facts().cwd, path); }

  // Whether this machine has the program. If not, the files here say nothing about that process.
  bool is_here() const { return shared_->is_here; }
  Disk& disk() const { return *shared_->disk; }
  loader::LibraryFiles& files() const { return *shared_->files; }
  std::string real_path(const std::string& path) const { return base::real_path(path, &shared_->links); }
  const loader::Platform& platform() const { return shared_->platform; }
  loader::Search& search() const;
  loader::TlsLimits tls_limits() const {
    return loader::TlsLimits::of(platform(), variable("GLIBC_TUNABLES"));
  }

  bool is_python() const { return !facts().interpreter.empty(); }
  const installs::Interpreter& interpreter() const;  // empty on another machine
  const Strings& import_path() const;
  // The same, with any other site that the process took files from; none on another machine.
  const Strings& sites() const;
  const installs::Sites& installs() const;
  // The package of a file, also of one in the checkout of an editable install; or null.
  const installs::Package* owner_of(const std::string& path) const;
  const installs::MarkerFacts& marker_facts() const;
  std::vector<installs::Need> unmet_requirements(const installs::Package* package) const;

  // The torch that the process loaded, or else the one that its environment has.
  const installs::TorchBuild& torch() const;
  const Strings& torch_files() const { return shared_->torch_record.files; }  // real paths
  bool is_torch_file(const std::string& path) const;

 private:
  using PackageByPath = std::map<std::string, const installs::Package*>;

  struct Shared {
    trace::ProcessRecord facts;
    loader::Platform platform;
    loader::ElfInfo program;
    bool is_here = true;
    std::shared_ptr<Disk> disk;
    std::shared_ptr<loader::LibraryFiles> files;
    trace::Torch torch_record;
    Strings logged_sites;
    std::shared_ptr<const policy::Policy> enforced;

    std::shared_ptr<const base::Environment> all_variables;  // a log has only some
    base::KnownLinks links;
    std::optional<Strings> system_preloads;
    std::optional<PackageByPath> checkouts;  // by real path
    std::shared_ptr<loader::Search> search;
    std::optional<installs::Interpreter> interpreter;
    std::optional<installs::MarkerFacts> marker_facts;
    std::optional<Strings> import_path, sites;
    std::optional<installs::Sites> installs;
    std::optional<installs::TorchBuild> torch;
  };

  explicit World(Shared shared) : shared_(std::make_shared<Shared>(std::move(shared))) {}
  const PackageByPath& editable_checkouts() const;

  std::shared_ptr<Shared> shared_;
};

}  // namespace torchguard::tool
