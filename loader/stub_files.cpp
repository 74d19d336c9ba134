#include "loader/stub_files.hpp"

#include <cerrno>

#include "base/paths.hpp"
#include "base/sys.hpp"
#include "loader/elf_info.hpp"

namespace torchguard::loader {
namespace {

constinit uint64_t g_stub_count = 0;

// Nobody else may be able to swap a file between our write and the loader's open. The path must also fit into
// LD_PRELOAD.
bool is_safe_for_stubs(const std::string& directory) {
  const auto status = base::status(directory);
  return directory.starts_with('/') && directory.find_first_of("$ :") == std::string::npos && status &&
         (status->st_uid == 0 || status->st_uid == geteuid()) &&
         ((status->st_mode & S_ISVTX) != 0 || (status->st_mode & (S_IWGRP | S_IWOTH)) == 0);
}

base::FileId descriptor_id(int fd) {
  struct stat status {};
  return base::sys::fstat(fd, &status) == 0 ? base::FileId::of(status) : base::FileId();
}

}  // namespace

StubFiles::StubFiles(const std::string& preferred) : directories_{preferred, "/tmp", "/dev/shm"} {
  std::erase_if(directories_, [](const std::string& directory) { return !is_safe_for_stubs(directory); });
}

StubFiles::~StubFiles() {
  unlink();
  for (const auto& [fd, file] : memfds_) {
    if (descriptor_id(fd) == file) base::sys::close(fd);  // unless the host has closed and reused it
  }
}

std::string StubFiles::add(const std::string& bytes) {
  std::string path;
  while (!directories_.empty() && (path = add_file(directories_.front(), bytes)).empty()) {
    directories_.erase(directories_.begin());
  }
  if (path.empty()) path = add_memfd(bytes);
  if (!path.empty()) paths_.push_back(path);
  return path;
}

std::string StubFiles::add_file(const std::string& directory, const std::string& bytes) {
  std::string path = base::join_path(directory, kStubName + std::to_string(base::sys::getpid()) + "-" +
                                                    std::to_string(base::sys::microseconds(CLOCK_REALTIME)) +
                                                    "-" + std::to_string(++g_stub_count));
  const base::Descriptor file(base::sys::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600));
  if (file) {
    files_.push_back(path);
    syscall(SYS_fchmod, file.get(), 0600);  // whatever the umask, the loader must be able to read it
  }
  if (file && base::write_quietly(file.get(), bytes) == bytes.size()) return path;
  error_ = errno;
  return "";
}

std::string StubFiles::add_memfd(const std::string& bytes) {
  constexpr long kMemfdCreate = kHostMachine == EM_X86_64 ? 319 : 279;  // absent from old headers
  base::Descriptor file(static_cast<int>(syscall(kMemfdCreate, "torchguard-stub", 1 /* MFD_CLOEXEC */)));
  if (!file || base::write_quietly(file.get(), bytes) != bytes.size()) {
    error_ = errno;
    return "";
  }
  // Not /proc/self, which a debugger would read as itself. The loader returns an earlier stub for a
  // name that it has seen, so a counter is spelt into the path as "/" and "./".
  std::string path = "/proc/" + base::link_target("/proc/self") + "/fd/";
  for (uint64_t bits = ++g_stub_count; bits != 0; bits >>= 1) path += (bits & 1) != 0 ? "./" : "/";
  path += std::to_string(file.get());
  if (base::file_id(path) != descriptor_id(file.get())) return "";
  memfds_.emplace_back(file.get(), descriptor_id(file.get()));
  file.release();
  return path;
}

void StubFiles::unlink() {
  for (const std::string& path : std::exchange(files_, {})) base::sys::unlink(path.c_str());
}

}  // namespace torchguard::loader
