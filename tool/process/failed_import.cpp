#include "tool/process/failed_import.hpp"

#include "tool/world/modules.hpp"

namespace torchguard::tool {
namespace {

// Python's own modules, and code without a file: frozen modules, strings, and Cython's sources.
bool is_stdlib_or_fileless(const World& world, const std::string& file) {
  if (!file.ends_with(".py") || !base::exists(world.located(file))) return true;
  return base::site_directory(file).empty() &&
         base::matches_any({base::escape_glob(world.interpreter().base_prefix) + "/lib*/python3*"}, file);
}

// The innermost frames of a traceback, up to the first that is in no installed package.
struct InstalledFrames {
  std::vector<FailedImport::PackageFrame> steps;
  bool reaches_user_code = false;
};

InstalledFrames installed_frames_of(const World& world, const Traceback& traceback) {
  InstalledFrames installed;
  for (auto frame = traceback.frames.rbegin(); frame != traceback.frames.rend(); ++frame) {
    if (is_stdlib_or_fileless(world, frame->file)) continue;
    const std::string file = base::normal_path(world.located(frame->file));
    const installs::Package* package = package_of_path(world, file);
    installed.reaches_user_code = package == nullptr;
    if (installed.reaches_user_code) break;
    installed.steps.push_back({{file, frame->function, frame->source}, package});
  }
  return installed;
}

// A package that is run, as with `python -m`, works on the user's arguments in its main module. Those frames
// are renamed, so that a failure there does not pass for a failed import.
void mark_main_module(std::vector<Traceback>& chain) {
  if (chain.empty()) return;
  const std::vector<Traceback::PythonFrame>& frames = chain[0].frames;
  const auto is_runpys = [](const Traceback::PythonFrame& frame) {
    return base::contains(frame.file, "runpy");
  };
  const auto main = std::ranges::find_if_not(frames, is_runpys);
  const std::string file = main == frames.end() ? "" : main->file;
  for (Traceback& traceback : chain) {
    for (Traceback::PythonFrame& frame : traceback.frames) {
      if (frame.file == file && frame.function == "<module>") frame.function = "__main__";
    }
  }
}

std::string module_not_found(const Traceback& traceback) {
  const Strings parts = base::split(traceback.message, "'");
  if (parts.size() > 2 && parts[0] == "No module named ") return parts[1];
  return "";
}

}  // namespace

FailedImport::FailedImport(Process& process)
    : process(process), world(process.world), messages(exception_messages(process.death.exception)) {
  std::vector<Traceback> chain = parse_tracebacks(process.death.exception);
  mark_main_module(chain);
  for (const Traceback& traceback : chain) {
    const InstalledFrames installed = installed_frames_of(world, traceback);
    if (missing_module.empty()) missing_module = module_not_found(traceback);
    if (installed.steps.empty() && installed.reaches_user_code) break;
    steps.insert(steps.begin(), installed.steps.begin(), installed.steps.end());
  }
  for (const PackageFrame& step : steps) base::add_once(packages, step.package);
}

bool FailedImport::is_in_a_release() const {
  const auto is_import = [](const PackageFrame& step) { return step.frame.function == "<module>"; };
  const auto import = std::ranges::find_if(steps, is_import);
  return import != steps.end() && !import->package->is_from_a_directory();
}

bool FailedImport::points_to(const installs::Package& package) const {
  if (steps.empty()) return false;
  // A message may quote the path of a file, with any package's name in it.
  std::string text = steps[0].frame.source;
  for (const std::string& word : base::split(messages, " \n")) {
    if (!base::contains(word, "/")) text += " " + word;
  }
  return steps[0].package == &package || mentions(text, package.name) ||
         std::ranges::any_of(import_names(package), std::bind_front(mentions, text));
}

}  // namespace torchguard::tool
