// A library asks for an executable stack, usually because an assembly file lacks a .note.GNU-stack.
// From glibc 2.41 on dlopen always refuses; before that, only a security policy does.
#include <cstring>

#include "base/paths.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/cures/variables.hpp"
#include "tool/process/replay.hpp"

namespace torchguard::diagnose {

MaybeFinding exec_stack(const FailedLoad& failure) {
  if (failure.error.kind != loader::ErrorKind::exec_stack)
    return ruled_out(trace::Code::exec_stack, "the loader's error is of another kind");
  const std::string path = failure.blamed();
  const std::string& glibc = failure.log.process.glibc;
  const bool by_glibc = strverscmp(glibc.c_str(), "2.41") >= 0;
  trace::Finding finding =
      failure.finding(trace::Code::exec_stack, path,
                      shown(path) + " asks for an executable stack, which " +
                          (by_glibc ? "glibc " + glibc + " refuses in dlopen" : "the system refuses"),
                      path);
  finding.details.push_back(
      {"", "Few libraries really need one; the mark is usually an accident of the build."});
  finding.fixes.push_back(advice("patchelf --clear-execstack " +
                                 base::shell_quote(base::real_path(failure.evidence.located(path)))));
  if (strverscmp(glibc.c_str(), "2.42") >= 0) {
    finding.fixes.push_back(set_tunable(failure.evidence, "glibc.rtld.execstack", "2"));
  } else if (by_glibc) {  // it is still granted at start
    for (trace::Fix& fix : that_work(failure.evidence, failure.load, {preload(failure.evidence, {path})}))
      finding.fixes.push_back(std::move(fix));
  }
  return finding;
}

}  // namespace torchguard::diagnose
