#include "tool/world/reach.hpp"

#include <array>
#include <functional>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

using Statements = std::vector<Statement>;

// A shorter start of a library's name would match too many.
constexpr size_t kShortestStart = 6;

bool has_loading_call(std::string_view text) {
  return std::ranges::any_of(installs::catalogue().scan.loading_calls, std::bind_front(base::contains, text));
}

Certainty at_most_sometimes(Certainty certainty) { return std::min(certainty, Certainty::sometimes); }

// Whether a string names this file, whose library_stem is `stem`. A format names it by its start, as
// "libcore%d.so" names libcore7.so.
bool is_name_of(std::string_view text, std::string_view file, std::string_view stem) {
  text.remove_prefix(text.rfind('/') + 1);
  const auto is_placeholder = [](char c) { return c == '%' || c == '{' || c == '*'; };
  const std::string_view start(text.begin(), std::ranges::find_if(text, is_placeholder));
  if (start.size() < text.size()) return start.size() >= kShortestStart && file.starts_with(start);
  if (text == stem || (stem.starts_with("lib") && text == stem.substr(3))) return true;
  return text.starts_with(stem) && text.substr(stem.size()).starts_with('.') &&
         (file.starts_with(text) || text.ends_with(".so"));
}

// Whether the block of this statement is sure to raise an exception on this system.
bool raises(const Statements& statements, size_t header) {
  bool is_next_branch_taken = false;
  for (size_t i = header + 1; i < statements[header].end; i = statements[i].end) {
    const std::string_view keyword = statements[i].keyword();
    if (keyword == "raise" || statements[i].text.starts_with("sys.exit(")) return true;
    std::optional<bool> holds;
    if (keyword == "if" || (keyword == "elif" && is_next_branch_taken))
      holds = condition_holds(statements[i].text);
    if (keyword == "else" && is_next_branch_taken) holds = true;
    if (holds == true && raises(statements, i)) return true;
    is_next_branch_taken = holds == false;
  }
  return false;
}

// A load that fails raises ImportError or OSError.
bool catches_failed_load(std::string_view clause) {
  constexpr std::array<std::string_view, 5> kCaught = {"ImportError", "OSError", "Exception",
                                                       "EnvironmentError", "IOError"};
  return std::ranges::any_of(kCaught, std::bind_front(base::contains, clause)) ||
         base::trim(clause) == "except";
}

// Whether the code goes on after a load fails in this `try`.
bool swallows(const Statements& statements, size_t try_index) {
  const Statement& header = statements[try_index];
  for (size_t i = header.end; i < statements.size(); i = statements[i].end) {
    if (statements[i].keyword() != "except" || statements[i].indent != header.indent) break;
    if (catches_failed_load(statements[i].text)) return !raises(statements, i);
  }
  return false;
}

// A function that begins with `global x` and `if x is None` sets x up at its first call.
bool guards_first_call(const Statements& statements, size_t begin, size_t if_index) {
  const std::string_view text = statements[if_index].text;
  if (!text.starts_with("if not ") && !base::contains(text, " is None")) return false;
  std::vector<Token> declared;
  for (size_t i = begin; i < if_index; ++i) {
    const std::vector<Token> tokens = tokens_of(statements[i].text);
    const bool is_docstring = tokens.size() == 1 && tokens[0].is_string();
    if (!is_docstring && statements[i].keyword() != "global") return false;
    declared.insert(declared.end(), tokens.begin(), tokens.end());
  }
  const std::string condition = base::trim(text);
  return std::ranges::any_of(declared, [&](const Token& token) {
    const std::string name(token.text);
    return condition == "if not " + name || condition == "if " + name + " is None";
  });
}

// Nothing else in an expression matters here, so other statements need not be split into tokens.
bool may_have_call_or_string(std::string_view statement) {
  return base::contains(statement, "(") || base::contains(statement, "\"") || base::contains(statement, "'");
}

// How surely the calls of a statement are made, if the statement itself is reached at `certainty`.
Certainty certainty_within(const std::vector<Token>& tokens, Certainty certainty) {
  const bool is_condition = tokens[0].text == "if" || tokens[0].text == "elif";
  for (const Token& token : tokens) {
    if (token.kind == Token::Kind::other) continue;
    if (token.text == "lambda") return Certainty::never;
    if (!is_condition && (token.text == "if" || token.text == "and"))
      certainty = at_most_sometimes(certainty);
  }
  return certainty;
}

// Paths and formats are left out, since they are no names that could be searched for.
void add_requested_name(LibraryRequest& request, std::string_view name, Certainty certainty, bool is_fatal) {
  if (name.empty() || name.find_first_of("/\\{% ") != std::string::npos) return;
  base::add_once(request.names, name);
  request.certainty = std::max(request.certainty, certainty);
  request.is_fatal = request.is_fatal || is_fatal;
}

}  // namespace

const PythonFile* PythonFiles::at(const std::string& path) {
  constexpr size_t kLargest = 4 << 20;
  const auto [entry, is_new] = files_.try_emplace(path);
  std::unique_ptr<PythonFile>& file = entry->second;
  if (!is_new) return file.get();
  if (std::optional<std::string> text = base::read_file(path, kLargest)) {
    file = std::make_unique<PythonFile>(PythonFile{path, std::move(*text)});
    file->statements = statements_of(file->text);
  }
  return file.get();
}

void Reach::import(const std::string& stem, Certainty certainty) {
  constexpr int kDeepestImport = 200;  // Python's own limit on recursion is reached about then
  // Broken text such as `import a..b` would give one module ever new stems.
  if (stem.ends_with('/') || stem.ends_with('.') || import_depth_ == kDeepestImport) return;
  Certainty& known = modules_[stem];
  if (known >= certainty) return;
  known = certainty;
  if (std::ranges::none_of(homes_, [&](const std::string& home) { return base::is_within(stem, home); }))
    return;
  const PythonFile* file = files_.at(stem + "/__init__.py");
  if (file == nullptr) file = files_.at(stem + ".py");
  if (file == nullptr) {
    modules_[stem + "/__init__"] = certainty;  // a package's __init__ may be compiled
    return;
  }
  read_.insert(file);
  ++import_depth_;
  run({file, 0, file->statements.size()}, certainty, 0);
  --import_depth_;
}

// The first entry of the import path where this top-level module is or holds one of the homes; or "".
std::string Reach::site_with_home(std::string_view top_name) const {
  for (const std::string& site : import_path_) {
    for (const std::string& home : homes_) {
      if (home.starts_with(site) && !site.empty() && base::is_within(home, (site + "/").append(top_name)))
        return site;
    }
  }
  return "";
}

// Imports a name such as "a.b" or "..c". Returns its stem, or "" if it is beyond the homes.
std::string Reach::import_dotted(const PythonFile& importer, std::string_view name, Certainty certainty) {
  if (name.empty()) return "";
  const size_t dots = std::min(name.find_first_not_of('.'), name.size());
  std::string stem;
  if (dots == 0) {
    const std::string_view top_name = name.substr(0, name.find('.'));
    top_names_.insert(std::string(top_name));
    stem = site_with_home(top_name);
  } else {
    stem = importer.path;
    for (size_t i = 0; i < dots; ++i) stem = base::directory_name(stem);
  }
  if (stem.empty()) return "";
  for (const std::string& part : base::split(name.substr(dots), ".")) {
    stem.append("/").append(part);
    import(stem, certainty);
  }
  return stem;
}

void Reach::run(CodeBlock block, Certainty certainty, int call_depth) {
  BlockState state{block, call_depth};
  run_statements(state, block.begin, block.end, certainty);
  if (state.request.names.empty()) return;
  state.request.file = block.file->path;
  requests_[&block.file->statements[block.begin]] = std::move(state.request);
}

bool Reach::run_statements(BlockState& state, size_t begin, size_t end, Certainty certainty) {
  const Statements& statements = state.block.file->statements;
  ControlFlow flow{.of_next = certainty, .of_else = certainty};
  bool may_return = false;
  for (size_t i = begin; i < end; i = statements[i].end) {
    const std::string_view keyword = statements[i].keyword();
    const Certainty of_block = run_statement(state, i, keyword, flow);
    if (keyword == "return") return true;
    if (of_block == Certainty::never || statements[i].end == i + 1) continue;
    if (!run_statements(state, i + 1, statements[i].end, std::min(of_block, flow.of_next))) continue;
    // The block may have returned. If it was sure to be entered, the rest is taken to be skipped.
    if (keyword == "if" && of_block == flow.of_next && flow.of_else == Certainty::never) return true;
    may_return = true;
    flow.of_next = at_most_sometimes(flow.of_next);
  }
  return may_return;
}

Certainty Reach::run_statement(BlockState& state, size_t index, std::string_view keyword, ControlFlow& flow) {
  const PythonFile& file = *state.block.file;
  if (keyword == "def" || keyword == "async" || keyword == "class") {
    define(file, index, "");
    return Certainty::never;
  }
  if (keyword == "if") return run_condition(state, index, flow.of_next, flow);
  if (keyword == "elif") return run_condition(state, index, flow.of_else, flow);
  if (keyword == "else") return flow.of_else;
  if (keyword == "try") return run_try(file, index, flow);
  if (keyword == "except") return flow.of_except;

  const std::string_view text = file.statements[index].text;
  if (keyword == "import" || keyword == "from") {
    run_import(file, tokens_of(text), flow.of_next);
    return flow.of_next;
  }
  if (may_have_call_or_string(text)) run_expression(state, tokens_of(text), flow.of_next);
  if (keyword == "with" && base::contains(text, "suppress")) return Certainty::tried;
  if (keyword == "for" || keyword == "while") flow.of_else = at_most_sometimes(flow.of_next);
  if (keyword == "raise" && !state.request.names.empty()) state.request.is_fatal = true;
  return flow.of_next;
}

// `certainty` is how surely the condition is evaluated.
Certainty Reach::run_condition(BlockState& state, size_t index, Certainty certainty, ControlFlow& flow) {
  flow.of_else = Certainty::never;
  if (certainty == Certainty::never) return Certainty::never;
  const Statements& statements = state.block.file->statements;
  const std::vector<Token> tokens = tokens_of(statements[index].text);
  run_expression(state, tokens, certainty);
  if (guards_first_call(statements, state.block.begin, index)) return certainty;
  const std::optional<bool> holds = condition_holds(tokens);
  if (holds == true) return certainty;
  if (holds == false) {
    flow.of_else = certainty;
    return Certainty::never;
  }
  flow.of_else = std::min(certainty, at_most_sometimes(flow.of_next));
  return flow.of_else;
}

Certainty Reach::run_try(const PythonFile& file, size_t index, ControlFlow& flow) const {
  const Statements& statements = file.statements;
  const bool will_fail = index + 1 < statements[index].end && imports_what_is_absent(statements[index + 1]);
  flow.of_else = at_most_sometimes(flow.of_next);
  flow.of_except = will_fail ? flow.of_else : Certainty::tried;
  return swallows(statements, index) ? Certainty::tried : flow.of_next;
}

// Such as `import _speedups`, when that compiled part was not built. It could still be one of Python's own.
bool Reach::imports_what_is_absent(const Statement& statement) const {
  const std::vector<Token> tokens = tokens_of(statement.text);
  if (tokens.size() != 2 || tokens[0].text != "import" || !tokens[1].text.starts_with('_')) return false;
  return std::ranges::all_of(import_path_, [&](const std::string& site) {
    return base::expand_glob(base::escape_glob(site + "/" + std::string(tokens[1].text)) + "*").empty();
  });
}

// Records a function, or the methods of a class. A call of a class is a call of its __init__.
void Reach::define(const PythonFile& file, size_t index, std::string_view class_name) {
  const Statements& statements = file.statements;
  const Statement& header = statements[index];
  if (header.end == index + 1) return;
  const std::string_view keyword = header.keyword();
  const size_t name_start = std::min(header.text.find_first_not_of(' ', keyword.size()), header.text.size());
  const std::string_view name = first_word_of(header.text.substr(name_start));
  if (keyword == "class") {
    for (size_t i = index + 1; i < header.end; i = statements[i].end) define(file, i, name);
  } else if (keyword == "def" && called_.try_emplace(&statements[index + 1], Certainty::never).second) {
    functions_[name == "__init__" ? class_name : name].push_back({&file, index + 1, header.end});
  }
}

void Reach::run_import(const PythonFile& importer, const std::vector<Token>& tokens, Certainty certainty) {
  const auto is_imported_name = [&](size_t i) {
    return tokens[i].is_word() && tokens[i].text != "as" && tokens[i - 1].text != "as";
  };
  if (tokens[0].text != "from" || tokens.size() <= 2) {
    for (size_t i = 1; i < tokens.size(); ++i) {
      if (is_imported_name(i)) import_dotted(importer, tokens[i].text, certainty);
    }
    return;
  }
  // In `from package import name`, the name may be a submodule.
  const std::string package = import_dotted(importer, tokens[1].text, certainty);
  if (package.empty() || !base::is_directory(package)) return;
  for (size_t i = 3; i < tokens.size(); ++i) {
    if (is_imported_name(i)) import((package + "/").append(tokens[i].text), certainty);
  }
}

void Reach::run_expression(BlockState& state, const std::vector<Token>& tokens, Certainty certainty) {
  constexpr size_t kLongestName = 199;
  if (tokens.size() < 2) return;  // such as a docstring
  certainty = certainty_within(tokens, certainty);
  if (certainty == Certainty::never) return;
  if (tokens.size() == 3 && tokens[1].text == "=" && tokens[2].is_string())
    state.constants[tokens[0].text] = tokens[2].text;
  Certainty of_strings = at_most_sometimes(certainty);
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i].is_string()) {
      if (tokens[i].text.size() <= kLongestName) strings_.emplace_back(tokens[i].text, of_strings);
      if (tokens[0].text == "for") state.loop_strings.push_back(tokens[i].text);
    } else if (tokens[i].is_word() && i + 2 < tokens.size() && tokens[i + 1].text == "(") {
      if (run_call(state, call_at(tokens, i), certainty)) of_strings = certainty;
    }
  }
}

Reach::CallSite Reach::call_at(const std::vector<Token>& tokens, size_t index) {
  const std::string_view dotted = tokens[index].text;
  const Token& next = tokens[index + 2];
  CallSite call{dotted.substr(dotted.rfind('.') + 1), next.text};
  if (next.is_string() && index + 3 < tokens.size() && base::contains(",)", tokens[index + 3].text))
    call.literal = next.text;
  return call;
}

bool Reach::run_call(BlockState& state, const CallSite& call, Certainty certainty) {
  if (call.literal && (call.function == "import_module" || call.function == "__import__"))
    import_dotted(*state.block.file, *call.literal, certainty);
  const bool searches = call.function.ends_with("find_library");
  const bool opens = base::includes(installs::catalogue().scan.loading_calls, call.function);
  const bool is_fatal = opens && certainty > Certainty::tried;
  has_opened_ = has_opened_ || opens;
  if (is_fatal) request_constant(state, call, certainty);
  if (call.literal) {
    if (searches || (opens && base::contains(*call.literal, ".so")))
      add_requested_name(state.request, *call.literal, certainty, is_fatal);
  } else if (searches) {
    // Its argument is taken to be the variable of a loop over names.
    for (const std::string_view name : state.loop_strings)
      add_requested_name(state.request, name, certainty, is_fatal);
  }
  enter_function(state, call.function, certainty);
  return opens;
}

// For `name = "libx.so.1"` and then `CDLL(name)`. It is a request of its own, since no other library can
// stand in for that one.
void Reach::request_constant(const BlockState& state, const CallSite& call, Certainty certainty) {
  const auto constant = state.constants.find(call.next);
  if (constant == state.constants.end() || !state.request.names.empty()) return;
  const std::string name(constant->second);
  if (!base::glob_match("lib*.so*", name) || name.find_first_of("/{% ") != std::string::npos) return;
  requests_[call.function.data()] = {.file = state.block.file->path,
                                     .names = {name},
                                     .certainty = at_most_sometimes(certainty),
                                     .is_fatal = true};
}

// Runs the function of that name in the caller's file, or else the only one of that name.
void Reach::enter_function(const BlockState& caller, std::string_view name, Certainty certainty) {
  constexpr int kDeepest = 5;
  const auto found = functions_.find(name);
  if (found == functions_.end() || caller.call_depth == kDeepest) return;
  const std::vector<CodeBlock>& namesakes = found->second;
  auto function = std::ranges::find(namesakes, caller.block.file, &CodeBlock::file);
  if (namesakes.size() == 1) function = namesakes.begin();
  if (function == namesakes.end()) return;
  Certainty& known = called_[&function->file->statements[function->begin]];
  if (known >= certainty) return;
  known = certainty;
  run(*function, certainty, caller.call_depth + 1);
}

Certainty Reach::of_module(const std::string& stem) const {
  const auto found = modules_.find(stem);
  return found == modules_.end() ? Certainty::never : found->second;
}

Certainty Reach::of_library(const std::string& name) const {
  if (!has_opened_) return Certainty::never;
  const std::string stem = base::library_stem(name);
  Certainty most = Certainty::never;
  for (const auto& [text, certainty] : strings_) {
    if (certainty > most && is_name_of(text, name, stem)) most = certainty;
  }
  return most;
}

bool Reach::names_for_later(const std::string& name) const {
  const std::string stem = base::library_stem(name);
  const auto names_it = [&](const Token& token) {
    return token.is_string() && is_name_of(token.text, name, stem);
  };
  return std::ranges::any_of(read_, [&](const PythonFile* file) {
    return base::contains(file->text, stem.substr(0, kShortestStart)) && has_loading_call(file->text) &&
           std::ranges::any_of(tokens_of(file->text), names_it);
  });
}

bool Reach::opens_libraries() const {
  return has_opened_ ||
         std::ranges::any_of(read_, [](const PythonFile* file) { return has_loading_call(file->text); });
}

std::vector<LibraryRequest> Reach::requests() const {
  std::vector<LibraryRequest> all;
  for (const auto& [place, request] : requests_) all.push_back(request);
  std::ranges::stable_sort(
      all, {}, [](const LibraryRequest& request) { return std::tie(request.file, request.names); });
  return all;
}

}  // namespace torchguard::tool
