// A process as every diagnosis sees it: its loads, how it ended, and the world that it ran in. One that ran
// gives its log; a simulated one (simulated_run.hpp) gives the log that it would have written.
#pragma once

#include "tool/process/death.hpp"
#include "tool/process/ending.hpp"
#include "tool/world/world.hpp"

namespace torchguard::tool {

class Process {
 public:
  explicit Process(const trace::Log& log, std::shared_ptr<Disk> disk = std::make_shared<Disk>())
      : Process(log, World(log, std::move(disk))) {}
  Process(const trace::Log& log, World world)
      : log(log),
        world(std::move(world)),
        death{log.exit ? log.exit->signal : 0},
        was_stopped(Ending::of(log).outcome() == EndingKind::stopped) {}

  const trace::Log& log;
  const World world;
  Death death;
  bool was_stopped;  // by its log, or by what the other logs of its job suggest

  bool has_failed() const { return log.exit && log.exit->failed() && !was_stopped; }

  // Whether any file that the log names is not on this machine.
  bool lacks_files();
  // Whether the file at `path` is the build that the log saw there.
  bool has(const std::string& path);
  const loader::LibraryFile& library(const std::string& path) { return world.files().at(path); }

  // Null for a file of no known package, or one that has changed since the run.
  const installs::Package* owner(const std::string& path);
  // The same package as Python knows it, with its requirements; conda and dpkg have other names for it.
  const installs::Package* distribution(const std::string& path);
  // That package and its version, or else the file's name.
  std::string label_of(const std::string& path);

  // Loadable files of this name in the likely places.
  Strings likely_copies(const std::string& name);
  const Strings& directories();
  // Every loadable file that a search for `name` from `requester` would meet, in order.
  Strings copies_on_path(const std::string& name, const loader::ObjectPtr& requester);

  // The model of a logged object with its chain of parents, from the log alone.
  using Models = std::map<trace::ObjectId, loader::ObjectPtr>;
  loader::ObjectPtr model_of(trace::ObjectId id, Models& models) const;
  loader::ObjectPtr model_of(trace::ObjectId id) { return model_of(id, models_); }
  // A new model, without a parent, of an object that a load would map.
  loader::ObjectPtr make_model(const trace::Planned& entry);

 private:
  std::map<std::string, bool> has_;
  Models models_;
  std::optional<Strings> directories_;
};

// "LD_LIBRARY_PATH", "ld.so.cache", and so on, for a found_by value.
std::string step_phrase(trace::Step found_by);

// Adds the file unless the list already has it, under any path.
void add_file_once(Strings& files, const std::string& file);

// Whether a dlopen from this caller was asked for by the program or its Python code, and not by a library.
bool is_the_program_itself(const trace::Object& caller);

}  // namespace torchguard::tool
