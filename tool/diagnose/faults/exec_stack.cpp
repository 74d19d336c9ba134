// A library asks for an executable stack, usually because an assembly file lacks a .note.GNU-stack.
// From glibc 2.41 on dlopen always refuses; before that, only a security policy does.
#include <cstring>

#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {

MaybeFault exec_stack(const FailedLoad& failure) {
  if (failure.error.kind != loader::ErrorKind::exec_stack)
    return ruled_out(Code::exec_stack, "the loader's error is of another kind");
  const std::string path = failure.blamed();
  const std::string& glibc = failure.log.process.glibc;
  const bool by_glibc = strverscmp(glibc.c_str(), "2.41") >= 0;
  const std::string refusal = by_glibc ? "glibc " + glibc + " refuses in dlopen" : "the system refuses";
  Fault fault = fault_of(failure, Code::exec_stack, path,
                         shown(path) + " asks for an executable stack, which " + refusal, path);
  add_other_releases(failure.process, {path}, fault);
  fault.explain("Few libraries really need one; the mark is usually an accident of the build.");
  fault.fixes.push_back(
      shell_advice("clear the file's request for that stack",
                   "patchelf --clear-execstack " +
                       base::shell_quote(base::real_path(failure.process.world.located(path)))));
  if (strverscmp(glibc.c_str(), "2.42") >= 0) {
    fault.fixes.push_back(set_tunable(failure.process, "glibc.rtld.execstack", "2"));
  } else if (by_glibc) {  // a library that is loaded at start may still have one
    for (Fix& fix : fixes_that_work(failure.process, failure.load, {preload(failure.process, {path})}))
      fault.fixes.push_back(std::move(fix));
  }
  return fault;
}

}  // namespace torchguard::tool
