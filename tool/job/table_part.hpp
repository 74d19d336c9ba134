// One file of an exported table: gzipped JSON Lines, which appears whole or not at all.
#pragma once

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

}  // namespace torchguard::tool
