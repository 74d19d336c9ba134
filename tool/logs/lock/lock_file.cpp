#include "tool/logs/lock/lock_file.hpp"

#include <fmt/format.h>

#include <cerrno>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "policy/toml_text.hpp"
#include "tool/diagnose/fixes/policy_lines.hpp"

namespace torchguard::tool {
namespace {

constexpr int kLockVersion = 1;
constexpr size_t kLargestLock = 16 << 20;
constexpr const char* kHowToRenew = "; `torchguard lock` writes it from a good run";

[[noreturn]] void reject_lock(const std::string& path, const toml::node& where, const std::string& cause) {
  throw BadInput(fmt::format("{}:{}: {}{}", path, where.source().begin.line, cause, kHowToRenew));
}

toml::table lock_document(const std::string& path) {
  const std::optional<std::string> text = base::read_file(path, kLargestLock + 1);
  if (!text) throw BadInput("cannot read " + path + ": " + base::error_text(errno) + kHowToRenew);
  if (text->size() > kLargestLock) throw BadInput(path + " is larger than the limit of 16 MB");
  if (base::contains(*text, "\n<<<<<<< "))
    throw BadInput(path + " has the marks of a merge conflict" + kHowToRenew);
  try {
    return policy::parse_toml(*text, path);
  } catch (const policy::InvalidPolicy& error) {
    throw BadInput(error.what());
  }
}

LockedLibrary locked_library(const std::string& path, const toml::node& node) {
  const auto text = [&](const char* key) {
    return trace::bytes_from_json_string(toml::node_view(node)[key].value_or(std::string()));
  };
  LockedLibrary library{text("name"), text("package"), text("version"), text("from")};
  const bool has_package = !library.package.empty() && !library.version.empty();
  const size_t keys = has_package ? 3 : 2;
  if (library.name.empty() || has_package == !library.from.empty() || node.as_table()->size() != keys)
    reject_lock(path, node, "a library must have a `name`, with either `package` and `version`, or `from`");
  return library;
}

std::string origin_keys(const LockedLibrary& library) {
  if (library.package.empty()) return "from = " + toml_string(library.from);
  return "package = " + toml_string(library.package) + ", version = " + toml_string(library.version);
}

}  // namespace

std::string LockedLibrary::origin() const {
  if (from == kFromSystem) return "the system";
  return package.empty() ? from : package + " " + version;
}

std::string lock_path(const PolicyChoice& choice) {
  const std::string policy = find_policy(choice).file;
  const std::string directory = policy.empty() ? base::current_directory() : base::directory_name(policy);
  return base::join_path(directory, "torchguard.lock");
}

Lock read_lock(const std::string& path) {
  const toml::table root = lock_document(path);
  const int64_t version = root["version"].value_exact<int64_t>().value_or(0);
  if (version > kLockVersion) {
    throw NewerLock(fmt::format("{} is of version {}, and this torchguard reads up to {}: upgrade torchguard",
                                path, version, kLockVersion));
  }
  const toml::array* libraries = root["libraries"].as_array();
  if (version < 1 || libraries == nullptr || root.size() != 2)
    reject_lock(path, root, "a lock must have `version = 1` and `libraries`, and no other key");
  Lock lock;
  for (const toml::node& node : *libraries) lock.insert(locked_library(path, node));
  return lock;
}

std::string lock_text(const Lock& lock) {
  std::string text = fmt::format(
      "# The native libraries that this project loads. Written by `torchguard lock`.\nversion = "
      "{}\nlibraries = [\n",
      kLockVersion);
  for (const LockedLibrary& library : lock)
    text += "  { name = " + toml_string(library.name) + ", " + origin_keys(library) + " },\n";
  return text + "]\n";
}

}  // namespace torchguard::tool
