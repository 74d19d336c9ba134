// The directory that `export` writes to. Each export adds one part to each of three tables, and takes the
// rows of its processes out of the parts that were there, so that no process is in a table twice.
//
// A part is named FIRST-LAST-HASH.json.gz, by when its oldest and newest processes started and by their keys.
// So an export opens only the parts whose times overlap its own. Older parts lack LAST. The names do not end
// in .jsonl.gz, so that no command takes them for logs.
#pragma once

#include <set>

#include "tool/common/basics.hpp"
#include "tool/logs/export/table_part.hpp"

namespace torchguard::tool {

class Tables {
 public:
  // `keys` are the values of the column `process`, with which every row must begin.
  Tables(std::string directory, const std::set<std::string>& keys, int64_t first, int64_t last);

  // Returns a line for each earlier part that could not be read. Throws BadInput if it cannot write.
  Strings publish();

 private:
  std::string path_of(const std::string& table, const std::string& name) const;
  bool may_overlap(const std::string& name) const;
  bool is_ours(std::string_view row) const;
  void take_rows_out_of(const std::string& name) const;

  std::string directory_;
  std::set<std::string, std::less<>> row_starts_;
  int64_t first_, last_;
  std::string name_;

 public:
  TablePart processes, libraries, findings;
};

}  // namespace torchguard::tool
