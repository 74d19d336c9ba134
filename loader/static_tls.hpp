// The static TLS area: thread-local variables at a fixed offset from the thread pointer.
//
// It is sized once, at start: the blocks of the start-up objects, and a surplus of about 1,700 bytes.
// A later module gets a part of the surplus in two ways.
//
//   mandatory  Some library reaches its variables with the initial-exec model. No room fails the load.
//   optional   Some library reaches them through a descriptor, as is usual on aarch64. It takes room
//              if there is some: without limit up to glibc 2.31, and later within a budget of 512 bytes.
//
// Either way the module's whole block goes there. A dlclose gives back only what lies at the end of the
// used part, and never refunds the budget.
#pragma once

#include "loader/linkage.hpp"
#include "loader/prediction.hpp"

namespace torchguard::loader {

struct TlsLimits {
  uint64_t surplus = 1664;
  uint64_t optional = ~uint64_t{0};
  uint64_t alignment = 64;  // of the area; no later module may ask for more
  unsigned machine = kHostMachine;

  // `tunables` is the value of GLIBC_TUNABLES.
  static TlsLimits of(const Platform& platform, const std::string& tunables);
};

struct TlsClaim {
  ObjectPtr owner;  // whose block it is
  ObjectPtr user;   // whose relocation asks for it
  bool mandatory = false;
};

// What the objects that a load maps ask for, in order. They must already be in `space`.
std::vector<TlsClaim> tls_claims(const Prediction& load, const Namespace& space, LibraryFiles& files);

class TlsArea {
 public:
  struct Block {
    ObjectPtr owner;
    uint64_t end = 0;
    bool mandatory = false;
  };

  explicit TlsArea(const TlsLimits& limits, const std::vector<ObjectPtr>& at_start = {});

  // False if a mandatory claim cannot be met.
  bool grant(const TlsClaim& claim);
  // For the objects that one dlclose unloads.
  void release(const std::vector<ObjectPtr>& owners);

  uint64_t free() const { return size_ - used(); }
  const TlsLimits& limits() const { return limits_; }
  // Those in the surplus, oldest first. One whose owner is null is a hole.
  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  uint64_t used() const { return blocks_.empty() ? start_ : blocks_.back().end; }

  TlsLimits limits_;
  uint64_t start_ = 0;
  uint64_t size_ = 0;
  std::vector<Block> blocks_;
};

}  // namespace torchguard::loader
