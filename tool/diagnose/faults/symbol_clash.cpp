// A process died because of symbol interposition: the references of some libraries (the users) were bound to
// another library (the provider) than the one that they were linked with (the displaced one). Healthy
// processes have interposition too, so each case is weighed by the evidence:
//
//   the stack runs from a user into the provider                      error
//   one of two libraries that destroy one global died in free()       error
//   an exit handler that may be theirs died in another way            warning
//   the innermost code is of the provider, or of one of the users     warning
//   the stack is elsewhere                                            nothing
//   there is no stack, and it is of a kind that has caused crashes    warning, for the likeliest two
//
// `doctor` makes a warning an error when one of its fixes works.
#include "installs/catalogue.hpp"
#include "tool/common/demangle.hpp"
#include "tool/common/verbose.hpp"
#include "tool/diagnose/fault_builders.hpp"
#include "tool/diagnose/faults/kinds.hpp"
#include "tool/diagnose/fixes/policy_lines.hpp"
#include "tool/diagnose/fixes/variables.hpp"
#include "tool/process/instructions.hpp"
#include "tool/process/takeovers.hpp"

namespace torchguard::tool {
namespace {

using SymbolKind = Takeover::Kind;

// What links an interposition to the death, weakest first.
enum class ClashEvidence {
  none,
  circumstantial,    // it is of a kind that causes such deaths
  died_in_its_code,  // the innermost code is of one of its libraries
  died_in_its_call,  // the stack shows the misdirected call, or the second destructor
};

struct SuspectedClash {
  const Takeover* takeover = nullptr;
  const LinkMap::LoadedLibrary* user = nullptr;  // the user that is closest to the death
  ClashEvidence evidence = ClashEvidence::none;
  int weight = 0;     // orders suspects with the same evidence
  std::string entry;  // the interposed function through which the stack enters the provider
  bool destroys_twice = false;
};

bool is_openmp(const LinkMap::LoadedLibrary& library) {
  const installs::Kind kind = installs::family_of(library.path()).kind;
  return kind == installs::Kind::gnu_openmp || kind == installs::Kind::llvm_openmp;
}

// The system's libraries and preloads stand in for others on purpose, and so do OpenMP's runtimes.
bool is_by_design(const Takeover& takeover) {
  const bool displaces_system = installs::is_system_runtime(takeover.displaced->path());
  return (is_openmp(*takeover.provider) && is_openmp(*takeover.displaced)) ||
         (takeover.provider->object->at_start && displaces_system) ||
         (installs::is_system_runtime(takeover.provider->path()) &&
          takeover.symbols_of(SymbolKind::unique).empty());
}

// Weighs the evidence that an interposition caused one death.
class ClashWeigher {
 public:
  ClashWeigher(LinkMap& map, const Death& death) : map_(map), death_(death) {
    for (const StackFrame& frame : death.stack) stack_.push_back(map.at(frame.module));
    const size_t runtime_frames = stack_.size() - death.frames_below_runtime().size();
    innermost_.assign(stack_.begin(), stack_.begin() + std::min(runtime_frames + 1, stack_.size()));
  }

  SuspectedClash weigh(const Takeover& takeover) {
    SuspectedClash suspect{&takeover, takeover.users.front()};
    for (const LinkMap::LoadedLibrary* user : takeover.users) {
      if (is_innermost(user) || (is_of_fatal_load(user) && !is_innermost(suspect.user))) suspect.user = user;
    }
    const bool died_in_its_code = is_in_its_code(suspect);
    suspect.destroys_twice = may_have_destroyed_twice(takeover, died_in_its_code);
    const bool is_plausible = stack_.empty() ? is_of_a_harmful_kind(suspect) : suspect.destroys_twice;
    if (find_interposed_call(suspect) ||
        (suspect.destroys_twice && died_in_its_code && death_.is_directly_in("free"))) {
      suspect.evidence = ClashEvidence::died_in_its_call;
    } else if (died_in_its_code && (suspect.destroys_twice || !are_made_for_each_other(takeover))) {
      suspect.evidence = ClashEvidence::died_in_its_code;
    } else if (is_plausible) {
      suspect.evidence = ClashEvidence::circumstantial;
    }
    suspect.weight = 4 * static_cast<int>(is_of_fatal_load(suspect.user)) +
                     2 * static_cast<int>(was_made_global_by_another(takeover)) +
                     static_cast<int>(map_.process.world.is_torch_file(suspect.user->path()));
    return suspect;
  }

 private:
  bool is_innermost(const LinkMap::LoadedLibrary* library) const {
    return base::includes(innermost_, library);
  }
  bool is_of_fatal_load(const LinkMap::LoadedLibrary* library) const {
    return death_.load != nullptr && library->load == death_.load;
  }

  bool is_one_package(const LinkMap::LoadedLibrary& a, const LinkMap::LoadedLibrary& b) const {
    const installs::Package* package = map_.process.owner(a.path());
    return package != nullptr && package == map_.process.owner(b.path());
  }

  // For example, LAPACK has its own copy of the error handler of the BLAS that it links.
  bool are_made_for_each_other(const Takeover& takeover) const {
    return is_one_package(*takeover.provider, *takeover.displaced) ||
           (map_.depends_on(*takeover.displaced, *takeover.provider) &&
            takeover.symbols_of(SymbolKind::code).size() == takeover.symbols.size());
  }

  // Nearly every library uses the runtimes, so a death in one of their users says nothing. Many wheels also
  // carry a few of the runtimes' functions, which matter only if the stack is in one.
  bool is_in_its_code(const SuspectedClash& suspect) const {
    const Takeover& takeover = *suspect.takeover;
    const bool is_of_a_runtime = installs::is_system_runtime(takeover.displaced->path());
    if (is_of_a_runtime && takeover.symbols_of(SymbolKind::unique).empty())
      return is_in_interposed_function(takeover, death_.stack);
    const LinkMap::LoadedLibrary* other = is_of_a_runtime ? takeover.displaced : suspect.user;
    return is_innermost(takeover.provider) || is_innermost(other);
  }

  // A destructor can be another library's, or leave no frame. Globals that two libraries of one package
  // share, such as libtorch_cpu and libtorch_cuda, are destroyed twice at every healthy exit, so they count
  // only if the process died in free().
  bool may_have_destroyed_twice(const Takeover& takeover, bool died_in_its_code) const {
    if (takeover.constructed_twice.empty() || !death_.is_at_exit()) return false;
    const LinkMap::LoadedLibrary* last = innermost_.back();
    const bool may_be_theirs = died_in_its_code || death_.is_directly_in("exit") ||
                               (last != nullptr && map_.depends_on(*takeover.displaced, *last));
    return may_be_theirs && (!is_one_package(*takeover.provider, *takeover.displaced) ||
                             (died_in_its_code && death_.is_directly_in("free")));
  }

  // torch makes its BLAS and CUDA global in every healthy process.
  bool was_made_global_by_another(const Takeover& takeover) const {
    const trace::Load* promotion = takeover.provider->promotion;
    return promotion != nullptr && !map_.process.world.is_torch_file(promotion->target());
  }

  bool is_of_a_harmful_kind(const SuspectedClash& suspect) const {
    const Takeover& takeover = *suspect.takeover;
    if (is_one_package(*takeover.provider, *takeover.displaced)) return false;
    const bool shares_runtime_state = !takeover.symbols_of(SymbolKind::unique).empty() &&
                                      installs::is_system_runtime(takeover.displaced->path());
    return shares_runtime_state || is_of_fatal_load(suspect.user) || was_made_global_by_another(takeover);
  }

  // Looks for an interposed call on the stack, and notes its caller and function in `suspect`. Only the
  // innermost call into the provider counts, and only if no unrelated library's code ran above it.
  bool find_interposed_call(SuspectedClash& suspect) {
    const Takeover& takeover = *suspect.takeover;
    for (size_t i = 0; i + 1 < stack_.size(); ++i) {
      const LinkMap::LoadedLibrary* callee = stack_[i];
      const LinkMap::LoadedLibrary* caller = stack_[i + 1];
      if (callee == nullptr || caller == nullptr) continue;
      if (callee == takeover.provider && caller != callee && is_interposed_call(takeover, i)) {
        if (is_in_interposed_function(takeover, {death_.stack[i]})) suspect.entry = death_.stack[i].function;
        if (base::includes(takeover.users, caller)) suspect.user = caller;
        return true;
      }
      if (!is_runtime_frame(death_.stack[i]) && !base::includes(takeover.users, callee) &&
          !map_.depends_on(*takeover.provider, *callee))
        return false;
    }
    return false;
  }

  static bool is_in_interposed_function(const Takeover& takeover, const std::vector<StackFrame>& frames) {
    return std::ranges::any_of(takeover.symbols, [&](const auto& symbol) {
      return std::ranges::count(frames, function_name(demangle(symbol.first)), &StackFrame::function) > 0;
    });
  }

  // A tail call leaves no frame, so either the function's name or the user's frame may be missing.
  bool is_interposed_call(const Takeover& takeover, size_t callee) {
    const LinkMap::LoadedLibrary& caller = *stack_[callee + 1];
    const bool is_user = base::includes(takeover.users, &caller);
    const bool is_unrelated = !map_.depends_on(caller, *takeover.provider);
    if (is_user && is_unrelated && calls_by_name(map_.process, death_.stack[callee + 1])) return true;
    const auto leads_to = [&](const LinkMap::LoadedLibrary* user) { return map_.depends_on(caller, *user); };
    return (is_user || (is_unrelated && std::ranges::any_of(takeover.users, leads_to))) &&
           is_in_interposed_function(takeover, {death_.stack[callee]});
  }

  LinkMap& map_;
  const Death& death_;
  LinkMap::Libraries stack_;      // of each frame; null where it is not known
  LinkMap::Libraries innermost_;  // down to the first that is no runtime
};

// Whether the provider is not global, and so can have won only through unique symbols, which ignore scopes.
bool wins_by_unique_symbols(const Takeover& takeover) {
  return !takeover.provider->object->at_start && takeover.provider->promotion == nullptr &&
         !takeover.symbols_of(SymbolKind::unique).empty();
}

std::string why_it_comes_first(const trace::Log& log, const Takeover& takeover) {
  const LinkMap::LoadedLibrary& provider = *takeover.provider;
  if (provider.role == trace::Role::program) return "the program";
  if (provider.role == trace::Role::preload) return "global through LD_PRELOAD";
  if (provider.object->at_start) return "global, as the program links it";
  if (provider.promotion == nullptr) return "loaded first";
  const std::string root = base::base_name(provider.promotion->target());
  const std::string caller = base::base_name(log.object(provider.promotion->open.caller).path);
  const std::string opened = root == base::base_name(provider.path()) ? "it" : root;
  return "made global when " + caller.substr(0, caller.find(".cpython-")) + " opened " + opened;
}

Strings example_symbols(const SuspectedClash& suspect) {
  constexpr size_t kExamples = 3;
  const Takeover& takeover = *suspect.takeover;
  Strings examples;
  const auto add = [&](const Strings& symbols) {
    for (const std::string& symbol : symbols) {
      if (examples.size() < kExamples) base::add_once(examples, function_name(short_name(symbol)));
    }
  };
  if (suspect.destroys_twice) {
    add(takeover.constructed_twice);
    return examples;
  }
  if (!suspect.entry.empty()) examples.push_back(suspect.entry);
  const SymbolKind telling = wins_by_unique_symbols(takeover) ? SymbolKind::unique : SymbolKind::code;
  for (const SymbolKind kind : {telling, SymbolKind::variable, SymbolKind::unique})
    add(takeover.symbols_of(kind));
  return examples;
}

std::string clash_summary(const SuspectedClash& suspect) {
  const Takeover& takeover = *suspect.takeover;
  const std::string& provider = takeover.provider->name;
  const std::string displaced =
      takeover.displaced->name == provider ? "another copy of it" : takeover.displaced->name;
  if (suspect.destroys_twice)
    return provider + " and " + displaced + " share a global variable, and both destroy it at exit";
  const char* noun = wins_by_unique_symbols(takeover) ? "unique symbol" : "symbol";
  std::string summary =
      provider + " answers for " + base::count_of(takeover.symbols.size(), noun) + " of " + displaced;
  if (suspect.user != takeover.displaced) summary += ", which " + suspect.user->name + " uses";
  return summary;
}

// The rule also names the library's directory, because many packages have a _C.so.
Fix scope_rule(const World& world, const LinkMap::LoadedLibrary& library, trace::Scope scope) {
  return {{AddRule{{.library = {literal_pattern(library.name)},
                    .scope = scope,
                    .whose = {home_of(world.located(library.path()))}}}}};
}

Fixes clash_fixes(LinkMap& map, const SuspectedClash& suspect) {
  const Takeover& takeover = *suspect.takeover;
  const LinkMap::LoadedLibrary& provider = *takeover.provider;
  const LinkMap::LoadedLibrary& root = map.root_of(*suspect.user);
  // Within one dlopen, the order is the linker's and no flag changes it.
  const bool loaded_separately = !map.depends_on(root, provider);
  Fixes fixes;
  if (loaded_separately && provider.promotion != nullptr)
    fixes.push_back(scope_rule(map.process.world, provider, trace::Scope::local));
  if (provider.role == trace::Role::preload) fixes.push_back(stop_preloading(map.process, provider.path()));
  if (loaded_separately && !wins_by_unique_symbols(takeover) && !root.object->at_start &&
      !suspect.user->object->deep_bound && preloaded_allocator(map.process) == nullptr)
    fixes.push_back(scope_rule(map.process.world, *suspect.user, trace::Scope::isolated));
  // Every child inherits a preload, so it must be a library that can load into any program.
  if (!takeover.displaced->file->refers_to("PyExc_") && provider.role == trace::Role::none &&
      (wins_by_unique_symbols(takeover) || (provider.object->at_start && !map.process.world.is_python())))
    fixes.push_back(preload(map.process, {takeover.displaced->path()}));
  const std::string victim = base::import_name(root.path());
  const std::string earlier = base::import_name(map.root_of(provider).path());
  if (loaded_separately && map.process.world.is_python() && !provider.object->at_start && !victim.empty() &&
      victim != earlier) {
    fixes.push_back({{ImportFirst{victim, earlier}}});
  }
  std::erase_if(fixes, std::mem_fn(&Fix::empty));
  if (!loaded_separately)
    fixes.push_back(advice("link only one of the two, or build one with -fvisibility=hidden"));
  return fixes;
}

Fault clash_fault(LinkMap& map, const Death& death, const SuspectedClash& suspect) {
  const Takeover& takeover = *suspect.takeover;
  Process& process = map.process;
  Fault fault{Code::symbol_clash, kFatal, clash_summary(suspect),
              shown(process.world.located(takeover.provider->path()))};
  fault.add("answers", fault.culprit + ", " + why_it_comes_first(process.log, takeover));
  fault.add_file("instead of", takeover.displaced->path());
  fault.files.push_back(suspect.user->path());
  fault.add("such as", base::join(example_symbols(suspect), ", "));
  add_backtrace(death, fault);
  fault.fixes = clash_fixes(map, suspect);
  if (suspect.evidence != ClashEvidence::died_in_its_call) fault.facts |= kSuspected;
  return fault;
}

}  // namespace

Faults symbol_clashes(LinkMap& map, const Death& death) {
  const std::vector<Takeover> takeovers = takeovers_in(map);
  ClashWeigher weigher(map, death);
  std::vector<SuspectedClash> suspects;
  for (const Takeover& takeover : takeovers) {
    SuspectedClash suspect;
    if (!is_by_design(takeover)) suspect = weigher.weigh(takeover);
    if (suspect.evidence != ClashEvidence::none) {
      suspects.push_back(suspect);
    } else {
      ruled_out(Code::symbol_clash, "nothing links the death to " + takeover.provider->name +
                                        " answering for " + takeover.displaced->name);
    }
  }
  std::ranges::stable_sort(suspects, std::greater(),
                           [](const SuspectedClash& one) { return std::pair(one.evidence, one.weight); });
  const bool is_certain = !suspects.empty() && suspects[0].evidence == ClashEvidence::died_in_its_call;
  const size_t most = is_certain ? 1 : 2;
  Faults faults;
  std::set<const LinkMap::LoadedLibrary*> named;
  for (const SuspectedClash& suspect : suspects) {
    if (faults.size() < most && named.insert(suspect.takeover->provider).second)
      faults.push_back(clash_fault(map, death, suspect));
  }
  return faults;
}

}  // namespace torchguard::tool
