#include "tool/staging/installer_run.hpp"

#include "base/files.hpp"

namespace torchguard::tool {
namespace {

// An installer that cannot reach its index often goes on to say that it found no release.
const Strings kTroubles = {"*Could not fetch URL*",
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
const Strings kAbsences = {"*No matching distribution*",  "*ResolutionImpossible*",
                           "*conflicting dependencies*",  "*requires a different Python*",
                           "*No solution found*",         "*version solving failed*",
                           "*Could not find a matching*", "*Unable to find*",
                           "*ResolutionError*",           "*ould not solve*",
                           "*failed to solve*",           "*Unsatisfiable*",
                           "*PackagesNotFound*",          "*is not a supported wheel*",
                           "*Wheel * is invalid*",        "*invalid package format*",
                           "*wheel is invalid*",          "*invalid metadata*"};

// The first such line, with as much of what follows as fits.
std::string passage(const Strings& lines, const Strings& patterns, bool with_the_rest) {
  constexpr size_t kLongest = 300;
  const auto found = std::ranges::find_if(lines, [&](const std::string& text) {
    return base::matches_any(patterns, text) && !base::contains(text, "404 ");
  });
  if (found == lines.end()) return "";
  return without_addresses(base::trim(base::join({found, with_the_rest ? lines.end() : found + 1}, " ")))
      .substr(0, kLongest);
}

Strings trimmed_lines(const std::string& text) {
  Strings lines = base::split(text, "\n");
  std::ranges::transform(lines, lines.begin(), base::trim);
  return lines;
}

// Its log has a line for each file of an index, and each line begins with the time.
Strings unreached_addresses(const std::string& log) {
  Strings lines;
  for (const std::string& text : base::split(base::read_file(log).value_or(""), "\n")) {
    if (const size_t at = text.find("Could not fetch URL"); at != std::string::npos)
      lines.push_back(text.substr(at));
  }
  return lines;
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
      const size_t host = scheme + 3;
      if (const size_t at = word.rfind('@'); at != std::string::npos && at >= host)
        word.erase(host, at + 1 - host);
      const size_t path = word.find_first_of("/?", host);
      if (path != std::string::npos && path != host) word = word.substr(0, path) + "/...";
    } else if (const size_t slash = word.find_first_not_of("'\"(`");
               slash != std::string::npos && word[slash] == '/') {
      // pip prints the path of an address by itself too.
      if (!base::exists(word.substr(slash, word.find('/', slash + 1) - slash))) word = "/...";
    }
  }
  return base::join(words, " ");
}

std::string run_installer(const std::string& name, const ChildSpec& spec, const std::string& log) {
  const Captured done = capture(spec);
  if (done.ending.succeeded()) return done.output;
  const Strings lines = trimmed_lines(done.output);
  if (const std::string trouble = passage(unreached_addresses(log) + lines, kTroubles, false);
      !trouble.empty())
    throw InstallerFailed(name + " cannot work: " + trouble);
  if (const std::string absence = passage(lines, kAbsences, name != "pip"); !absence.empty())
    throw Rejected(name + ": " + absence);
  const std::string error = base::contains(done.output, "Traceback")
                                ? ""
                                : passage(lines, {"ERROR*", "error*", "critical*", "×*", "*Error*"}, true);
  throw InstallerFailed(name + " cannot work: " + (error.empty() ? without_addresses(done.cause()) : error));
}

}  // namespace torchguard::tool
