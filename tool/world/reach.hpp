// What importing some modules reaches, worked out from their text. No code runs.
//
// It follows imports, and the calls of a package's own functions that are made on the way. Each thing that is
// reached has a certainty, which is the least of the steps that lead to it.
#pragma once

#include <memory>
#include <set>
#include <unordered_map>

#include "tool/common/basics.hpp"
#include "tool/world/python_text.hpp"

namespace torchguard::tool {

enum class Certainty {
  never,
  tried,      // inside a `try` that would swallow its failure
  sometimes,  // under a condition whose value is not known
  always,     // if it fails, the import does
};

struct PythonFile {
  std::string path;
  std::string text;
  std::vector<Statement> statements;
};

// Each file is read once.
class PythonFiles {
 public:
  // Null if there is no such file.
  const PythonFile* at(const std::string& path);

 private:
  std::unordered_map<std::string, std::unique_ptr<PythonFile>> files_;
};

// A search for a library by a literal name, with the alternatives that the same function or module has.
struct LibraryRequest {
  std::string file;
  Strings names;  // such as "libzbar.so.0"; "zbar" stands for any version
  Certainty certainty = Certainty::never;
  bool is_fatal = false;  // the code raises an exception if it finds none
};

class Reach {
 public:
  // Only the code below `homes` is read. Each is a directory or a module, without its suffix.
  Reach(PythonFiles& files, Strings import_path, Strings homes)
      : files_(files), import_path_(std::move(import_path)), homes_(std::move(homes)) {}

  // `stem` is a module's path without its suffix, or a package's directory.
  void import(const std::string& stem, Certainty certainty = Certainty::always);

  Certainty of_module(const std::string& stem) const;
  // How surely a string with this library's name is reached, if the code opens libraries at all. It is
  // `always` only if the string is in the call that opens one.
  Certainty of_library(const std::string& name) const;
  // Whether a file that opens libraries has the name anywhere, even in a function that was not called.
  bool names_for_later(const std::string& name) const;
  // Whether this top-level module is imported at any certainty. It need not be below the homes.
  bool imports(const std::string& top_name) const { return top_names_.contains(top_name); }
  bool opens_libraries() const;
  std::vector<LibraryRequest> requests() const;

 private:
  // The statements of a module or of a function's body.
  struct CodeBlock {
    const PythonFile* file;
    size_t begin;
    size_t end;
  };
  // What is known while one such block is followed.
  struct BlockState {
    CodeBlock block;
    int call_depth;
    LibraryRequest request{};
    std::vector<std::string_view> loop_strings{};              // those in the headers of `for` loops
    std::map<std::string_view, std::string_view> constants{};  // variables that were given a string
  };
  // How surely the next statement of a sequence is reached.
  struct ControlFlow {
    Certainty of_next;
    Certainty of_else;                       // if that is an `elif` or an `else`
    Certainty of_except = Certainty::tried;  // if it is an `except`
  };
  struct CallSite {
    std::string_view function;                // without what precedes its last dot
    std::string_view next;                    // the token after the opening bracket
    std::optional<std::string_view> literal;  // the first argument, if that is one string
  };

  void run(CodeBlock block, Certainty certainty, int call_depth);
  // Returns whether the statements may have left the function.
  bool run_statements(BlockState& state, size_t begin, size_t end, Certainty certainty);
  // These three run a statement without its block, and return how surely that block is entered.
  Certainty run_statement(BlockState& state, size_t index, std::string_view keyword, ControlFlow& flow);
  Certainty run_condition(BlockState& state, size_t index, Certainty certainty, ControlFlow& flow);
  Certainty run_try(const PythonFile& file, size_t index, ControlFlow& flow) const;
  bool imports_what_is_absent(const Statement& statement) const;
  void define(const PythonFile& file, size_t index, std::string_view class_name);
  void run_import(const PythonFile& importer, const std::vector<Token>& tokens, Certainty certainty);
  std::string import_dotted(const PythonFile& importer, std::string_view name, Certainty certainty);
  std::string site_with_home(std::string_view top_name) const;
  void run_expression(BlockState& state, const std::vector<Token>& tokens, Certainty certainty);
  static CallSite call_at(const std::vector<Token>& tokens, size_t index);
  // Returns whether it is a call that opens a library.
  bool run_call(BlockState& state, const CallSite& call, Certainty certainty);
  void request_constant(const BlockState& state, const CallSite& call, Certainty certainty);
  void enter_function(const BlockState& caller, std::string_view name, Certainty certainty);

  PythonFiles& files_;
  Strings import_path_;
  Strings homes_;
  std::unordered_map<std::string, Certainty> modules_;  // by stem
  std::set<std::string, std::less<>> top_names_;
  std::unordered_map<std::string_view, std::vector<CodeBlock>> functions_;  // by name
  std::unordered_map<const Statement*, Certainty> called_;  // by the first statement of each function
  std::vector<std::pair<std::string_view, Certainty>> strings_;
  std::set<const PythonFile*> read_;
  std::map<const void*, LibraryRequest> requests_;  // by the place in the code that makes each
  int import_depth_ = 0;
  bool has_opened_ = false;
};

}  // namespace torchguard::tool
