// A just-in-time build could not be linked. `-lname` needs libname.so, and NVIDIA's wheels and a system's
// run-time packages have only libname.so.N. The process that ran the build has the linker's message in its
// exception. The other ranks only miss the output, which has the build's description beside it.
#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/missing_library_fixes.hpp"
#include "tool/diagnose/fixes/other_names.hpp"

namespace torchguard::tool {
namespace {

struct LinkLine {
  Strings libraries;  // "curand"
  Strings directories;
};

LinkLine link_line_of(const World& world, const std::string& text) {
  LinkLine line;
  const Strings words = base::split(text, " \t\n'\",");
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word.starts_with("-l") && word.size() > 2 && word[2] != ':') line.libraries.push_back(word.substr(2));
    if (word.starts_with("-L/")) line.directories.push_back(word.substr(2));
    if (word == "-L" && i + 1 < words.size()) line.directories.push_back(words[i + 1]);
  }
  line.directories = line.directories + base::split(world.variable("LIBRARY_PATH"), ":") +
                     world.facts().loader.default_directories;
  for (const std::string& pattern : installs::catalogue().linker_directories)
    line.directories = line.directories + base::expand_glob(pattern);
  return line;
}

bool can_link(const LinkLine& line, const std::string& library) {
  return std::ranges::any_of(line.directories, [&](const std::string& directory) {
    const std::string stem = base::join_path(directory, "lib" + library);
    return base::exists(stem + ".so") || base::exists(stem + ".a");
  });
}

Fault link_failure(Process& process, const LinkLine& line, const std::string& library,
                   const std::string& build) {
  const std::string name = "lib" + library + ".so";
  Fault fault{Code::missing_library, kFatal, build + " cannot be linked: -l" + library + " needs " + name,
              name};
  fault.cause = "the linker's lack of " + name;
  if (const Strings copies = process.likely_copies(name); !copies.empty()) {
    fault.add_file("it is at", copies[0]);
    fault.fixes.push_back(fix_by(EnvironmentEdit(process.world.variables())
                                     .put_first("LIBRARY_PATH", {base::directory_name(copies[0])})));
  } else if (const std::string file = versioned_copy(process, name); !file.empty()) {
    fault.add_file("it is at", file);
    fault.explain("The linker takes only the name without a version.");
    fault.fixes.push_back(link_as(file, name, line.directories, "LIBRARY_PATH"));
  } else {
    fault.fixes.push_back(advice("install the development package that has " + name +
                                 ", or put its directory on LIBRARY_PATH"));
  }
  return fault;
}

}  // namespace

MaybeFault unlinked_output(const FailedLoad& failure) {
  const World& world = failure.process.world;
  const std::string output = world.located(failure.error.object);
  if (failure.error.kind != loader::ErrorKind::not_found || !base::contains(failure.error.object, "/") ||
      !world.is_here())
    return std::nullopt;
  const std::string ninja =
      base::read_file(base::directory_name(output) + "/build.ninja", 1 << 20).value_or("");
  if (!base::contains(ninja, "build " + base::base_name(output))) return std::nullopt;
  Strings flags = base::split(ninja, "\n");
  std::erase_if(flags, [](const std::string& text) { return !text.starts_with("ldflags"); });
  const LinkLine line = link_line_of(world, base::join(flags, " "));
  for (const std::string& library : line.libraries) {
    if (can_link(line, library)) continue;
    Fault fault =
        link_failure(failure.process, line, library, "the just-in-time build of " + base::base_name(output));
    fault.facts |= kCannotLoad;
    fault.event = failure.load.open.id;
    fault.add("not built", shown(output));
    return fault;
  }
  return ruled_out(Code::missing_library, "its build has every library that it links");
}

MaybeFault failed_link(const FailedImport& failure) {
  constexpr std::string_view kLead = "cannot find -l";
  const size_t start = failure.messages.find(kLead);
  if (start == std::string::npos) return std::nullopt;
  const std::string rest = failure.messages.substr(start + kLead.size());
  return link_failure(failure.process, link_line_of(failure.world, failure.messages),
                      rest.substr(0, rest.find_first_of(": \n\\")), "a just-in-time build");
}

}  // namespace torchguard::tool
