#include "tool/logs/package_names.hpp"

#include "installs/catalogue.hpp"

namespace torchguard::tool {
namespace {

// The installed package that owns the library. If the file is gone, the owner of a library that has taken its
// place.
const installs::Package* present_owner(installs::Installed& installed, const std::string& path) {
  if (base::exists(path)) {
    const installs::Package* owner = installed.owner_of(path);
    if (owner == nullptr || owner->manager != installs::Manager::conda) return owner;
    // conda's libcblas is only a link, and the code is that of another package.
    const installs::Package* target = installed.owner_of(base::real_path(path));
    return target != nullptr ? target : owner;
  }
  // In site-packages a directory belongs to one package, so any library in it will do.
  std::string pattern = "*.so*";
  if (base::site_directory(path).empty()) pattern = base::escape_glob(base::library_stem(path)) + ".so*";
  const Strings others = base::expand_glob(base::escape_glob(base::directory_name(path)) + "/" + pattern);
  if (others.empty()) return nullptr;
  return installed.owner_of(others[0]);
}

std::string version_among(const trace::Packages& listed, const std::string& package) {
  for (const auto& [name, version] : listed.versions) {
    if (installs::normal_name(name) == package) return version;
  }
  return "";
}

// Whether a log's list of packages applies to the file. A package of the same name in another environment, or
// in the system, may have another version.
bool covers(const trace::Packages& listed, const std::string& path, const installs::Package* owner) {
  if (!listed.directory.ends_with("/conda-meta")) {
    return base::is_within(path, base::normal_path(listed.directory)) ||
           (owner != nullptr && base::same_file(owner->home, listed.directory));
  }
  return base::is_within(path, base::directory_name(listed.directory)) &&
         (owner == nullptr || !owner->is_wheel());
}

bool is_the_logged_build(Process& process, const std::string& path) {
  const trace::Object* object = process.log.object_at(path);
  const auto status = base::status(process.world.located(path));
  return status && (object == nullptr || object->size == status->st_size) && process.has(path);
}

// What people call libraries whose files are named otherwise. The catalogue has the vendors' products.
struct KnownName {
  std::string_view name;
  std::string_view stems;
};
constexpr KnownName kKnownNames[] = {
    {"openssl", "libssl libcrypto"},
    {"zlib", "libz libz-ng"},
    {"openmp", "libgomp libomp libiomp5"},
    {"blas", "lib*blas* libmkl_* libblis*"},
    {"glibc", "libc libm libdl librt libpthread libutil ld-linux*"},
    {"gcc", "libstdc++ libgcc_s libgomp libgfortran libquadmath libatomic"},
    {"bzip2", "libbz2"},
    {"xz", "liblzma"},
    {"zstandard", "libzstd"},
    {"postgresql", "libpq"},
    {"kerberos", "libkrb5* libgssapi_krb5 libk5crypto"},
    {"onednn", "libdnnl"},
};

bool is_of_product(const std::string& path, const std::string& lower_word) {
  const KnownName* known = std::ranges::find(kKnownNames, lower_word, &KnownName::name);
  if (known != std::end(kKnownNames))
    return base::matches_any(base::split(known->stems, " "), plain_stem(path));
  return base::lower_case(installs::product_of(path)) == lower_word;
}

}  // namespace

std::string plain_stem(const std::string& path) {
  constexpr size_t kHashSize = 8;
  std::string stem = base::library_stem(path);
  // auditwheel puts its hash before the first dot, which may be that of a version:
  // libopenblas-1a2b3c4d.3.21.so.
  for (size_t dash = stem.find('-'); dash != std::string::npos; dash = stem.find('-', dash + 1)) {
    const size_t end = stem.find_first_not_of("0123456789abcdef", dash + 1);
    if (end == dash + 1 + kHashSize && (stem[end] == '.' || stem[end] == '-')) return stem.substr(0, dash);
  }
  return stem;
}

std::string logged_version(const trace::Log& log, const std::string& package) {
  for (const trace::Packages& listed : log.packages) {
    if (std::string version = version_among(listed, package); !version.empty()) return version;
  }
  return "";
}

installs::PackageId package_in(Process& process, const std::string& path) {
  const std::string normal = base::normal_path(process.world.located(path));
  const installs::Package* owner = present_owner(process.world.disk().installed, normal);
  const std::string module = base::import_name(normal);
  const std::string owner_name = owner != nullptr ? owner->name : "";
  for (const std::string& name : {owner_name, module}) {
    if (name.empty()) continue;
    for (const trace::Packages& listed : process.log.packages) {
      if (!covers(listed, normal, owner)) continue;
      const std::string package = installs::normal_name(name);
      if (std::string version = version_among(listed, package); !version.empty())
        return {package, std::move(version)};
    }
  }
  if (owner == nullptr) return {module};
  if (!is_the_logged_build(process, path)) return {owner->name};
  return {owner->name, owner->version};
}

bool is_named_by(Process& process, const std::string& path, const std::string& word) {
  const std::string lower_word = base::lower_case(word);
  return base::contains(base::lower_case(base::base_name(path)), lower_word) ||
         base::import_name(path) == word || is_of_product(path, lower_word) ||
         installs::normal_name(package_in(process, path).name) == installs::normal_name(word);
}

}  // namespace torchguard::tool
