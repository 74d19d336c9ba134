// The two questions that `why` answers.
#pragma once

#include "tool/process/process.hpp"

namespace torchguard::tool {

enum class CandidateFate { lost, absent, chosen, hidden, not_reached };
TORCHGUARD_NAMES(CandidateFate, "", "absent", "chosen", "hidden", "not-reached")

struct CandidateStory {
  std::string path;
  trace::Step found_by{};
  std::string source;   // "RUNPATH of libfoo.so"
  std::string outcome;  // the name of `fate`, or of the verdict of one that lost
  std::string detail;
  CandidateFate fate = CandidateFate::lost;
  TORCHGUARD_FIELDS(path, found_by, source, outcome, detail)

  CandidateStory& ends_as(CandidateFate value) {
    fate = value;
    outcome = base::name_of(value);
    return *this;
  }
};

struct LibraryStory {
  std::string name;
  std::string path;  // empty if it was not found
  trace::Step found_by{};
  Strings asked_by;  // nearest first
  Strings also_needed_by;
  std::string error;  // of the load, if that failed; the search is then a prediction
  std::vector<CandidateStory> candidates;
  std::string package;
  std::string version;
  std::string imported_by;
  TORCHGUARD_FIELDS(name, path, found_by, asked_by, also_needed_by, error, candidates, package, version,
                    imported_by)

  Strings asked_by_libraries;  // the same without the interpreter's part, if `imported_by` stands for that
};

struct SymbolUse {
  std::string provider;  // empty when nothing provided it
  Strings users;
  Strings displaced;  // in a takeover: the definers that users have among their own dependencies
  TORCHGUARD_FIELDS(provider, users, displaced)
};

struct SymbolStory {
  std::string symbol;
  std::string demangled;
  std::vector<SymbolUse> uses;
  Strings other_definers;
  TORCHGUARD_FIELDS(symbol, demangled, uses, other_definers)
};

// `loosely`, the query is a package, a product or a part of a file's name.
std::vector<LibraryStory> library_stories(Process& process, const std::string& query, bool loosely = false);
std::vector<SymbolStory> symbol_stories(Process& process, const std::string& query);

}  // namespace torchguard::tool
