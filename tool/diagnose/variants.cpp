#include "tool/diagnose/variants.hpp"

#include "base/paths.hpp"
#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

std::string without_digits(std::string text) {
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

// "q/libq_cuda118.so" is the family "libq so", in the build "cuda118".
struct VariantName {
  std::string family;
  std::string build;

  explicit VariantName(const std::string& path) {
    // Many packages have a module of one name, but a library is the same wherever it lies.
    const std::string name = base::base_name(path);
    bool follows_a_3 = false;  // so a number is the minor version of Python
    for (const std::string& word : base::split(name.starts_with("lib") ? name : path, "/._-")) {
      const std::string letters = without_digits(word);
      if (base::includes(installs::catalogue().scan.variant_words, base::lower_case(letters))) {
        build += word + " ";
      } else if (letters.empty()) {
        if (follows_a_3 || (word.size() == 3 && word[0] == '3')) build += word + " ";
        follows_a_3 = word == "3";
      } else {
        family += word.substr(0, word.find_last_not_of("0123456789") + 1) + " ";
      }
    }
  }
};

bool needs_other_release(const Variant& a, const Variant& b) {
  const std::string stem = base::library_stem(a.path);
  const std::string number = stem.substr(stem.find_last_not_of("0123456789") + 1);
  return std::ranges::any_of(a.needed, [&](const std::string& name) {
    return !base::includes(b.needed, name) &&
           (name.ends_with(".so." + number) ||
            std::ranges::count(b.needed, without_digits(name), without_digits) > 0);
  });
}

}  // namespace

std::string variant_family(const std::string& path) { return VariantName(path).family; }

bool are_variants(const Variant& a, const Variant& b) {
  const VariantName first(a.path), second(b.path);
  const std::string stem = base::library_stem(a.path);
  return first.family == second.family &&
         (first.build != second.build || needs_other_release(a, b) || needs_other_release(b, a) ||
          (stem.starts_with("lib") && stem == base::library_stem(b.path)) || a.is_absent || b.is_absent);
}

}  // namespace torchguard::tool
