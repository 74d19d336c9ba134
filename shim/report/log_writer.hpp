// This process's log. Records wait in a bounded buffer until keep() says that the log is wanted.
#pragma once

#include "shim/runtime/settings.hpp"

namespace torchguard::shim {

class LogWriter {
 public:
  LogWriter(const Settings& settings, trace::Console& console) : settings_(settings), console_(console) {}

  // Starts a log, also in a fork child, whose buffer belongs to its parent.
  void begin(const trace::ProcessRecord& process);

  // False if the buffer is full.
  template <class Record>
  bool write(const Record& record) {
    return append(record, kBufferLimit);
  }

  // For decisions and failures. Rather than lose one, the log is kept.
  template <class Record>
  void write_important(const Record& record) {
    if (buffer_.size() > 2 * kBufferLimit) keep();
    append(record, 8 * kBufferLimit);
  }

  // For records that no diagnosis needs; they are dropped first.
  template <class Record>
  void write_bulk(const Record& record) {
    append(record, kBufferLimit / 2);
  }

  void keep();
  void flush();
  // The last flush that is sure to come.
  void finish();

  // Lets the record just written wait for a later flush, unless others of more weight are waiting too.
  void put_off();
  void flush_unless_put_off();

  // Says that the log is incomplete, if it is and that has not been said.
  void admit_loss();

  bool is_kept() const { return kept_; }

  bool is_writing() const { return kept_ && loss_.empty(); }
  // But for look-ups that were put off.
  bool is_whole_on_disk() const {
    return is_writing() && !path_.empty() && dropped_ == 0 &&
           (buffer_.empty() || (waiting_ > 0 && waiting_ <= put_off_));
  }
  const std::string& path() const { return path_; }  // empty until the file exists
  const std::string& unwritten() const { return buffer_; }
  int64_t dropped() const { return dropped_; }

 private:
  static constexpr size_t kBufferLimit = 2 << 20;
  static constexpr size_t kBatch = 160 << 10;

  template <class Record>
  bool append(const Record& record, size_t limit) {
    if (buffer_.size() > limit) {
      ++dropped_;
      return false;
    }

    trace::append_line(buffer_, record);
    ++waiting_;
    if (buffer_.size() > kBatch) flush();
    return true;
  }

  bool create();
  void fail(int error);
  void mark_as_cut() const;

  const Settings& settings_;
  trace::Console& console_;
  std::string directory_;
  std::string name_;
  std::string host_;
  std::string path_;
  std::string buffer_;
  std::string loss_;
  bool prunes_ = false;
  bool kept_ = false;
  bool ends_in_whole_line_ = false;
  bool admitted_ = false;
  int64_t dropped_ = 0;
  size_t waiting_ = 0;  // records since the last flush
  size_t put_off_ = 0;  // of those
};

}  // namespace torchguard::shim
