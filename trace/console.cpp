#include "trace/console.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>
#include <sys/ioctl.h>

#include "base/files.hpp"
#include "base/sys.hpp"
#include "trace/finding_text.hpp"

namespace torchguard::trace {
namespace {

// spdlog's own console sinks go through stdio, whose locks and buffers belong to the host.
class StandardErrorSink final : public spdlog::sinks::sink {
 public:
  StandardErrorSink(const base::Environment& environment, bool (*is_usable)()) : is_usable_(is_usable) {
    for (const char* name : {"NO_COLOR", "TERM"}) environment_[name] = base::value_of(environment, name);
  }

  void log(const spdlog::details::log_msg& message) override {
    if (is_usable_ != nullptr && !is_usable_()) return;
    std::string text(message.payload.data(), message.payload.size());
    if (wants_colour(STDERR_FILENO, environment_)) text = colour_headline(text);
    base::write_quietly(STDERR_FILENO, "torchguard: " + text + "\n");
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  base::Environment environment_;
  bool (*is_usable_)();
};

}  // namespace

bool wants_colour(int fd, const base::Environment& environment) {
  winsize size{};
  return base::value_of(environment, "NO_COLOR").empty() && base::value_of(environment, "TERM") != "dumb" &&
         syscall(SYS_ioctl, fd, TIOCGWINSZ, &size) == 0;
}

std::string colour_headline(std::string text) {
  for (const auto& [lead, colour] : {std::pair{"error[", "31"}, {"warning[", "33"}, {"note[", "36"}}) {
    const size_t end = text.find(']');
    if (!text.starts_with(lead) || end == std::string::npos) continue;
    return std::string("\x1b[1;") + colour + "m" + text.insert(end + 1, "\x1b[0m");
  }
  return text;
}

Console::Console(Verbosity verbosity, const base::Environment& environment, bool (*is_usable)())
    : logger_(std::make_unique<spdlog::logger>("torchguard",
                                               std::make_shared<StandardErrorSink>(environment, is_usable))) {
  logger_->set_level(verbosity == Verbosity::quiet    ? spdlog::level::off
                     : verbosity == Verbosity::normal ? spdlog::level::info
                                                      : spdlog::level::trace);
}

Console::~Console() = default;

void Console::finding(const Finding& finding) {
  logger_->log(
      finding.is_error() ? spdlog::level::err : spdlog::level::info,
      spdlog::string_view_t(finding.tentative ? base::printable(headline(finding)) : finding_text(finding)));
}

void Console::say(const std::string& line) {
  logger_->log(spdlog::level::info, spdlog::string_view_t(base::printable(line)));
}

void Console::trace(const std::string& line) {
  logger_->log(spdlog::level::trace, spdlog::string_view_t(base::printable(line)));
}

}  // namespace torchguard::trace
