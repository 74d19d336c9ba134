#include "tool/logs/export/tables.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "trace/fingerprint.hpp"

namespace torchguard::tool {
namespace {

std::string part_name(const std::set<std::string>& keys, int64_t first, int64_t last) {
  trace::Fingerprint all;
  for (const std::string& key : keys) all.add(key);
  return fmt::format("{}-{}-{:016x}.json.gz", first, last, all.value());
}

// Some cluster file systems have no locks. There, only exports that run at the same time can repeat rows.
base::Descriptor lock_tables(const std::string& directory) {
  const std::string path = base::join_path(directory, ".lock");
  base::Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (!file) file = base::Descriptor(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  flock(file.get(), LOCK_EX);
  return file;
}

}  // namespace

Tables::Tables(std::string directory, const std::set<std::string>& keys, int64_t first, int64_t last)
    : directory_(std::move(directory)),
      first_(first),
      last_(last),
      name_(part_name(keys, first, last)),
      processes(path_of("processes", name_)),
      libraries(path_of("libraries", name_)),
      findings(path_of("findings", name_)) {
  for (const std::string& key : keys) row_starts_.insert(R"({"process":)" + base::trim(trace::to_json(key)));
}

std::string Tables::path_of(const std::string& table, const std::string& name) const {
  return base::join_path(directory_, table + "/" + name);
}

bool Tables::may_overlap(const std::string& name) const {
  const Strings fields = base::split(name, "-");
  if (name == name_ || !name.ends_with(".json.gz") || fields.size() < 2) return false;
  const std::optional<int64_t> first = base::parse_integer(fields[0]);
  return first && *first <= last_ && base::parse_integer(fields[1]).value_or(INT64_MAX) >= first_;
}

bool Tables::is_ours(std::string_view row) const {
  return row_starts_.contains(row.substr(0, row.find(R"(,"job":)")));
}

// The table of processes says where to look, so it is the first to get a row and the last to lose one. The
// next export then mends what an interrupted one has left.
void Tables::take_rows_out_of(const std::string& name) const {
  size_t ours = 0, others = 0;
  for_each_row(path_of("processes", name), [&](const std::string& row) {
    if (is_ours(row)) {
      ++ours;
    } else {
      ++others;
    }
  });
  if (ours == 0) return;
  for (const char* table : {"libraries", "findings", "processes"}) {
    const std::string path = path_of(table, name);
    if (!base::exists(path)) continue;
    if (others == 0) {
      if (unlink(path.c_str()) != 0) throw BadInput("cannot remove " + path + ": " + base::error_text(errno));
      continue;
    }
    TablePart rest(path);
    for_each_row(path, [&](const std::string& row) {
      if (!is_ours(row)) rest.add(row);
    });
    rest.close();
    rest.publish();
  }
}

Strings Tables::publish() {
  for (TablePart* part : {&processes, &libraries, &findings}) part->close();
  const base::Descriptor lock = lock_tables(directory_);
  for (TablePart* part : {&processes, &libraries, &findings}) part->publish();
  Strings problems;
  for (const std::string& name : base::list_directory(base::join_path(directory_, "processes"))) {
    try {
      if (may_overlap(name)) take_rows_out_of(name);
    } catch (const BadInput& error) {
      problems.emplace_back(error.what());
    }
  }
  return problems;
}

}  // namespace torchguard::tool
