// The log names only the candidates that exist. The others follow from the search paths that it holds:
// every place before the winner that is not named had no such file.
#include "tool/common/terminal.hpp"
#include "tool/logs/importer.hpp"
#include "tool/logs/package_names.hpp"
#include "tool/logs/why/why.hpp"
#include "tool/process/failed_load.hpp"

namespace torchguard::tool {
namespace {

constexpr const char* kAllowedCopy = "the copy that the policy allows";

// "libc10" and "libc10.so" both match libc10.so.1.
bool answers_to(const std::string& query, std::initializer_list<std::string> names) {
  const std::string prefix = base::contains(query, ".so") ? query + "." : query + ".so";
  return std::ranges::any_of(names, [&](const std::string& name) {
    if (name.empty()) return false;
    const std::string file = base::base_name(name);
    return name == query || base::normal_path(name) == query || base::glob_match(query, file) ||
           file.starts_with(prefix);
  });
}

// The search goes on past a file for another machine, but not past one of these.
bool ends_the_search(trace::Verdict verdict) {
  return verdict == trace::Verdict::forbidden || verdict == trace::Verdict::not_elf ||
         verdict == trace::Verdict::unloadable;
}

// Works out every place that the loader's search for one library visited, and what it found there.
class SearchReconstruction {
 public:
  SearchReconstruction(Process& process, LibraryExplanation& library, std::vector<trace::Passed> passed)
      : process_(process), library_(library), passed_(std::move(passed)) {
    for (const trace::Decision& decision : process.log.decisions) {
      if (decision.name != library.name) continue;
      allowed_ = decision.chosen;
      if (decision.action == trace::Action::redirected && !decision.found.empty()) {
        std::erase_if(passed_, [&](const trace::Passed& file) { return file.path == decision.found; });
        passed_.push_back({decision.found, decision.found_by, trace::Verdict::forbidden,
                           decision.why + " (" + decision.rule + ")"});
      }
    }
  }

  void add_candidates(const loader::Object& requester) {
    // A name with a slash is opened as it is, without a search.
    if (!base::contains(library_.name, "/")) {
      for (const loader::Place& place : process_.world.search().places(requester)) add_place(place);
    }
    // The log may name files that none of those places accounts for.
    for (const trace::Passed& file : passed_) {
      library_.candidates.push_back(
          {file.path, file.found_by, step_phrase(file.found_by), base::name_of(file.verdict), file.detail});
    }
    if (!has_chosen_ && !library_.path.empty()) {
      library_.candidates.push_back({library_.path, library_.found_by, step_phrase(library_.found_by)});
      library_.candidates.back().set_state(CandidateState::chosen);
    }
    const auto is_allowed = [&](const SearchCandidate& candidate) { return candidate.path == allowed_; };
    if (!allowed_.empty() && std::ranges::none_of(library_.candidates, is_allowed)) {
      library_.candidates.push_back({allowed_, trace::Step::policy, "the policy", "", kAllowedCopy});
      library_.candidates.back().set_state(CandidateState::hidden);
    }
  }

 private:
  void add_place(const loader::Place& place) {
    SearchCandidate candidate{.found_by = place.step, .source = step_phrase(place.step)};
    if (place.owner != nullptr) candidate.source += " of " + base::base_name(place.owner->path);
    if (place.directory != nullptr) candidate.path = place.directory->path + library_.name;
    decide_state(candidate);
    library_.candidates.push_back(std::move(candidate));
  }

  // Whether the loader opened `path` from this candidate's place, perhaps in a hwcaps subdirectory.
  bool leads_to(const SearchCandidate& candidate, const std::string& path, trace::Step step) const {
    if (path.empty() || (step != candidate.found_by && step != trace::Step::policy)) return false;
    if (candidate.found_by == trace::Step::cache) {
      return step == trace::Step::cache ||
             (process_.world.is_here() && process_.world.search().cached_path(library_.name, {}) == path);
    }
    const std::string directory =
        base::normal_path(process_.world.located(base::directory_name(candidate.path)));
    const std::string actual = base::normal_path(process_.world.located(base::directory_name(path)));
    return actual == directory ||
           (base::is_within(actual, directory) && base::includes(process_.log.process.loader.subdirectories,
                                                                 actual.substr(directory.size() + 1) + "/"));
  }

  void decide_state(SearchCandidate& candidate) {
    const auto rejected = std::ranges::find_if(
        passed_, [&](const trace::Passed& file) { return leads_to(candidate, file.path, file.found_by); });
    if (rejected != passed_.end()) {
      candidate.path = rejected->path;
      candidate.outcome = base::name_of(rejected->verdict);
      candidate.detail = rejected->detail;
      if (ends_the_search(rejected->verdict)) has_ended_ = true;
      passed_.erase(rejected);
    } else if (!has_chosen_ && leads_to(candidate, library_.path, library_.found_by)) {
      candidate.path = library_.path;
      candidate.set_state(CandidateState::chosen);
      has_chosen_ = has_ended_ = true;
    } else if (!has_ended_) {
      candidate.set_state(CandidateState::absent);
    } else {
      decide_state_after_the_end(candidate);
    }
  }

  // The loader never looked here, so only the disk or the policy can tell whether there is another copy.
  void decide_state_after_the_end(SearchCandidate& candidate) const {
    if (candidate.found_by == trace::Step::cache && process_.world.is_here())
      candidate.path = process_.world.search().cached_path(library_.name, {});
    const bool is_on_disk = process_.world.is_here() && base::exists(candidate.path) &&
                            !base::same_file(candidate.path, library_.path);
    const bool is_allowed_copy = !allowed_.empty() && candidate.path == allowed_ && allowed_ != library_.path;
    if (!is_on_disk && !is_allowed_copy) {
      candidate.set_state(CandidateState::not_reached);
      return;
    }
    candidate.set_state(CandidateState::hidden);
    if (candidate.path == allowed_) candidate.detail = kAllowedCopy;
  }

  Process& process_;
  LibraryExplanation& library_;
  std::vector<trace::Passed> passed_;  // the rejected files that no place has accounted for yet
  std::string allowed_;                // the copy that the policy chose, if it had a say
  bool has_chosen_ = false;
  bool has_ended_ = false;
};

LibraryExplanation explain_library(Process& process, const trace::Object& object) {
  const trace::Log& log = process.log;
  const std::string& name = object.name.empty() ? object.path : object.name;
  LibraryExplanation library{name, object.path, object.search_step()};
  library.asked_by = askers_of(log, object);
  for (const trace::Object* other : log.libraries()) {
    if (other->id != object.needed_by && base::includes(other->needs, object.id))
      library.also_needed_by.push_back(other->path);
  }
  if (library.found_by != trace::Step::path && object.needed_by != 0)
    SearchReconstruction(process, library, object.passed).add_candidates(*process.model_of(object.needed_by));
  return library;
}

// For a library of a load that failed or never ended.
LibraryExplanation explain_library(Process& process, const FailedLoad& failure, const Member& member) {
  const trace::Load& load = failure.load;
  LibraryExplanation library{member.name, member.path, member.found_by};
  library.error = load.failed() ? load.outcome().error : "the log does not say how the load ended";
  for (int i = member.needed_by; i >= 0; i = failure.members[i].needed_by)
    library.asked_by.push_back(failure.members[i].path);
  for (const trace::Object* link : process.log.chain(load.open.caller))
    library.asked_by.push_back(link->path);
  SearchReconstruction(process, library, member.planned->passed)
      .add_candidates(*failure.requester_of(member));
  return library;
}

bool is_explained(const std::vector<LibraryExplanation>& libraries, const Member& member) {
  return std::ranges::any_of(libraries, [&](const LibraryExplanation& other) {
    return other.name == member.name && other.path == member.path;
  });
}

void add_package_and_importer(Process& process, LibraryExplanation& library) {
  if (!library.path.empty()) {
    const installs::PackageId package = package_in(process, library.path);
    library.package = package.name;
    library.version = package.version;
  }
  const std::string& path = library.path.empty() ? library.name : library.path;
  const Importer importer = importer_of(process, path, library.asked_by);
  library.imported_by = importer.text();
  library.asked_by_libraries = importer.chain;
}

}  // namespace

std::vector<LibraryExplanation> explain_libraries(Process& process, const std::string& query,
                                                  NameMatch match) {
  const auto matches = [&](const std::string& path, std::initializer_list<std::string> names) {
    if (match == NameMatch::exact) return answers_to(query, names);
    return !path.empty() && is_named_by(process, path, query);
  };
  std::vector<LibraryExplanation> libraries;
  for (const trace::Object* object : process.log.libraries()) {
    if (matches(object->path, {object->name, object->path, object->realpath, object->soname}))
      libraries.push_back(explain_library(process, *object));
  }
  for (const trace::Load& load : process.log.loads) {
    if (load.succeeded()) continue;
    const FailedLoad failure(process, load);
    for (const Member& member : failure.members) {
      if (member.loaded != nullptr) continue;
      const std::string& path = member.path.empty() ? member.name : member.path;
      if (matches(path, {member.name, member.path}) && !is_explained(libraries, member))
        libraries.push_back(explain_library(process, failure, member));
    }
  }
  for (LibraryExplanation& library : libraries) add_package_and_importer(process, library);
  return libraries;
}

}  // namespace torchguard::tool
