#include "tool/scan/causes.hpp"

#include "base/paths.hpp"

namespace torchguard::scan {

std::string supplier_of(const std::string& name) {
  const installs::Family& family = installs::family_of(name);
  if (family.is_of_cuda()) return "CUDA";
  if (family.kind == installs::Kind::torch) return "torch";
  return family.product.empty() || family.kind == installs::Kind::torch_backend ? name : family.product;
}

// All the files of a package are built together, so a wrong build is one cause. Damage is a file's own.
std::string Causes::cause_of(const trace::Finding& finding) const {
  using trace::Code;
  const std::string code = base::name_of(finding.code) + " ";
  if (finding.code == Code::missing_library) return code + supplier_of(finding.culprit);
  const NativeFile* file = inventory_.at(finding.culprit);
  const bool is_foreign = file != nullptr && (file->probe->verdict == loader::Verdict::wrong_machine ||
                                              file->probe->verdict == loader::Verdict::wrong_class ||
                                              file->probe->defect == loader::Defect::page_size);
  const bool is_of_build = finding.code == Code::version_mismatch || finding.code == Code::cxx_abi ||
                           finding.code == Code::undefined_symbol ||
                           (finding.code == Code::bad_file && is_foreign);
  return code + (file != nullptr && is_of_build ? file->package->label() : finding.culprit);
}

Finding& Causes::add(trace::Finding finding, const std::string& package) {
  const std::string cause = cause_of(finding);
  return add(std::move(finding), package, cause);
}

Finding& Causes::add(trace::Finding finding, const std::string& package, const std::string& cause) {
  Finding*& known = by_cause_[cause];
  if (known != nullptr && finding.severity <= known->severity) return *known;
  if (known == nullptr) known = &findings_.emplace_back();
  const NativeFile* culprit = inventory_.at(finding.culprit);
  known->package = culprit != nullptr ? culprit->package->label() : package;
  if (!finding.is_note()) culprits_.insert(finding.culprit);
  static_cast<trace::Finding&>(*known) = std::move(finding);
  return *known;
}

void Causes::add_note(trace::Code code, const std::string& culprit, const NativeFile& file,
                      const std::string& what, const std::string& reason) {
  const std::string package = file.package->label();
  Finding*& note = by_cause_["note " + package + " " + reason];
  if (note == nullptr) {
    note = &findings_.emplace_back(Finding{
        {code, trace::Severity::note, base::base_name(file.path) + " " + what + "; " + reason, culprit},
        package});
  }
  note->affects.push_back(file.path);
}

bool Causes::blames(const std::string& path) const {
  return culprits_.contains(path) || culprits_.contains(base::base_name(path));
}

}  // namespace torchguard::scan
