// A process at its end, with the scope in which each of its objects was relocated.
//
// Bindings are worked out from those scopes and the files. The log's own are not enough after a crash: it
// lacks those of the load that never ended, and the lazy calls that were made since the last load.
#pragma once

#include "tool/process/scopes.hpp"

namespace torchguard::tool {

class LinkMap {
 public:
  struct LoadedLibrary {
    loader::ObjectPtr object;
    const loader::LibraryFile* file = nullptr;  // with no symbols if it has changed since the run
    std::string name;                           // as a rule would name it
    trace::Role role{};
    const trace::Load* load = nullptr;       // that mapped it
    const trace::Load* promotion = nullptr;  // that made it global
    std::shared_ptr<const std::vector<const LoadedLibrary*>> scope;

    const std::string& path() const { return object->path; }
  };
  using Libraries = std::vector<const LoadedLibrary*>;

  struct SymbolDefinition {
    const LoadedLibrary* library = nullptr;
    const Elf64_Sym* symbol = nullptr;
  };

  // `unfinished` is the load in which the process ended, if any.
  LinkMap(Process& process, const trace::Load* unfinished);

  Process& process;

  const Libraries& libraries() const { return loaded_; }  // in load order
  // Null if the file is not loaded.
  const LoadedLibrary* at(const std::string& path) const;
  // It and its dependencies, breadth first.
  const Libraries& closure(const LoadedLibrary& library);
  bool depends_on(const LoadedLibrary& user, const LoadedLibrary& other) {
    return base::includes(closure(user), &other);
  }
  // The library whose dlopen brought it in; for a start-up object, the program.
  const LoadedLibrary& root_of(const LoadedLibrary& library) const;

  static SymbolDefinition first_definition(const Libraries& places, const loader::SymbolName& name);

 private:
  // Takes in what `scopes_` has gained. `load` is null for objects that no logged load brought.
  void record_load(const trace::Load* load);
  std::vector<LoadedLibrary*> add_new_libraries(const trace::Load* load);
  void assign_scopes(const std::vector<LoadedLibrary*>& libraries);
  void record_promotions(const trace::Load* load);
  Libraries libraries_of(const std::vector<loader::ObjectPtr>& objects) const;

  Scopes scopes_;
  std::unordered_map<const loader::Object*, LoadedLibrary> known_;
  std::unordered_map<const LoadedLibrary*, Libraries> closures_;
  Libraries loaded_;
};

}  // namespace torchguard::tool
