#include "trace/fingerprint.hpp"

#include <array>
#include <utility>

#include "base/paths.hpp"
#include "trace/log_files.hpp"

namespace torchguard::trace {
namespace {

// The path of the own library that an `open` record is for, or "".
std::string_view own_library_in(std::string_view record) {
  constexpr std::string_view kPath = R"(,"path":")";
  constexpr std::string_view kByPath = R"(","found_by":"path")";
  const size_t key = record.find(kPath);
  if (key == std::string_view::npos) return "";
  record.remove_prefix(key + kPath.size());
  const std::string_view path = record.substr(0, record.find_first_of("\"\\"));
  record.remove_prefix(path.size());
  const bool is_alone = record.starts_with(kByPath) && !base::contains(record, kPath);
  const bool is_installed = base::contains(path, "-packages/") || base::contains(path, "/lib-dynload/");
  return is_alone && path.starts_with('/') && !is_installed ? path : "";
}

}  // namespace

void Fingerprint::add(uint64_t number) {
  const std::array both = {value_, number};
  value_ = std::hash<std::string_view>()({reinterpret_cast<const char*>(both.data()), sizeof both});
}

void Fingerprint::add(ProcessRecord process) {
  process.started = process.pid = process.parent = process.world_size = process.restarts = 0;
  process.host = process.job = process.step = process.rendezvous = process.run = process.rank_from =
      process.parent_log = process.cwd = "";
  process.rank.reset();
  process.environment.erase("TORCHGUARD_RUN");
  process.environment.erase("TORCHGUARD_LOG_DIR");
  for (const char* name : kCodeCacheVariables) process.environment.erase(name);
  add(to_json(process, Members::non_empty));
}

void Fingerprint::add(Exit exit) {
  exit.time = 0;
  exit.repeats.clear();
  add(to_json(exit, Members::non_empty));
}

// Within a string a key's quotes would be escaped, so no path can look like one.
void Fingerprint::add_event(std::string_view record) {
  const auto take_number = [&](std::string_view key) {
    const size_t found = record.find(key);
    if (found == std::string_view::npos) return std::string_view();
    add(record.substr(0, found));
    record.remove_prefix(found + key.size());
    const std::string_view digits = record.substr(0, record.find_first_not_of("0123456789"));
    record.remove_prefix(digits.size());
    return digits;
  };
  add(threads_.try_emplace(std::string(take_number(R"(,"thread":)")), threads_.size()).first->second);
  take_number(R"(,"time":)");
  add(record);
}

std::string Fingerprint::without_own_directory(std::string_view record) const {
  const std::string& path = own_libraries_.back();
  return base::replace_all(std::string(record), '"' + path + '"', base::base_name(path));
}

void Fingerprint::add_open(std::string_view record) {
  const std::string_view path = own_library_in(record);
  awaits_own_object_ = !path.empty();
  if (path.empty()) return add_event(record);
  own_libraries_.emplace_back(path);
  add_event(without_own_directory(record));
}

void Fingerprint::add_object(std::string_view record) {
  if (std::exchange(awaits_own_object_, false)) return add(without_own_directory(record));
  add(record);
}

}  // namespace torchguard::trace
