#include "shim/report/log_writer.hpp"

#include <array>
#include <cerrno>
#include <climits>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/sys.hpp"
#include "trace/log_files.hpp"
#include "trace/pruning.hpp"

namespace torchguard::shim {

// For the Python package, which cannot work it out once the process has changed directory.
extern "C" {
__attribute__((visibility("default"))) constinit std::array<char, PATH_MAX> torchguard_log_path{};
}

void LogWriter::begin(const trace::ProcessRecord& process) {
  const bool by_default = settings_.log_directory.empty();
  directory_ = by_default ? trace::default_log_directory(settings_.environment) : settings_.log_directory;
  name_ = trace::log_file_name(process);
  prunes_ = by_default;
  host_ = process.host;
  path_.clear();
  buffer_.clear();
  loss_.clear();
  kept_ = ends_in_whole_line_ = false;
  dropped_ = 0;
  write(process);
}

void LogWriter::keep() {
  kept_ = true;
  flush();
}

bool LogWriter::create() {
  errno = ENOENT;
  if (directory_.empty() ||
      !base::make_directories(directory_, settings_.log_directory.empty() ? 0700 : 0777))
    return false;
  const std::string path = base::join_path(directory_, name_);
  if (!base::Descriptor(base::sys::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600))) return false;
  path_ = path;
  torchguard_log_path.at(path.copy(torchguard_log_path.data(), PATH_MAX - 1)) = '\0';
  if (prunes_) trace::prune_logs_if_due(directory_, host_);
  return true;
}

void LogWriter::put_off() {
  constexpr size_t kMostPutOff = 32;  // a process that is killed loses them
  put_off_ = std::min(put_off_ + 1, kMostPutOff);
}

void LogWriter::flush_unless_put_off() {
  if (waiting_ == 0 || waiting_ > put_off_) flush();
}

void LogWriter::flush() {
  waiting_ = put_off_ = 0;
  if (!is_writing() || buffer_.empty()) return;
  if (path_.empty() && !create()) return fail(errno);
  const size_t written = trace::append_to_log(path_.c_str(), buffer_, base::Signals::already_blocked);
  const int error = errno;
  if (written > 0) ends_in_whole_line_ = buffer_[written - 1] == '\n';
  // A line that was cut stays in the buffer whole, for the tool.
  buffer_.erase(0, written == 0 ? 0 : buffer_.rfind('\n', written - 1) + 1);

  if (!buffer_.empty()) fail(error);
}

void LogWriter::finish() {
  flush();
  if (is_writing() && !buffer_.empty()) mark_as_cut();
}

// A log that stops at the end of a line is that of a process which called _exit. One that lacks records must
// not look like that, and cutting it is the one mark that needs neither room nor a descriptor.
void LogWriter::mark_as_cut() const {
  constexpr off_t kEndOfRecord = 2;  // "}\n"
  const auto status = base::link_status(path_);
  if (status && S_ISREG(status->st_mode) && ends_in_whole_line_)
    syscall(SYS_truncate, path_.c_str(), status->st_size - kEndOfRecord);
}

void LogWriter::fail(int error) {
  if (error == EMFILE || error == ENFILE) return;  // the next flush tries again
  if (directory_.empty()) {
    loss_ = "no log is kept, because there is no home directory; set TORCHGUARD_LOG_DIR";
  } else if (path_.empty()) {
    loss_ = "no log is kept, because " + directory_ + " cannot be written: " + base::error_text(error);
  } else {
    mark_as_cut();
    loss_ =
        "the rest of the log is lost, because " + path_ + " cannot be written: " + base::error_text(error);
  }
  // Nobody asked for the default directory, so a healthy run without one stays silent.
  if (!settings_.log_directory.empty() || !path_.empty()) admit_loss();
}

void LogWriter::admit_loss() {
  flush();
  if (!kept_ || admitted_ || (loss_.empty() && buffer_.empty())) return;
  admitted_ = true;
  console_.say(loss_.empty() ? "the rest of the log is lost, because no file descriptor is free" : loss_);
}

}  // namespace torchguard::shim
