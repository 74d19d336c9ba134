#include "tool/logs/lock/lock_review.hpp"

#include "tool/diagnose/fault_builders.hpp"

namespace torchguard::tool {
namespace {

// The origins of the libraries with this name; "" if there is none.
std::string origins_of_name(const Lock& lock, const std::string& name) {
  Strings origins;
  for (const LockedLibrary& library : lock) {
    if (library.name == name) origins.push_back(library.origin());
  }
  return base::join(origins, " or ");
}

std::string version_in_lock(const Lock& lock, const std::string& package) {
  const auto found = std::ranges::find(lock, package, &LockedLibrary::package);
  return found == lock.end() ? "" : found->version;
}

void add_difference(Comparison& result, DifferenceKind kind, const LockedLibrary& library, const Lock& before,
                    const Lock& after) {
  const bool is_gone = kind == DifferenceKind::removed;
  Difference difference{.kind = kind,
                        .summary = library.name + " " + base::name_of(kind),
                        .library = library.name,
                        .package = library.package};
  if (is_gone) {
    difference.before = library.origin();
  } else {
    difference.before = origins_of_name(before, library.name);
    difference.after = library.origin();
  }
  result.differences.push_back(std::move(difference));
  if (library.package.empty()) return;
  auto change = std::ranges::find(result.packages, library.package, &VersionChange::name);
  if (change == result.packages.end()) {
    const std::string version = is_gone ? version_in_lock(after, library.package) : library.version;
    change =
        result.packages.insert(change, {library.package, version_in_lock(before, library.package), version});
  }
  ++change->libraries;
}

// What happened to a library, and its former origin if it came from elsewhere than an earlier version.
using LibraryChange = std::pair<DifferenceKind, std::string>;

struct ReviewSection {
  std::string heading;
  std::map<LibraryChange, Strings> libraries{};
};

std::string heading_for(const Comparison& comparison, const Difference& difference) {
  const auto change = std::ranges::find(comparison.packages, difference.package, &VersionChange::name);
  // A package that was not loaded may well be installed, so the heading does not call it gone.
  if (change == comparison.packages.end() || change->after.empty() || change->before == change->after)
    return difference.kind == DifferenceKind::removed ? difference.before : difference.after;
  return change->text();
}

std::vector<ReviewSection> sections_of(const Comparison& comparison) {
  std::vector<ReviewSection> sections;
  for (const Difference& difference : comparison.differences) {
    const std::string heading = heading_for(comparison, difference);
    auto section = std::ranges::find(sections, heading, &ReviewSection::heading);
    if (section == sections.end()) section = sections.insert(section, {heading});
    const auto change = std::ranges::find(comparison.packages, difference.package, &VersionChange::name);
    const bool is_upgrade = change != comparison.packages.end() &&
                            difference.before == installs::PackageId{change->name, change->before}.label();
    const bool has_moved = difference.kind == DifferenceKind::changed && !is_upgrade;
    const std::string former_origin = has_moved ? difference.before : "";
    section->libraries[{difference.kind, former_origin}].push_back(difference.library);
  }
  return sections;
}

std::string change_label(DifferenceKind kind, const std::string& former_origin) {
  if (kind == DifferenceKind::added) return "new";
  if (kind == DifferenceKind::removed) return "not loaded";
  return former_origin.empty() ? "changed" : "was from " + former_origin;
}

// A Markdown code span, whose delimiter is longer than any run of backticks in the text.
std::string code_span(const std::string& text) {
  std::string mark = "`";
  while (base::contains(text, mark)) mark += '`';
  const std::string gap = mark.size() > 1 ? " " : "";
  return mark + gap + base::printable(text) + gap + mark;
}

Fault lock_mismatch(const Process& process, const LibraryOrigin& origin, const Lock& lock) {
  const LockedLibrary& library = origin.library;
  const std::string locked = origins_of_name(lock, library.name);
  std::string summary = library.name + " came from " + library.origin();
  if (locked.empty()) {
    summary += ", and is not in the lock";
  } else {
    summary += ", but the lock has it from " + locked;
  }
  Fault fault = fault_of_object(process.log, Code::lock_mismatch, *origin.object, summary);
  fault.facts = kFatal;
  fault.details.insert(fault.details.begin(), {"loaded", fault.culprit});
  if (!library.package.empty()) fault.packages.push_back({fault.culprit, library.package, library.version});
  fault.fixes.push_back(advice(kHowToAcceptMismatch));
  return fault;
}

}  // namespace

void LockGate::judge(Process& process, const std::vector<trace::Ignore>& ignores, Faults& faults) {
  for (LibraryOrigin& origin : origins_in(process, project_, locked_)) {
    bool is_ignored = false;
    if (!locked_.contains(origin.library)) {
      // A report, unlike a lock, may name a directory of this machine.
      if (origin.library.from == kFromElsewhere)
        origin.library.from = base::directory_name(origin.object->realpath);
      Fault fault = lock_mismatch(process, origin, locked_);
      apply_ignores(ignores, fault);
      is_ignored = fault.is_note();
      add_fault(faults, std::move(fault));
    }
    const std::lock_guard lock(mutex_);
    Lock& seen = is_ignored ? ignored_ : loaded_;
    seen.insert(origin.library);
  }
}

Comparison LockGate::comparison() const {
  Lock before = locked_;
  std::erase_if(before, [&](const LockedLibrary& one) {
    return !loaded_.contains(one) && !origins_of_name(ignored_, one.name).empty();
  });
  return compare_locks(before, loaded_);
}

Comparison compare_locks(const Lock& before, const Lock& after) {
  Comparison result;
  for (const LockedLibrary& library : after) {
    if (before.contains(library)) continue;
    const bool is_known = !origins_of_name(before, library.name).empty();
    const DifferenceKind kind = is_known ? DifferenceKind::changed : DifferenceKind::added;
    add_difference(result, kind, library, before, after);
  }
  for (const LockedLibrary& library : before) {
    if (origins_of_name(after, library.name).empty())
      add_difference(result, DifferenceKind::removed, library, before, after);
  }
  result.summary = base::count_of(result.differences.size(), "difference");
  return result;
}

Strings review_lines(const Comparison& comparison) {
  Strings lines;
  for (const ReviewSection& section : sections_of(comparison)) {
    lines.push_back(section.heading);
    for (const auto& [change, names] : section.libraries)
      lines.push_back("  " + change_label(change.first, change.second) + ": " + base::join(names, ", "));
  }
  return lines;
}

std::string review_markdown(const Comparison& comparison) {
  std::string text;
  for (ReviewSection& section : sections_of(comparison)) {
    text += "- " + code_span(section.heading) + "\n";
    for (auto& [change, names] : section.libraries) {
      std::ranges::transform(names, names.begin(), code_span);
      const std::string former_origin = change.second.empty() ? "" : code_span(change.second);
      text += "  - " + change_label(change.first, former_origin) + ": " + base::join(names, ", ") + "\n";
    }
  }
  return text;
}

}  // namespace torchguard::tool
