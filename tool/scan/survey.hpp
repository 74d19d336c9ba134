// Simulates the load of every native file, in the way that it would really be loaded.
//
//   1. What `import torch` loads. A package that links or requires torch comes after that.
//   2. The modules of each package, in one process.
//   3. The libraries that nothing has brought in, first those that no file links. So a bundled library is
//      judged through the RPATH of the file that needs it, and a plug-in on its own.
//   4. What failed, each in a new process, with the helpers that its package can be taken to load.
//
// Python code often prepares a load: torch opens the CUDA wheels' libraries with ctypes when its RPATH does
// not lead to them, and an extension of pyarrow counts on `import pyarrow`. Such files are the helpers.
#pragma once

#include "tool/process/simulated_run.hpp"
#include "tool/world/package_code.hpp"

namespace torchguard::tool {

enum class LoadStatus {
  untried,
  loads,
  fails,
  blocked,  // what would bring it in fails, or the torch that it needs
};
TORCHGUARD_NAMES(LoadStatus, "untried", "loads", "fails", "blocked")

struct FailedFile {
  const NativeFile* file = nullptr;
  loader::Failures errors;
  std::vector<const NativeFile*> members;  // of its own package, that the load would map
};

class Survey {
 public:
  // What one process has loaded. With `imports`, it is only what a program's imports would load.
  using OnProcess = std::function<void(SimulatedRun&, const NativePackage&, bool imports)>;
  // A load that worked, and the steps that it takes from the start of a process.
  using OnLoad = std::function<void(const NativeFile&, const SimulatedLoad&, const DlopenCalls&)>;
  using OnProgress = std::function<void(size_t done, size_t total, const std::string& package)>;
  struct Observers {
    OnProcess process;
    OnLoad load;
    OnProgress progress;
  };

  Survey(const World& world, const Inventory& inventory, PackageCode& code, Observers observers);

  void run(const std::vector<const NativePackage*>& packages);

  const std::vector<FailedFile>& failures() const { return failures_; }
  // For each module that loads only if its package's code opens a library first, that library.
  const std::map<std::string, std::string>& assumptions() const { return assumptions_; }
  LoadStatus status_of(const NativeFile& file) const;
  bool is_torch_import(const NativeFile& file) const { return base::includes(torch_imports_, &file); }
  bool comes_after_torch(const NativePackage& package);
  bool requires_any(const NativePackage& package, const Strings& projects) const;  // by its wheel's metadata

  // Goes through a file's load again, so that the process has it as its last.
  std::pair<std::unique_ptr<SimulatedRun>, SimulatedLoad> attempt(const NativeFile& file);
  int flags_for(const NativeFile& file) const;

 private:
  void import_torch();
  void retry_alone();
  void load_together(const NativePackage& package, const std::function<bool(const NativeFile&)>& is_chosen,
                     bool imports);
  // Returns the steps that it took, or would have if it had worked.
  DlopenCalls load_alone(const NativeFile& file);
  void record_load(const NativeFile& file, const SimulatedLoad& load);
  SimulatedLoad open(SimulatedRun& run, const NativeFile& file, int flags) const;
  // `goal` is the file for whose sake all this is loaded, and `used` has the helpers that were tried for it.
  SimulatedLoad open_with_helpers(SimulatedRun& run, const NativeFile& file, int flags,
                                  const NativeFile& goal, std::set<const NativeFile*>& used);
  std::vector<const NativeFile*> helpers_for(const NativeFile& file, const loader::Failures& errors);
  DlopenCalls steps_before(const NativeFile& file);
  DlopenCalls steps_before(const NativePackage& package);
  const NativeFile* helper_for_library(const NativeFile& file, const std::string& name);
  bool is_left_off_a_list(const NativeFile& file, const NativeFile& copy);
  std::vector<const NativeFile*> possible_definers(const NativeFile& file);
  const NativeFile* helper_for_symbol(const NativeFile& file, const loader::LoadError& error);

  const World& world_;
  const Inventory& inventory_;
  PackageCode& code_;
  Observers observers_;
  std::vector<const NativeFile*> torch_imports_;
  std::map<const NativeFile*, DlopenCalls> before_torch_import_;
  DlopenCalls torch_steps_;
  std::map<const NativePackage*, bool> after_torch_;
  std::map<const NativePackage*, DlopenCalls> before_package_;
  std::map<base::FileId, LoadStatus> statuses_;
  std::set<base::FileId> imported_;  // what the first pass, over the modules, has met
  std::set<const NativeFile*> tried_;
  std::vector<const NativeFile*> to_retry_;
  std::vector<FailedFile> failures_;
  std::map<std::string, std::string> assumptions_;
};

}  // namespace torchguard::tool
