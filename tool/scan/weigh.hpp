// How much it matters that a file cannot load. The first line that fits decides.
//
//   it is cut short, unreadable, or not what was installed                      error
//   it lacks only a driver, or the catalogue knows its package to do without it note
//   it is meant for LD_PRELOAD, or for a torch that its package does not need   note
//   its package imports it outright, and no variant has its name                error
//     but it lacks only optional libraries, and no __init__.py leads to it      warning
//   a variant of it loads, or comes nearer to loading                           note
//   it lacks only optional libraries                                            note
//   no variant of it loads                                                      error
//   it is a module or links torch, and was built for something else             error
//   no file of its package loads, and it is a module or named in Python code    error
//   one of those two holds, or it is for another CUDA or libc                   warning
//   otherwise it is a plug-in that nothing is seen to use                       note
#pragma once

#include "tool/scan/survey.hpp"
#include "tool/diagnose/variants.hpp"

namespace torchguard::scan {

struct Weight {
  trace::Severity severity{};
  std::string remark{};       // why it is only a note, or what else there is to know
  bool has_stand_in = false;  // a variant is used, or judged, in its place
};

class Scales {
 public:
  Scales(const Target& target, Survey& survey, PythonSource& source);

  Weight weigh(const Failure& failure);
  // For a module that is tagged for another Python; nothing if there is one for this Python beside it.
  std::optional<Weight> weigh_other_python(const NativeFile& file);

 private:
  bool is_essential(const NativeFile& file);
  bool has_main_part(const Package& package);
  std::optional<Weight> weigh_damage(const NativeFile& file);
  std::optional<Weight> weigh_purpose(const Failure& failure);
  Weight weigh_essential(const Failure& failure);
  std::optional<Weight> weigh_variant(const Failure& failure, const std::vector<const NativeFile*>& variants);
  Weight weigh_by_use(const Failure& failure);

  const Target& target_;
  Survey& survey_;
  PythonSource& source_;
  Variants variants_;
  std::map<const NativeFile*, const Failure*> failures_;
  std::map<const Package*, bool> has_main_part_;
};

bool lacks_only(const loader::Failures& errors, std::initializer_list<installs::Kind> kinds);

}  // namespace torchguard::scan
