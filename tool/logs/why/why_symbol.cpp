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
  std::string marker_;  // a word that every matching symbol contains
};

using ExplanationsBySymbol = std::map<std::string, SymbolExplanation>;

void add_use(SymbolExplanation& explanation, const std::string& provider, const std::string& user) {
  auto use = std::ranges::find(explanation.uses, provider, &SymbolUse::provider);
  if (use == explanation.uses.end()) use = explanation.uses.insert(use, {provider, {}});
  base::add_once(use->users, user);
}

void add_bindings(const trace::Log& log, const SymbolQuery& wanted, ExplanationsBySymbol& explanations) {
  for (const trace::Bindings& bindings : log.bindings) {
    for (const std::string& symbol : bindings.symbols) {
      if (wanted.matches(symbol))
        add_use(explanations[symbol], log.object(bindings.to).path, log.object(bindings.from).path);
    }
  }
}

void add_lookups(const trace::Log& log, const SymbolQuery& wanted, ExplanationsBySymbol& explanations) {
  for (const trace::Lookup& lookup : log.lookups) {
    if (!wanted.matches(lookup.symbol)) continue;
    std::string how = base::name_of(lookup.call);
    if (lookup.handle != 0) how += " in " + base::base_name(log.object(lookup.handle).path);
    if (lookup.inferred) how += ", inferred";
    add_use(explanations[lookup.symbol], log.object(lookup.provider).path,
            log.object(lookup.caller).path + " (" + how + ")");
  }
}

void add_undefined_symbols(const trace::Log& log, const SymbolQuery& wanted,
                           ExplanationsBySymbol& explanations) {
  for (const trace::Load& load : log.loads) {
    const loader::LoadError error = loader::parse_load_error(load.outcome().english_error());
    if (!error.symbol.empty() && wanted.matches(error.symbol))
      add_use(explanations[error.symbol], "", error.object);
  }
}

// Adds the libraries that define a symbol, but provided it to nothing.
void add_other_definers(Process& process, const SymbolQuery& wanted, ExplanationsBySymbol& explanations) {
  for (const trace::Object* object : process.log.libraries()) {
    if (!process.has(object->realpath)) continue;
    for (const loader::Export& offered : process.library(object->realpath).exports()) {
      if (!wanted.matches(offered.name)) continue;
      SymbolExplanation& explanation = explanations[std::string(offered.name)];
      const auto is_provider = [&](const SymbolUse& use) { return use.provider == object->path; };
      if (std::ranges::none_of(explanation.uses, is_provider))
        base::add_once(explanation.other_definers, object->path);
    }
  }
}

void mark_takeovers(Process& process, ExplanationsBySymbol& explanations) {
  const auto is_contested = [](const auto& entry) {
    return entry.second.uses.size() + entry.second.other_definers.size() > 1;
  };
  if (process.log.process.forked || std::ranges::none_of(explanations, is_contested)) return;
  LinkMap map(process, nullptr);
  for (const Takeover& takeover : takeovers_in(map)) {
    for (auto& [symbol, explanation] : explanations) {
      for (SymbolUse& use : explanation.uses) {
        if (use.provider == takeover.provider->path() && takeover.symbols.contains(symbol))
          base::add_once(use.displaced, takeover.displaced->path());
      }
    }
  }
}

}  // namespace

std::vector<SymbolExplanation> explain_symbols(Process& process, const std::string& query) {
  const SymbolQuery wanted(query);
  ExplanationsBySymbol explanations;
  add_bindings(process.log, wanted, explanations);
  add_lookups(process.log, wanted, explanations);
  add_undefined_symbols(process.log, wanted, explanations);
  add_other_definers(process, wanted, explanations);
  mark_takeovers(process, explanations);
  std::vector<SymbolExplanation> result;
  for (auto& [symbol, explanation] : explanations) {
    explanation.symbol = symbol;
    explanation.demangled = demangle(symbol);
    result.push_back(std::move(explanation));
  }
  std::stable_partition(result.begin(), result.end(),
                        [](const SymbolExplanation& explanation) { return !explanation.uses.empty(); });
  return result;
}

}  // namespace torchguard::tool
