#include <CLI/CLI.hpp>
#include <cstdio>

#include "tool/activation/commands.hpp"
#include "tool/cli/help.hpp"
#include "tool/common/read_failures.hpp"
#include "tool/common/terminal.hpp"
#include "tool/common/verbose.hpp"
#include "tool/manual/manual.hpp"

namespace torchguard::tool {
namespace {

// CLI11 parses the words. The help is our own.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "torchguard " TORCHGUARD_VERSION);
    app_.require_subcommand(0, 1);  // or a log or a library that is called `lock` would start that command
    app_.add_flag("--verbose", verbose_);
    for (const Command& command : commands_) add(command);
  }

  int execute(int count, char** arguments) {
    const Strings words(arguments + 1, arguments + count);
    if (!words.empty() && words[0] == "help")
      return help_on(base::join({words.begin() + 1, words.end()}, " "));
    if (!words.empty() && !words[0].starts_with('-')) check_command_name(words[0]);
    try {
      app_.parse(count, arguments);
    } catch (const CLI::CallForHelp&) {
      return help_on(command_named());
    } catch (const CLI::CallForVersion& version) {
      return app_.exit(version);
    } catch (const CLI::ParseError& error) {
      throw BadInput(complaint_about(error));
    }
    for (bool* flag : dashes_) *flag = base::includes(words, "--");
    if (verbose_) show_reasoning();
    if (chosen_ != nullptr) return run(*chosen_);
    std::fputs(help_text(command_named(), commands_).c_str(), stderr);
    return kBadInput;
  }

 private:
  // `run` has its command's status, and the shim's `report` may have a limit on memory to explain.
  static int run(const Command& command) {
    if (!command.takes_the_rest && help_page(command.name) != nullptr) watch_for_unread_files();
    const int status = command.run();
    const Strings failures = failed_reads();
    if (failures.empty()) return status;
    tell("the answer is not whole: " + base::list_some(failures));
    return status == kFine ? kBadInput : status;
  }

  int help_on(const std::string& topic) const {
    if (base::includes(finding_codes(), topic)) {
      print_manual_section(topic);
      return kFine;
    }
    const bool is_overview = topic.empty() || topic == "help" || topic.starts_with('-');
    if (!is_overview && help_page(topic) == nullptr) check_command_name(topic);
    print(help_text(is_overview ? "" : topic, commands_));
    return kFine;
  }

  // As far as the parser has come.
  std::string command_named() const {
    Strings words;
    for (const CLI::App* app = &app_; !app->get_subcommands().empty();) {
      app = app->get_subcommands()[0];
      words.push_back(app->get_name());
    }
    return base::join(words, " ");
  }

  std::string complaint_about(const CLI::ParseError& error) const {
    const std::string command = command_named();
    // The parser's message would quote the words, and those of a command may hold a token.
    if (command == "run" && dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr)
      return "`run` has no such option; put -- before the command, and its options after it";
    return error.what() + base::trim("; for examples, see: torchguard help " + command);
  }

  CLI::App& group(const std::string& name) {
    const auto known = app_.get_subcommands([&](const CLI::App* sub) { return sub->get_name() == name; });
    return known.empty() ? *app_.add_subcommand(name)->require_subcommand(0, 1) : *known[0];
  }

  void add(const Command& command) {
    const Strings words = base::split(command.name, " ");
    CLI::App& parent = words.size() == 1 ? app_ : group(words[0]);
    CLI::App& sub = *parent.add_subcommand(words.back());
    sub.callback([this, &command] { chosen_ = &command; });
    sub.positionals_at_end(command.takes_the_rest);
    for (const Option& option : command.options)
      std::visit([&](auto* target) { add(sub, option, *target); }, option.target);
    sub.add_flag("--verbose", verbose_);
  }

  // Without the name of its value.
  static std::string names_of(const Option& option) { return option.names.substr(0, option.names.find(' ')); }

  void add(CLI::App& sub, const Option& option, bool& flag) {
    if (option.names == "--") {
      dashes_.push_back(&flag);
    } else {
      sub.add_flag(option.names, flag);
    }
  }

  // CLI11 would take an empty value for none.
  static void add(CLI::App& sub, const Option& option, std::optional<std::string>& value) {
    sub.add_option_function<std::string>(names_of(option),
                                         [&value](const std::string& text) { value = text; });
  }

  template <class Value>
  static void add(CLI::App& sub, const Option& option, Value& value) {
    CLI::Option& added = *sub.add_option(names_of(option), value)->required(option.required);
    if (option.names.starts_with("--")) added.allow_extra_args(false);
    if (!option.choices.empty()) added.check(CLI::IsMember(option.choices));
    if constexpr (std::is_same_v<Value, int>) added.check(CLI::Range(1, std::numeric_limits<int>::max()));
  }

  void check_command_name(const std::string& word) const {
    Strings known = {"help"};
    for (const CLI::App* sub : app_.get_subcommands({})) known.push_back(sub->get_name());
    if (base::includes(known, word)) return;
    const std::string problem = "there is no command `" + word + "`; ";
    const Strings near = base::nearest(word, known);
    if (near.empty()) throw BadInput(problem + "see torchguard --help");
    throw BadInput(problem + "did you mean `" + near[0] + "`?");
  }

  CLI::App app_{"", "torchguard"};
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
    int status = kFine;
    if (count == 3 && std::string_view(arguments[1]) == "before-start") {
      before_start(arguments[2]);
    } else {
      status = CommandLine().execute(count, arguments);
    }
    finish_output();
    return status;
  } catch (const std::exception& error) {
    tell(error.what());
    return kBadInput;
  }
}
