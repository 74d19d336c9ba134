// Whether packages that each load can all be imported into one process. They share the surplus of static
// TLS (loader/static_tls.hpp), so that depends on which are used, and in what order.
//
// The worst order has first those that take room only if there is some, and last one that must have it.
#pragma once

#include "tool/diagnose/fault.hpp"
#include "tool/process/simulated_run.hpp"
#include "tool/world/package_code.hpp"

namespace torchguard::tool {

class TlsForecast {
 public:
  TlsForecast(const World& world, PackageCode& code) : world_(world), code_(code) {}

  void add(const NativeFile& file, const SimulatedLoad& load, const DlopenCalls& steps);
  MaybeFault fault() const;

 private:
  // A file whose load takes static TLS.
  struct TlsUser {
    const NativeFile* file;
    DlopenCalls steps;
    bool mandatory;
  };

  bool is_loaded_by_imports(const NativeFile& file, bool needs_static_tls) const;
  bool fits_in_any_order() const;
  MaybeFault fault_in_order(const std::vector<TlsUser>& order) const;
  Fault warning(SimulatedRun& run, const loader::LoadError& error) const;

  const World& world_;
  PackageCode& code_;
  std::vector<TlsUser> users_;
  std::map<base::FileId, loader::TlsClaim> claims_;  // one for each owner
};

}  // namespace torchguard::tool
