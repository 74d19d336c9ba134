#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands/commands.hpp"
#include "cli/output.hpp"

namespace torchguard::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "torchguard " TORCHGUARD_VERSION);
    app_.footer(
        "Start with `torchguard doctor`, or `torchguard run -- python3 -c 'import torch'`.\n"
        "Exit status: 0 fine, 1 an error finding or a difference, 2 bad usage or unreadable input.");
    add_running_commands();
    add_reading_commands();
    add_policy_commands();
    add(app_, "report", "Explain events for the shim", report)->group("")->add_option("LOG", options_.log);
  }

  int execute(int count, char** arguments) {
    if (count > 1 && arguments[1][0] != '-') check_command_name(arguments[1]);
    try {
      app_.parse(count, arguments);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kFine : kBadInput;
    }
    if (chosen_ != nullptr) return chosen_(options_);
    std::fputs(app_.help().c_str(), stderr);
    return kBadInput;
  }

 private:
  using Command = int (*)(const Options&);

  CLI::App* add(CLI::App& parent, const char* name, const char* description, Command command,
                const base::Strings& formats = {}) {
    CLI::App* sub = parent.add_subcommand(name, description);
    sub->callback([this, command, formats] {
      chosen_ = command;
      if (options_.format.empty() && !formats.empty()) options_.format = formats[0];
    });
    if (!formats.empty())
      sub->add_option("--format", options_.format, "Default: " + formats[0])->check(CLI::IsMember(formats));
    return sub;
  }

  CLI::App* with_log(CLI::App* sub) {
    sub->add_option("LOG", options_.log, "A log, or a directory of logs (default: the latest run)");
    return sub;
  }

  CLI::App* with_policy(CLI::App* sub, const char* name = "--policy") {
    sub->add_option(name, options_.policy,
                    "Policy file (default: TORCHGUARD_POLICY, or the nearest torchguard.toml)");
    sub->add_option("--profile", options_.profile,
                    "A [profile.NAME] of the policy (default: TORCHGUARD_PROFILE)");
    return sub;
  }

  CLI::App* with_python(CLI::App* sub) {
    sub->add_option("--python", options_.python, "The interpreter (default: python3)")
        ->envname("TORCHGUARD_PYTHON");
    return sub;
  }

  void add_running_commands() {
    with_policy(add(app_, "run", "Run a command under the guard, and keep its exit status", run))
        ->positionals_at_end()
        ->add_option("COMMAND", options_.arguments, "The command and its arguments, after --")
        ->required();
    with_python(with_policy(add(app_, "env", "Print the variables that turn the guard on", env,
                                {"shell", "dockerfile", "json"})));
    CLI::App* sub = with_python(
        add(app_, "doctor", "Import modules, explain a failure and try the fixes", doctor, {"text", "json"}));
    sub->add_option("--timeout", options_.timeout, "Seconds allowed for each attempt (default: 300)")
        ->check(CLI::PositiveNumber);
    sub->add_option("MODULE", options_.arguments, "Modules to import, in order (default: torch)");
  }

  void add_reading_commands() {
    with_log(add(app_, "explain", "Summarise a run and show its findings", explain,
                 {"text", "json", "markdown", "html"}))
        ->add_flag("--redact", options_.redact, "Leave out the home directory, user and host");
    with_log(add(app_, "libs", "Show what was loaded as a tree, with the reason for each path", libs,
                 {"text", "json"}));
    with_log(add(app_, "symbols", "List symbol bindings", symbols, {"text", "tsv", "json"}));
    CLI::App* sub = add(app_, "why", "Say why a library came from its path, or who provides a symbol", why,
                        {"text", "json"});
    sub->add_option("NAME", options_.name, "A library, or a symbol: mangled, demangled or a glob")
        ->required();
    with_log(sub);
    sub = with_log(add(app_, "diff", "Compare two runs, or the ranks of one job", diff, {"text", "json"}));
    sub->add_option("OTHER", options_.other_log, "The later run; without it, the ranks in LOG are compared");
    with_log(with_policy(
        add(app_, "check", "Judge logs against a policy, as a CI gate", check, {"text", "json", "junit"})));
    with_log(
        add(app_, "timeline", "Write load times as Chrome trace JSON, for Perfetto", timeline, {"json"}));
  }

  void add_policy_commands() {
    CLI::App& group = *app_.add_subcommand("policy", "Check, show or write a policy")->require_subcommand(1);
    with_policy(add(group, "check", "Validate a policy file", policy_check, {"text", "json"}),
                "FILE,--policy");
    with_python(with_policy(add(group, "show", "Print the rules in effect, with variables expanded",
                                policy_show, {"text", "json"}),
                            "FILE,--policy"));
    with_log(add(group, "init", "Write a portable policy from a good run", policy_init));
  }

  void check_command_name(const std::string& word) const {
    base::Strings names;
    for (const CLI::App* sub : app_.get_subcommands({})) names.push_back(sub->get_name());
    if (base::includes(names, word)) return;
    const base::Strings near = base::nearest(word, names);
    throw BadInput("there is no command `" + word + "`; " +
                   (near.empty() ? "see torchguard --help" : "did you mean `" + near[0] + "`?"));
  }

  CLI::App app_{"Logs, enforces and explains the library loading behind `import torch`.", "torchguard"};
  Options options_;
  Command chosen_ = nullptr;
};

}  // namespace
}  // namespace torchguard::cli

#ifdef TORCHGUARD_STATIC
// libdw opens libdebuginfod as it starts, which would bring a second libc from LD_LIBRARY_PATH into this
// static program. The linker sends that call here.
extern "C" void* no_dlopen(const char* name, int flags) asm("__wrap_dlopen");
extern "C" void* no_dlopen(const char* /*name*/, int /*flags*/) { return nullptr; }
#endif

int main(int count, char** arguments) {
  using namespace torchguard::cli;
  try {
    const int status = CommandLine().execute(count, arguments);
    finish_output();
    return status;
  } catch (const std::exception& error) {
    tell(error.what());
    return kBadInput;
  }
}
