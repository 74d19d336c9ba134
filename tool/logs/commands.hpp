// The commands that read logs. Each prints its answer; one that returns false has found something.
#pragma once

#include "tool/world/guard_environment.hpp"

namespace torchguard::tool {

struct LogOptions {
  std::string log;
  std::string format;
  std::string name;       // what `why` and `libs` are asked about
  std::string other_log;  // for `diff`
  bool redact = false;
  bool takeovers = false;
  bool duplicates = false;
};

struct CheckOptions : LogOptions {
  PolicyChoice policy;
  bool strict = false;
  bool locked = false;
};

struct LockOptions {
  PolicyChoice policy;
  Strings logs;
};

struct ExportOptions {
  std::string directory;
  Strings logs;
};

bool explain_run(const LogOptions& options);
bool check_run(const CheckOptions& options);
// False if the run was no good one.
bool write_lock(const LockOptions& options);
bool diff_logs(const LogOptions& options);
bool export_tables(const ExportOptions& options);
bool answer_why(const LogOptions& options);
void list_libraries(const LogOptions& options);
void list_duplicates(const Strings& logs, const std::string& name, const std::string& format);
void list_symbols(const LogOptions& options);
void print_timeline(const LogOptions& options);

}  // namespace torchguard::tool
