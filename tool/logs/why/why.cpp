#include "tool/logs/why/why.hpp"

#include <set>

#include "tool/common/demangle.hpp"
#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

struct ProcessAnswer {
  std::string process;
  std::vector<LibraryExplanation> libraries;
  std::vector<SymbolExplanation> symbols;
  Strings notes;
  TORCHGUARD_FIELDS(process, libraries, symbols, notes)

  bool knows_bindings = true;

  bool empty() const { return libraries.empty() && symbols.empty(); }
};

struct WhyAnswers {
  std::vector<ProcessAnswer> answers;
  Strings suggestions;
  TORCHGUARD_FIELDS(answers, suggestions)
};

std::string library_heading(const LibraryExplanation& library) {
  if (library.path.empty()) return line("{} was not found", library.name);
  return line("{} => {}, through {}", base::base_name(library.name), shown(library.path),
              step_phrase(library.found_by));
}

std::string candidate_line(const SearchCandidate& candidate) {
  std::string text;
  if (!candidate.path.empty()) text = shown(candidate.path) + "  ";
  text += "[" + candidate.source + "]";
  if (!candidate.detail.empty()) text += ": " + candidate.detail;
  return line("  {:14}{}", candidate.outcome, text);
}

std::string search_text(const std::vector<SearchCandidate>& candidates) {
  std::string text;
  size_t unreached = 0;
  for (const SearchCandidate& candidate : candidates) {
    if (candidate.state == CandidateState::not_reached) {
      ++unreached;
    } else {
      text += candidate_line(candidate);
    }
  }
  if (unreached > 0) text += line("  {:14}{}", "not reached", base::count_of(unreached, "more place"));
  return text;
}

std::string library_text(const LibraryExplanation& library) {
  std::string text = library_heading(library);
  if (!library.package.empty())
    text += line("  package: {}", installs::PackageId{library.package, library.version}.label());
  if (!library.asked_by_libraries.empty())
    text += line("  asked for by: {}", chain_text(library.asked_by_libraries));
  if (!library.imported_by.empty()) text += line("  imported by: {}", library.imported_by);
  Strings others;
  for (const std::string& path : library.also_needed_by) others.push_back(base::base_name(path));
  if (!others.empty()) text += line("  also needed by: {}", base::list_some(others, 5));
  if (!library.error.empty())
    text += line("  the load did not succeed, so this search is predicted: {}", library.error);
  return text + search_text(library.candidates);
}

std::string use_text(const SymbolUse& use) {
  constexpr size_t kShownUsers = 8;
  std::string text = use.provider.empty() ? "  not found\n" : line("  provided by: {}", shown(use.provider));
  for (const std::string& path : use.displaced) text += line("    a takeover, in place of {}", shown(path));
  for (size_t i = 0; i < use.users.size() && i < kShownUsers; ++i)
    text += line("    for {}", shown(use.users[i]));
  if (use.users.size() > kShownUsers) text += line("    and {} more", use.users.size() - kShownUsers);
  return text;
}

std::string symbol_text(const SymbolExplanation& symbol, bool knows_bindings) {
  std::string heading = symbol.demangled;
  if (symbol.demangled != symbol.symbol) heading += "  [" + symbol.symbol + "]";
  std::string text = line("{}", heading);
  for (const SymbolUse& use : symbol.uses) text += use_text(use);
  if (symbol.uses.empty() && knows_bindings) text += "  no other object is bound to it\n";
  const char* label = symbol.uses.empty() ? "defined in" : "also defined in";
  for (const std::string& path : symbol.other_definers) text += line("  {}: {}", label, shown(path));
  return text;
}

std::string answer_text(const ProcessAnswer& answer) {
  constexpr size_t kShownSymbols = 40;
  std::string text;
  for (const LibraryExplanation& library : answer.libraries) text += library_text(library);
  for (size_t i = 0; i < answer.symbols.size() && i < kShownSymbols; ++i)
    text += symbol_text(answer.symbols[i], answer.knows_bindings);
  if (answer.symbols.size() > kShownSymbols)
    text += line("and {} more; --format json lists them all", answer.symbols.size() - kShownSymbols);
  for (const std::string& note : answer.notes) text += line("note: {}", note);
  return text;
}

ProcessAnswer answer_from(Process process, const std::string& query, bool with_symbols) {
  const trace::Log& log = process.log;
  ProcessAnswer answer{log.who(), explain_libraries(process, query, NameMatch::exact)};
  if (with_symbols && (answer.libraries.empty() || base::has_wildcard(query)))
    answer.symbols = explain_symbols(process, query);
  if (answer.empty()) answer.libraries = explain_libraries(process, query, NameMatch::loose);
  if (!answer.empty() && process.lacks_files()) {
    answer.notes.emplace_back(
        "not all of the libraries are on this machine, so other copies and definers may be missing here");
  }
  answer.knows_bindings = log.lack_of_bindings().empty();
  if (!answer.symbols.empty() && !answer.knows_bindings) answer.notes.push_back(log.lack_of_bindings());
  return answer;
}

Strings near_names(const trace::Log& log, const std::string& query) {
  std::set<std::string> names;
  for (const trace::Object* object : log.libraries()) names.insert(base::base_name(object->path));
  for (const trace::Load& load : log.loads) {
    for (const trace::Planned& entry : load.open.predicted) names.insert(base::base_name(entry.name));
  }
  for (const trace::Lookup& lookup : log.lookups) names.insert(lookup.symbol);
  for (const trace::Bindings& bindings : log.bindings) {
    for (const std::string& symbol : bindings.symbols)
      names.insert(query.starts_with("_Z") ? symbol : function_name(demangle(symbol)));
  }
  names.erase("");
  return base::nearest(query.substr(0, query.find('(')), {names.begin(), names.end()}, 5);
}

}  // namespace

bool answer_why(const LogOptions& options) {
  const Strings paths = select_logs(options.log);
  const bool with_symbols = !base::contains(options.name, ".so");
  WhyAnswers result;
  const auto disk = std::make_shared<Disk>();
  const trace::Depth depth = with_symbols ? trace::Depth::bindings : trace::Depth::events;
  result.answers = map_logs(paths, depth, [&](const trace::Log& log) {
    return answer_from(Process(log, disk), options.name, with_symbols);
  });
  std::erase_if(result.answers, [](const ProcessAnswer& answer) { return answer.empty(); });
  if (result.answers.empty()) {
    const trace::Log main = main_log(paths, trace::Depth::bindings);
    if (with_symbols && !main.lack_of_bindings().empty()) tell("note: " + main.lack_of_bindings());
    result.suggestions = near_names(main, options.name);
    std::string message = "no library or symbol of this run matches " + options.name;
    if (!result.suggestions.empty())
      message += "; did you mean " + base::join(result.suggestions, ", ") + "?";
    tell(message);
  }
  if (options.format == "json") {
    print(trace::to_json(result));
  } else {
    std::vector<std::pair<std::string, std::string>> texts;
    for (const ProcessAnswer& answer : result.answers)
      texts.emplace_back(answer.process, answer_text(answer));
    print_by_process(texts);
  }
  return !result.answers.empty();
}

}  // namespace torchguard::tool
