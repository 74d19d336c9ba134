// Two runtimes where the process should have one. Two copies of GNU's OpenMP are not counted: pip
// wheels bundle one each, and they coexist.
#include <csignal>

#include "base/paths.hpp"
#include "tool/process/scopes.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"

namespace torchguard::diagnose {
namespace {

using installs::Kind;

// By the real file: conda's libgomp.so.1 can be a link to LLVM's runtime.
Kind openmp_kind(const trace::Object& object) {
  const Kind kind = installs::family_of(object.realpath).kind;
  return kind == Kind::gnu_openmp || kind == Kind::llvm_openmp ? kind : Kind::other;
}

bool is_singleton(const trace::Object& object) {
  return base::includes(installs::catalogue().torch.singletons, base::library_stem(object.path));
}

MaybeFinding two_openmp_runtimes(Evidence& evidence, const trace::Object& first, const trace::Object& later) {
  const bool both_llvm = openmp_kind(first) == Kind::llvm_openmp && openmp_kind(later) == Kind::llvm_openmp;
  // LLVM's runtime also has GNU's entry points, so when it is preloaded it serves everyone.
  for (const trace::Object* object : evidence.log.libraries()) {
    if (object->role == trace::Role::preload && openmp_kind(*object) == Kind::llvm_openmp)
      return std::nullopt;
  }
  if (openmp_kind(first) == Kind::other || openmp_kind(later) == Kind::other ||
      (openmp_kind(first) == openmp_kind(later) && !both_llvm)) {
    return std::nullopt;
  }
  trace::Finding finding = about_object(evidence.log, trace::Code::duplicate_runtime, later,
                                        "a second OpenMP runtime was loaded: " + shown(later.path));
  finding.details.push_back(
      {"first", shown(first.path) + ", for " + base::base_name(evidence.log.object(first.needed_by).path)});
  finding.details.push_back(
      {"",
       both_llvm
           ? "Two LLVM or Intel runtimes stop the program with \"OMP: Error #15\" once both are used."
           : "Each has its own threads, so cores are oversubscribed and set_num_threads reaches only one."});
  if (both_llvm && evidence.log.exit && evidence.log.exit->signal == SIGABRT)
    finding.severity = trace::Severity::error;
  trace::Fix fix = preload(evidence, {(openmp_kind(first) == Kind::llvm_openmp ? first : later).realpath});
  if (!fix.env.empty()) finding.fixes.push_back(std::move(fix));
  finding.fixes.push_back(advice("install both packages from one source, so that they share a runtime"));
  return finding;
}

MaybeFinding two_torches(Evidence& evidence, const trace::Object& first, const trace::Object& later) {
  const std::string stem = base::library_stem(first.path);
  if (!is_singleton(first) || base::library_stem(later.path) != stem) return std::nullopt;
  trace::Finding finding =
      about_object(evidence.log, trace::Code::duplicate_runtime, later,
                   "a second copy of torch's " + stem + " was loaded: " + shown(later.path));
  finding.details.push_back({"first", shown(first.path)});
  finding.details.push_back(
      {"", "Each copy has its own operator registry and allocators; tensors cannot pass between them."});
  finding.fixes.push_back(advice("use a build of the package that needs it which links the installed torch"));
  return finding;
}

}  // namespace

std::vector<trace::Finding> duplicate_runtime(Evidence& evidence) {
  std::vector<const trace::Object*> runtimes = evidence.log.libraries();
  std::erase_if(runtimes, [](const trace::Object* object) {
    return object->link_namespace != 0 || (openmp_kind(*object) == Kind::other && !is_singleton(*object));
  });
  std::vector<trace::Finding> findings;
  for (const auto pairing : {two_openmp_runtimes, two_torches}) {
    MaybeFinding finding;
    for (size_t later = 1; later < runtimes.size() && !finding; ++later) {
      for (size_t first = 0; first < later && !finding; ++first) {
        if (runtimes[first]->realpath != runtimes[later]->realpath)
          finding = pairing(evidence, *runtimes[first], *runtimes[later]);
        if (finding && !were_loaded_together(evidence, *runtimes[first], *runtimes[later]))
          finding = ruled_out(trace::Code::duplicate_runtime, runtimes[first]->path + " was closed in time");
      }
    }
    if (finding) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace torchguard::diagnose
