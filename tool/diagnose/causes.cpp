#include "tool/diagnose/causes.hpp"

#include "installs/catalogue.hpp"
#include "tool/diagnose/fixes/missing_library_fixes.hpp"

namespace torchguard::tool {

std::string supplier_of(const std::string& name) {
  const installs::Family& family = installs::family_of(name);
  if (family.is_of_cuda()) return "CUDA";
  if (family.kind == installs::Kind::torch) return "torch";
  if (family.product.empty() || family.kind == installs::Kind::torch_backend) return name;
  return family.product;
}

std::string cause_of_absence(Process& process, const std::string& name, const std::string& user,
                             bool is_dependency) {
  if (const installs::RecordedFile* lost = lost_file(process, name)) return files_of(*lost->package);
  if (const auto absent = absent_wheels(process, name, user); !absent.empty())
    return wheels_of(*absent[0].by);
  return "the absence of " + (is_dependency ? supplier_of(name) : name);
}

std::string usual_cause(Process& process, const Fault& fault) {
  if (fault.code == Code::wrong_library || fault.code == Code::policy_violation)
    return "the copy " + fault.culprit;
  if (!fault.is_incompatible) return "";
  const installs::Package* package = process.owner(fault.culprit);
  if (package == nullptr) return "";
  return base::name_of(fault.code) + " of " + package->label();
}

}  // namespace torchguard::tool
