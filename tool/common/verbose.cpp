#include "tool/common/verbose.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

namespace torchguard::tool {
namespace {

spdlog::logger& reasoning_logger() {
  static spdlog::logger logger("torchguard", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return logger;
}

}  // namespace

void show_reasoning() {
  reasoning_logger().set_pattern("%n: %l: %v");
  reasoning_logger().set_level(spdlog::level::debug);
}

bool is_reasoning_shown() { return reasoning_logger().should_log(spdlog::level::debug); }

void reason(const std::string& line) {
  if (is_reasoning_shown()) reasoning_logger().debug(spdlog::string_view_t(base::printable(line)));
}

std::nullopt_t ruled_out(Code kind, const std::string& why) {
  reason("  not " + base::name_of(kind) + ": " + why);
  return std::nullopt;
}

}  // namespace torchguard::tool
