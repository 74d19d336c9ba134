#include "tool/report/redact.hpp"

#include <cctype>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "tool/launch/basics.hpp"

namespace torchguard::tool {
namespace {

void replace_words(std::string& text, const std::string& word, const std::string& stand_in) {
  const auto joins = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (size_t at = 0; !word.empty() && (at = text.find(word, at)) != std::string::npos;) {
    const bool whole = (!joins(at - 1) || word.starts_with('/')) && !joins(at + word.size());
    if (whole) text.replace(at, word.size(), stand_in);
    at += whole ? stand_in.size() : 1;
  }
}

}  // namespace

Redactor::Redactor() {
  learn(base::value_of(environment(), "HOME"), base::value_of(environment(), "USER"), "");
  // The static tool has no name service.
  for (const std::string& account : base::split(base::read_file("/etc/passwd").value_or(""), "\n")) {
    const Strings fields = base::split(account, ":");
    if (fields.size() > 5 && fields[2] == std::to_string(getuid()) && getuid() != 0)
      learn(fields[5], fields[0], "");
  }
}

void Redactor::learn(const trace::Process& process) { learn(process.home, process.user, process.host); }

void Redactor::learn(const std::string& home, const std::string& user, const std::string& host) {
  if (home.starts_with('/') && base::normal_path(home) != "/") {
    homes_.insert({base::normal_path(home), base::real_path(home)});
    // USER is unset in containers and under cron, but a home is usually named after its owner.
    const std::string normal = base::normal_path(home);
    if (base::directory_name(normal) != "/" && !normal.ends_with("/home"))
      users_.insert(base::base_name(normal));
  }
  if (user != "root") users_.insert(user);
  // Hosts stay apart, since a finding may be about one node.
  const std::string stand_in = hosts_.emplace(host, "HOST" + std::to_string(hosts_.size())).first->second;
  hosts_.emplace(host.substr(0, host.find('.')), stand_in);
}

void Redactor::apply(std::string& text) const {
  for (const std::string& home : homes_) replace_words(text, home, "~");
  for (const auto& [host, stand_in] : hosts_) replace_words(text, host, stand_in);
  for (const std::string& user : users_) replace_words(text, user, "USER");
}

}  // namespace torchguard::tool
