#include "tool/staging/installer_run.hpp"

#include "base/files.hpp"

namespace torchguard::tool {
namespace {

// These are looked for first, since an installer that cannot reach its index often goes on to say that it
// found no release.
const Strings kInstallerErrors = {"*Could not fetch URL*",
                                  "*No space left*",
                                  "*Disk quota*",
                                  "*[ (]401 *",
                                  "*[ (]403 *",
                                  "*Failed to fetch*",
                                  "*error sending request*",
                                  "*Download error*",
                                  "*HTTP*Error*",
                                  "*Connection*Error*",
                                  "*require-hashes*"};
const Strings kNoSuchRelease = {"*No matching distribution*",  "*ResolutionImpossible*",
                                "*conflicting dependencies*",  "*requires a different Python*",
                                "*No solution found*",         "*version solving failed*",
                                "*Could not find a matching*", "*Unable to find*",
                                "*ResolutionError*",           "*ould not solve*",
                                "*failed to solve*",           "*Unsatisfiable*",
                                "*PackagesNotFound*",          "*is not a supported wheel*",
                                "*Wheel * is invalid*",        "*invalid package format*",
                                "*wheel is invalid*",          "*invalid metadata*"};

// The first line that matches a pattern, or "". `with_the_rest` adds as much of what follows as fits.
std::string passage(const Strings& lines, const Strings& patterns, bool with_the_rest) {
  constexpr size_t kLongest = 300;
  const auto found = std::ranges::find_if(lines, [&](const std::string& text) {
    return base::matches_any(patterns, text) && !base::contains(text, "404 ");
  });
  if (found == lines.end()) return "";
  const auto end = with_the_rest ? lines.end() : found + 1;
  return without_addresses(base::trim(base::join({found, end}, " "))).substr(0, kLongest);
}

Strings trimmed_lines(const std::string& text) {
  Strings lines = base::split(text, "\n");
  std::ranges::transform(lines, lines.begin(), base::trim);
  return lines;
}

// The lines of pip's log on addresses that it could not fetch. The log has a line for each file of an index,
// and each line begins with the time.
Strings unreached_addresses(const std::string& log) {
  Strings lines;
  for (const std::string& text : base::split(base::read_file(log).value_or(""), "\n")) {
    if (const size_t at = text.find("Could not fetch URL"); at != std::string::npos)
      lines.push_back(text.substr(at));
  }
  return lines;
}

// Cuts the credentials and the path out of an address whose host, or credentials, begin at `host`.
std::string scheme_and_host(std::string address, size_t host) {
  if (const size_t at = address.rfind('@'); at != std::string::npos && at >= host)
    address.erase(host, at + 1 - host);
  const size_t path = address.find_first_of("/?", host);
  if (path == std::string::npos || path == host) return address;
  return address.substr(0, path) + "/...";
}

// pip prints the path of an address by itself too. Unlike a file's path, it begins with no directory of ours.
bool is_path_of_an_address(const std::string& word) {
  const size_t slash = word.find_first_not_of("'\"(`");
  if (slash == std::string::npos || word[slash] != '/') return false;
  return !base::exists(word.substr(slash, word.find('/', slash + 1) - slash));
}

}  // namespace

base::Environment variables_for_installer() {
  return EnvironmentEdit(environment())
      .take_out("LD_PRELOAD", is_guard)
      .set("TORCHGUARD_MODE", "off")
      .set("NO_COLOR", "1")
      .result();
}

std::string without_addresses(const std::string& text) {
  Strings words = base::split(text, " ");
  for (std::string& word : words) {
    if (const size_t scheme = word.find("://"); scheme != std::string::npos) {
      word = scheme_and_host(word, scheme + 3);
    } else if (is_path_of_an_address(word)) {
      word = "/...";
    }
  }
  return base::join(words, " ");
}

std::string run_installer(const std::string& name, const ChildSpec& spec, const std::string& log) {
  const Captured done = capture(spec);
  if (done.ending.succeeded()) return done.output;
  const Strings lines = trimmed_lines(done.output);
  if (const std::string trouble = passage(unreached_addresses(log) + lines, kInstallerErrors, false);
      !trouble.empty())
    throw InstallerFailed(name + " cannot work: " + trouble);
  if (const std::string absence = passage(lines, kNoSuchRelease, name != "pip"); !absence.empty())
    throw Rejected(name + ": " + absence);
  std::string error;
  if (!base::contains(done.output, "Traceback"))
    error = passage(lines, {"ERROR*", "error*", "critical*", "×*", "*Error*"}, true);
  if (error.empty()) error = without_addresses(done.cause());
  throw InstallerFailed(name + " cannot work: " + error);
}

}  // namespace torchguard::tool
