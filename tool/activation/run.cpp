#include <fstream>

#include "base/sys.hpp"
#include "tool/activation/commands.hpp"
#include "tool/common/terminal.hpp"
#include "tool/launch/signal_relay.hpp"
#include "tool/launch/supervision.hpp"
#include "tool/logs/finished_run.hpp"
#include "tool/process/select.hpp"
#include "tool/report/report.hpp"
#include "tool/world/python.hpp"
#include "tool/world/start_redirect.hpp"
#include "trace/console.hpp"
#include "trace/log_files.hpp"

namespace torchguard::tool {
namespace {

// Where this run's logs will be. Without a usable default directory, a scratch one stands in.
std::string choose_log_directory(base::Environment& variables) {
  std::string directory = log_directory();
  if (!base::value_of(variables, "TORCHGUARD_LOG_DIR").empty()) {
    return variables["TORCHGUARD_LOG_DIR"] = base::join_path(base::current_directory(), directory);
  }
  if (!directory.empty() && base::make_directories(directory, 0700) && access(directory.c_str(), W_OK) == 0)
    return directory;
  return variables["TORCHGUARD_LOG_DIR"] = make_scratch_directory();
}

// A command may hold a token, and a job's output is widely read.
std::string without_value(const std::string& word) {
  const size_t equals = word.find('=');
  return equals < word.find('/') ? word.substr(0, equals) + "=..." : word;
}

std::string without_arguments(const Strings& command) {
  return base::shell_quote(command[0]) + (command.size() > 1 ? " ..." : "");
}

std::string closing_line(const ChildExit& ending, const FinishedRun& finished,
                         const base::Environment& variables) {
  std::string end = "exit status " + std::to_string(ending.status);
  if (ending.signal != 0) end = "killed by signal " + std::to_string(ending.signal);
  if (base::value_of(variables, "TORCHGUARD_MODE") == "off")
    return end + "; the guard is off (TORCHGUARD_MODE=off)";
  if (finished.logs.empty() && finished.incomplete_logs > 0) return end + "; no log: it could not be written";
  if (finished.logs.empty())
    return end + "; " + tally(reported(finished.faults)) + "; no log: the guard never started";
  const std::string directory = base::value_of(variables, "TORCHGUARD_LOG_DIR");
  const bool is_usual = directory == base::value_of(environment(), "TORCHGUARD_LOG_DIR") || directory.empty();
  std::string result = tally(reported(finished.faults));
  if (finished.incomplete_logs > 0)
    result += ", but " + base::count_of(finished.incomplete_logs, "log is", "logs are") + " incomplete";
  Strings explain = {"torchguard", "explain"};
  if (!is_usual) explain.push_back(directory);
  return fmt::format(
      "{}; {} in {}; {}; details: {}", end, base::count_of(finished.libraries, "library", "libraries"),
      base::count_of(finished.logs.size(), "process", "processes"), result, base::shell_words(explain));
}

}  // namespace

int run_guarded(const GuardOptions& options) {
  const std::string& program = options.arguments.at(0);
  const std::string python = python_of_command(program);
  EnvironmentEdit edit(environment());
  add_guard_and_policy(edit, options.policy, python.empty() ? python_if_any() : python);
  ask_for_a_log(edit);
  const StartRedirect redirect(program, edit);
  if (!redirect.remark().empty()) tell(redirect.remark());
  ChildSpec spec{program, options.arguments, edit.result()};
  const int64_t started = base::sys::microseconds(CLOCK_REALTIME);
  const std::string id = fmt::format("{:x}.{:x}", started, getpid());
  spec.environment["TORCHGUARD_RUN"] = id;
  const std::string directory = choose_log_directory(spec.environment);

  const ChildExit ending = run_in_our_place(spec);
  // A job's ranks share the directory, so it is listed once, and no other file of it is touched.
  const Strings names = base::list_directory(directory);
  Strings logs;
  for (const std::string& name : names) {
    if (trace::is_log_of_run(name, id)) logs.push_back(base::join_path(directory, name));
  }
  // Or `check` would take an older run for this one.
  if (logs.empty() && !names.empty())
    std::ofstream(base::join_path(directory, trace::kNoLogFile))
        << trace::log_file_name({.started = started});
  if (ending.exec_error != 0) {
    tell("cannot run " + without_value(program) + ": " + base::error_text(ending.exec_error));
    return ending.status;
  }
  try {
    const FinishedRun finished = examine(spec, ending, logs);
    const bool quiet = base::value_of(environment(), "TORCHGUARD_VERBOSITY") == "quiet";
    trace::Console console(quiet ? trace::Verbosity::quiet : trace::Verbosity::normal, environment());
    for (const Fault& fault : finished.unreported) console.finding(finding_of(fault));
    console.say(closing_line(ending, finished, spec.environment));
    const auto is_answer = [](const Fault& fault) { return fault.is_error() && !fault.fixes.empty(); };
    // That is the loader's status, also behind a wrapper. Only `doctor` sees which child it stopped.
    const bool may_be_the_loader = ending.status == 127 && !has_error(finished.faults);
    if (may_be_the_loader ||
        (is_crash_signal(ending.signal) && std::ranges::none_of(finished.faults, is_answer)))
      console.say("to look for the cause and try fixes: torchguard doctor -- " +
                  without_arguments(options.arguments));
  } catch (const std::exception& error) {  // the command's status matters more
    tell(error.what());
  }
  if (directory != log_directory() && base::value_of(environment(), "TORCHGUARD_LOG_DIR").empty())
    rmdir(directory.c_str());  // if empty
  return end_like(ending);
}

}  // namespace torchguard::tool
