#include "trace/fingerprint.hpp"

#include <array>

namespace torchguard::trace {

void Fingerprint::add(uint64_t number) {
  const std::array both = {value_, number};
  value_ = std::hash<std::string_view>()({reinterpret_cast<const char*>(both.data()), sizeof both});
}

void Fingerprint::add(Process process) {
  process.started = process.pid = process.parent = process.world_size = 0;
  process.host = process.job = process.run = process.rank_from = process.parent_log = "";
  process.rank.reset();
  process.environment.erase("TORCHGUARD_RUN");
  process.environment.erase("TORCHGUARD_LOG_DIR");
  add(to_json(process, Members::non_empty));
}

void Fingerprint::add(Exit exit) {
  exit.time = 0;
  exit.repeats.clear();
  add(to_json(exit, Members::non_empty));
}

// Within a string the key's quotes would be escaped, so no path can look like it.
void Fingerprint::add_without_time(std::string_view record) {
  constexpr std::string_view kKey = R"(,"time":)";
  const size_t start = record.find(kKey);
  add(record.substr(0, start));
  if (start == std::string_view::npos) return;
  add(record.substr(std::min(record.find_first_not_of("0123456789", start + kKey.size()), record.size())));
}

}  // namespace torchguard::trace
