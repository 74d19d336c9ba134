// A file is there but cannot be loaded. glibc skips a file of another architecture, a dangling link or
// an unreadable file without a word, and then reports "No such file or directory".
#include "installs/catalogue.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/fixes/install_commands.hpp"
#include "tool/diagnose/fixes/variables.hpp"

namespace torchguard::tool {
namespace {

struct DamagedFile {
  const Member* member;
  trace::Passed file;
};

std::optional<DamagedFile> find_damage(const FailedLoad& failure) {
  const loader::ErrorKind kind = failure.error.kind;
  const bool met_bad_file = kind == loader::ErrorKind::bad_file || kind == loader::ErrorKind::wrong_class;
  const bool search_failed = kind == loader::ErrorKind::not_found || met_bad_file;
  for (const Member& member : failure.members) {
    if (member.planned == nullptr) break;
    if (!member.planned->damage.empty())
      return DamagedFile{&member,
                         {member.path, member.found_by, trace::Verdict::truncated, member.planned->damage}};
    if (!member.planned->missing()) continue;
    const std::vector<trace::Passed>& passed = member.planned->passed;
    if (passed.empty() || !search_failed || failure.error.is_out_of_descriptors()) break;
    // On a multi-arch system a 32-bit copy in a system directory is normal, and the real one is missing.
    if (passed.back().verdict == trace::Verdict::wrong_class &&
        passed.back().found_by == trace::Step::default_directory)
      break;
    return DamagedFile{&member, met_bad_file ? passed.back() : passed.front()};
  }
  if (kind != loader::ErrorKind::bad_file && kind != loader::ErrorKind::unsupported) return std::nullopt;
  return DamagedFile{failure.member(failure.error.object),
                     {failure.blamed(), {}, {}, "cannot be loaded: " + failure.error.text}};
}

bool is_for_another_system(const World& world, const std::string& file) {
  if (!world.is_here()) return false;
  const auto probe = world.search().probe(file);
  return probe->verdict == loader::Verdict::wrong_machine || probe->verdict == loader::Verdict::wrong_class ||
         probe->defect == loader::Defect::page_size;
}

// Points the link at a usable file beside it, or else restores the file that it points to.
Fix fix_for_dangling_link(Process& process, const std::string& link) {
  for (const std::string& other : base::expand_glob(base::escape_glob(link) + ".*")) {
    if (process.world.search().probe(other)->verdict == loader::Verdict::usable)
      return command_fix({"ln", "-sf", base::base_name(other), link},
                         "point the link at " + base::base_name(other));
  }
  return reinstall(process, process.owner(link),
                   "restore " + base::real_path(link) + ", which the link points to");
}

Fix fix_for_bad_file(const FailedLoad& failure, const trace::Passed& file) {
  if (file.verdict == trace::Verdict::unreadable && base::link_status(file.path))
    return command_fix({"chmod", "a+r", base::real_path(file.path)}, "let everyone read it");
  if (file.verdict == trace::Verdict::unreadable)
    return advice("make the directories above " + file.path + " searchable (chmod a+x)");
  if (file.verdict == trace::Verdict::dangling) return fix_for_dangling_link(failure.process, file.path);
  const loader::Defect defect =
      failure.process.world.search().probe(failure.process.world.located(file.path))->defect;
  if (defect == loader::Defect::link_loop)
    return advice("point the link at the real file; it leads to " + base::link_target(file.path) +
                  ", and round in a loop");
  if (file.verdict == trace::Verdict::wrong_class || file.verdict == trace::Verdict::wrong_machine)
    return refit(failure.process, file.path, "replace it with a build for " + failure.log.process.arch);
  if (defect == loader::Defect::page_size || failure.error.misaligned) {
    return advice("use a build that was linked with -Wl,-z,max-page-size=65536");
  }
  if (failure.error.kind == loader::ErrorKind::unsupported)
    return advice("use a build made for this CPU and for glibc " + failure.log.process.glibc);
  if (defect == loader::Defect::linker_input)
    return advice("ask for it by its versioned name; this one is only for the linker");
  if (defect == loader::Defect::lfs_pointer) return advice("git lfs pull");
  return restore_file(failure.process, file.path, "download or build the file again");
}

// Offers the first other copy of the library with which the load works in the simulation.
void add_good_copy(const FailedLoad& failure, const Member& member, const std::string& bad, Fault& fault) {
  Strings copies = failure.hidden_copies(member);
  for (const std::string& copy : failure.process.likely_copies(member.name)) base::add_once(copies, copy);
  copies.resize(std::min<size_t>(copies.size(), 3));
  for (const std::string& copy : copies) {
    const Fixes fixes =
        fixes_that_work(failure.process, failure.load, ways_to_replace(failure.process, bad, copy), bad);
    if (fixes.empty()) continue;
    fault.add("good copy", shown(copy));
    fault.fixes.push_back(fixes.front());
    return;
  }
}

}  // namespace

MaybeFault bad_file(const FailedLoad& failure) {
  const std::optional<DamagedFile> damage = find_damage(failure);
  if (!damage) return ruled_out(Code::bad_file, "the search met no damaged or foreign file");
  if (damage->member != nullptr && damage->member->needed_by >= 0 &&
      installs::family_of(damage->member->name).kind == installs::Kind::musl)
    return ruled_out(Code::bad_file, "what was asked for is musl");
  const trace::Passed& file = damage->file;
  const std::string name = damage->member != nullptr ? damage->member->name : file.path;
  Fault fault = fault_of(failure, Code::bad_file, file.path, shown(file.path) + " " + file.detail, name);
  fault.is_incompatible = is_for_another_system(failure.process.world, fault.culprit);
  if (file.found_by != trace::Step::none && file.found_by != trace::Step::path)
    fault.add("found through", step_phrase(file.found_by));
  if (failure.error.code == ENOENT) {
    fault.explain("The loader skips such a file, and then says that there is none.");
  } else if (file.verdict == trace::Verdict::truncated) {
    fault.explain(
        "Loading it can end in a bus error. An interrupted download or a full disk leaves such a file.");
  }
  fault.fixes.push_back(fix_for_bad_file(failure, file));
  if (damage->member != nullptr && !base::contains(name, "/"))
    add_good_copy(failure, *damage->member, file.path, fault);
  return fault;
}

}  // namespace torchguard::tool
