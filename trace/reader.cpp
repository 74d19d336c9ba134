#include "trace/reader.hpp"

#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <set>
#include <utility>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "trace/decoder.hpp"
#include "trace/fingerprint.hpp"

namespace torchguard::trace {
namespace {

// What must be read before the rest of a record can be.
struct Heading {
  std::string type;
  int64_t format = 0;
  TORCHGUARD_FIELDS(type, format)
};

bool nests_too_deeply(std::string_view line) {
  int brackets = 0;  // most records have too few to be looked at byte by byte
  for (const char bracket : {'[', '{'}) {
    for (size_t at = 0;
         brackets <= kDeepestNesting && (at = line.find(bracket, at)) != std::string_view::npos; ++at)
      ++brackets;
  }
  if (brackets <= kDeepestNesting) return false;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < line.size() && depth <= kDeepestNesting; ++i) {
    const char c = line[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (!quoted) depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
  }
  return depth > kDeepestNesting;
}

// Every record that the guard writes begins so.
constexpr std::string_view kLead = R"({"type":")";

// Without parsing it. "" unless the line begins as the guard writes it.
std::string_view type_of(std::string_view line) {
  const size_t end = line.starts_with(kLead) ? line.find('"', kLead.size()) : std::string_view::npos;
  return end == std::string_view::npos ? "" : line.substr(kLead.size(), end - kLead.size());
}

class Reader {
 public:
  Reader(Log& log, Depth depth, uint64_t size)
      : log_(log), depth_(depth), decoder_{kLeastMemoryAllowed + 100 * size} {}

  bool has_enough() const { return depth_ == Depth::process && log_.process.format != 0; }

  // A NUL must follow the text.
  void feed(std::string_view text) {
    decoder_.spend(text.size() / 4);  // lines that hold nothing still take time
    while (!text.empty() && !has_enough()) {
      if (partial_.empty() && !skipping_ && is_skipped(Bindings::kType)) skip_bindings(text);
      const size_t end = end_of_line(text);
      const std::string_view part = text.substr(0, end);
      if (partial_.empty() && !skipping_ && is_skipped(type_of(part))) skipping_ = true;
      if (!skipping_ && partial_.size() + part.size() > kLongestLine) {
        reject("is longer than 16 MB");
        skipping_ = is_rejected_ = true;
      }
      if (!skipping_) partial_ += part;
      if (skipping_) glance_at(part);
      if (end == std::string_view::npos) return;
      finish_line();
      text.remove_prefix(end + 1);
    }
  }

  void finish() {
    // An outline parses few records, and would not see that the last one is cut.
    if (!skipping_) glance_at(partial_);
    const bool is_open = skipping_ || partial_.starts_with('{');
    if (!has_enough() && ((is_open && !looks_whole()) || (!skipping_ && !take_line())))
      reject("is cut short");
    if (log_.process.format == 0) throw UnreadableLog(log_.path + " is not a torchguard log: it is empty");
    if (depth_ == Depth::outline) {
      if (log_.exit) fingerprint_.add(*log_.exit);
      log_.fingerprint = fingerprint_.value();
      for (const std::string& path : fingerprint_.own_libraries())
        log_.own_libraries.push_back(bytes_from_json_string(path));
    }
    if (rejected_ > kMostLineNotes) {
      log_.notes.push_back(base::count_of(rejected_ - kMostLineNotes, "more line") + " could not be read");
    }
    if (!unknown_.empty()) {
      log_.notes.push_back("records of an unknown type were skipped: " +
                           base::list_some({unknown_.begin(), unknown_.end()}));
    }
  }

 private:
  static constexpr size_t kMostLineNotes = 3;
  static constexpr std::array kOnlyFingerprinted = {Lookup::kType,      Packages::kType, Torch::kType,
                                                    PolicyInUse::kType, Decision::kType, Finding::kType};

  void finish_line() {
    if (skipping_ && !looks_whole()) reject("is damaged");
    if (!skipping_ && !take_line())
      reject(nests_too_deeply(partial_) ? "nests deeper than 32 levels" : "is damaged");
    partial_.clear();
    skipping_ = is_rejected_ = has_nul_ = false;
    ++line_;
  }

  bool is_skipped(std::string_view type) const {
    if (log_.process.format == 0 || depth_ == Depth::bindings) return false;
    return type == Bindings::kType ||
           (depth_ == Depth::objects && (type == Lookup::kType || type == Open::kType));
  }

  // They are most lines of a log. Any that is not plainly whole is left for the general way.
  void skip_bindings(std::string_view& text) {
    constexpr std::string_view kStart = R"({"type":"bindings")";
    while (text.size() > kStart.size() && std::memcmp(text.data(), kStart.data(), kStart.size()) == 0) {
      const char* end = strchrnul(text.data(), '\n');
      if (*end != '\n' || end[-1] != '}') return;
      text.remove_prefix(end + 1 - text.data());
      ++line_;
    }
  }

  // The same pass finds the zeros that a crashed file system leaves.
  size_t end_of_line(std::string_view text) {
    const size_t stop = strchrnul(text.data(), '\n') - text.data();
    has_nul_ = has_nul_ || (stop < text.size() && text[stop] == '\0');
    return stop < text.size() && text[stop] == '\n' ? stop : text.find('\n', stop);
  }

  // A record that is not parsed must still show a cut.
  void glance_at(std::string_view part) {
    if (const size_t last = part.find_last_not_of(" \t\r"); last != std::string_view::npos)
      last_byte_ = part[last];
  }
  bool looks_whole() const { return is_rejected_ || (last_byte_ == '}' && !has_nul_); }

  // Adds the line to the fingerprint, and cuts it down to what an outline keeps. Returns whether any is left.
  bool outline_line(std::string_view type) {
    if (type == Rank::kType || type == Exit::kType) return true;
    fingerprint_.add(line_);  // which a note may give
    if (type == Object::kType) {
      fingerprint_.add_object(partial_);
      return false;
    }
    if (base::includes(kOnlyFingerprinted, type)) {
      fingerprint_.add(partial_);
      return false;
    }
    if (type == Open::kType) {
      fingerprint_.add_open(partial_);
    } else {
      fingerprint_.add_event(partial_);
    }
    const size_t predicted = type == Open::kType ? partial_.find(R"(,"predicted":)") : std::string::npos;
    if (predicted != std::string::npos) partial_.replace(predicted, std::string::npos, "}");
    return true;
  }

  void reject(const std::string& why) {
    if (log_.process.format == 0) {
      if (partial_.starts_with(R"({"type":"process")"))
        throw UnreadableLog(log_.path + " cannot be read: its first record " + why);
      throw UnreadableLog(log_.path +
                          " is not a torchguard log: it does not start with a process record. If it has an "
                          "error's text, try: torchguard explain --error - < " +
                          base::shell_quote(log_.path));
    }
    const std::string damage = "line " + std::to_string(line_) + " " + why;
    if (log_.damage.empty()) log_.damage = damage;
    log_.went_on = log_.went_on || partial_.starts_with(kLead) || kLead.starts_with(partial_);
    if (++rejected_ <= kMostLineNotes) log_.notes.push_back(damage + " and was skipped");
  }

  bool take_line() {
    if (partial_.starts_with("\xef\xbb\xbf")) partial_.erase(0, 3);
    if (partial_.find_first_not_of(" \t\r") == std::string::npos) return true;
    const std::string_view type = type_of(partial_);
    if (is_skipped(type)) {  // its type came in two parts
      glance_at(partial_);
      return looks_whole();
    }
    if (depth_ == Depth::outline && log_.process.format != 0 && !outline_line(type)) return true;
    if (has_nul_ || nests_too_deeply(partial_)) return false;
    try {
      rapidjson::MemoryPoolAllocator<> memory(pool_.data(), pool_.size());
      rapidjson::Document json(&memory);
      if (json.ParseInsitu((parsed_ = partial_).data()).HasParseError()) return false;
      const auto heading = Decoder{kLongestLine}.decode<Heading>(json);
      if (log_.process.format != 0) return !heading.type.empty() && take_record(heading.type, json);
      return heading.type == ProcessRecord::kType && take_process(heading.format, json);
    } catch (const std::invalid_argument&) {
      return false;
    }
  }

  bool take_process(int64_t format, const Json& json) {
    if (format > kFormatVersion) {
      throw UnreadableLog(log_.path + " is in log format " + std::to_string(format) +
                          ", and this torchguard reads up to " + std::to_string(kFormatVersion) +
                          ": upgrade torchguard");
    }
    if (format < 1) return false;
    log_.process = decoder_.decode<ProcessRecord>(json);
    if (depth_ == Depth::outline) fingerprint_.add(log_.process);
    if (const ProcessRecord& process = log_.process; process.rank)
      log_.process.ranks[process.rank_from] = {process.rank_from, *process.rank, process.world_size};
    return true;
  }

  bool take_record(const std::string& type, const Json& json) {
    if (type == ProcessRecord::kType) {
      if (decoder_.decode<ProcessRecord>(json).pid == log_.process.pid) return true;
      throw UnreadableLog(log_.path +
                          " holds the logs of several processes: keep them as separate files in a directory");
    }
    if (type == Object::kType) {
      auto object = decoder_.decode<Object>(json);
      if (object.id <= 0) return false;
      log_.objects[object.id] = std::move(object);
    } else if (type == Open::kType) {
      auto open = decoder_.decode<Open>(json);
      for (size_t i = 0; i < open.predicted.size(); ++i) {
        const auto& by = open.predicted[i].by;
        if (by && (*by < 0 || static_cast<size_t>(*by) >= i)) return false;
      }
      decoder_.spend(sizeof(Load));
      load_index_[open.id] = log_.loads.size();
      log_.loads.emplace_back().open = std::move(open);
    } else if (type == Rank::kType) {
      log_.process.add_rank(decoder_.decode<Rank>(json));
    } else if (type == Result::kType) {
      attach(decoder_.decode<Result>(json), &Load::result);
    } else if (type == Crash::kType) {
      attach(decoder_.decode<Crash>(json), &Load::crash);
    } else if (!(keep(type, json, log_.policy) || keep(type, json, log_.torch) ||
                 keep(type, json, log_.exit) || keep(type, json, log_.limit) ||
                 keep(type, json, log_.packages) || keep(type, json, log_.lookups) ||
                 keep(type, json, log_.closes) || keep(type, json, log_.bindings) ||
                 keep(type, json, log_.decisions) || keep(type, json, log_.findings))) {
      if (unknown_.size() < 100) unknown_.insert(type.substr(0, 40));
    }
    return true;
  }

  template <class Record>
  void attach(Record record, std::optional<Record> Load::*member) {
    const auto known = load_index_.find(record.load);
    const Load* load = known != load_index_.end() ? &log_.loads[known->second] : log_.load(record.load);
    if (load != nullptr) log_.loads[load - log_.loads.data()].*member = std::move(record);
  }

  template <HasFields Record>
  bool keep(const std::string& type, const Json& json, Record& record) {
    if (type == Record::kType) record = decoder_.decode<Record>(json);
    return type == Record::kType;
  }
  template <class Record>
  bool keep(const std::string& type, const Json& json, std::optional<Record>& record) {
    if (type == Record::kType) record = decoder_.decode<Record>(json);
    return type == Record::kType;
  }
  template <class Record>
  bool keep(const std::string& type, const Json& json, std::vector<Record>& records) {
    if (type == Record::kType) records.push_back(decoder_.decode<Record>(json));
    return type == Record::kType;
  }

  Log& log_;
  Depth depth_;
  Decoder decoder_;
  std::string partial_;
  std::string parsed_;  // a copy, which the parser cuts into its strings
  std::vector<char> pool_ = std::vector<char>(1 << 15);
  bool skipping_ = false;
  bool is_rejected_ = false;
  bool has_nul_ = false;
  char last_byte_ = 0;
  size_t line_ = 1;
  size_t rejected_ = 0;
  std::set<std::string> unknown_;
  std::map<EventId, size_t> load_index_;
  Fingerprint fingerprint_;
};

Log read_one_file(const std::string& path, Depth depth) try {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) throw UnreadableLog("cannot read " + path + ": " + base::error_text(errno));
  Log log;
  log.path = path;
  // A pipe's size is not known, so it counts as a large file.
  constexpr uint64_t kPipeSize = 4 << 20;
  const auto info = base::status(path);
  Reader reader(log, depth,
                info && S_ISREG(info->st_mode) ? static_cast<uint64_t>(info->st_size) : kPipeSize);
  thread_local std::vector<char> buffer((1 << 17) + 1);
  const unsigned wanted = depth == Depth::process ? 1 << 14 : buffer.size() - 1;
  int count = 0;
  while (!reader.has_enough() && (count = gzread(file.get(), buffer.data(), wanted)) > 0) {
    buffer[count] = '\0';
    reader.feed({buffer.data(), static_cast<size_t>(count)});
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) throw UnreadableLog("cannot read " + path + ": " + base::error_text(errno));
  if (status != Z_OK) {
    log.damage = "the compressed data is damaged or cut short";
    log.went_on = true;
    log.notes.push_back(log.damage + "; the rest is lost");
  }
  reader.finish();
  return log;
} catch (const std::bad_alloc&) {
  throw OversizedLog(path +
                     " is too large to read: it needs more memory than there is, or than the limit of 128 MB "
                     "and a hundred times the file's size");
}

void take_from_parent(Log& log, int generations) {
  constexpr int kMostGenerations = 64;  // the names may go round in a circle
  if (log.process.parent_log.empty()) return;
  try {
    const std::string path = parent_log_path(log);
    if (generations == kMostGenerations) throw UnreadableLog(path + " has too many ancestors");
    Log parent = read_one_file(path, Depth::objects);
    take_from_parent(parent, generations + 1);
    log.inherit(parent);
  } catch (const UnreadableLog& error) {
    log.lacks_parent = error.what();
  }
}

}  // namespace

std::string parent_log_path(const Log& log) {
  const std::string own = base::link_target(log.path).empty() ? log.path : base::real_path(log.path);
  const std::string path = own.substr(0, own.rfind('/') + 1) + base::base_name(log.process.parent_log);
  for (const std::string& candidate : {path, path + ".gz"}) {
    // Opening a FIFO would wait for ever.
    if (const auto info = base::status(candidate); info && S_ISREG(info->st_mode)) return candidate;
  }
  throw UnreadableLog(path + " is not there");
}

Log read_log(const std::string& path, Depth depth) {
  Log log = read_one_file(path, depth);
  if (depth != Depth::process && depth != Depth::outline) take_from_parent(log, 0);
  if (!log.lacks_parent.empty())
    log.notes.push_back("what it had loaded before its fork is not known, because " + log.lacks_parent);
  return log;
}

void read_lines(std::string_view text, Log& log, Depth depth) {
  Reader reader(log, depth, text.size());
  reader.feed(std::string(text));
  reader.finish();
}

}  // namespace torchguard::trace
