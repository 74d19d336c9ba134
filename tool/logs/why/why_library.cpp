// The log names only the candidates that exist. The others follow from the search paths that it holds:
// every place before the winner that is not named had no such file.
#include "tool/common/terminal.hpp"
#include "tool/logs/importer.hpp"
#include "tool/logs/package_names.hpp"
#include "tool/logs/why/why.hpp"
#include "tool/process/failed_load.hpp"

namespace torchguard::tool {
namespace {

bool answers_to(const std::string& query, std::initializer_list<std::string> names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return !name.empty() &&
           (name == query || base::normal_path(name) == query ||
            base::glob_match(query, base::base_name(name)) ||
            base::base_name(name).starts_with(query + (base::contains(query, ".so") ? "." : ".so")));
  });
}

class SearchRetold {
 public:
  SearchRetold(Process& process, LibraryStory& story, std::vector<trace::Passed> passed)
      : process_(process), story_(story), passed_(std::move(passed)) {
    for (const trace::Decision& decision : process.log.decisions) {
      if (decision.name != story.name) continue;
      allowed_ = decision.chosen;
      if (decision.action == trace::Action::redirected && !decision.found.empty()) {
        std::erase_if(passed_, [&](const trace::Passed& file) { return file.path == decision.found; });
        passed_.push_back({decision.found, decision.found_by, trace::Verdict::forbidden,
                           decision.why + " (" + decision.rule + ")"});
      }
    }
  }

  void tell(const loader::Object& requester) {
    for (const loader::Place& place : base::contains(story_.name, "/")
                                          ? std::vector<loader::Place>()
                                          : process_.world.search().places(requester)) {
      const trace::Step step = place.step;
      const std::string source =
          step_phrase(step) + (place.owner != nullptr ? " of " + base::base_name(place.owner->path) : "");
      story_.candidates.push_back(
          {place.directory != nullptr ? place.directory->path + story_.name : "", step, source, "", ""});
      settle(story_.candidates.back());
    }
    for (const trace::Passed& lost : passed_)
      story_.candidates.push_back(
          {lost.path, lost.found_by, step_phrase(lost.found_by), base::name_of(lost.verdict), lost.detail});
    if (!won_ && !story_.path.empty())
      story_.candidates.push_back(
          CandidateStory{story_.path, story_.found_by, step_phrase(story_.found_by)}.ends_as(
              CandidateFate::chosen));
    const auto is_allowed = [&](const CandidateStory& candidate) { return candidate.path == allowed_; };
    if (!allowed_.empty() && std::ranges::none_of(story_.candidates, is_allowed)) {
      story_.candidates.push_back(
          CandidateStory{allowed_, trace::Step::policy, "the policy", "", "the copy that the policy allows"}
              .ends_as(CandidateFate::hidden));
    }
  }

 private:
  // Whether the loader opened `path` from this candidate's place, perhaps in a hwcaps subdirectory.
  bool leads_to(const CandidateStory& candidate, const std::string& path, trace::Step step) const {
    if (path.empty() || (step != candidate.found_by && step != trace::Step::policy)) return false;
    if (candidate.found_by == trace::Step::cache) {
      return step == trace::Step::cache ||
             (process_.world.is_here() && process_.world.search().cached_path(story_.name, {}) == path);
    }
    const std::string directory =
        base::normal_path(process_.world.located(base::directory_name(candidate.path)));
    const std::string actual = base::normal_path(process_.world.located(base::directory_name(path)));
    return actual == directory ||
           (base::is_within(actual, directory) && base::includes(process_.log.process.loader.subdirectories,
                                                                 actual.substr(directory.size() + 1) + "/"));
  }

  void settle(CandidateStory& candidate) {
    const auto lost = std::ranges::find_if(
        passed_, [&](const trace::Passed& file) { return leads_to(candidate, file.path, file.found_by); });
    if (lost != passed_.end()) {
      candidate = {lost->path, candidate.found_by, candidate.source, base::name_of(lost->verdict),
                   lost->detail};
      ended_ = ended_ || lost->verdict == trace::Verdict::forbidden ||
               lost->verdict == trace::Verdict::not_elf || lost->verdict == trace::Verdict::unloadable;
      passed_.erase(lost);
    } else if (!won_ && leads_to(candidate, story_.path, story_.found_by)) {
      candidate.path = story_.path;
      candidate.ends_as(CandidateFate::chosen);
      won_ = ended_ = true;
    } else if (!ended_) {
      candidate.ends_as(CandidateFate::absent);
    } else {
      if (candidate.found_by == trace::Step::cache && process_.world.is_here())
        candidate.path = process_.world.search().cached_path(story_.name, {});
      const bool is_there = process_.world.is_here() && base::exists(candidate.path) &&
                            !base::same_file(candidate.path, story_.path);
      candidate.ends_as(is_there ||
                                (!allowed_.empty() && candidate.path == allowed_ && allowed_ != story_.path)
                            ? CandidateFate::hidden
                            : CandidateFate::not_reached);
      if (candidate.fate == CandidateFate::hidden && candidate.path == allowed_)
        candidate.detail = "the copy that the policy allows";
    }
  }

  Process& process_;
  LibraryStory& story_;
  std::vector<trace::Passed> passed_;
  std::string allowed_;
  bool won_ = false;
  bool ended_ = false;
};

LibraryStory story_of(Process& process, const trace::Object& object) {
  const trace::Log& log = process.log;
  LibraryStory story{object.name.empty() ? object.path : object.name, object.path, object.search_step()};
  story.asked_by = askers_of(log, object);
  for (const trace::Object* other : log.libraries()) {
    if (other->id != object.needed_by && base::includes(other->needs, object.id))
      story.also_needed_by.push_back(other->path);
  }
  if (story.found_by != trace::Step::path && object.needed_by != 0)
    SearchRetold(process, story, object.passed).tell(*process.model_of(object.needed_by));
  return story;
}

void add_package_and_importer(Process& process, LibraryStory& story) {
  const installs::PackageId package =
      story.path.empty() ? installs::PackageId() : package_in(process, story.path);
  story.package = package.name;
  story.version = package.version;
  const Importer importer =
      importer_of(process, story.path.empty() ? story.name : story.path, story.asked_by);
  story.imported_by = importer.text();
  story.asked_by_libraries = importer.chain;
}

}  // namespace

std::vector<LibraryStory> library_stories(Process& process, const std::string& query, bool loosely) {
  const auto matches = [&](const std::string& path, std::initializer_list<std::string> names) {
    return loosely ? !path.empty() && is_named_by(process, path, query) : answers_to(query, names);
  };
  std::vector<LibraryStory> stories;
  for (const trace::Object* object : process.log.libraries()) {
    if (matches(object->path, {object->name, object->path, object->realpath, object->soname}))
      stories.push_back(story_of(process, *object));
  }
  for (const trace::Load& load : process.log.loads) {
    if (load.succeeded()) continue;
    const FailedLoad failure(process, load);
    for (const Member& member : failure.members) {
      const auto is_told = [&](const LibraryStory& other) {
        return other.name == member.name && other.path == member.path;
      };
      if (member.loaded != nullptr ||
          !matches(member.path.empty() ? member.name : member.path, {member.name, member.path}) ||
          std::ranges::any_of(stories, is_told))
        continue;
      LibraryStory& story = stories.emplace_back(LibraryStory{member.name, member.path, member.found_by});
      story.error = load.failed() ? load.outcome().error : "the log does not say how the load ended";
      for (int i = member.needed_by; i >= 0; i = failure.members[i].needed_by)
        story.asked_by.push_back(failure.members[i].path);
      for (const trace::Object* link : process.log.chain(load.open.caller))
        story.asked_by.push_back(link->path);
      SearchRetold(process, story, member.planned->passed).tell(*failure.requester_of(member));
    }
  }
  for (LibraryStory& story : stories) add_package_and_importer(process, story);
  return stories;
}

}  // namespace torchguard::tool
