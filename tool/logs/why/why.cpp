#include "tool/logs/why/why.hpp"

#include <set>

#include "tool/common/demangle.hpp"
#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

struct Answer {
  std::string process;
  std::vector<LibraryStory> libraries;
  std::vector<SymbolStory> symbols;
  Strings notes;
  TORCHGUARD_FIELDS(process, libraries, symbols, notes)

  bool knows_bindings = true;

  bool empty() const { return libraries.empty() && symbols.empty(); }
};

struct Answers {
  std::vector<Answer> answers;
  Strings suggestions;
  TORCHGUARD_FIELDS(answers, suggestions)
};

std::string library_text(const LibraryStory& story) {
  std::string text = story.path.empty() ? line("{} was not found", story.name)
                                        : line("{} => {}, through {}", base::base_name(story.name),
                                               shown(story.path), step_phrase(story.found_by));
  if (!story.package.empty())
    text += line("  package: {}", installs::PackageId{story.package, story.version}.label());
  if (!story.asked_by_libraries.empty())
    text += line("  asked for by: {}", chain_text(story.asked_by_libraries));
  if (!story.imported_by.empty()) text += line("  imported by: {}", story.imported_by);
  Strings others;
  for (const std::string& path : story.also_needed_by) others.push_back(base::base_name(path));
  if (!others.empty()) text += line("  also needed by: {}", base::list_some(others, 5));
  if (!story.error.empty())
    text += line("  the load did not succeed, so this search is predicted: {}", story.error);
  size_t unreached = 0;
  for (const CandidateStory& candidate : story.candidates) {
    unreached += static_cast<size_t>(candidate.fate == CandidateFate::not_reached);
    if (candidate.fate == CandidateFate::not_reached) continue;
    text +=
        line("  {:14}{}[{}]{}", candidate.outcome, candidate.path.empty() ? "" : shown(candidate.path) + "  ",
             candidate.source, candidate.detail.empty() ? "" : ": " + candidate.detail);
  }
  return unreached == 0 ? text
                        : text + line("  {:14}{}", "not reached", base::count_of(unreached, "more place"));
}

std::string symbol_text(const SymbolStory& story, bool knows_bindings) {
  constexpr size_t kShownUsers = 8;
  std::string text =
      line("{}{}", story.demangled, story.demangled == story.symbol ? "" : "  [" + story.symbol + "]");
  for (const SymbolUse& use : story.uses) {
    text += use.provider.empty() ? "  not found\n" : line("  provided by: {}", shown(use.provider));
    for (const std::string& path : use.displaced) text += line("    a takeover, in place of {}", shown(path));
    for (size_t i = 0; i < use.users.size() && i < kShownUsers; ++i)
      text += line("    for {}", shown(use.users[i]));
    if (use.users.size() > kShownUsers) text += line("    and {} more", use.users.size() - kShownUsers);
  }
  if (story.uses.empty() && knows_bindings) text += "  no other object is bound to it\n";
  for (const std::string& path : story.other_definers)
    text += line("  {}: {}", story.uses.empty() ? "defined in" : "also defined in", shown(path));
  return text;
}

std::string answer_text(const Answer& answer) {
  constexpr size_t kShownSymbols = 40;
  std::string text;
  for (const LibraryStory& story : answer.libraries) text += library_text(story);
  for (size_t i = 0; i < answer.symbols.size() && i < kShownSymbols; ++i)
    text += symbol_text(answer.symbols[i], answer.knows_bindings);
  if (answer.symbols.size() > kShownSymbols)
    text += line("and {} more; --format json lists them all", answer.symbols.size() - kShownSymbols);
  for (const std::string& note : answer.notes) text += line("note: {}", note);
  return text;
}

Answer answer_from(Process process, const std::string& query, bool with_symbols) {
  const trace::Log& log = process.log;
  Answer answer{log.who(), library_stories(process, query)};
  if (with_symbols && (answer.libraries.empty() || base::has_wildcard(query)))
    answer.symbols = symbol_stories(process, query);
  if (answer.empty()) answer.libraries = library_stories(process, query, true);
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
  Answers result;
  const auto disk = std::make_shared<Disk>();
  result.answers = map_logs(
      paths, with_symbols ? trace::Depth::bindings : trace::Depth::events,
      [&](const trace::Log& log) { return answer_from(Process(log, disk), options.name, with_symbols); });
  std::erase_if(result.answers, [](const Answer& answer) { return answer.empty(); });
  if (result.answers.empty()) {
    const trace::Log main = main_log(paths, trace::Depth::bindings);
    if (with_symbols && !main.lack_of_bindings().empty()) tell("note: " + main.lack_of_bindings());
    result.suggestions = near_names(main, options.name);
    tell("no library or symbol of this run matches " + options.name +
         (result.suggestions.empty() ? "" : "; did you mean " + base::join(result.suggestions, ", ") + "?"));
  }
  if (options.format == "json") {
    print(trace::to_json(result));
  } else {
    std::vector<std::pair<std::string, std::string>> texts;
    for (const Answer& answer : result.answers) texts.emplace_back(answer.process, answer_text(answer));
    print_by_process(texts);
  }
  return !result.answers.empty();
}

}  // namespace torchguard::tool
