#include "loader/static_tls.hpp"

namespace torchguard::loader {
namespace {

uint64_t round_up(uint64_t size, uint64_t alignment) {
  return alignment <= 1 ? size : (size + alignment - 1) / alignment * alignment;
}

// x86_64 counts down from the thread pointer, so there the far end of a block is the aligned one.
uint64_t end_of_block(uint64_t used, const ElfInfo& elf, unsigned machine) {
  return machine == EM_X86_64 ? round_up(used + elf.tls_size, elf.tls_alignment)
                              : round_up(used, elf.tls_alignment) + elf.tls_size;
}

}  // namespace

TlsLimits TlsLimits::of(const Platform& platform, const std::string& tunables) {
  constexpr uint64_t kPerNamespace = 288;
  TlsLimits limits;
  limits.machine = platform.machine;
  limits.alignment = platform.machine == EM_X86_64 ? 64 : 16;
  if (!platform.has_tls_tunables) return limits;
  std::map<std::string, uint64_t> values = {{"glibc.rtld.nns", 4}, {"glibc.rtld.optional_static_tls", 512}};
  for (const std::string& setting : base::split(tunables, ":")) {
    const base::Strings parts = base::split(setting, "=");
    if (parts.size() == 2) values[parts[0]] = std::min(std::strtoul(parts[1].c_str(), nullptr, 0), 1UL << 40);
  }
  limits.optional = values["glibc.rtld.optional_static_tls"];
  limits.surplus = kPerNamespace * std::clamp<uint64_t>(values["glibc.rtld.nns"], 1, 16) + limits.optional;
  return limits;
}

std::vector<TlsClaim> tls_claims(const Prediction& load, const Namespace& space, LibraryFiles& files) {
  std::vector<TlsClaim> claims;
  for (const ObjectPtr& user : relocation_order(load)) {
    for (const TlsReference& reference : files.at(user->path).tls_references()) {
      const auto defines_it = [&](const ObjectPtr& object) {
        return object->elf.tls_size > 0 && files.at(object->path).defines(SymbolName(reference.symbol));
      };
      const TlsClaim claim{reference.symbol == nullptr ? user : space.first_in_scope(*user, defines_it), user,
                           reference.mandatory};
      const auto is_same = [&](const TlsClaim& other) {
        return other.owner == claim.owner && other.user == user && other.mandatory == claim.mandatory;
      };
      if (claim.owner && !claim.owner->at_start && std::none_of(claims.begin(), claims.end(), is_same))
        claims.push_back(claim);
    }
  }
  return claims;
}

TlsArea::TlsArea(const TlsLimits& limits, const std::vector<ObjectPtr>& at_start) : limits_(limits) {
  for (const ObjectPtr& object : at_start) {
    start_ = end_of_block(start_, object->elf, limits_.machine);
    limits_.alignment = std::max(limits_.alignment, object->elf.tls_alignment);
  }
  size_ = at_start.empty() ? limits_.surplus : round_up(start_ + limits_.surplus, limits_.alignment);
}

bool TlsArea::grant(const TlsClaim& claim) {
  for (Block& block : blocks_) {
    if (block.owner != claim.owner) continue;
    block.mandatory = block.mandatory || claim.mandatory;
    return true;
  }
  const uint64_t end = end_of_block(used(), claim.owner->elf, limits_.machine);
  if (end > size_ || claim.owner->elf.tls_alignment > limits_.alignment) return !claim.mandatory;
  if (!claim.mandatory) {
    if (end - used() > limits_.optional) return true;
    limits_.optional -= end - used();
  }
  blocks_.push_back({claim.owner, end, claim.mandatory});
  return true;
}

void TlsArea::release(const std::vector<ObjectPtr>& owners) {
  while (!blocks_.empty() && base::includes(owners, blocks_.back().owner)) blocks_.pop_back();
  for (Block& block : blocks_) {
    if (base::includes(owners, block.owner)) block.owner = nullptr;
  }
}

}  // namespace torchguard::loader
