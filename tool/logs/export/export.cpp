// Three tables for SQL engines. docs/clusters.md says what each column means; member names are the columns.
#include <ctime>
#include <set>

#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/logs/diff/builds.hpp"
#include "tool/logs/examination.hpp"
#include "tool/logs/export/tables.hpp"
#include "tool/logs/job/roster.hpp"
#include "tool/logs/package_names.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

// Every row begins with these.
struct RowOwner {
  std::string process;
  std::string job;
  std::string host;
  std::optional<int> rank;
  TORCHGUARD_FIELDS(process, job, host, rank)
};

struct ProcessRow {
  std::string role;
  std::string started;
  int pid = 0;
  int parent = 0;
  bool forked = false;
  EndingKind outcome{};
  std::string ending;
  int64_t load_microseconds = 0;
  std::string user_name;
  std::string program;
  std::string prefix;
  std::string python;
  std::string torch;
  std::string arch;
  std::string glibc;
  std::string log;
  TORCHGUARD_FIELDS(role, started, pid, parent, forked, outcome, ending, load_microseconds, user_name,
                    program, prefix, python, torch, arch, glibc, log)
};

struct LibraryRow {
  std::string name;
  std::string build;
  std::string path;
  std::string realpath;
  int64_t size = 0;
  trace::Step found_by{};
  std::string package;
  std::string version;
  TORCHGUARD_FIELDS(name, build, path, realpath, size, found_by, package, version)
};

struct FindingRow {
  Code code{};
  Severity severity{};
  std::string culprit;
  std::string summary;
  std::string fix;
  TORCHGUARD_FIELDS(code, severity, culprit, summary, fix)
};

std::string process_key(const Participant& process) {
  return fmt::format("{}-{}-{}", process.started, process.host, process.pid);
}

std::string utc_text(int64_t microseconds) {
  const time_t seconds = microseconds / 1'000'000;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

// The rest of a line that begins with the owner's columns.
template <class Row>
std::string row_tail(const Row& row) {
  return "," + trace::to_json(row).substr(1);
}

std::string role_of(const Participant& process) {
  if (process.leads) return "rank";
  return process.rank ? "worker" : "other";
}

std::string row_of_process(const Roster& roster, size_t index, const trace::Log& log) {
  const Participant& one = roster.processes[index];
  const Ending& ending = roster.ending_of(index);
  const trace::ProcessRecord& facts = log.process;
  ProcessRow row{.role = role_of(one),
                 .started = utc_text(one.started),
                 .pid = one.pid,
                 .parent = one.parent,
                 .forked = one.forked,
                 .outcome = ending.outcome(),
                 .ending = ending.text(),
                 .load_microseconds = one.load_microseconds,
                 .user_name = facts.user,
                 .program = facts.program,
                 .prefix = facts.prefix,
                 .python = facts.python,
                 .arch = facts.arch,
                 .glibc = facts.glibc,
                 .log = base::join_path(base::current_directory(), one.path)};
  if (log.torch.loaded) row.torch = log.torch.directory;
  return row_tail(row);
}

// What a fork child inherited is among its parent's rows.
Strings rows_of_libraries(Process& process) {
  Strings rows;
  for (const trace::Object* object : process.log.libraries()) {
    if (object->inherited) continue;
    const installs::PackageId package = package_in(process, object->path);
    rows.push_back(row_tail(LibraryRow{portable_name(object->name, object->path),
                                       BuildIdentity::of(*object).text(), object->path, object->realpath,
                                       object->size, object->search_step(), package.name, package.version}));
  }
  return rows;
}

Strings rows_of_findings(Process& process, size_t logs_of_run) {
  Strings rows;
  for (const Fault& fault : faults_of(process, examination_of(process.log, logs_of_run))) {
    const trace::Finding finding = finding_of(fault);
    FindingRow row{finding.code, finding.severity, finding.culprit, finding.summary};
    if (!finding.fixes.empty()) row.fix = finding.fixes[0].text;
    rows.push_back(row_tail(row));
  }
  return rows;
}

void add_rows(const Roster& roster, size_t kind, Process& process, Tables& tables, std::mutex& mutex) {
  const Strings libraries = rows_of_libraries(process),
                findings = rows_of_findings(process, roster.processes.size());
  const std::lock_guard lock(mutex);
  for (const size_t index : roster.kinds[kind]) {
    const Participant& one = roster.processes[index];
    std::string head = trace::to_json(RowOwner{process_key(one), one.job, one.host, one.rank});
    head.erase(head.rfind('}'));
    tables.processes.add(head + row_of_process(roster, index, process.log));
    for (const std::string& row : libraries) tables.libraries.add(head + row);
    for (const std::string& row : findings) tables.findings.add(head + row);
  }
}

}  // namespace

bool export_tables(const ExportOptions& options) {
  if (options.directory.empty()) throw BadInput("--to needs a directory");
  const Strings paths = select_logs(options.logs);
  Strings unreadable;
  std::vector<Participant> processes = read_participants(paths, trace::Depth::events, unreadable);
  std::set<std::string> seen;
  std::erase_if(processes, [&](const Participant& one) { return !seen.insert(process_key(one)).second; });

  Tables tables(options.directory, seen, processes.front().started, processes.back().started);
  std::mutex mutex;
  std::map<std::string, std::vector<Participant>> jobs;
  for (Participant& one : processes) {
    const std::string job = one.job.empty() ? "run " + one.run : one.job;
    jobs[job].push_back(std::move(one));
  }
  const auto disk = std::make_shared<Disk>();
  for (auto& [id, some] : jobs) {
    Roster roster(std::move(some), Roster::every_path);
    roster.disk = disk;
    roster.for_each_kind(
        [&](size_t kind, Process& process, trace::Log&) { add_rows(roster, kind, process, tables, mutex); });
    unreadable = unreadable + roster.unreadable;
  }
  const Strings unchecked = tables.publish();
  for (const std::string& problem : unchecked)
    tell(problem + ", so rows of these processes may also be there");
  tell(fmt::format("exported {}, {} and {} to {}",
                   base::count_of(tables.processes.rows(), "process", "processes"),
                   base::count_of(tables.libraries.rows(), "library", "libraries"),
                   base::count_of(tables.findings.rows(), "finding"), options.directory));
  return unreadable.empty() && unchecked.empty();
}

}  // namespace torchguard::tool
