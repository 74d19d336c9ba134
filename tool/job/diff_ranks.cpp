// The ranks of one job, against their majority.
#include <mutex>
#include <set>

#include "tool/job/builds.hpp"
#include "tool/launch/terminal.hpp"
#include "tool/process/select.hpp"

namespace torchguard::tool {
namespace {

struct Rank {
  std::string host;
  Builds builds;
};

struct Job {
  std::map<int, Rank> ranks;
  int world_size = 0;
};

// Workers inherit their rank's variables, and so fold into it. A launcher has no rank, or only that of
// an outer launcher: the job is that of the launcher that gave the most ranks, and then the innermost.
Job read_job(const Strings& logs, Comparison& result) {
  std::map<std::string, Job> by_source;
  std::mutex mutex;
  result.notes = for_each_log(logs, trace::Depth::objects, [&](size_t, trace::Log& log) {
    const trace::Process process = log.process;
    if (!process.rank) return;
    if (trace::has_error(log.findings)) log = trace::read_log(log.path);  // with its failed loads
    const Builds builds = builds_of(log);
    const std::lock_guard lock(mutex);
    for (const auto& [source, rank] : process.ranks) {
      Job& job = by_source[source];
      job.world_size = std::max(job.world_size, rank.world_size);
      job.ranks[rank.rank].host = process.host;
      job.ranks[rank.rank].builds.merge(builds);
    }
  });
  Job* best = nullptr;
  const auto size_of = [](const Job& job) { return std::max<size_t>(job.ranks.size(), job.world_size); };
  for (const auto& [source, size] : trace::kRankVariables) {
    if (by_source.contains(source) && (best == nullptr || size_of(by_source[source]) > size_of(*best)))
      best = &by_source[source];
  }
  if (best != nullptr) return std::move(*best);
  throw BadInput(
      "these logs have no rank (RANK, SLURM_PROCID or OMPI_COMM_WORLD_RANK); to compare two runs, give both: "
      "torchguard diff A B");
}

std::string ranks_text(const Job& job, const std::vector<int>& ranks, Strings& hosts) {
  for (const int rank : ranks) base::add_once(hosts, job.ranks.at(rank).host);
  return (ranks.size() == 1 ? "rank " : "ranks ") + ranges_text(ranks) + " on " + base::list_some(hosts);
}

void compare_library(const Job& job, const std::string& name, Comparison& result) {
  const std::string not_loaded = "-";
  std::map<std::string, std::vector<int>> variants;
  for (const auto& [number, rank] : job.ranks) {
    const auto found = rank.builds.libraries.find(name);
    if (found != rank.builds.libraries.end() || !rank.builds.cut_short) {
      variants[found == rank.builds.libraries.end() ? not_loaded : found->second.id].push_back(number);
    }
  }
  const auto usual = std::max_element(variants.begin(), variants.end(), [](const auto& a, const auto& b) {
    return std::pair(a.second.size(), -a.second[0]) < std::pair(b.second.size(), -b.second[0]);
  });
  const auto text_of = [&](const auto& variant) {
    return variant.first == not_loaded
               ? "not loaded"
               : build_text(job.ranks.at(variant.second[0]).builds.libraries.at(name));
  };
  for (const auto& variant : variants) {
    if (&variant == &*usual) continue;
    const auto& [id, ranks] = variant;
    Difference difference{id == not_loaded             ? DifferenceKind::removed
                          : usual->first == not_loaded ? DifferenceKind::added
                                                       : DifferenceKind::changed,
                          "", name, ranks};
    const char* verb = id == not_loaded             ? " did not load "
                       : id.empty()                 ? " did not find "
                       : usual->first == not_loaded ? " also loaded "
                       : ranks.size() == 1          ? " has another "
                                                    : " have another ";
    difference.summary = ranks_text(job, ranks, difference.hosts) + verb + name;
    difference.before = text_of(*usual);
    difference.after = text_of(variant);
    result.differences.push_back(std::move(difference));
  }
}

}  // namespace

Comparison compare_ranks(const Strings& logs) {
  constexpr int kLargestJob = 1 << 20;
  Comparison result;
  const Job job = read_job(logs, result);
  std::set<std::string> names;
  std::map<std::string, RankGroup> groups;
  for (const auto& [number, rank] : job.ranks) {
    std::string signature;
    for (const auto& [name, build] : rank.builds.libraries) {
      names.insert(name);
      signature.append(name).append(build.id);
    }
    groups[signature].ranks.push_back(number);
  }
  for (auto& [signature, group] : groups) result.groups.push_back(std::move(group));
  std::sort(result.groups.begin(), result.groups.end(), [](const RankGroup& a, const RankGroup& b) {
    return std::pair(b.ranks.size(), a.ranks[0]) < std::pair(a.ranks.size(), b.ranks[0]);
  });
  for (const std::string& name : names) compare_library(job, name, result);
  std::stable_partition(
      result.differences.begin(), result.differences.end(),
      [](const Difference& difference) { return difference.kind == DifferenceKind::changed; });
  for (int rank = 0; rank < std::min(std::max(job.world_size, job.ranks.rbegin()->first), kLargestJob);
       ++rank) {
    if (!job.ranks.contains(rank)) result.missing_ranks.push_back(rank);
  }

  const size_t agreeing = result.groups[0].ranks.size();
  result.summary = agreeing > 1            ? fmt::format("{} ranks agree", agreeing)
                   : job.ranks.size() == 1 ? "only 1 rank left a log"
                                           : "no two ranks agree";
  if (!result.differences.empty()) result.summary += "; " + result.differences[0].summary;
  if (!result.missing_ranks.empty()) {
    result.summary += (result.missing_ranks.size() == 1 ? "; rank " : "; ranks ") +
                      ranges_text(result.missing_ranks) + " left no log";
  }
  return result;
}

}  // namespace torchguard::tool
