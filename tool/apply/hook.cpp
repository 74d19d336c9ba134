#include "tool/apply/hook.hpp"

#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <filesystem>

#include "base/files.hpp"
#include "tool/apply/journal.hpp"
#include "tool/apply/layout.hpp"
#include "tool/common/embedded.hpp"
#include "tool/world/guard_environment.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

constexpr std::string_view kHookStart = "+torchguard-";
constexpr std::string_view kDirectoriesLine = "# directories made for it: ";
constexpr std::string_view kDepthLine = "# directories up to its prefix: ";
constexpr size_t kIdLength = 8;
// Python runs a line that starts with `import`, and would print a traceback if the package were damaged.
// A venv reads the file twice, so a stand-in then takes the package's place.
constexpr const char* kPthFile = R"pth(# Written by `torchguard enable`, and removed by `torchguard disable`.
{0}{1}
{2}{3}
import sys; exec("try: import {4}\nexcept Exception: sys.modules['{4}'] = sys; print('torchguard: the guard is off: its hook is damaged; run `torchguard enable` again', file=sys.stderr)")
)pth";

std::string hook_name(const std::string& prefix) {
  const std::string real = base::real_path(prefix);
  return fmt::format("{}{:08x}.pth", kHookStart,
                     crc32_z(0, reinterpret_cast<const Bytef*>(real.data()), real.size()));
}

std::string package_of_hook(const std::string& file) {
  return base::directory_name(file) + "/_torchguard_" +
         base::base_name(file).substr(kHookStart.size(), kIdLength);
}

std::string start_file_of(const std::string& file) { return file.substr(0, file.rfind('.')) + ".start"; }

size_t number_in_hook(const std::string& file, std::string_view label) {
  for (const std::string& text : base::split(base::read_file(file).value_or(""), "\n")) {
    if (text.starts_with(label)) return base::parse_integer(text.substr(label.size())).value_or(0);
  }
  return 0;
}

// 0 if the site directory is not in the prefix.
size_t depth_below(const std::string& prefix, const std::string& site) {
  const Strings above = base::ancestors(base::real_path(site));
  const auto found = std::ranges::find(above, base::real_path(prefix));
  if (found == above.end()) return 0;
  return found - above.begin() + 1;
}

// An environment that was moved or copied has a hook with its old ID, at the same depth.
Strings hooks_for(const std::string& prefix, const std::string& site) {
  Strings hooks = base::expand_glob(
      fmt::format("{}/{}{}.pth", base::escape_glob(site), kHookStart, std::string(kIdLength, '?')));
  // Whatever is left of a hook counts, so that it can be removed.
  const std::string own = base::join_path(site, hook_name(prefix));
  if (base::exists(start_file_of(own)) || base::exists(package_of_hook(own))) base::add_once(hooks, own);
  const size_t depth = depth_below(prefix, site);
  std::erase_if(hooks, [&](const std::string& file) {
    return base::base_name(file) != hook_name(prefix) &&
           (depth == 0 || number_in_hook(file, kDepthLine) != depth);
  });
  return hooks;
}

std::string python_bytes(const std::string& text) {
  std::string literal = "b\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    if (is_plain) {
      literal += static_cast<char>(c);
    } else {
      literal += fmt::format("\\x{:02x}", c);
    }
  }
  return literal + "\"";
}

std::string hook_source(const PythonLayout& layout, const std::string& site) {
  const std::string prefix = base::real_path(layout.prefix);
  const std::string real_site = base::real_path(site);
  const auto path_literal = [&](const std::string& path) {
    const bool move_together = base::is_within(real_site, prefix) && base::is_within(path, prefix);
    if (!move_together) return python_bytes(path);
    return python_bytes(std::filesystem::path(path).lexically_relative(real_site).string());
  };
  const auto tool = base::status(tool_path());
  const uid_t tool_owner = tool ? tool->st_uid : 0;
  return base::replace_all(std::string(embedded_file("hook")),
                           "PREFIX = b\"\"\nTOOL = b\"\"\nTOOL_OWNER = 0\n",
                           fmt::format("PREFIX = {}\nTOOL = {}\nTOOL_OWNER = {}\n", path_literal(prefix),
                                       path_literal(tool_path()), tool_owner));
}

std::string choose_hook_file(const PythonLayout& layout) {
  const auto site = std::ranges::find_if(layout.sites, can_write);
  if (site != layout.sites.end()) {
    const Strings earlier = hooks_for(layout.prefix, *site);
    return earlier.empty() ? base::join_path(*site, hook_name(layout.prefix)) : earlier[0];
  }
  if (!layout.user_site.empty()) return base::join_path(layout.user_site, hook_name(layout.prefix));
  const std::string& unwritable = layout.sites.empty() ? layout.prefix : layout.sites[0];
  throw BadInput(
      fmt::format("cannot write to {}, and {} reads no site directory of yours; enable it as its owner, or "
                  "use `torchguard run`",
                  unwritable, layout.executable));
}

// Why a plain start of this interpreter is not guarded, or "".
std::string why_unguarded(const std::string& executable, PythonStart start) {
  const PythonOutput output = run_python(
      executable,
      {"import sys; raise SystemExit(b'/libtorchguard.so' not in open('/proc/self/maps', 'rb').read() or "
       "not any(name.startswith('_torchguard_') for name in sys.modules))"},
      start);
  if (output.ok) return "";
  const std::string said = base::replace_all(base::trim(output.text), "\n", " ");
  if (said.empty()) return "it does not read the hook, or is not CPython's own program";
  return "it says \"" + said + "\"";
}

Edits edits_of_hook(const std::string& file, const PythonLayout& layout) {
  const std::string site = base::directory_name(file);
  const std::string package = package_of_hook(file);
  const size_t made = std::max(missing_directories(site), number_in_hook(file, kDirectoriesLine));
  Edits edits;
  add_text(edits, package + "/__init__.py", hook_source(layout, site));
  add_text(edits, file,
           fmt::format(kPthFile, kDirectoriesLine, made, kDepthLine, depth_below(layout.prefix, site),
                       base::base_name(package)));
  add_text(edits, start_file_of(file),
           "# Goes with the .pth file of this name.\n" + base::base_name(package) + ":entry_point\n");
  return edits;
}

}  // namespace

Strings find_hooks(const std::string& python) {
  const installs::Interpreter interpreter = interpreter_at(python);
  Strings hooks;
  for (const std::string& site : interpreter.site_directories()) {
    for (const std::string& file : hooks_for(interpreter.prefix, site)) hooks.push_back(file);
  }
  return hooks;
}

std::string enabled_text(const std::string& python) {
  if (!is_enabled(python)) return "no";
  if (base::value_of(environment(), "TORCHGUARD_MODE") == "off")
    return "yes, but TORCHGUARD_MODE=off skips it";
  try {
    const std::string why = why_unguarded(python, PythonStart::as_here);
    return why.empty() ? "yes" : "yes, but Python starts unguarded: " + why;
  } catch (const BadInput& error) {
    return std::string("yes, but ") + error.what();
  }
}

HookPlan plan_hook(const std::string& python) {
  shim_path();  // throws if there is no shim to enable
  const PythonLayout layout = ask_layout(python);
  const std::string file = choose_hook_file(layout);
  return {layout.executable, file, base::exists(file), base::directory_name(file) == layout.user_site,
          edits_of_hook(file, layout)};
}

void check_hook(const HookPlan& enabling) {
  // The hook is compiled here, since a user who cannot write the .pyc file would compile it at each start.
  if (!enabling.edits.empty() || !why_unguarded(enabling.python, PythonStart::as_a_service).empty())
    run_python(enabling.python,
               {"import py_compile, sys; py_compile.compile(sys.argv[1])",
                package_of_hook(enabling.file) + "/__init__.py"},
               PythonStart::unguarded);
  if (const std::string why = why_unguarded(enabling.python, PythonStart::as_a_service); !why.empty())
    throw BadInput("nothing was changed, because " + enabling.python + " still starts unguarded: " + why);
}

HookPlan enable_guard(const std::string& python) {
  HookPlan enabling = plan_hook(python);
  apply_edits(enabling.edits, [&] { check_hook(enabling); });
  return enabling;
}

void remove_hook(const std::string& file) {
  size_t made = number_in_hook(file, kDirectoriesLine);
  // The package goes last, or a start in between would fail to import it.
  for (const std::string& path : {start_file_of(file), file, package_of_hook(file)}) {
    std::error_code error;
    std::filesystem::remove_all(path, error);
    if (error) throw BadInput("cannot remove " + path + ": " + base::error_text(error.value()));
  }
  for (std::string directory = base::directory_name(file); made > 0 && rmdir(directory.c_str()) == 0; --made)
    directory = base::directory_name(directory);
}

}  // namespace torchguard::tool
