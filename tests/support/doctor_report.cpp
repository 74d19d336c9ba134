#include "tests/support/doctor_report.hpp"

namespace torchguard::test {

json doctor_report(Sandbox& box, const Strings& program, Strings options) {
  EXPECT_THAT(box.run(program), Not(Succeeds()));
  options.insert(options.begin(), {"doctor", "--format", "json"});
  options.emplace_back("--");
  options.insert(options.end(), program.begin(), program.end());
  const Run run = box.tool(options);
  if (run.out.empty()) throw std::runtime_error("doctor printed no JSON: " + run.err);
  return json::parse(run.out);
}

}  // namespace torchguard::test
