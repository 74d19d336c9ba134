#include "tool/diagnose/variants.hpp"

namespace torchguard::scan {
namespace {

std::string without_digits(std::string text) {
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

// "q/libq_cuda118.so" is the family "q libq so", in the build "cuda118".
struct VariantName {
  std::string family;
  std::string build;

  explicit VariantName(const NativeFile& file) {
    for (const std::string& word : base::split(file.path.substr(file.site.size()), "/._-")) {
      const std::string letters = without_digits(word);
      if (base::includes(installs::catalogue().scan.variant_words, base::lower_case(letters))) {
        build += word + " ";
      } else if (!letters.empty()) {
        family += word.substr(0, word.find_last_not_of("0123456789") + 1) + " ";  // scene2d is not scene3d
      }
    }
  }
};

// As libcore6.so and libcore7.so need libavcodec.so.60 and .61. Other numbered files are unrelated.
bool need_other_releases(const NativeFile& a, const NativeFile& b) {
  return std::ranges::any_of(a.probe->elf.needed, [&](const std::string& name) {
    return !base::includes(b.probe->elf.needed, name) &&
           std::ranges::any_of(b.probe->elf.needed, [&](const std::string& other) {
             return without_digits(other) == without_digits(name);
           });
  });
}

}  // namespace

std::vector<const NativeFile*> Variants::of(const NativeFile& file) {
  constexpr size_t kLargestFamily = 64;
  const auto [families, fresh] = families_.try_emplace(file.package);
  if (fresh) {
    for (const NativeFile* member : file.package->files)
      families->second[VariantName(*member).family].push_back(member);
  }
  const VariantName name(file);
  const std::vector<const NativeFile*>& family = families->second[name.family];
  std::vector<const NativeFile*> variants;
  if (family.size() > kLargestFamily) return variants;
  for (const NativeFile* other : family) {
    if (other != &file && other->role != Role::other_python &&
        (VariantName(*other).build != name.build || need_other_releases(file, *other)))
      variants.push_back(other);
  }
  return variants;
}

}  // namespace torchguard::scan
