#include "tool/logs/export/table_part.hpp"

#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <utility>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {

TablePart::TablePart(const std::string& path)
    : path_(path),
      draft_(
          fmt::format("{}/.{:x}.{:x}.draft", base::directory_name(path), getpid(), std::random_device()())) {
  require(base::make_directories(base::directory_name(path), 0777));
  file_ = gzopen(draft_.c_str(), "wbxe");
  require(file_ != nullptr);
}

TablePart::~TablePart() {
  if (file_ != nullptr) gzclose(file_);
  unlink(draft_.c_str());
}

void TablePart::add(const std::string& lines) {
  require(gzfwrite(lines.data(), 1, lines.size(), file_) == lines.size());
  rows_ += std::ranges::count(lines, '\n');
}

void TablePart::close() { require(gzclose(std::exchange(file_, nullptr)) == Z_OK); }

void TablePart::publish() { require(std::rename(draft_.c_str(), path_.c_str()) == 0); }

void TablePart::require(bool worked) const {
  if (!worked) throw BadInput("cannot write " + path_ + ": " + base::error_text(errno));
}

void for_each_row(const std::string& path, const std::function<void(const std::string&)>& visit) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) throw BadInput("cannot read " + path + ": " + base::error_text(errno));
  std::string row;
  std::array<char, 4096> block{};
  while (gzgets(file.get(), block.data(), block.size()) != nullptr) {
    row += block.data();
    if (row.ends_with('\n')) visit(std::exchange(row, {}));
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK || !row.empty()) throw BadInput(path + " is damaged");
}

}  // namespace torchguard::tool
