#include "trace/pruning.hpp"

#include <cerrno>

#include "base/paths.hpp"
#include "base/sys.hpp"
#include "trace/log_files.hpp"

namespace torchguard::trace {
namespace {

constexpr int64_t kSparedSeconds = 600;
// A process of another host that was killed cannot be told from one that runs, so its log gets this long.
constexpr int64_t kLongestJobSeconds = int64_t{90} * 24 * 3600;

int64_t seconds_now() { return base::sys::microseconds(CLOCK_REALTIME) / 1'000'000; }

// A part of a file, or less.
std::string read_at(const std::string& path, int64_t offset, size_t size) {
  const base::Descriptor file = base::open_for_reading(path);
  std::string text(size, '\0');
  text.resize(std::max(base::sys::pread(file.get(), text.data(), size, std::max<int64_t>(offset, 0)), 0L));
  return text;
}

// The shim parses no JSON, and these members are in the first bytes of a log, just as it wrote them.
std::string member_in(std::string_view record, const std::string& name) {
  const std::string key = ",\"" + name + "\":";
  const size_t start = record.find(key);
  if (start == std::string_view::npos) return "";
  record.remove_prefix(start + key.size());
  return base::replace_all(std::string(record.substr(0, record.find_first_of(",}"))), "\"", "");
}

struct StoredLog {
  explicit StoredLog(std::string file) : path(std::move(file)) {
    constexpr size_t kHeadSize = 2048;
    const std::string head = read_at(path, 0, kHeadSize);
    const std::string_view record = std::string_view(head).substr(0, head.find('\n'));
    host = member_in(record, "host");
    pid = member_in(record, "pid");
    parent = member_in(record, "parent");
    run = member_in(record, "run");
    forked = member_in(record, "forked") == "true";
  }

  std::string path, host, pid, parent, run;
  bool forked = false;
};

struct StoredRun {
  std::vector<StoredLog> logs;  // oldest first
  bool is_within_limit = false;
};

// Oldest first.
std::vector<StoredRun> runs_in(const std::string& directory, const Strings& names, size_t beyond_limit) {
  std::vector<StoredRun> runs;
  std::map<std::string, size_t> by_id;
  std::map<std::pair<std::string, std::string>, size_t> by_process;
  for (size_t i = 0; i < names.size(); ++i) {
    StoredLog log(base::join_path(directory, names[i]));
    size_t index = runs.size();
    if (!log.run.empty()) {
      index = by_id.try_emplace(log.run, index).first->second;
    } else if (!log.pid.empty()) {
      if (const auto parent = by_process.find({log.host, log.parent}); parent != by_process.end())
        index = parent->second;
      by_process[{log.host, log.pid}] = index;
    }
    if (index == runs.size()) runs.emplace_back();
    runs[index].is_within_limit = i >= beyond_limit;
    runs[index].logs.push_back(std::move(log));
  }
  return runs;
}

bool may_be_written(const StoredLog& log, const StoredRun& run, const std::string& host) {
  constexpr int64_t kTailSize = 256 << 10;  // findings follow the exit record
  const auto status = base::link_status(log.path);
  if (!status) return false;
  const int64_t age = seconds_now() - status->st_mtime;
  if (age < kSparedSeconds) return true;
  const int64_t pid = base::parse_integer(log.pid).value_or(0);
  if (pid <= 0) return false;
  if (log.host == host) return syscall(SYS_kill, pid, 0) == 0;
  // A worker ends in _exit, so it goes by its parent. After an exec, a later log has the same pid.
  const bool is_worker = log.forked && &log != run.logs.data();
  const auto is_same_process = [&](const StoredLog& other) { return other.pid == log.pid; };
  if (is_worker || age > kLongestJobSeconds ||
      std::any_of(&log + 1, run.logs.data() + run.logs.size(), is_same_process))
    return false;
  return !base::contains(read_at(log.path, status->st_size - kTailSize, kTailSize), R"({"type":"exit")");
}

// How many of these logs are older than the newest `limit` bytes.
size_t count_beyond(const std::string& directory, const Strings& names, uint64_t limit) {
  constexpr uint64_t kLeastCharge = 256 << 10;  // so that tiny logs cannot pile up by the million
  uint64_t total = 0;
  for (size_t count = names.size(); count > 0; --count) {
    const auto status = base::link_status(base::join_path(directory, names[count - 1]));
    total += std::max(status ? static_cast<uint64_t>(status->st_size) : 0, kLeastCharge);
    if (total > limit) return count;
  }
  return 0;
}

}  // namespace

bool prune_logs(const std::string& directory, const std::string& host, uint64_t limit) {
  constexpr size_t kMostAtOnce = 1000;
  Strings names = base::list_directory(directory);
  std::erase_if(names, [](const std::string& name) {
    return !name.ends_with(".jsonl") || name.find_first_not_of("0123456789") != kTimeDigits;
  });
  const size_t beyond_limit = count_beyond(directory, names, limit);
  if (beyond_limit == 0) return false;
  size_t deleted = 0;
  for (const StoredRun& run : runs_in(directory, names, beyond_limit)) {
    const auto is_open = [&](const StoredLog& log) { return may_be_written(log, run, host); };
    if (run.is_within_limit || std::ranges::any_of(run.logs, is_open)) continue;
    if (deleted >= kMostAtOnce) return true;
    for (const StoredLog& log : run.logs)
      deleted += static_cast<size_t>(base::sys::unlink(log.path.c_str()) == 0);
  }
  return false;
}

// The tally has a byte for each log since the last pruning, which started it with the time.
void prune_logs_if_due(const std::string& directory, const std::string& host) {
  constexpr int64_t kLeastLogs = 8;
  constexpr int64_t kDirectoryBytesPerLog = 1024;  // about one pruning for each twentieth of its entries
  const std::string tally = base::join_path(directory, ".since-pruning");
  const std::string text = base::read_file(tally, 1 << 20).value_or("");
  const size_t logs = text.find('.');
  const int64_t age = seconds_now() - base::parse_integer(text.substr(0, logs)).value_or(0);
  const auto status = base::status(directory);
  const int64_t most = std::max(kLeastLogs, status ? status->st_size / kDirectoryBytesPerLog : 0);
  if (age >= 0 && age < kSparedSeconds && std::count(text.begin(), text.end(), '.') < most) {
    append_to_log(tally.c_str(), ".");
    return;
  }
  // Renewed first, so that the ranks of a job do not all prune at once.
  base::sys::unlink(tally.c_str());
  const base::Descriptor file(base::sys::open(tally.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600));
  if (file) base::write_quietly(file.get(), std::to_string(seconds_now()));
  if (prune_logs(directory, host)) base::sys::unlink(tally.c_str());
}

}  // namespace torchguard::trace
