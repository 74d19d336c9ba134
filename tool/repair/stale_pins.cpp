#include "tool/repair/stale_pins.hpp"

#include <fmt/format.h>

#include "base/files.hpp"
#include "installs/versions.hpp"

namespace torchguard::tool {
namespace {

// Of "ops==1.0 --hash=... \", or of conda's "  - channel::ops=1.0=build  # why".
std::optional<installs::Requirement> requirement_on(std::string text) {
  for (const char* end : {"#", " --", "\\"}) text.resize(std::min(text.find(end), text.size()));
  text = base::trim(base::replace_all(text, "\xef\xbb\xbf", ""));
  if (!text.starts_with("- ")) return installs::Requirement::parse(text);
  const size_t channel = text.find("::");
  text = base::replace_all(
      base::replace_all(text.substr(channel == std::string::npos ? 2 : channel + 2), "\"", ""), "'", "");
  const Strings parts = base::split(text, "=");
  const bool is_condas =
      parts.size() > 1 && !parts[1].empty() && parts[0].find_first_of("<>!~") == std::string::npos;
  if (is_condas) text = parts[0] + "==" + parts[1] + (parts[1].ends_with('*') ? "" : ".*");
  return installs::Requirement::parse(text);
}

Strings requirement_files(const Strings& directories) {
  Strings files;
  for (const std::string& directory : directories) {
    for (const char* pattern :
         {"/requirements*.txt", "/requirements/*.txt", "/constraints*.txt", "/environment*.y*ml"}) {
      for (const std::string& file : base::expand_glob(base::escape_glob(directory) + pattern))
        base::add_once(files, file);
    }
  }
  return files;
}

}  // namespace

Strings stale_pins(const FixPlan& plan, const Strings& directories) {
  Strings notes;
  for (const std::string& file : requirement_files(directories)) {
    const Strings lines = base::split(base::read_file(file).value_or(""), "\n");
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::optional<installs::Requirement> pin = requirement_on(lines[i]);
      if (!pin) continue;
      for (const PlanStep& step : plan.steps) {
        const auto change = std::ranges::find(step.packages, pin->name, &PackageChange::name);
        if (change != step.packages.end() && installs::satisfies(change->after, pin->specifier) == false)
          notes.push_back(fmt::format("{}:{} still asks for {}; change it to allow {}", file, i + 1,
                                      pin->text(), change->after));
      }
    }
  }
  return notes;
}

}  // namespace torchguard::tool
