#include <cctype>

#include "loader/error_text.hpp"
#include "tool/common/demangle.hpp"
#include "tool/logs/why/why.hpp"
#include "tool/process/takeovers.hpp"

namespace torchguard::tool {
namespace {

class SymbolQuery {
 public:
  explicit SymbolQuery(const std::string& text)
      : text_(text), is_glob_(text.find_first_of("*?") != std::string::npos) {
    // Demangling every symbol is slow, and the longest word of a name is also in its mangled form.
    std::string word;
    for (const char c : text.substr(0, text.find_first_of("(<[")) + " ") {
      if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_') {
        word += c;
        continue;
      }
      if (word.size() > marker_.size() &&
          !base::includes(Strings{"std", "string", "operator", "vtable", "typeinfo", "for"}, word))
        marker_ = word;
      word.clear();
    }
  }

  bool matches(std::string_view symbol) const {
    if (symbol == text_) return true;
    if (!base::contains(symbol, marker_)) return false;
    if (is_glob_ && base::glob_match(text_, std::string(symbol))) return true;
    if (!symbol.starts_with("_Z")) return false;
    const std::string demangled = demangle(symbol);
    const std::string name = function_name(demangled);
    return demangled == simplify(text_) || name == text_ || name.ends_with("::" + text_) ||
           (is_glob_ && (base::glob_match(text_, demangled) || base::glob_match(text_, name)));
  }

 private:
  std::string text_;
  bool is_glob_;
  std::string marker_;
};

void add_use(SymbolStory& story, const std::string& provider, const std::string& user) {
  auto use = std::ranges::find(story.uses, provider, &SymbolUse::provider);
  if (use == story.uses.end()) use = story.uses.insert(use, {provider, {}});
  base::add_once(use->users, user);
}

void mark_takeovers(Process& process, std::map<std::string, SymbolStory>& stories) {
  const auto is_contested = [](const auto& entry) {
    return entry.second.uses.size() + entry.second.other_definers.size() > 1;
  };
  if (process.log.process.forked || std::ranges::none_of(stories, is_contested)) return;
  LinkMap map(process, nullptr);
  for (const Takeover& takeover : takeovers_in(map)) {
    for (auto& [symbol, story] : stories) {
      for (SymbolUse& use : story.uses) {
        if (use.provider == takeover.provider->path() && takeover.symbols.contains(symbol))
          base::add_once(use.displaced, takeover.displaced->path());
      }
    }
  }
}

}  // namespace

std::vector<SymbolStory> symbol_stories(Process& process, const std::string& query) {
  const trace::Log& log = process.log;
  const SymbolQuery wanted(query);
  std::map<std::string, SymbolStory> stories;
  for (const trace::Bindings& bindings : log.bindings) {
    for (const std::string& symbol : bindings.symbols) {
      if (wanted.matches(symbol))
        add_use(stories[symbol], log.object(bindings.to).path, log.object(bindings.from).path);
    }
  }
  for (const trace::Lookup& lookup : log.lookups) {
    if (!wanted.matches(lookup.symbol)) continue;
    const std::string how =
        base::name_of(lookup.call) +
        (lookup.handle != 0 ? " in " + base::base_name(log.object(lookup.handle).path) : "") +
        (lookup.inferred ? ", inferred" : "");
    add_use(stories[lookup.symbol], log.object(lookup.provider).path,
            log.object(lookup.caller).path + " (" + how + ")");
  }
  for (const trace::Load& load : log.loads) {
    const loader::LoadError error = loader::parse_load_error(load.outcome().english_error());
    if (!error.symbol.empty() && wanted.matches(error.symbol))
      add_use(stories[error.symbol], "", error.object);
  }
  for (const trace::Object* object : log.libraries()) {
    if (!process.has(object->realpath)) continue;
    for (const loader::Export& offered : process.library(object->realpath).exports()) {
      if (!wanted.matches(offered.name)) continue;
      SymbolStory& story = stories[std::string(offered.name)];
      const auto is_provider = [&](const SymbolUse& use) { return use.provider == object->path; };
      if (std::ranges::none_of(story.uses, is_provider)) base::add_once(story.other_definers, object->path);
    }
  }
  mark_takeovers(process, stories);
  std::vector<SymbolStory> result;
  for (auto& [symbol, story] : stories) {
    story.symbol = symbol;
    story.demangled = demangle(symbol);
    result.push_back(std::move(story));
  }
  std::stable_partition(result.begin(), result.end(),
                        [](const SymbolStory& story) { return !story.uses.empty(); });
  return result;
}

}  // namespace torchguard::tool
