// The words of each command's help. Those of its options stand with the options.
#include "tool/cli/help.hpp"

namespace torchguard::tool {
namespace {

constexpr HelpPage::Status kBadUsageOrLog = {"2", "Bad usage, or no log could be read"};

std::vector<HelpPage> pages_on_failures() {
  return {
      {"doctor",
       "[MODULE... | SCRIPT | -- COMMAND...]",
       "Run what fails, say why, and try each fix",
       "Imports the modules, or runs the script or command, and explains a failure. It then tries each fix "
       "that "
       "needs no install, and tells you which works. It saves nothing unless you give --save.",
       {{"Why does `import torch` fail?", "torchguard doctor"},
        {"Keep the fix that works, for this environment", "torchguard doctor --save torchvision"},
        {"Explain a crash that comes after the imports", "torchguard doctor -- python3 train.py"}},
       {{"0", "It works, or a fix that works was saved"},
        {"1", "It fails, or there is an error finding"},
        {"2", "Bad usage, or it could not be run"}},
       true},
      {"explain",
       "[LOG | CODE]",
       "Explain an error's text, a logged run, or a finding's code",
       "With --error, gives the likely causes of an error, and needs nothing from the machine that had it. "
       "With "
       "the code of a finding, prints that section of the manual. Otherwise it says what went wrong in a "
       "logged "
       "run, or which rank of a job failed.",
       {{"The likely causes of an error",
         "torchguard explain --error 'libhccl.so: cannot open shared object file'"},
        {"The same for the output of a job", "torchguard explain --error - < slurm-1234.out"},
        {"What a finding means", "torchguard explain static-tls"},
        {"The latest guarded run, for a bug report", "torchguard explain --format markdown --redact"}},
       {{"0", "The run has no error finding, or the text has likely causes"},
        {"1", "The run has an error finding, or the text has no known error"},
        kBadUsageOrLog},
       true},
      {"scan",
       "[PACKAGE... | PATH...]",
       "Find every broken library of an environment, running nothing",
       "Works out from the files whether each native library of an environment, an image or a program can be "
       "loaded. It runs none of them, and changes nothing.",
       {{"The activated environment", "torchguard scan"},
        {"Will it work on the cluster's GPUs?", "torchguard scan --device sm_90 --driver 580.65.06"},
        {"A C++ program", "torchguard scan ./app"},
        {"An unpacked container image", "torchguard scan --root ./rootfs"}},
       {{"0", "It passes"},
        {"1", "There is an error, or with --strict a warning"},
        {"2", "Bad usage, or a file could not be read"}},
       true},
      {"repair",
       "[MODULE... | SCRIPT | -- COMMAND...]",
       "Find the releases that work, and install them",
       "Looks for the releases and settings that make the imports work. It tries installs in a copy of the "
       "environment, shows you the plan, and asks before it changes anything. Each repair can be undone.",
       {{"Make this import work", "torchguard repair torchvision"},
        {"Only show the plan for all that is broken", "torchguard repair --dry-run"},
        {"Take back the latest repair", "torchguard repair --undo"}},
       {{"0", "Nothing is wrong, or it was repaired or undone"},
        {"1", "A fault remains, or the plan was not applied"},
        {"2", "Bad usage, the installer cannot work, or the environment may not be changed"}},
       true}};
}

std::vector<HelpPage> pages_on_guarding() {
  return {{"run",
           "-- COMMAND...",
           "Run one command under the guard",
           "Runs the command with the guard preloaded, which logs what it loads and enforces the policy. It "
           "ends with "
           "a line that sums up the run.",
           {{"Guard a training run", "torchguard run -- python3 train.py"},
            {"With a profile of the policy", "torchguard run --profile cluster -- ./app"}},
           {{"any", "That of the command; 126 or 127 if it cannot be started"},
            {"2", "Bad usage, or the policy is unusable"}},
           true},
          {"enable",
           "",
           "Guard every start of one Python",
           "Adds a small hook to the interpreter's site-packages, so that each start is guarded with no "
           "variable and "
           "no activation.",
           {{"The activated environment", "torchguard enable"},
            {"Another one", "torchguard enable --python ~/envs/train"}},
           {{"0", "It is enabled"}, {"2", "Bad usage, or the hook could not be written"}}},
          {"disable",
           "",
           "Remove what enable added",
           "Removes the hook that `enable` added. The environment's policy stays.",
           {{"The activated environment", "torchguard disable"}},
           {{"0", "It is not enabled any more, or never was"},
            {"2", "Bad usage, or the hook could not be removed"}}},
          {"env",
           "",
           "Print the variables that turn the guard on",
           "Prints the variables that guard every program of a shell, a job script or an image. Setting them "
           "twice "
           "changes nothing.",
           {{"Guard this shell", "eval \"$(torchguard env)\""},
            {"Lines for a Dockerfile", "torchguard env --format dockerfile"}},
           {{"0", "They were printed"}, {"2", "Bad usage, or the policy is unusable"}}}};
}

std::vector<HelpPage> pages_on_logs() {
  return {
      {"libs",
       "[NAME] [LOG]",
       "List the libraries, and where each came from",
       "Shows what a guarded run loaded, as a tree. Each library has the reason for its path, its package "
       "and its "
       "version.",
       {{"The latest run", "torchguard libs"},
        {"Only OpenSSL's libraries", "torchguard libs openssl"},
        {"What was loaded more than once", "torchguard libs --duplicates"}},
       {{"0", "They were listed"}, {"2", "Bad usage, no log could be read, or nothing has that name"}}},
      {"why",
       "NAME [LOG]",
       "Say why a library was taken, or who defines a symbol",
       "For a library, says who asked for it, where the loader looked, and which copies it passed over. For "
       "a "
       "symbol, says who uses it and who defines it.",
       {{"A library", "torchguard why libc10.so"}, {"A symbol", "torchguard why 'c10::StorageImpl::*'"}},
       {{"0", "It was answered"}, {"1", "Nothing has that name"}, kBadUsageOrLog}},
      {"diff",
       "[LOG] [OTHER]",
       "Compare two runs, or the ranks of a job",
       "Shows the libraries, symbols and variables that differ, with the likeliest cause of trouble first.",
       {{"A run that worked against one that failed", "torchguard diff good/ bad/"},
        {"Which ranks loaded other files?", "torchguard diff logs/"}},
       {{"0", "There is no difference"},
        {"1", "There is a difference"},
        {"2", "Bad usage, no log could be read, or there is nothing to compare"}}},
      {"symbols",
       "[LOG]",
       "List which library answered for which symbol",
       "Lists the symbol bindings of a guarded run, by pair of libraries.",
       {{"Where one library answered in place of another", "torchguard symbols --takeovers"},
        {"Each binding, for grep or awk", "torchguard symbols --format tsv"}},
       {{"0", "They were listed"}, kBadUsageOrLog}},
      {"timeline",
       "[LOG]",
       "Write the time that each load took, for Perfetto",
       "Prints the load times of a guarded run as Chrome trace JSON.",
       {{"A file to open in Perfetto", "torchguard timeline > loads.json"}},
       {{"0", "It was written"}, kBadUsageOrLog}},
      {"export",
       "--to DIR [LOG...]",
       "Add logs to tables for DuckDB or Spark",
       "Adds logs to tables of processes, libraries and findings. A log that the tables already have is not "
       "added "
       "again.",
       {{"Add a job's logs", "torchguard export --to tables/ logs/"}},
       {{"0", "All were added"},
        {"1", "A log could not be read, and was left out"},
        {"2", "Bad usage, no log could be read, or the tables could not be written"}}}};
}

std::vector<HelpPage> pages_on_policies() {
  constexpr HelpPage::Status kNoGoodRun = {"1", "The run was not a good one"};
  return {
      {"policy init",
       "[LOG]",
       "Write a policy from a run that worked",
       "Prints a short, portable policy that keeps the libraries of a good run where they are.",
       {{"Start a policy from the latest run", "torchguard policy init > torchguard.toml"}},
       {{"0", "It was printed"}, kNoGoodRun, kBadUsageOrLog}},
      {"policy check",
       "[FILE]",
       "Find the mistakes in a policy",
       "Reads a policy as the guard would, and gives the line of each mistake.",
       {{"Check the nearest torchguard.toml", "torchguard policy check"},
        {"Also find rules that match nothing in an environment", "torchguard policy check --python .venv"}},
       {{"0", "It is valid"}, {"1", "It has an error"}, {"2", "Bad usage, or the file could not be read"}}},
      {"policy show",
       "[FILE]",
       "Print the rules that are in effect",
       "Prints the rules of a policy and its presets, with their variables expanded.",
       {{"See the rules for the activated environment", "torchguard policy show"}},
       {{"0", "They were printed"}, {"2", "Bad usage, or the policy is unusable"}}},
      {"lock",
       "[LOG...]",
       "Record the libraries of a run that worked",
       "Writes torchguard.lock, with each library of one or more good runs and its package. Commit it, and "
       "`check --locked` then fails when a library is new or comes from elsewhere.",
       {{"Lock the latest run", "torchguard lock"}},
       {{"0", "It was written"},
        kNoGoodRun,
        {"2", "Bad usage, no log could be read, or the lock could not be written"}}},
      {"check",
       "[LOG]",
       "Fail a CI job on what a run loaded",
       "Judges the logs of a run against the policy. A log that is missing or incomplete fails too.",
       {{"Fail on warnings too, and on a change against the lock", "torchguard check --strict --locked"},
        {"A report for the CI server", "torchguard check --format junit logs/ > torchguard.xml"}},
       {{"0", "It passes"},
        {"1", "There is an error, with --strict a warning, or a log is missing or incomplete"},
        {"2", "Bad usage, or the policy, the lock or every log is unreadable"}},
       true}};
}

}  // namespace

const std::vector<HelpGroup>& help_groups() {
  static const std::vector<HelpGroup> groups = {{"Something fails", pages_on_failures()},
                                                {"Turn the guard on", pages_on_guarding()},
                                                {"See what a guarded run loaded", pages_on_logs()},
                                                {"Keep a project working", pages_on_policies()}};
  return groups;
}

}  // namespace torchguard::tool
