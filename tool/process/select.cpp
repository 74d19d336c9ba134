#include "tool/process/select.hpp"

#include <atomic>
#include <cerrno>
#include <chrono>
#include <future>
#include <set>
#include <thread>

#include "base/paths.hpp"
#include "tool/common/terminal.hpp"
#include "tool/process/main_process.hpp"
#include "trace/log_files.hpp"

namespace torchguard::tool {
namespace {

// Editors, rsync and macOS leave hidden files that are named after a log.
bool is_named_like_a_log(const std::string& name) {
  return !name.starts_with('.') && (name.ends_with(".jsonl") || name.ends_with(".jsonl.gz"));
}

// Each file and directory counts once, however many links lead to it. Opening a FIFO would wait for ever.
void collect_logs(const std::string& directory, int depth, std::set<base::FileId>& seen, Strings& paths) {
  for (const auto& [name, is_regular] :
       base::directory_entries(directory).value_or(std::vector<base::DirectoryEntry>())) {
    const std::string path = base::join_path(directory, name);
    const auto status = base::status(path);
    if (is_named_like_a_log(name)) {
      // A log goes by its own name, not by that of a link such as latest.jsonl.
      const bool is_link = status && !is_regular && !base::link_target(path).empty();
      if (!status || (S_ISREG(status->st_mode) && seen.insert(base::FileId::of(*status)).second))
        paths.push_back(is_link ? base::real_path(path) : path);
    } else if (depth < 4 && status && S_ISDIR(status->st_mode) &&
               seen.insert(base::FileId::of(*status)).second) {
      collect_logs(path, depth + 1, seen, paths);
    }
  }
}

bool is_parent_or_child(const trace::ProcessRecord& known, const trace::ProcessRecord& other) {
  if (other.host != known.host) return false;
  if (other.started < known.started) return other.pid == known.parent;
  return other.parent == known.pid;
}

// Whether `other` belongs to the same run as `known`, which is one of `members`.
bool is_of_same_run(const trace::ProcessRecord& known, const trace::ProcessRecord& other,
                    const std::vector<const trace::Log*>& members) {
  if (!known.run.empty()) return other.run == known.run;
  if (!other.run.empty() || !is_parent_or_child(known, other)) return false;
  // In containers, separate runs get the same small pids.
  return std::ranges::none_of(members, [&](const trace::Log* member) {
    return member->process.pid == other.pid && member->process.host == other.host;
  });
}

// The paths of the last log and of the others of its run, in the order of `logs`.
Strings logs_of_last_run(const std::vector<trace::Log>& logs) {
  std::vector<const trace::Log*> members = {&logs.back()};
  std::set<const trace::Log*> taken = {&logs.back()};
  for (size_t next = 0; next < members.size();) {  // the list grows as it is gone through
    const trace::ProcessRecord& known = members[next++]->process;
    for (auto newest = logs.rbegin(); newest != logs.rend(); ++newest) {
      const trace::Log& log = *newest;
      if (is_of_same_run(known, log.process, members) && taken.insert(&log).second) members.push_back(&log);
    }
  }
  Strings paths;
  for (const trace::Log* log : taken) paths.push_back(log->path);
  return paths;
}

// The newest log and its relatives: the same `torchguard run`, or processes linked by parentage.
Strings latest_run(Strings paths) {
  constexpr ptrdiff_t kMostConsidered = 4096;
  paths.erase(paths.begin(), paths.end() - std::min(kMostConsidered, std::ssize(paths)));
  std::vector<trace::Log> logs;
  Strings unreadable;
  for (const std::string& path : paths) {
    try {
      logs.push_back(trace::read_log(path, trace::Depth::process));
    } catch (const trace::UnreadableLog&) {
      if (&path == &paths.back()) return {path};  // let the caller say why
      unreadable.push_back(path);
    }
  }
  Strings selected = logs_of_last_run(logs);
  // A full disk leaves logs with not even a first record. Only their names can tell that they are of this
  // run.
  const std::string& run = logs.back().process.run;
  const std::string oldest = base::base_name(selected.front());
  for (const std::string& path : unreadable) {
    const std::string name = base::base_name(path);
    const bool is_of_this_run = run.empty() ? name > oldest : trace::is_log_of_run(name, run);
    if (is_of_this_run) selected.push_back(path);
  }
  return selected;
}

[[noreturn]] void throw_no_log(const std::string& directory) {
  std::string message = "there is no log";
  if (!directory.empty()) message += " in " + directory;
  throw NoLogs(
      message +
      ": the guard did not run, or could not write there. Try: torchguard run -- python3 -c 'import torch'");
}

Strings logs_named_by(const std::string& argument) {
  if (!base::exists(argument)) throw NoLogs("cannot read " + argument + ": " + base::error_text(errno));
  if (!base::is_directory(argument)) return {argument};
  Strings paths = logs_in(argument);
  if (paths.empty()) throw_no_log(argument);
  return paths;
}

Strings logs_of_latest_run() {
  const std::string directory = log_directory();
  if (directory.empty()) throw_no_log(directory);
  const Strings paths = logs_in(directory);
  if (paths.empty()) throw_no_log(directory);
  const std::string without_log =
      base::read_file(base::join_path(directory, trace::kNoLogFile), 256).value_or("");
  if (without_log > base::base_name(paths.back())) {
    throw NoLogs(
        "the latest run left no log: its command did not run under the guard. "
        "To read an earlier one, name its file in " +
        directory);
  }
  return latest_run(paths);
}

// Runs `work` on several threads at once. Each takes the index of its next log from `next`.
void read_in_parallel(const std::function<void()>& work, const std::atomic<size_t>& next, size_t total) {
  std::vector<std::future<void>> workers(std::clamp<size_t>(std::thread::hardware_concurrency(), 1, 8));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (ProgressLine progress;
       workers[0].wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout;)
    progress.show(fmt::format("torchguard: reading log {} of {}", std::min(next.load(), total), total));
  for (std::future<void>& worker : workers) worker.get();
}

void tell_notes_about_logs(const Strings& errors, const std::vector<Strings>& notes) {
  constexpr size_t kMostShown = 10;
  Strings remarks = errors;
  for (const Strings& some : notes) remarks.insert(remarks.end(), some.begin(), some.end());
  for (size_t i = 0; i < remarks.size() && i < kMostShown; ++i) tell("note: " + remarks[i]);
  if (remarks.size() > kMostShown)
    tell("note: " + base::count_of(remarks.size() - kMostShown, "more note") +
         " about logs that are not whole");
}

}  // namespace

std::string log_directory() {
  const std::string named = base::value_of(environment(), "TORCHGUARD_LOG_DIR");
  return named.empty() ? trace::default_log_directory(environment()) : named;
}

Strings logs_in(const std::string& directory) {
  Strings paths;
  std::set<base::FileId> seen = {base::file_id(directory)};
  collect_logs(directory, 0, seen, paths);
  std::ranges::stable_sort(paths, {}, [](std::string_view path) { return path.substr(path.rfind('/') + 1); });
  return paths;
}

Strings select_logs(const std::string& argument) {
  if (argument.empty()) return logs_of_latest_run();
  return logs_named_by(argument);
}

Strings select_logs(const Strings& arguments) {
  if (arguments.empty()) return select_logs(std::string());
  Strings paths;
  for (const std::string& argument : arguments)
    std::ranges::move(select_logs(argument), std::back_inserter(paths));
  return paths;
}

Strings for_each_log(const Strings& paths, trace::Depth depth,
                     const std::function<void(size_t, trace::Log&)>& visit) {
  Strings errors(paths.size());
  std::vector<Strings> notes(paths.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = 0; (index = next++) < paths.size();) {
      try {
        trace::Log log = trace::read_log(paths[index], depth);
        for (const std::string& note : log.notes) notes[index].push_back(paths[index] + ": " + note);
        visit(index, log);
        if (log.notes.empty()) notes[index].clear();  // the visitor has taken them over
      } catch (const trace::UnreadableLog& error) {
        errors[index] = error.what();
      }
    }
  };
  if (paths.size() == 1) {
    work();
  } else {
    read_in_parallel(work, next, paths.size());
  }
  std::erase(errors, "");
  if (!errors.empty() && errors.size() == paths.size()) throw BadInput(errors[0]);
  tell_notes_about_logs(errors, notes);
  return errors;
}

trace::Log main_log(const Strings& paths, trace::Depth depth) {
  const auto summaries = map_logs(paths, trace::Depth::objects, [](trace::Log& log) {
    log.notes.clear();
    const bool failed = trace::has_error(log.findings);
    return std::tuple(failed, ProcessSketch::of(log), log.path);
  });
  const bool any_failed =
      std::ranges::any_of(summaries, [](const auto& summary) { return std::get<bool>(summary); });
  std::vector<ProcessSketch> sketches;
  Strings candidates;
  for (const auto& [failed, process, path] : summaries) {
    if (failed != any_failed) continue;
    sketches.push_back(process);
    candidates.push_back(path);
  }
  const std::string& main = candidates[main_process(sketches)];
  std::vector<trace::Log> logs = map_logs({main}, depth, [](const trace::Log& log) { return log; });
  return std::move(logs.front());
}

}  // namespace torchguard::tool
