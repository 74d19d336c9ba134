#include "tool/report/redact.hpp"

#include <unistd.h>
#include <cctype>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "tool/common/basics.hpp"

namespace torchguard::tool {
namespace {

bool joins(const std::string& text, size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
}

void replace_words(std::string& text, const std::string& word, const std::string& placeholder) {
  for (size_t at = 0; !word.empty() && (at = text.find(word, at)) != std::string::npos;) {
    const bool whole = (!joins(text, at - 1) || word.starts_with('/')) && !joins(text, at + word.size());
    if (whole) {
      text.replace(at, word.size(), placeholder);
      at += placeholder.size();
    } else {
      ++at;
    }
  }
}

}  // namespace

Redactor::Redactor() {
  learn_person(base::value_of(environment(), "HOME"), base::value_of(environment(), "USER"));
  // The static tool has no name service.
  for (const std::string& account : base::split(base::read_file("/etc/passwd").value_or(""), "\n")) {
    const Strings fields = base::split(account, ":");
    if (fields.size() > 5 && fields[2] == std::to_string(getuid()) && getuid() != 0)
      learn_person(fields[5], fields[0]);
  }
}

void Redactor::learn_person(const std::string& home, const std::string& user) {
  if (home.starts_with('/') && base::normal_path(home) != "/") {
    homes_.insert({base::normal_path(home), base::real_path(home)});
    // USER is unset in containers and under cron, but a home is usually named after its owner.
    const std::string normal = base::normal_path(home);
    if (base::directory_name(normal) != "/" && !normal.ends_with("/home"))
      users_.insert(base::base_name(normal));
  }
  if (user != "root") users_.insert(user);
}

// Hosts stay apart, since a finding may be about one node.
void Redactor::learn_host(const std::string& host) {
  const std::string placeholder =
      hosts_.emplace(host, "HOST" + std::to_string(hosts_.size() + 1)).first->second;
  for (const std::string& name : {host, host.substr(0, host.find('.'))}) {
    hosts_.emplace(name, placeholder);
    if (!name.empty()) host_lengths_.insert(name.size());
  }
}

// A job has thousands of hosts, but their names have few lengths.
void Redactor::replace_hosts(std::string& text) const {
  for (size_t at = 0; at < text.size(); ++at) {
    if (joins(text, at - 1)) continue;
    for (const size_t length : host_lengths_) {
      const auto host = hosts_.find(std::string_view(text).substr(at, length));
      if (host == hosts_.end() || joins(text, at + length)) continue;
      text.replace(at, length, host->second);
      at += host->second.size() - 1;
      break;
    }
  }
}

void Redactor::apply(std::string& text) const {
  for (const std::string& home : homes_) replace_words(text, home, "~");
  replace_hosts(text);
  for (const std::string& user : users_) replace_words(text, user, "USER");
}

}  // namespace torchguard::tool
