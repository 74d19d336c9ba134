#include "tool/launch/capture.hpp"

#include <fcntl.h>

#include <cerrno>

#include "base/files.hpp"

namespace torchguard::tool {

std::string Captured::cause() const {
  if (ending.exec_error != 0) return base::error_text(ending.exec_error);
  if (ending.timed_out) return "it did not finish";
  if (ending.signal != 0) return "it was killed by signal " + std::to_string(ending.signal);
  const Strings lines = base::split(base::trim(output), "\n");
  return lines.empty() ? "it exited with status " + std::to_string(ending.status) : lines.back();
}

Captured capture(ChildSpec spec) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw BadInput("cannot start a process: " + base::error_text(errno));
  const base::Descriptor reader(ends[0]);
  const base::Descriptor writer(ends[1]);
  spec.output = "/proc/self/fd/" + std::to_string(writer.get());
  if (!base::exists(spec.output)) throw BadInput("this needs /proc, which is not mounted");
  Captured captured;
  spec.while_waiting = [&] {
    std::array<char, 4096> buffer{};
    for (ssize_t size = 0; (size = read(reader.get(), buffer.data(), buffer.size())) > 0;)
      captured.output.append(buffer.data(), size);
  };
  captured.ending = run_child(spec);
  spec.while_waiting();
  return captured;
}

}  // namespace torchguard::tool
