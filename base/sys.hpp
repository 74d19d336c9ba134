// Direct system calls.
//
// The shim runs beside other preloads that wrap open, stat or write and set themselves up on first
// use through dlopen or dlsym. Calling such a wrapper from our hooks would re-enter its set-up.
// These functions bypass every wrapper, are not cancellation points, are safe in a signal handler,
// and see the file system as the loader does. They return -1 and set errno like their namesakes.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>

namespace torchguard::base::sys {

inline int open(const char* path, int flags, int mode = 0) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode));
}
inline void close(int fd) { syscall(SYS_close, fd); }
inline long read(int fd, void* data, size_t size) { return syscall(SYS_read, fd, data, size); }
inline long write(int fd, const void* data, size_t size) { return syscall(SYS_write, fd, data, size); }
inline long pread(int fd, void* data, size_t size, uint64_t offset) {
  return syscall(SYS_pread64, fd, data, size, offset);
}
inline long stat(const char* path, struct stat* out, int flags = 0) {
  return syscall(SYS_newfstatat, AT_FDCWD, path, out, flags);
}
inline long fstat(int fd, struct stat* out) { return syscall(SYS_fstat, fd, out); }
inline long unlink(const char* path) { return syscall(SYS_unlinkat, AT_FDCWD, path, 0); }
inline int getpid() { return static_cast<int>(syscall(SYS_getpid)); }
inline int gettid() { return static_cast<int>(syscall(SYS_gettid)); }

// Null on failure. Anonymous and writable unless `fd` is given.
inline void* map(size_t size, int fd = -1) {
  const long address = syscall(SYS_mmap, nullptr, size, fd < 0 ? PROT_READ | PROT_WRITE : PROT_READ,
                               fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_PRIVATE, fd, 0L);
  return address == -1 ? nullptr : reinterpret_cast<void*>(address);
}
inline void unmap(const void* address, size_t size) { syscall(SYS_munmap, address, size); }

inline int64_t microseconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
}

}  // namespace torchguard::base::sys
