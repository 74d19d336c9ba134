// The log's records. docs/log-format.md says what each member means; member names are the JSON keys,
// so renaming one breaks stored logs.
#pragma once

#include <cstdint>

#include "base/text.hpp"
#include "trace/json.hpp"
#include "trace/states.hpp"

namespace torchguard::trace {

inline constexpr int kFormatVersion = 1;

using base::Strings;
using Text = std::string;
using ObjectId = int;     // from 1; 0 is none
using EventId = int64_t;  // from 1, shared by calls and decisions
using Time = int64_t;     // microseconds since the process record's `started`

// The variables that give a rank and the size of its job. The innermost launcher comes first: torchrun may
// itself be a Slurm task.
inline constexpr std::pair<const char*, const char*> kRankVariables[] = {
    {"RANK", "WORLD_SIZE"},
    {"RANK_ID", "RANK_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_NTASKS"}};

// A process's place in a job, by one launcher's variables.
struct Rank {
  static constexpr std::string_view kType = "rank";
  Text from;
  int rank = 0;
  int world_size = 0;
  std::optional<int> local_rank{};  // only beside RANK
  TORCHGUARD_FIELDS(from, rank, world_size, local_rank)
};

struct LoaderFacts {
  Text path;
  Strings default_directories;
  Strings subdirectories;
  Text lib;
  Text platform;
  Text library_path;
  bool tls_tunables = false;
  TORCHGUARD_FIELDS(path, default_directories, subdirectories, lib, platform, library_path, tls_tunables)
};

// The objects with the ids from `first` to `last`.
struct IdRange {
  ObjectId first = 0;
  ObjectId last = 0;
  TORCHGUARD_FIELDS(first, last)
};

struct ProcessRecord {
  static constexpr std::string_view kType = "process";
  int format = 0;
  Text torchguard;
  int64_t started = 0;
  Text host;
  int pid = 0;
  int parent = 0;
  bool forked = false;
  Text parent_log;                      // a file name; that log has what this one leaves out
  std::vector<IdRange> parent_objects;  // those of its objects that were loaded at the fork, in load order
  Text run;
  Text job;
  Text step;        // Slurm's
  Text rendezvous;  // torchrun's run ID
  int restarts = 0;
  std::optional<int> rank;
  Text rank_from;
  int world_size = 0;
  Text program;
  Text interpreter;
  Text python;
  Text prefix;
  bool interactive = false;
  Text cwd;
  Text home;
  Text user;
  Text arch;
  Text glibc;
  BindingDetail detail = BindingDetail::symbols;
  LoaderFacts loader;
  base::Environment environment;
  TORCHGUARD_FIELDS(format, torchguard, started, host, pid, parent, forked, parent_log, parent_objects, run,
                    job, step, rendezvous, restarts, rank, rank_from, world_size, program, interpreter,
                    python, prefix, interactive, cwd, home, user, arch, glibc, detail, loader, environment)

  std::map<Text, Rank> ranks;  // from the `rank` records, by variable

  // Also makes it the process's own rank, if no inner launcher of a real job has given one.
  void add_rank(const Rank& added);
};

// Drops findings to notes.
struct Ignore {
  Code code{};
  Text culprit;  // a glob over its path or its file name
  Text reason;
  TORCHGUARD_FIELDS(code, culprit, reason)
};

struct PolicyInUse {
  static constexpr std::string_view kType = "policy";
  std::optional<Mode> mode;  // absent if the log has no such record
  Text file;
  bool named = false;
  Text profile;
  Strings presets;
  base::Environment variables;
  Text error;
  std::vector<Ignore> ignore;
  TORCHGUARD_FIELDS(mode, file, named, profile, presets, variables, error, ignore)
};

// What was installed where a library came from. It may be gone by the time that two runs are compared.
struct Packages {
  static constexpr std::string_view kType = "packages";
  Text directory;
  base::Environment versions;  // by name
  TORCHGUARD_FIELDS(directory, versions)
};

struct Torch {
  static constexpr std::string_view kType = "torch";
  Text directory;
  bool loaded = false;
  Strings files;
  TORCHGUARD_FIELDS(directory, loaded, files)
};

// A file that the search met and did not take.
struct Passed {
  Text path;
  Step found_by{};
  Verdict verdict{};
  Text detail;
  TORCHGUARD_FIELDS(path, found_by, verdict, detail)
};

struct Object {
  static constexpr std::string_view kType = "object";
  ObjectId id = 0;
  Text path;
  Text realpath;
  Text soname;
  Text build_id;
  Text sample;  // stands in for a build ID
  int64_t size = 0;
  Role role{};
  Text name;
  ObjectId needed_by = 0;
  bool opened = false;
  Step found_by{};
  Step step{};
  EventId load = 0;
  bool bypassed = false;
  bool inherited = false;
  int64_t link_namespace = 0;
  Strings needed;
  std::vector<ObjectId> needs;
  std::optional<Text> rpath;
  std::optional<Text> runpath;
  bool nodeflib = false;
  uint64_t tls_size = 0;
  std::vector<Passed> passed;
  TORCHGUARD_FIELDS(id, path, realpath, soname, build_id, sample, size, role, name, needed_by, opened,
                    found_by, step, load, bypassed, inherited, link_namespace, needed, needs, rpath, runpath,
                    nodeflib, tls_size, passed)

  bool at_start() const { return found_by == Step::startup; }
  // What led to the file, also for a start-up object.
  Step search_step() const { return step == Step::none ? found_by : step; }
};

// One predicted resolution of a load.
struct Planned {
  Text name;
  std::optional<int> by;  // the index of the entry that needs it; none for the root
  ObjectId object = 0;    // set when it is already loaded
  Text path;
  Step found_by{};
  Text build_id;
  Text sample;
  Text damage;
  uint64_t tls_size = 0;
  uint64_t tls_alignment = 0;
  std::vector<Passed> passed;
  int64_t size = 0;
  std::optional<Text> rpath;
  std::optional<Text> runpath;
  TORCHGUARD_FIELDS(name, by, object, path, found_by, build_id, sample, size, damage, tls_size, tls_alignment,
                    rpath, runpath, passed)

  bool missing() const { return path.empty() && object == 0; }
};

struct Open {
  static constexpr std::string_view kType = "open";
  EventId id = 0;
  Call call{};
  std::optional<Text> name;
  int flags = 0;
  int64_t link_namespace = 0;
  ObjectId caller = 0;
  int thread = 0;
  Time time = 0;
  bool deferred = false;
  std::vector<Planned> predicted;
  TORCHGUARD_FIELDS(id, call, name, flags, link_namespace, caller, thread, time, deferred, predicted)
};

struct TlsHolder {
  ObjectId object = 0;
  uint64_t size = 0;
  TORCHGUARD_FIELDS(object, size)
};

struct StaticTls {
  uint64_t free = 0;
  bool exact = false;
  uint64_t alignment = 0;
  std::vector<TlsHolder> holders;
  TORCHGUARD_FIELDS(free, exact, alignment, holders)
};

struct Result {
  static constexpr std::string_view kType = "result";
  EventId load = 0;
  ObjectId object = 0;
  Time time = 0;
  bool inferred = false;
  Text error;
  Text english;
  bool refused = false;
  Print report{};
  std::optional<StaticTls> static_tls;
  uint64_t address_space_limit = 0;
  uint64_t data_limit = 0;
  TORCHGUARD_FIELDS(load, object, time, inferred, error, english, refused, report, static_tls,
                    address_space_limit, data_limit)

  const Text& english_error() const { return english.empty() ? error : english; }
};

struct Lookup {
  static constexpr std::string_view kType = "lookup";
  EventId id = 0;
  Call call{};
  Text symbol;
  Text version;
  ObjectId caller = 0;
  LookupScope scope{};
  ObjectId handle = 0;
  ObjectId provider = 0;
  bool inferred = false;
  TORCHGUARD_FIELDS(id, call, symbol, version, caller, scope, handle, provider, inferred)
};

struct Close {
  static constexpr std::string_view kType = "close";
  EventId id = 0;
  ObjectId caller = 0;
  ObjectId object = 0;
  Time time = 0;
  Text error;
  std::vector<ObjectId> unloaded;
  TORCHGUARD_FIELDS(id, caller, object, time, error, unloaded)
};

template <class Name>
struct BindingsOf {
  static constexpr std::string_view kType = "bindings";
  ObjectId from = 0;
  ObjectId to = 0;
  uint64_t count = 0;
  std::vector<Name> symbols;
  TORCHGUARD_FIELDS(from, to, count, symbols)
};
using Bindings = BindingsOf<Text>;

struct Decision {
  static constexpr std::string_view kType = "decision";
  EventId id = 0;
  EventId load = 0;
  Action action{};
  Text name;
  Text requester;
  Text found;
  Step found_by{};
  Text chosen;
  Text why;
  Text rule;
  Text preset;
  Text reason;
  bool rule_unusable = false;
  Scope scope{};
  TORCHGUARD_FIELDS(id, load, action, name, requester, found, found_by, chosen, why, rule, preset, reason,
                    rule_unusable, scope)
};

struct ScopeRule {
  Text library;
  Scope scope{};
  Strings whose;
  TORCHGUARD_FIELDS(library, scope, whose)
};

struct FixRecord {
  Text text;
  std::map<Text, std::optional<Text>> env;
  Text import_first;
  bool change_directory = false;
  std::optional<bool> verified;
  Strings command;
  Text next_error;                // what failed instead, when it was tried
  Text policy;                    // TOML that fixes the fault when it follows `version = 1`
  std::vector<ScopeRule> scopes;  // what that says
  TORCHGUARD_FIELDS(text, env, import_first, change_directory, verified, command, next_error, policy, scopes)

  // `text` in two parts, for printing. They are not stored.
  Text words{};  // what changes
  Text shell{};  // the command that does it, or ""
};

struct Detail {
  Text label;
  Text text;
  TORCHGUARD_FIELDS(label, text)
};

struct OwnedFile {
  Text file;
  Text package;
  Text version;
  TORCHGUARD_FIELDS(file, package, version)
};

struct Finding {
  static constexpr std::string_view kType = "finding";
  Code code{};
  Severity severity{};
  Text summary;
  Text culprit;
  std::vector<Detail> details;
  std::vector<FixRecord> fixes;
  Strings stack;
  EventId event = 0;
  std::vector<OwnedFile> packages;
  bool tentative = false;  // it may be related to the program's failure, and gets one line there
  Text cause;              // the same in findings that are one fault, where code and culprit do not tell
  Text statement;          // the summary of a tentative one, without the doubt
  TORCHGUARD_FIELDS(code, severity, summary, culprit, details, fixes, stack, event, packages, tentative,
                    cause, statement)

  bool is_error() const { return severity == Severity::error; }
  bool is_note() const { return severity == Severity::note; }
};

bool has_error(const auto& findings) {
  return std::ranges::any_of(findings, [](const auto& one) { return one.is_error(); });
}

struct Crash {
  static constexpr std::string_view kType = "crash";
  EventId load = 0;
  int signal = 0;
  int thread = 0;
  TORCHGUARD_FIELDS(load, signal, thread)
};

// Written when a limit first leaves a record out, since the process may never write its exit.
struct Limit {
  static constexpr std::string_view kType = "limit";
  Time time = 0;
  TORCHGUARD_FIELDS(time)
};

struct Repeat {
  EventId id = 0;
  int64_t times = 0;
  TORCHGUARD_FIELDS(id, times)
};

struct Exit {
  static constexpr std::string_view kType = "exit";
  std::optional<int> status;
  int signal = 0;
  Time time = 0;
  bool seen_by_run = false;
  EventId last_event = 0;
  std::vector<Repeat> repeats;
  int64_t dropped = 0;
  std::optional<StaticTls> static_tls;
  TORCHGUARD_FIELDS(status, signal, time, seen_by_run, last_event, repeats, dropped, static_tls)

  bool failed() const { return signal != 0 || status.value_or(0) != 0; }
};

}  // namespace torchguard::trace
