// The two questions that `why` answers.
#pragma once

#include "tool/process/process.hpp"

namespace torchguard::tool {

// What became of one place in the search. `hidden` is a file that exists, but comes after the end of the
// search.
enum class CandidateState { rejected, absent, chosen, hidden, not_reached };
TORCHGUARD_NAMES(CandidateState, "", "absent", "chosen", "hidden", "not-reached")

struct SearchCandidate {
  std::string path;
  trace::Step found_by{};
  std::string source;   // "RUNPATH of libfoo.so"
  std::string outcome;  // the name of `state`, or the reason for which it was rejected
  std::string detail;
  CandidateState state = CandidateState::rejected;
  TORCHGUARD_FIELDS(path, found_by, source, outcome, detail)

  void set_state(CandidateState value) {
    state = value;
    outcome = base::name_of(value);
  }
};

struct LibraryExplanation {
  std::string name;
  std::string path;  // empty if it was not found
  trace::Step found_by{};
  Strings asked_by;  // nearest first
  Strings also_needed_by;
  std::string error;  // of the load, if that failed; the search is then a prediction
  std::vector<SearchCandidate> candidates;
  std::string package;
  std::string version;
  std::string imported_by;
  TORCHGUARD_FIELDS(name, path, found_by, asked_by, also_needed_by, error, candidates, package, version,
                    imported_by)

  Strings asked_by_libraries;  // `asked_by` without the part that `imported_by` stands for
};

struct SymbolUse {
  std::string provider;  // empty when nothing provided it
  Strings users;
  Strings displaced;  // in a takeover: the definers that users have among their own dependencies
  TORCHGUARD_FIELDS(provider, users, displaced)
};

struct SymbolExplanation {
  std::string symbol;
  std::string demangled;
  std::vector<SymbolUse> uses;
  Strings other_definers;
  TORCHGUARD_FIELDS(symbol, demangled, uses, other_definers)
};

enum class NameMatch {
  exact,  // the query is a name, a path or a glob
  loose,  // it is a package, a product or a part of a file's name
};

std::vector<LibraryExplanation> explain_libraries(Process& process, const std::string& query,
                                                  NameMatch match);
std::vector<SymbolExplanation> explain_symbols(Process& process, const std::string& query);

}  // namespace torchguard::tool
