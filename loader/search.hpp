// Where the loader looks for a name that no loaded object answers to.
//
//   1. A name with a slash is opened as it is.
//   2. Unless the requester has a RUNPATH: its RPATH, that of the object whose DT_NEEDED loaded it,
//      and so on up to a dlopened object; then the executable's.
//   3. LD_LIBRARY_PATH as it was at start.
//   4. The requester's own RUNPATH.
//   5. ld.so.cache.
//   6. The default directories.
//
// Each directory is preceded by its hwcaps subdirectories. An absolute directory that was once found
// missing is never tried again.
#pragma once

#include <functional>

#include "loader/namespace.hpp"
#include "loader/probe.hpp"

namespace torchguard::loader {

// One directory to try; for the cache step, none.
struct Place {
  Step step = Step::path;
  const Directory* directory = nullptr;
  const Object* owner = nullptr;  // whose RPATH or RUNPATH it is
};

struct Candidate {
  std::string path;
  Place place;
  std::shared_ptr<const Probe> probe;
  bool forbidden = false;

  Verdict verdict() const { return forbidden ? Verdict::forbidden : probe->verdict; }
};

struct Outcome {
  std::optional<Candidate> winner;
  std::vector<Candidate> passed;  // those that exist but lost; a fatal one comes last

  // The file that the search ends at, even if it then fails the load.
  const Candidate* last() const;
};

class Search {
 public:
  // True for a candidate to pass over.
  using Filter = std::function<bool(const Candidate&)>;

  Search(Platform platform, ObjectPtr executable, std::string_view library_path);

  const Platform& platform() const { return platform_; }
  const ObjectPtr& executable() const { return executable_; }

  std::vector<Place> places(const Object& requester) const;
  Outcome find(const std::string& name, const Object& requester, const Filter& pass_over = {});

  // What ld.so.cache offers for a name, or "".
  std::string cached_path(const std::string& name, const Object& requester);

  // Which place led to a path that the loader really opened.
  Place place_of(const std::string& path, const std::string& name, const Object& requester);

  // Files are read once until forget_files(), which starts each load.
  std::shared_ptr<const Probe> probe(const std::string& path);
  void forget_files();

 private:
  enum class Next { go_on, drop_list, stop };

  Next try_path(const std::string& path, const Place& place, const Filter& pass_over, Outcome& outcome);
  Next try_directory(const std::string& name, const Place& place, const Filter& pass_over, Outcome& outcome);
  const base::Strings& variants(const std::string& directory);
  bool may_hold(const std::string& directory, const std::string& name);

  struct Listing {
    int lookups = 0;
    base::Strings names;
  };

  Platform platform_;
  ObjectPtr executable_;
  std::vector<Directory> library_path_;
  std::vector<Directory> defaults_;
  std::unordered_map<std::string, base::Strings> variants_;
  std::unordered_map<std::string, std::shared_ptr<const Probe>> probes_;
  std::unordered_map<std::string, Listing> listings_;
  std::string cache_;
  std::tuple<uint64_t, int64_t, int64_t> cache_stamp_;
  bool cache_checked_ = false;
};

}  // namespace torchguard::loader
