#include "trace/fingerprint.hpp"

#include <array>

namespace torchguard::trace {

void Fingerprint::add(uint64_t number) {
  const std::array both = {value_, number};
  value_ = std::hash<std::string_view>()({reinterpret_cast<const char*>(both.data()), sizeof both});
}

void Fingerprint::add(Process process) {
  process.started = process.pid = process.parent = process.world_size = process.restarts = 0;
  process.host = process.job = process.step = process.rendezvous = process.run = process.rank_from =
      process.parent_log = "";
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

}  // namespace torchguard::trace
