#include "trace/pruning.hpp"

#include <cerrno>

#include "base/paths.hpp"
#include "base/sys.hpp"
#include "trace/log_files.hpp"

namespace torchguard::trace {
namespace {

constexpr int64_t kSparedSeconds = 600;

int64_t seconds_now() { return base::sys::microseconds(CLOCK_REALTIME) / 1'000'000; }

bool is_running(const std::string& name, const std::string& host) {
  const std::string lead = "-" + file_name_part(host) + "-";
  const std::string_view rest = std::string_view(name).substr(kTimeDigits);
  if (!rest.starts_with(lead)) return false;
  const auto pid =
      base::parse_integer(rest.substr(lead.size(), rest.find_first_of("-.", lead.size()) - lead.size()));
  return pid > 0 && syscall(SYS_kill, *pid, 0) == 0;
}

}  // namespace

bool prune_logs(const std::string& directory, const std::string& host, uint64_t limit) {
  constexpr uint64_t kLeastCharge = 256 << 10;  // so that tiny logs cannot pile up by the million
  constexpr size_t kMostAtOnce = 1000;
  Strings names = base::list_directory(directory);
  std::erase_if(names, [](const std::string& name) {
    return !name.ends_with(".jsonl") || name.find_first_not_of("0123456789") != kTimeDigits;
  });
  for (uint64_t total = 0; !names.empty(); names.pop_back()) {
    const auto status = base::link_status(base::join_path(directory, names.back()));
    total += std::max(status ? static_cast<uint64_t>(status->st_size) : 0, kLeastCharge);
    if (total > limit) break;
  }
  const int64_t recent = seconds_now() - kSparedSeconds;
  size_t deleted = 0;
  for (size_t i = 0; i < std::min(names.size(), kMostAtOnce); ++i) {
    const std::string path = base::join_path(directory, names[i]);
    const auto status = base::link_status(path);
    if (status && status->st_mtime < recent && !is_running(names[i], host))
      deleted += static_cast<size_t>(base::sys::unlink(path.c_str()) == 0);
  }
  return names.size() > kMostAtOnce && deleted > 0;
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
