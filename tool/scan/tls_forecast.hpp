// Whether packages that each load can all be imported into one process. They share the surplus of static
// TLS (loader/static_tls.hpp), so that depends on which are used, and in what order.
//
// The worst order has first those that take room only if there is some, and last one that must have it.
#pragma once

#include "tool/scan/causes.hpp"
#include "tool/scan/process.hpp"

namespace torchguard::scan {

class TlsForecast {
 public:
  TlsForecast(const Target& target, PythonSource& source) : target_(target), source_(source) {}

  void add(const NativeFile& file, const Load& load, const Steps& steps);
  void report(Causes& causes);

 private:
  struct Taker {
    const NativeFile* file;
    Steps steps;
    bool mandatory;
  };

  bool fits_in_any_order() const;
  bool report_order(const std::vector<Taker>& order, Causes& causes) const;
  trace::Finding warning(Process& process, const loader::LoadError& error) const;

  const Target& target_;
  PythonSource& source_;
  std::vector<Taker> takers_;
  std::map<base::FileId, loader::TlsClaim> claims_;  // one for each owner
};

}  // namespace torchguard::scan
