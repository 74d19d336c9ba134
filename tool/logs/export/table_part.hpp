// One file of an exported table: gzipped JSON Lines, which appears whole or not at all.
#pragma once

#include <functional>
#include <string>

struct gzFile_s;

namespace torchguard::tool {

class TablePart {
 public:
  // Throws BadInput, as do the others, if the file cannot be written.
  explicit TablePart(const std::string& path);
  TablePart(const TablePart&) = delete;
  TablePart& operator=(const TablePart&) = delete;
  ~TablePart();

  void add(const std::string& lines);
  // Until it is published it has a hidden name, which Spark and the manual's queries pass over.
  void close();
  void publish();

  size_t rows() const { return rows_; }

 private:
  void require(bool worked) const;

  std::string path_;
  std::string draft_;
  gzFile_s* file_ = nullptr;
  size_t rows_ = 0;
};

// Visits each row, with its line break. Throws BadInput unless the whole part can be read.
void for_each_row(const std::string& path, const std::function<void(const std::string&)>& visit);

}  // namespace torchguard::tool
