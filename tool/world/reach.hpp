// What importing some modules reaches, worked out from their text. No code runs.
//
// It follows imports, and the calls of a package's own functions that are made on the way. Each thing that is
// reached has a certainty, which is the least of the steps that lead to it.
#pragma once

#include <memory>
#include <set>

#include "tool/common/basics.hpp"
#include "tool/world/python_text.hpp"

namespace torchguard::tool {

enum class Certainty {
  never,
  tried,      // inside a `try` that would swallow its failure
  sometimes,  // under a condition that cannot be told
  always,     // if it fails, the import does
};

// Each file is read once.
class PythonFiles {
 public:
  struct File {
    std::string text;
    std::vector<Statement> statements;
  };

  // Null if there is none.
  const File* at(const std::string& path);

 private:
  std::map<std::string, std::unique_ptr<File>> files_;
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
  // Of a library's file name in a string, if the code also opens libraries. It is `always` only within that
  // call.
  Certainty of_library(const std::string& name) const;
  // Whether a function that may be called later has the name, in a file that opens libraries.
  bool names_for_later(const std::string& name) const;
  // At any certainty. Also those beyond the homes.
  bool imports(const std::string& top_name) const { return top_names_.contains(top_name); }
  bool opens_libraries() const;
  std::vector<LibraryRequest> requests() const;

 private:
  struct Block {
    const PythonFiles::File* file;
    std::string path;
    size_t begin;
    size_t end;
  };
  // A module or a function that is being gone through.
  struct Body {
    const Block& block;
    int depth;  // of calls
    LibraryRequest request{};
    Strings loop_strings{};
    std::map<std::string_view, std::string_view> constants{};  // variables that were given a string
  };

  void run(const Block& block, Certainty certainty, int depth);
  // Returns whether it may have left the function.
  bool run_statements(Body& body, size_t begin, size_t end, Certainty certainty);
  bool imports_what_is_absent(const Statement& statement) const;
  void define(const Block& block, size_t index, std::string_view owner);
  void run_import(const Body& body, const std::vector<Token>& tokens, Certainty certainty);
  void run_expression(Body& body, const std::vector<Token>& tokens, Certainty certainty);
  void call(const Body& body, std::string_view name, Certainty certainty);
  std::string import_dotted(const std::string& importer, std::string_view name, Certainty certainty);

  PythonFiles& files_;
  Strings import_path_;
  Strings homes_;
  std::map<std::string, Certainty> modules_;
  std::set<std::string, std::less<>> top_names_;
  std::multimap<std::string_view, Block> functions_;
  std::map<const Statement*, Certainty> called_;
  std::map<std::string_view, Certainty> strings_;
  std::set<const PythonFiles::File*> read_;
  std::map<const void*, LibraryRequest> requests_;
  bool has_opened_ = false;
};

}  // namespace torchguard::tool
