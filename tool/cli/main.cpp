#include <CLI/CLI.hpp>
#include <cstdio>

#include "tool/activation/commands.hpp"
#include "tool/cli/command.hpp"
#include "tool/common/read_failures.hpp"
#include "tool/common/terminal.hpp"
#include "tool/common/verbose.hpp"

namespace torchguard::tool {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "torchguard " TORCHGUARD_VERSION);
    app_.footer(
        "Start with `torchguard doctor`, or `torchguard run -- python3 -c 'import torch'`.\n"
        "Exit status: 0 fine, 1 an error finding or a difference, 2 bad usage or unreadable input.");
    app_.require_subcommand(0, 1);  // or a log or a library that is called `lock` would start that command
    add_verbose_flag(app_);
    for (const Command& command : commands_) add(command);
  }

  int execute(int count, char** arguments) {
    if (count > 1 && arguments[1][0] != '-') check_command_name(arguments[1]);
    try {
      app_.parse(count, arguments);
    } catch (const CLI::ExtrasError& error) {
      // The parser's message would quote the words, and those of a command may hold a token.
      if (app_.got_subcommand("run"))
        throw BadInput("`run` has no such option; put -- before the command, and its options after it");
      app_.exit(error);
      return kBadInput;
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kFine : kBadInput;
    }
    for (bool* flag : dashes_) *flag = base::includes(Strings(arguments, arguments + count), "--");
    if (verbose_) show_reasoning();
    if (chosen_ != nullptr) return run(*chosen_);
    std::fputs(app_.help().c_str(), stderr);
    return kBadInput;
  }

 private:
  // `run` has its command's status, and the shim's `report` may have a limit on memory to explain.
  static int run(const Command& command) {
    if (!command.takes_the_rest && !command.description.empty()) watch_for_unread_files();
    const int status = command.run();
    const Strings failures = failed_reads();
    if (!failures.empty()) tell("the answer is not whole: " + base::list_some(failures));
    return failures.empty() || status != kFine ? status : kBadInput;
  }

  void add_verbose_flag(CLI::App& app) {
    app.add_flag("--verbose", verbose_, "Say why each kind of fault and each fix was rejected");
  }

  CLI::App& group(const std::string& name) {
    const auto known = app_.get_subcommands([&](const CLI::App* sub) { return sub->get_name() == name; });
    return known.empty() ? *app_.add_subcommand(name, "Check, show or write a " + name)->require_subcommand(1)
                         : *known[0];
  }

  void add(const Command& command) {
    const Strings words = base::split(command.name, " ");
    CLI::App& sub =
        *(words.size() == 1 ? app_ : group(words[0])).add_subcommand(words.back(), command.description);
    sub.callback([this, &command] { chosen_ = &command; });
    sub.positionals_at_end(command.takes_the_rest);
    if (command.description.empty()) sub.group("");
    for (const Option& option : command.options)
      std::visit([&](auto* target) { add(sub, option, *target); }, option.target);
    add_verbose_flag(sub);
  }

  void add(CLI::App& sub, const Option& option, bool& flag) {
    if (option.names == "--") return dashes_.push_back(&flag);
    sub.add_flag(option.names, flag, option.help);
  }

  template <class Value>
  static void add(CLI::App& sub, const Option& option, Value& value) {
    CLI::Option& added = *sub.add_option(option.names, value, option.help)
                              ->required(option.required)
                              ->envname(option.variable);
    if (option.names.starts_with("--")) added.allow_extra_args(false);
    if (!option.choices.empty()) added.check(CLI::IsMember(option.choices));
    if constexpr (std::is_same_v<Value, int>) added.check(CLI::PositiveNumber);
  }

  void check_command_name(const std::string& word) const {
    Strings names;
    for (const CLI::App* sub : app_.get_subcommands({})) names.push_back(sub->get_name());
    if (base::includes(names, word)) return;
    const Strings near = base::nearest(word, names);
    throw BadInput("there is no command `" + word + "`; " +
                   (near.empty() ? "see torchguard --help" : "did you mean `" + near[0] + "`?"));
  }

  CLI::App app_{"Logs, enforces and explains the library loading behind `import torch`.", "torchguard"};
  const std::vector<Command> commands_ = all_commands();
  const Command* chosen_ = nullptr;
  std::vector<bool*> dashes_;
  bool verbose_ = false;
};

}  // namespace
}  // namespace torchguard::tool

#ifdef TORCHGUARD_STATIC
// libdw opens libdebuginfod as it starts, which would bring a second libc from LD_LIBRARY_PATH into this
// static program. The linker sends that call here.
extern "C" void* no_dlopen(const char* name, int flags) asm("__wrap_dlopen");
extern "C" void* no_dlopen(const char* /*name*/, int /*flags*/) { return nullptr; }
#endif

int main(int count, char** arguments) {
  using namespace torchguard::tool;
  try {
    // The hook of `enable` runs at every start of Python, so it goes without the option parser.
    const bool is_for_the_hook = count == 3 && std::string_view(arguments[1]) == "before-start";
    if (is_for_the_hook) before_start(arguments[2]);
    const int status = is_for_the_hook ? kFine : CommandLine().execute(count, arguments);
    finish_output();
    return status;
  } catch (const std::exception& error) {
    tell(error.what());
    return kBadInput;
  }
}
