// What a policy says about one library, given the files that exist.
//
// Every matching rule's `never` applies. The highest-ranked matching rule with a `from` says where the
// library comes from, and a copy that it allows outranks a preset's `never`.
#pragma once

#include "loader/prediction.hpp"
#include "policy/files.hpp"
#include "policy/policy.hpp"
#include "policy/variables.hpp"

namespace torchguard::policy {

struct Copy {
  std::string path;
  base::FileId file;
  std::string soname;
};

struct Breach {
  const Rule* rule = nullptr;
  bool by_never = false;
  std::string why;  // "it must come from ..."
};

class Rulebook {
 public:
  // Directory listings are kept, so a rulebook should not outlive one load.
  Rulebook(const Policy& policy, Variables variables, Files& files)
      : policy_(policy), variables_(std::move(variables)), files_(files) {}

  // Whose load the questions that follow are about: these files, for a rule with `for`.
  void set_askers(base::Strings paths) { askers_ = std::move(paths); }
  bool applies(const Rule& rule, const std::string& name);

  // A matching rule of the file that cannot be applied because a variable is unset, or its
  // patterns are too much work.
  std::optional<Breach> unusable_rule(const std::string& name);

  // The rule that says where `name` comes from, or null. A preset's rule counts only if its
  // directories hold the library; `found` is the copy that the search leads to, if any.
  const Rule* source_rule(const std::string& name, const Copy* found, bool presets_only = false);

  // Whether `copy` is an entry of the rule's directories, by name or SONAME.
  bool holds(const Rule& rule, const std::string& name, const Copy& copy);

  // The entries that could stand in for `name`, best first, without those under a `never`.
  std::vector<Copy> copies(const Rule& rule, const std::string& name, const Copy* found);

  // A path is below a `never` if it is so as written, by its real directory, or by its real file.
  std::optional<Breach> forbids(const std::string& name, const std::string& path, bool with_presets = true);
  Breach not_from(const Rule& rule) const;

  // The existing directories of a rule's `from`.
  base::Strings directories(const Rule& rule);

  // Whether a rule that depends on torch is idle because there is none.
  bool is_idle(const Rule& rule) const { return variables_.torch.empty() && uses_torch(rule); }
  bool uses_torch(const Rule& rule) const;

 private:
  const base::Strings& matches_of(const Rule& rule, const std::string& path);
  bool is_below(const std::string& path, const std::string& directory);
  const base::Strings& libraries_in(const std::string& directory);

  const Policy& policy_;
  Variables variables_;
  Files& files_;
  base::GlobBudget budget_;
  base::Strings askers_;
  std::map<std::string, base::Strings> matches_;
  std::map<std::string, base::Strings> libraries_;
};

// The file that needs a library, those that brought that one in, and the one that called dlopen.
base::Strings askers_of(const loader::Resolution& resolution, const loader::Prediction& load);

// Whether any of these rules names the library.
bool names_library(const std::vector<Rule>& rules, const std::string& name);

// The `required` rules of which some entry matches none of the loaded names, with those entries.
std::vector<std::pair<const Rule*, std::string>> unmet_requirements(const Policy& policy,
                                                                    const base::Strings& loaded);

}  // namespace torchguard::policy
