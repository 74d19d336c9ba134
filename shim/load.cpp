#include "shim/load.hpp"

#include <libintl.h>
#include <sys/resource.h>

#include <valgrind/memcheck.h>
#include <cstring>

#include "base/sys.hpp"
#include "loader/twins.hpp"
#include "shim/observe/static_tls.hpp"
#include "shim/when_to_print.hpp"

namespace torchguard::shim {
namespace {

uint64_t soft_limit(int resource) {
  rlimit limit{};
  return syscall(SYS_prlimit64, 0, resource, nullptr, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY
             ? limit.rlim_cur
             : 0;
}

// The first thread's stack never shrinks, and the kernel maps nothing else within a megabyte of it. Any other
// stack may have been freed.
bool is_still_mapped(const void* stack_word) {
  constexpr uintptr_t kGuardGap = 1 << 20;
  const uintptr_t depth =
      reinterpret_cast<uintptr_t>(__libc_stack_end) - reinterpret_cast<uintptr_t>(stack_word);
  return depth < kGuardGap || is_readable(stack_word);
}

}  // namespace

// While a call runs, its return address is on the stack: where the caller pushed it on x86_64, and
// just below, perhaps signed, on aarch64.
bool Load::encloses(const void* frame) const {
  constexpr int kWords = loader::kHostMachine == EM_X86_64 ? 1 : 96;
  constexpr uintptr_t kAddressBits = (uintptr_t{1} << 39) - 1;
  const auto* word = static_cast<const uintptr_t*>(site.frame);
  bool found = false;
  VALGRIND_DISABLE_ERROR_REPORTING;  // after the call, those words may be anything
  for (int i = 0; !found && i < kWords && word > frame && is_still_mapped(word); ++i, --word) {
    if (((*word ^ reinterpret_cast<uintptr_t>(site.caller)) & kAddressBits) == 0) found = true;
  }
  const volatile bool defined = found;
  VALGRIND_MAKE_MEM_DEFINED(&defined, sizeof defined);
  VALGRIND_ENABLE_ERROR_REPORTING;
  return defined;
}

std::string Load::write_stubs(const Settings& settings) {
  const loader::Resolution& root = plan.prediction.front();
  path = root.search.winner ? root.search.winner->path : root.name;
  if (!loader::needs_twins(plan.prediction)) return "";
  const std::string directory = settings.get(trace::kStubsVariable);
  stubs.files = std::make_unique<loader::StubFiles>(directory.empty() ? settings.get("TMPDIR") : directory);
  stubs.paths = {loader::write_twins(plan.prediction, *stubs.files)};
  const bool has_twins = !stubs.paths[0].empty();
  if (!has_twins) stubs.paths = loader::pins_bottom_up(plan.prediction);
  // Opened alone, a library may lack symbols that the rest of the load provides.
  const int flags = has_twins ? open.flags : (open.flags & ~RTLD_NOW) | RTLD_LAZY;
  for (const std::string& early : stubs.paths) stubs.early_opens.push_back({early.c_str(), flags});
  if (has_twins) return "";
  return "no temporary file can be written (" + base::error_text(stubs.files->error()) +
         "), so the redirected libraries are loaded first, which changes the load order";
}

bool Load::leans_on_a_redirect(LoadedObjects& objects) const {
  const auto was_redirected = [&](const loader::ObjectPtr& object) {
    const Mapped* mapped = objects.of(object);
    return mapped != nullptr && mapped->record.found_by == trace::Step::policy;
  };
  const loader::Prediction& all = plan.prediction;
  const auto leans = [&](const loader::Resolution& resolution) {
    return !resolution.fresh && !resolution.object->at_start &&
           objects.space(open.link_namespace).first_below(resolution.object, was_redirected);
  };
  return std::all_of(all.begin(), all.end(), [](const auto& resolution) { return resolution.object; }) &&
         std::any_of(all.begin(), all.end(), leans);
}

bool Load::is_mere_reopening() const {
  const loader::Prediction& all = plan.prediction;
  return open.call == trace::Call::dlopen && open.link_namespace == 0 &&
         !base::contains(open.name.value_or(""), "$") && !plan.redirects &&
         (all.empty() ? !open.name : all.size() == 1 && all[0].object && !all[0].search.winner);
}

bool Load::may_crash() const {
  if (plan.prediction.empty() || !plan.prediction.front().fresh) return false;
  // A Python module starts in a function of its own, after the load.
  return std::any_of(
      plan.prediction.begin(), plan.prediction.end(), [](const loader::Resolution& resolution) {
        return resolution.fresh &&
               (resolution.object->elf.has_constructors || !base::contains(resolution.name, ".cpython-"));
      });
}

bool depends_on_caller(const OpenCall& call, const Mapped& caller, const Mapped& program) {
  if (call.name == nullptr || *call.name == '\0') return false;
  if (caller.record.link_namespace != 0 || std::strchr(call.name, '$') != nullptr) return true;
  if (std::strchr(call.name, '/') != nullptr) return false;
  // The shim has no search path of its own, and inherits the program's RPATH like anyone else.
  if (caller.object->elf.runpath || caller.object->elf.no_default_directories) return true;
  for (loader::ObjectPtr link = caller.object; link && link != program.object; link = link->parent.lock()) {
    if (link->elf.rpath) return true;
  }
  return false;
}

trace::Result failure_record(const Load& load, const char* error, LoadedObjects& objects, const Host& host) {
  trace::Result result;
  result.error = error;
  result.refused = !load.plan.refusal.empty();
  if (result.refused) return result;
  const char* language = setlocale(LC_MESSAGES, nullptr);
  if (uselocale(nullptr) != LC_GLOBAL_LOCALE || (language != nullptr && std::strcmp(language, "C") != 0)) {
    result.english = loader::untranslate(
        error, [](const std::string& text) { return std::string(dgettext("libc", text.c_str())); });
    if (result.english == result.error) result.english.clear();
  }
  const loader::LoadError parsed = loader::parse_load_error(result.english_error());
  result.report = when_to_print(load.open, load.plan, parsed, host);
  if (parsed.kind == loader::ErrorKind::static_tls || parsed.kind == loader::ErrorKind::dtv_limit) {
    result.static_tls = measure_static_tls(objects);
  } else if (parsed.kind == loader::ErrorKind::map_failed || parsed.kind == loader::ErrorKind::resources) {
    result.address_space_limit = soft_limit(RLIMIT_AS);
    result.data_limit = soft_limit(RLIMIT_DATA);
  }
  return result;
}

}  // namespace torchguard::shim
