// How a package uses a file of its own that cannot load. These facts decide how severe the failure is.
#pragma once

#include "tool/diagnose/verdict.hpp"
#include "tool/scan/survey.hpp"

namespace torchguard::tool {

class UsageAnalysis {
 public:
  UsageAnalysis(const World& world, const Inventory& inventory, Survey& survey, PackageCode& code);

  Facts facts_of(const FailedFile& failure);
  // Those that do not depend on why it fails.
  Facts facts_of(const NativeFile& file);

  // The dependent package or the public module that needs it; "" if none does, or if its own package's
  // import does.
  std::string importer_of(const NativeFile& file);

  // The other builds of it, of which its package could use one instead.
  std::vector<const NativeFile*> variants_of(const NativeFile& file);

 private:
  bool seems_built_for_other_torch(const FailedFile& failure, const Strings& missing);
  Facts facts_with_related_files(const FailedFile& failure);
  bool is_main_part(const NativeFile& file);
  bool has_main_part(const NativePackage& package);
  bool is_damaged(const NativeFile& file) const;
  bool is_of_absent_extra(const NativeFile& file, const Strings& missing) const;
  Facts facts_of_variants(const FailedFile& failure);

  const World& world_;
  const Inventory& inventory_;
  Survey& survey_;
  PackageCode& code_;
  std::map<const NativeFile*, const FailedFile*> failures_;
  std::map<const NativePackage*, bool> has_main_part_;
  std::map<const NativePackage*, std::map<std::string, std::vector<const NativeFile*>>> families_;
};

}  // namespace torchguard::tool
