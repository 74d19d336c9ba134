#include "trace/console.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>

#include "base/files.hpp"
#include "base/sys.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::trace {
namespace {

// spdlog's own console sinks go through stdio, whose locks and buffers belong to the host.
class StandardErrorSink final : public spdlog::sinks::sink {
 public:
  explicit StandardErrorSink(bool (*is_usable)()) : is_usable_(is_usable) {}

  void log(const spdlog::details::log_msg& message) override {
    if (is_usable_ != nullptr && !is_usable_()) return;
    base::write_quietly(STDERR_FILENO, {message.payload.data(), message.payload.size()});
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  bool (*is_usable_)();
};

}  // namespace

Console::Console(Verbosity verbosity, const base::Environment& environment, bool (*is_usable)())
    : logger_(
          std::make_unique<spdlog::logger>("torchguard", std::make_shared<StandardErrorSink>(is_usable))) {
  for (const char* name : kTerminalVariables) terminal_variables_[name] = base::value_of(environment, name);
  logger_->set_level(spdlog::level::info);
  if (verbosity == Verbosity::quiet) logger_->set_level(spdlog::level::off);
  if (verbosity == Verbosity::trace) logger_->set_level(spdlog::level::trace);
}

Console::~Console() = default;

// The program may have changed its standard error since the last message.
std::string Console::text_of(Lines lines) const {
  lines.front().lead.insert(0, "torchguard: ");
  return render(lines, Terminal::at(STDERR_FILENO, terminal_variables_));
}

void Console::finding(const Finding& finding) {
  const auto level = finding.is_error() ? spdlog::level::err : spdlog::level::info;
  if (!logger_->should_log(level)) return;
  Strings printed;
  const Lines lines = finding.tentative ? Lines{headline_line(finding)} : finding_lines(finding, printed);
  logger_->log(level, spdlog::string_view_t(text_of(lines)));
}

void Console::say(const std::string& line) {
  if (!logger_->should_log(spdlog::level::info)) return;
  logger_->log(spdlog::level::info, spdlog::string_view_t(text_of({{"", line}})));
}

void Console::trace(const std::string& line) {
  if (!logger_->should_log(spdlog::level::trace)) return;
  logger_->log(spdlog::level::trace, spdlog::string_view_t(render({{"torchguard: ", line}})));
}

}  // namespace torchguard::trace
