#include "tool/fix_search/program_output.hpp"

#include "base/files.hpp"
#include "installs/interpreter.hpp"

namespace torchguard::tool {
namespace {

// The indent of a traceback's first line stays.
std::string trim_end(const std::string& text) { return base::trim("." + text).substr(1); }

}  // namespace

std::vector<ImportResult> read_imports(const std::string& path) {
  std::vector<ImportResult> imports;
  const Strings fields = base::split(base::read_file(path).value_or(""), base::kNul);
  for (size_t i = 0; i + 4 < fields.size(); i += 4) {
    const std::string& kind = fields[i];
    if (kind == "begin") imports.push_back({fields[i + 1]});
    if (imports.empty()) continue;
    ImportResult& last = imports.back();
    if (kind == "imported") last = {fields[i + 1], true, fields[i + 2], fields[i + 3], "", last.warnings};
    if (kind == "warning") base::add_once(last.warnings, fields[i + 1] + ": " + base::trim(fields[i + 2]));
    if (kind != "failed") continue;
    last.error = trim_end(fields[i + 2]);
    last.traceback = base::trim(fields[i + 3]);
  }
  return imports;
}

std::optional<DeviceResult> read_device(const std::string& path) {
  std::optional<DeviceResult> device;
  const Strings fields = base::split(base::read_file(path).value_or(""), base::kNul);
  const auto number = [&](size_t i) { return static_cast<int>(base::parse_integer(fields[i]).value_or(0)); };
  for (size_t i = 0; i + 4 < fields.size(); i += 4) {
    const std::string& kind = fields[i];
    if (!kind.starts_with("device")) continue;
    if (!device) device = {.name = "the device"};
    if (kind == "device")
      device = {.name = fields[i + 1], .capability = number(i + 2), .cuda = number(i + 3)};
    device->works = kind == "device works";
    if (kind != "device failed") continue;
    device->error = trim_end(fields[i + 2]);
    device->traceback = base::trim(fields[i + 3]);
  }
  return device;
}

Strings packages_being_imported(const std::string& traceback, const Strings& import_path) {
  Strings names;
  for (const std::string& text : base::split(traceback, "\n")) {
    const Strings parts = base::split(text, "\"'");
    if (parts.size() < 3) continue;
    std::string below = parts[0].ends_with("No module named ") ? parts[1] : "";
    for (const std::string& site : import_path) {
      if (text.ends_with(", in <module>") && parts[1].starts_with(site + "/"))
        below = parts[1].substr(site.size() + 1);
    }
    if (!below.empty()) base::add_once(names, below.substr(0, below.find_first_of("/.")));
  }
  return names;
}

std::string final_traceback(const std::string& output) {
  constexpr std::string_view kStart = "Traceback (most recent call last):";
  constexpr size_t kMostLinesAfter = 20;  // of the exception's text, and from exit handlers
  size_t start = output.rfind(kStart);
  if (start == std::string::npos) return "";
  const Strings lines = base::split(output.substr(start), "\n");
  const auto is_text = [](const std::string& line) { return !line.empty() && !line.starts_with(' '); };
  if (static_cast<size_t>(std::ranges::count_if(lines, is_text)) > kMostLinesAfter) return "";
  const auto is_chained = [&] {
    const std::string_view before(output.data(), start);
    return before.ends_with("another exception occurred:\n\n") ||
           before.ends_with("following exception:\n\n");
  };
  while (is_chained() && output.rfind(kStart, start - 1) != std::string::npos)
    start = output.rfind(kStart, start - 1);
  return base::trim(output.substr(start));
}

Strings exception_lines(const std::string& traceback) {
  Strings lines = base::split(traceback.substr(traceback.rfind("\n  File \"") + 1), "\n");
  const auto is_text = [](const std::string& line) {
    return !line.empty() && !line.starts_with(' ') && !line.starts_with("Traceback");
  };
  lines.erase(lines.begin(), std::ranges::find_if(lines, is_text));
  return lines;
}

std::vector<FailedProcess> refused_programs(const std::string& output, const base::Environment& environment) {
  std::vector<FailedProcess> programs;
  for (const std::string& line : base::split(output, "\n")) {
    if (!base::contains(line, ": error while loading shared libraries: ") &&
        !base::contains(line, ": symbol lookup error: ") &&
        !base::contains(line, "' not found (required by "))
      continue;
    const std::string program = installs::find_program(line.substr(0, line.find(": ")), environment);
    if (!program.empty()) programs.push_back({.program = program, .environment = environment, .status = 127});
  }
  return programs;
}

}  // namespace torchguard::tool
