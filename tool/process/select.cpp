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
  std::vector<const trace::Log*> family = {&logs.back()};
  std::set<const trace::Log*> taken = {&logs.back()};
  for (size_t next = 0; next < family.size();) {  // relatives extend the list
    const trace::Process& known = family[next++]->process;
    for (auto newest = logs.rbegin(); newest != logs.rend(); ++newest) {
      const trace::Log& log = *newest;
      const trace::Process& other = log.process;
      const bool is_relative =
          other.host == known.host &&
          (other.started < known.started ? other.pid == known.parent : other.parent == known.pid);
      // In containers, separate runs get the same small pids.
      const auto has_its_pid = [&](const trace::Log* member) {
        return member->process.pid == other.pid && member->process.host == other.host;
      };
      const bool related = known.run.empty()
                               ? other.run.empty() && is_relative && std::ranges::none_of(family, has_its_pid)
                               : other.run == known.run;
      if (related && taken.insert(&log).second) family.push_back(&log);
    }
  }
  paths.clear();
  for (const trace::Log* log : taken) paths.push_back(log->path);
  // A full disk leaves logs with not even a first record. Only their names can tell that they are of this
  // run.
  const std::string& run = logs.back().process.run;
  const std::string oldest = base::base_name(paths.front());
  for (const std::string& path : unreadable) {
    const std::string name = base::base_name(path);
    if (run.empty() ? name > oldest : trace::is_log_of_run(name, run)) paths.push_back(path);
  }
  return paths;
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
  if (!argument.empty() && !base::exists(argument))
    throw NoLogs("cannot read " + argument + ": " + base::error_text(errno));
  if (!argument.empty() && !base::is_directory(argument)) return {argument};
  const std::string directory = argument.empty() ? log_directory() : argument;
  Strings paths = directory.empty() ? Strings() : logs_in(directory);
  if (paths.empty()) {
    throw NoLogs("there is no log" + (directory.empty() ? "" : " in " + directory) +
                 ": the guard did not run, or could not write there. Try: torchguard run -- python3 -c "
                 "'import torch'");
  }
  if (!argument.empty()) return paths;
  const std::string without_log =
      base::read_file(base::join_path(directory, trace::kNoLogFile), 256).value_or("");
  if (without_log > base::base_name(paths.back())) {
    throw NoLogs(
        "the latest run left no log: its command did not run under the guard. To read an earlier one, name "
        "its "
        "file in " +
        directory);
  }
  return latest_run(paths);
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
    std::vector<std::future<void>> workers(std::clamp<size_t>(std::thread::hardware_concurrency(), 1, 8));
    for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
    for (ProgressLine progress;
         workers[0].wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout;)
      progress.show(
          fmt::format("torchguard: reading log {} of {}", std::min(next.load(), paths.size()), paths.size()));
    for (std::future<void>& worker : workers) worker.get();
  }
  std::erase(errors, "");
  if (!errors.empty() && errors.size() == paths.size()) throw BadInput(errors[0]);
  Strings remarks = errors;
  for (const Strings& some : notes) remarks.insert(remarks.end(), some.begin(), some.end());
  for (size_t i = 0; i < remarks.size() && i < 10; ++i) tell("note: " + remarks[i]);
  if (remarks.size() > 10)
    tell("note: " + base::count_of(remarks.size() - 10, "more note") + " about logs that are not whole");
  return errors;
}

trace::Log main_log(const Strings& paths, trace::Depth depth) {
  const auto weights = map_logs(paths, trace::Depth::objects, [](trace::Log& log) {
    log.notes.clear();
    const bool failed = trace::has_error(log.findings);
    return std::tuple(failed, ProcessSketch::of(log), log.path);
  });
  const bool any_failed =
      std::ranges::any_of(weights, [](const auto& weight) { return std::get<bool>(weight); });
  std::vector<ProcessSketch> sketches;
  Strings candidates;
  for (const auto& [failed, process, path] : weights) {
    if (failed != any_failed) continue;
    sketches.push_back(process);
    candidates.push_back(path);
  }
  return std::move(map_logs({candidates[main_process(sketches)]}, depth, [](const trace::Log& log) {
                     return log;
                   }).front());
}

}  // namespace torchguard::tool
