// What a package's files say of one of them that cannot load, for the verdict.
#pragma once

#include "tool/diagnose/verdict.hpp"
#include "tool/scan/survey.hpp"

namespace torchguard::tool {

class Uses {
 public:
  Uses(const World& world, Survey& survey, PythonSource& source);

  Facts facts_of(const FailedFile& failure);
  // Those that do not depend on why it fails.
  Facts facts_of(const NativeFile& file);

  // The other builds of it, of which its package could use one instead.
  std::vector<const NativeFile*> variants_of(const NativeFile& file);

 private:
  bool is_imported(const NativeFile& file);
  bool has_main_part(const NativePackage& package);
  bool is_damaged(const NativeFile& file) const;
  Facts facts_of_purpose(const FailedFile& failure);
  Facts facts_of_variants(const FailedFile& failure);

  const World& world_;
  Survey& survey_;
  PythonSource& source_;
  std::map<const NativeFile*, const FailedFile*> failures_;
  std::map<const NativePackage*, bool> has_main_part_;
  std::map<const NativePackage*, std::map<std::string, std::vector<const NativeFile*>>> families_;
};

}  // namespace torchguard::tool
