// A log, and as much of the machine that it came from as can be seen from here.
#pragma once

#include "installs/catalogue.hpp"
#include "installs/torch_build.hpp"
#include "loader/linkage.hpp"
#include "loader/search.hpp"
#include "trace/log.hpp"

namespace torchguard::diagnose {

class Evidence {
 public:
  explicit Evidence(const trace::Log& log) : log(log), files(log.process.cwd) {}

  const trace::Log& log;
  loader::LibraryFiles files;
  std::string exception;  // what ended the program, if `doctor` saw that

  // Whether this machine has the program that wrote the log. If not, its disk says nothing.
  bool is_here();

  // Whether any file that the log names is not on this machine.
  bool lacks_files();

  // Whether the file at `path` is the build that the log saw there.
  bool has(const std::string& path);

  const loader::LibraryFile& library(const std::string& path) { return files.at(path); }

  // Paths in a log can be relative to the directory in which the process started.
  std::string located(const std::string& path) const;
  std::string variable(const std::string& name) const {
    return base::value_of(log.process.environment, name);
  }

  bool is_python() const { return !log.process.interpreter.empty(); }
  // The import path, as far as it has packages; none on another machine.
  const base::Strings& sites();
  installs::MarkerFacts marker_facts() const { return {log.process.python, log.process.arch}; }
  // The torch that the process loaded, or else the one that its environment has.
  const installs::TorchBuild& torch();
  bool is_torch_file(const std::string& path);
  // Null for a file of no known package, or one that has changed since the run.
  const installs::Package* owner(const std::string& path);
  // The same package as Python knows it, with its requirements; conda and dpkg have other names for it.
  const installs::Package* distribution(const std::string& path);
  std::vector<installs::Need> unmet_requirements(const installs::Package* package);

  // Loadable files of this name in the likely places.
  base::Strings likely_copies(const std::string& name);
  const base::Strings& directories();

  // Every loadable file that a search for `name` from `requester` would meet, in order.
  base::Strings copies_on_path(const std::string& name, const loader::ObjectPtr& requester);

  // The model of a logged object with its chain of parents, from the log alone.
  loader::ObjectPtr model_of(trace::ObjectId id);

  // New models without a parent, of a logged object and of one that a load would map.
  loader::ObjectPtr make_model(const trace::Object& record) const;
  loader::ObjectPtr make_model(const trace::Planned& entry);
  loader::Platform platform() const;
  loader::Search make_search(const std::string& library_path);
  loader::Search& search();

 private:
  std::optional<bool> is_here_;
  std::map<std::string, bool> has_;
  std::map<trace::ObjectId, loader::ObjectPtr> models_;
  std::optional<base::Strings> directories_;
  std::optional<base::Strings> sites_;
  std::optional<installs::TorchBuild> torch_;
  std::optional<loader::Search> search_;
};

// "LD_LIBRARY_PATH", "ld.so.cache", and so on, for a found_by value.
std::string step_phrase(trace::Step found_by);

}  // namespace torchguard::diagnose
