#include <numeric>

#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/logs/examination.hpp"
#include "tool/logs/summary.hpp"
#include "tool/process/select.hpp"
#include "tool/report/redact.hpp"
#include "trace/log_files.hpp"

namespace torchguard::tool {
namespace {

// What is kept of a kind of process.
struct KindOfProcess {
  ProcessSummary summary;
  Strings gaps;
  std::string home;
  std::string user;
  bool is_incomplete = false;
};

// A stray file that cannot be read is no lost log, but one with a log's name is.
size_t count_lost_logs(const Strings& paths, const Roster& roster) {
  if (roster.unreadable.empty()) return 0;
  return std::ranges::count_if(paths, [&](const std::string& path) {
    const bool is_named_as_log = base::base_name(path).find_first_not_of("0123456789") == trace::kTimeDigits;
    return is_named_as_log && std::ranges::count(roster.processes, path, &Participant::path) == 0;
  });
}

class Explanation {
 public:
  Explanation(const Strings& paths, const LogOptions& options)
      : log_argument_(options.log.empty() ? "" : base::shell_quote(options.log)),
        roster_(paths, paths.size() <= kFewLogs ? trace::Depth::bindings : trace::Depth::events),
        kinds_(roster_.kinds.size()) {
    std::vector<Faults> faults(kinds_.size());
    std::vector<Builds> builds(kinds_.size());
    roster_.for_each_kind([&](size_t kind, Process& process, trace::Log& log) {
      faults[kind] = faults_of(process, examination_of(log, paths.size()));
      builds[kind] = Builds(log);
      kinds_[kind] = {summarise(log), gaps_in(process), log.process.home, log.process.user,
                      !log.damage.empty()};
      log.notes.clear();
    });
    incomplete_logs_ = count_lost_logs(paths, roster_);
    findings_ = gathered_findings(roster_, faults);
    for (const Participant& process : roster_.processes)
      incomplete_logs_ += static_cast<size_t>(kinds_[process.kind].is_incomplete);
    // One rank's log by itself says nothing of the others.
    if (roster_.main().ranks.size() > 1 || roster_.attempts.size() > 1 ||
        (!roster_.main().ranks.empty() && base::is_directory(options.log))) {
      builds_ = compare_ranks(roster_, cohorts_of(roster_, builds));
      job_ = job_verdict(roster_, faults, findings_, builds_, incomplete_logs_);
    }
    if (!options.redact) return;
    redactor_.emplace();
    for (const KindOfProcess& kind : kinds_) redactor_->learn_person(kind.home, kind.user);
    for (const Participant& process : roster_.processes) redactor_->learn_host(process.host);
  }

  bool has_error() const { return trace::has_error(findings_); }

  // In parts, since the processes of a large job would take hundreds of megabytes.
  void print_json() const {
    const auto print_value = [&](const std::string& lead, auto value) {
      print(lead + base::trim(trace::to_json(redacted(std::move(value)))));
    };
    print_value(R"({"findings":)", findings_);
    print(R"(,"processes":[)");
    for (size_t index = 0; index < roster_.processes.size(); ++index)
      print_value(index == 0 ? "" : ",", summary_of(index));
    print_value(R"(],"notes":)", notes());
    print_value(R"(,"job":)", job_);
    print("}\n");
  }

  Report report(const std::string& format) const {
    const ProcessSummary main = summary_of(main_index());
    const bool is_job = tells_of_a_job();
    Report report{
        .verdict = redacted(is_job ? job_->summary : verdict_of_run(main, findings_, incomplete_logs_)),
        .job_rows = is_job ? redacted(job_->rows) : std::vector<trace::Detail>(),
        .rows = summary_rows(redacted(main), roster_.processes.size(), findings_),
        .not_checked = redacted(notes()),
        .findings = redacted(findings_)};
    if (format == "text") report.next_steps = {redacted(next_step(main))};
    for (const Participant& process : roster_.processes) report.cases.push_back({redacted(process.who)});
    if (format == "markdown") {  // which is for a bug report
      for (const auto& [name, value] : main.environment)
        report.rows.push_back({"", name + "=" + redacted(value)});
    } else if (format == "html") {
      if (is_job)
        report.job_html =
            grid_html(roster_, *job_, builds_, [&](const std::string& text) { return redacted(text); });
      trace::Log log = trace::read_log(main.log);
      log.objects = redacted(std::move(log.objects));
      for (trace::Load& load : log.loads) load = {redacted(load.open), redacted(load.result), load.crash};
      report.more_html = charts_html(log);
    }
    return report;
  }

 private:
  std::string next_step(const ProcessSummary& main) const {
    if (has_error() || main.end.outcome() == EndingKind::failed)
      return "To try fixes, give doctor the command that failed: torchguard doctor -- COMMAND";
    if (!findings_.empty() && !findings_[0].is_note())
      return "To read more about it: torchguard explain " + base::name_of(findings_[0].code);
    return base::trim("To see where each library came from: torchguard libs " + log_argument_);
  }

  bool tells_of_a_job() const { return job_ && (job_->size > 1 || !job_->others.empty()); }

  template <class T>
  T redacted(T value) const {
    if (redactor_) redactor_->apply(value);
    return value;
  }

  ProcessSummary summary_of(size_t index) const {
    const Participant& process = roster_.processes[index];
    ProcessSummary summary = kinds_[process.kind].summary;
    summary.log = process.path;
    summary.who = process.who;
    summary.pid = process.pid;
    summary.rank = process.own_rank;
    summary.host = process.host;
    summary.load_microseconds = process.load_microseconds;
    return summary;
  }

  // In a job, that of the rank which the verdict opens with.
  size_t main_index() const {
    std::vector<size_t> candidates(roster_.processes.size());
    std::iota(candidates.begin(), candidates.end(), 0);
    if (tells_of_a_job()) {
      const RankInAttempt& rank = roster_.main().ranks.at(job_->endings[0].ranks[0]);
      if (kinds_[roster_.processes[rank.leader].kind].summary.sketch.has_torch) return rank.leader;
      candidates.assign(std::ranges::find(rank.processes, rank.leader), rank.processes.end());
    }
    std::vector<ProcessSketch> family;
    for (const size_t index : candidates) {
      const Participant& process = roster_.processes[index];
      ProcessSketch& sketch = family.emplace_back(kinds_[process.kind].summary.sketch);
      sketch.host = process.host;
      sketch.pid = process.pid;
      sketch.parent = process.parent;
      sketch.rank = process.own_rank;
    }
    return candidates[main_process(family)];
  }

  Strings notes() const {
    std::map<std::string_view, std::vector<size_t>> kinds_with;
    for (size_t kind = 0; kind < kinds_.size(); ++kind) {
      for (const std::string& gap : kinds_[kind].gaps) kinds_with[gap].push_back(kind);
    }
    Strings notes = roster_.unreadable;
    if (std::string mixed_jobs_note = roster_.mixed_jobs_note(); !mixed_jobs_note.empty())
      notes.push_back(std::move(mixed_jobs_note));
    for (const auto& [gap, kinds] : kinds_with)
      notes.push_back(std::string(gap) +
                      (roster_.processes.size() == 1 ? "" : " (" + roster_.names_of(kinds) + ")"));
    return notes;
  }

  std::string log_argument_;  // as the user gave it
  Roster roster_;
  std::vector<KindOfProcess> kinds_;
  std::vector<Reported> findings_;
  size_t incomplete_logs_ = 0;
  Comparison builds_;
  std::optional<JobVerdict> job_;
  std::optional<Redactor> redactor_;
};

}  // namespace

bool explain_run(const LogOptions& options) {
  const Explanation explanation(select_logs(options.log), options);
  if (options.format == "json") {
    explanation.print_json();
  } else {
    print_report(explanation.report(options.format), options.format);
  }
  return !explanation.has_error();
}

}  // namespace torchguard::tool
