#include "tool/world/reach.hpp"

#include <functional>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

using Statements = std::vector<Statement>;

bool has_loading_call(std::string_view text) {
  return std::ranges::any_of(installs::catalogue().scan.loading_calls, std::bind_front(base::contains, text));
}

// Also by its start, as "libcore%d.so" names libcore7.so.
bool is_name_of(std::string_view text, const std::string& file) {
  text.remove_prefix(text.rfind('/') + 1);
  const std::string_view start = text.substr(0, text.find_first_of("%{*"));
  const std::string stem = base::library_stem(file);
  if (start.size() < text.size()) return start.size() >= 6 && file.starts_with(start);
  return text == stem || (stem.starts_with("lib") && text == stem.substr(3)) ||
         (text.starts_with(stem + ".") && (file.starts_with(text) || text.ends_with(".so")));
}

// Whether a block is sure to, on this system.
bool raises(const Statements& statements, size_t header) {
  bool is_next_branch_taken = false;
  for (size_t i = header + 1; i < statements[header].end; i = statements[i].end) {
    const std::string_view keyword = statements[i].keyword();
    if (keyword == "raise" || statements[i].text.starts_with("sys.exit(")) return true;
    const bool is_reached =
        keyword == "if" || (is_next_branch_taken && (keyword == "elif" || keyword == "else"));
    const std::optional<bool> holds = !is_reached         ? std::nullopt
                                      : keyword == "else" ? std::optional(true)
                                                          : condition_holds(statements[i].text);
    if (holds == true && raises(statements, i)) return true;
    is_next_branch_taken = holds == false;
  }
  return false;
}

// A load that fails raises ImportError or OSError.
bool swallows(const Statements& statements, size_t try_index) {
  for (size_t i = statements[try_index].end; i < statements.size() && statements[i].keyword() == "except" &&
                                             statements[i].indent == statements[try_index].indent;
       i = statements[i].end) {
    const std::string clause = base::trim(statements[i].text);
    if (clause == "except" ||
        base::matches_any({"*ImportError*", "*OSError*", "*Exception*", "*EnvironmentError*", "*IOError*"},
                          clause))
      return !raises(statements, i);
  }
  return false;
}

// A function that begins with `global x` and `if x is None` sets that up at its first call.
bool guards_first_call(const Statements& statements, size_t begin, size_t if_index) {
  bool tests_a_global = false;
  for (size_t i = begin; i < if_index; ++i) {
    const std::vector<Token> tokens = tokens_of(statements[i].text);
    const bool is_docstring = tokens.size() == 1 && tokens[0].kind == Token::Kind::string;
    if (!is_docstring && statements[i].keyword() != "global") return false;
    for (const Token& token : tokens) {
      const std::string name(token.text);
      tests_a_global = tests_a_global || base::includes(Strings{"if not " + name, "if " + name + " is None"},
                                                        base::trim(statements[if_index].text));
    }
  }
  return tests_a_global;
}

}  // namespace

const PythonFiles::File* PythonFiles::at(const std::string& path) {
  constexpr size_t kLargest = 4 << 20;
  const auto [entry, is_new] = files_.try_emplace(path);
  if (std::optional<std::string> text = is_new ? base::read_file(path, kLargest) : std::nullopt) {
    entry->second = std::make_unique<File>(File{std::move(*text)});
    entry->second->statements = statements_of(entry->second->text);
  }
  return entry->second.get();
}

void Reach::import(const std::string& stem, Certainty certainty) {
  Certainty& known = modules_[stem];
  if (known >= certainty) return;
  known = certainty;
  if (std::ranges::none_of(homes_, [&](const std::string& home) { return base::is_within(stem, home); }))
    return;
  for (const std::string& path : {stem + "/__init__.py", stem + ".py"}) {
    if (const PythonFiles::File* file = files_.at(path)) {
      read_.insert(file);
      return run({file, path, 0, file->statements.size()}, certainty, 0);
    }
  }
  modules_[stem + "/__init__"] = certainty;  // which may be compiled
}

// Returns its stem, or "" if it is beyond the homes.
std::string Reach::import_dotted(const std::string& importer, std::string_view name, Certainty certainty) {
  const size_t dots = std::min(name.find_first_not_of('.'), name.size());
  const Strings parts = base::split(name.substr(dots), ".");
  std::string stem = dots == 0 ? "" : importer;
  for (size_t i = 0; i < dots; ++i) stem = base::directory_name(stem);
  if (dots == 0 && !parts.empty()) {
    top_names_.insert(parts[0]);
    for (const std::string& site : import_path_) {
      const std::string top = site + "/" + parts[0];
      const auto is_there = [&](const std::string& home) { return base::is_within(home, top); };
      if (stem.empty() && std::ranges::any_of(homes_, is_there)) stem = site;
    }
  }
  for (const std::string& part : stem.empty() ? Strings() : parts) import(stem += "/" + part, certainty);
  return stem;
}

void Reach::run(const Block& block, Certainty certainty, int depth) {
  Body body{block, depth, {block.path}};
  run_statements(body, block.begin, block.end, certainty);
  if (!body.request.names.empty()) requests_[&block.file->statements[block.begin]] = std::move(body.request);
}

bool Reach::run_statements(Body& body, size_t begin, size_t end, Certainty certainty) {
  const Statements& statements = body.block.file->statements;
  const Certainty perhaps = std::min(certainty, Certainty::sometimes);
  Certainty otherwise = certainty;  // of the next `elif` or `else`
  bool may_return = false;
  Certainty of_handlers = Certainty::tried;
  for (size_t i = begin; i < end; i = statements[i].end) {
    const Statement& statement = statements[i];
    const std::string_view keyword = statement.keyword();
    Certainty inner = certainty;
    if (keyword == "def" || keyword == "async" || keyword == "class") {
      define(body.block, i, "");
      continue;
    }
    if (keyword == "if" || keyword == "elif") {
      const std::optional<bool> holds =
          guards_first_call(statements, body.block.begin, i) ? true : condition_holds(statement.text);
      const Certainty here = keyword == "if" ? certainty : otherwise;
      if (here != Certainty::never) run_expression(body, tokens_of(statement.text), here);
      inner = !holds ? std::min(here, perhaps) : *holds ? here : Certainty::never;
      otherwise = !holds ? inner : *holds ? Certainty::never : here;
    } else if (keyword == "else") {
      inner = otherwise;
    } else if (keyword == "try") {
      inner = swallows(statements, i) ? Certainty::tried : certainty;
      of_handlers =
          i + 1 < statement.end && imports_what_is_absent(statements[i + 1]) ? perhaps : Certainty::tried;
      otherwise = perhaps;
    } else if (keyword == "except") {
      inner = of_handlers;
    } else if (keyword == "import" || keyword == "from") {
      run_import(body, tokens_of(statement.text), certainty);
    } else {
      run_expression(body, tokens_of(statement.text), certainty);
      if (keyword == "with" && base::contains(statement.text, "suppress")) inner = Certainty::tried;
      if (keyword == "for" || keyword == "while") otherwise = perhaps;
      body.request.is_fatal = body.request.is_fatal || (keyword == "raise" && !body.request.names.empty());
      if (keyword == "return") return true;
    }
    if (inner == Certainty::never || !run_statements(body, i + 1, statement.end, std::min(inner, certainty)))
      continue;
    if (inner == certainty && keyword == "if" && otherwise == Certainty::never) return true;
    may_return = true;
    certainty = perhaps;
  }
  return may_return;
}

// As of a compiled part that was not built. It could still be one of Python's own.
bool Reach::imports_what_is_absent(const Statement& statement) const {
  const std::vector<Token> tokens = tokens_of(statement.text);
  return tokens.size() == 2 && tokens[0].text == "import" && tokens[1].text.starts_with('_') &&
         std::ranges::all_of(import_path_, [&](const std::string& site) {
           return base::expand_glob(base::escape_glob(site + "/" + std::string(tokens[1].text)) + "*")
               .empty();
         });
}

// A call of a class is one of its __init__.
void Reach::define(const Block& block, size_t index, std::string_view owner) {
  const Statements& statements = block.file->statements;
  const Statement& header = statements[index];
  std::string_view name = header.text.substr(header.keyword().size());
  name = Statement{name.substr(std::min(name.find_first_not_of(' '), name.size()))}.keyword();
  if (header.keyword() == "def" && header.end > index + 1 && !called_.contains(&statements[index + 1])) {
    called_[&statements[index + 1]] = Certainty::never;
    functions_.emplace(name == "__init__" ? owner : name,
                       Block{block.file, block.path, index + 1, header.end});
  }
  for (size_t i = index + 1; header.keyword() == "class" && i < header.end; i = statements[i].end)
    define(block, i, name);
}

void Reach::run_import(const Body& body, const std::vector<Token>& tokens, Certainty certainty) {
  const bool is_from = tokens[0].text == "from" && tokens.size() > 2;
  const std::string package = is_from ? import_dotted(body.block.path, tokens[1].text, certainty) : "";
  for (size_t i = is_from ? 3 : 1; i < tokens.size(); ++i) {
    if (tokens[i].kind != Token::Kind::word || tokens[i].text == "as" || tokens[i - 1].text == "as") continue;
    if (!is_from) import_dotted(body.block.path, tokens[i].text, certainty);
    // Only a package has submodules.
    if (!package.empty() && base::is_directory(package))
      import(package + "/" + std::string(tokens[i].text), certainty);
  }
}

void Reach::run_expression(Body& body, const std::vector<Token>& tokens, Certainty certainty) {
  if (tokens.size() < 2) return;  // such as a docstring
  const auto has_word = [&](std::string_view word) {
    return std::ranges::count(tokens, word, &Token::text) > 0;
  };
  if (has_word("lambda")) return;
  if (tokens[0].text != "if" && tokens[0].text != "elif" && (has_word("if") || has_word("and")))
    certainty = std::min(certainty, Certainty::sometimes);
  if (tokens.size() == 3 && tokens[1].text == "=" && tokens[2].kind == Token::Kind::string)
    body.constants[tokens[0].text] = tokens[2].text;
  bool opens = false;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view text = tokens[i].text;
    if (tokens[i].kind == Token::Kind::string) {
      if (text.size() < 200)
        strings_[text] =
            std::max(strings_[text], opens ? certainty : std::min(certainty, Certainty::sometimes));
      if (tokens[0].text == "for") body.loop_strings.emplace_back(text);
    }
    if (tokens[i].kind != Token::Kind::word || i + 3 > tokens.size() || tokens[i + 1].text != "(") continue;
    const std::string_view name = text.substr(text.rfind('.') + 1);
    const bool is_literal = tokens[i + 2].kind == Token::Kind::string && i + 3 < tokens.size() &&
                            base::contains(",)", tokens[i + 3].text);
    const std::string argument(is_literal ? tokens[i + 2].text : "");
    if (name == "import_module" || name == "__import__") import_dotted(body.block.path, argument, certainty);
    const bool is_search = name.ends_with("find_library");
    const bool is_loading = base::includes(installs::catalogue().scan.loading_calls, name);
    opens = opens || is_loading;
    has_opened_ = has_opened_ || is_loading;
    // Nothing can stand in for one that is opened outright.
    if (const auto named = body.constants.find(tokens[i + 2].text);
        is_loading && certainty > Certainty::tried && named != body.constants.end() &&
        base::matches_any({"lib*.so*"}, std::string(named->second)) &&
        named->second.find_first_of("/{% ") == std::string::npos && body.request.names.empty())
      requests_[text.data()] = {
          body.block.path, {std::string(named->second)}, std::min(certainty, Certainty::sometimes), true};
    for (const std::string& wanted : is_search && !is_literal ? body.loop_strings : Strings{argument}) {
      if (wanted.empty() || wanted.find_first_of("/\\{% ") != std::string::npos ||
          !(is_search || (is_loading && base::contains(wanted, ".so"))))
        continue;
      base::add_once(body.request.names, wanted);
      body.request.certainty = std::max(body.request.certainty, certainty);
      body.request.is_fatal = body.request.is_fatal || (is_loading && certainty > Certainty::tried);
    }
    call(body, name, certainty);
  }
}

// The function of that name in the same file, or else the only one.
void Reach::call(const Body& body, std::string_view name, Certainty certainty) {
  constexpr int kDeepest = 5;
  const auto [first, last] = functions_.equal_range(name);
  auto function =
      std::find_if(first, last, [&](const auto& entry) { return entry.second.file == body.block.file; });
  if (function == last && first != last && std::next(first) == last) function = first;
  if (function == last || body.depth == kDeepest) return;
  const Block& block = function->second;
  Certainty& known = called_[&block.file->statements[block.begin]];
  if (known < certainty) run(block, known = certainty, body.depth + 1);
}

Certainty Reach::of_module(const std::string& stem) const {
  const auto found = modules_.find(stem);
  return found == modules_.end() ? Certainty::never : found->second;
}

Certainty Reach::of_library(const std::string& name) const {
  Certainty most = Certainty::never;
  for (const auto& [text, certainty] : strings_) {
    if (has_opened_ && certainty > most && is_name_of(text, name)) most = certainty;
  }
  return most;
}

bool Reach::names_for_later(const std::string& name) const {
  const std::string start = base::library_stem(name).substr(0, 6);
  return std::ranges::any_of(read_, [&](const PythonFiles::File* file) {
    const auto names_it = [&](const Token& token) {
      return token.kind == Token::Kind::string && is_name_of(token.text, name);
    };
    return base::contains(file->text, start) && has_loading_call(file->text) &&
           std::ranges::any_of(tokens_of(file->text), names_it);
  });
}

bool Reach::opens_libraries() const {
  return has_opened_ || std::ranges::any_of(read_, [](const PythonFiles::File* file) {
           return has_loading_call(file->text);
         });
}

std::vector<LibraryRequest> Reach::requests() const {
  std::vector<LibraryRequest> all;
  for (const auto& [place, request] : requests_) all.push_back(request);
  std::ranges::stable_sort(
      all, {}, [](const LibraryRequest& request) { return std::tie(request.file, request.names); });
  return all;
}

}  // namespace torchguard::tool
