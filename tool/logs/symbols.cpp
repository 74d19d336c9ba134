#include "tool/common/demangle.hpp"
#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/process/select.hpp"
#include "tool/process/takeovers.hpp"

namespace torchguard::tool {
namespace {

struct Edge {
  std::set<std::string> symbols;
  uint64_t count = 0;
};

// By the real paths of user and provider.
using Edges = std::map<std::pair<std::string, std::string>, Edge>;

struct EdgeEntry {
  std::string from;
  std::string to;
  uint64_t count = 0;
  Strings symbols;
  TORCHGUARD_FIELDS(from, to, count, symbols)
};

struct EdgeList {
  std::vector<EdgeEntry> bindings;
  TORCHGUARD_FIELDS(bindings)
};

void add_edges(const trace::Log& log, Edges& edges) {
  std::map<Edge*, uint64_t> counts;
  const auto add = [&](trace::ObjectId from, trace::ObjectId to, const Strings& names, uint64_t count) {
    Edge& edge = edges[{log.object(from).realpath, log.object(to).realpath}];
    edge.symbols.insert(names.begin(), names.end());
    if (names.empty()) edge.count = std::max(edge.count, counts[&edge] += count);
  };
  for (const trace::Bindings& bindings : log.bindings)
    add(bindings.from, bindings.to, bindings.symbols, bindings.count);
  // Like LD_DEBUG, count a dlsym as a binding of the object that was searched.
  for (const trace::Lookup& lookup : log.lookups) {
    if (lookup.provider != 0)
      add(lookup.handle != 0 ? lookup.handle : lookup.caller, lookup.provider, {lookup.symbol}, 1);
  }
}

struct TakeoverEntry {
  std::string provider;
  std::string displaced;
  Strings users;
  Strings symbols;
  TORCHGUARD_FIELDS(provider, displaced, users, symbols)
};

struct TakeoverList {
  std::vector<TakeoverEntry> takeovers;
  TORCHGUARD_FIELDS(takeovers)
};

TakeoverList takeovers_of(const trace::Log& log) {
  Process process(log);
  if (!process.world.is_here())
    throw BadInput("takeovers are worked out from the libraries, and this run's are not on this machine");
  if (log.process.forked) throw BadInput(log.path + " is of a fork child; name its parent's log");
  if (process.lacks_files()) tell("note: some of the libraries are gone, so takeovers may be missing");
  LinkMap map(process, nullptr);
  TakeoverList list;
  for (const Takeover& takeover : takeovers_in(map)) {
    TakeoverEntry entry{shown(takeover.provider->path()), shown(takeover.displaced->path())};
    for (const auto* user : takeover.users) entry.users.push_back(shown(user->path()));
    for (const auto& [symbol, kind] : takeover.symbols) entry.symbols.emplace_back(symbol);
    list.takeovers.push_back(std::move(entry));
  }
  return list;
}

void print_takeover(const TakeoverEntry& entry) {
  Strings users;
  for (const std::string& user : entry.users) users.push_back(base::base_name(user));
  Strings examples = entry.symbols;
  for (size_t i = 0; i < std::min<size_t>(examples.size(), 3); ++i)
    examples[i] = function_name(short_name(examples[i]));
  print(line("{} answers for {} of {}", entry.provider, base::count_of(entry.symbols.size(), "symbol"),
             entry.displaced));
  print(line("  used by: {}", base::list_some(users)) + line("  such as: {}", base::list_some(examples)));
}

void print_takeovers(const LogOptions& options) {
  const TakeoverList list = takeovers_of(main_log(select_logs(options.log), trace::Depth::events));
  if (options.format == "json") print(trace::to_json(list));
  if (options.format == "text" && list.takeovers.empty()) print("no takeovers\n");
  for (const TakeoverEntry& entry : list.takeovers) {
    if (options.format == "text") print_takeover(entry);
    if (options.format != "tsv") continue;
    for (const std::string& symbol : entry.symbols)
      print(base::printable(entry.displaced) + "\t" + base::printable(symbol) + "\t" +
            base::printable(entry.provider) + "\n");
  }
}

}  // namespace

void list_symbols(const LogOptions& options) {
  if (options.takeovers) return print_takeovers(options);
  Edges edges;
  std::mutex mutex;
  Strings gaps;
  bool has_bindings = false;
  for_each_log(select_logs(options.log), trace::Depth::bindings, [&](size_t, const trace::Log& log) {
    const std::lock_guard lock(mutex);
    add_edges(log, edges);
    has_bindings = has_bindings || log.process.detail != trace::BindingDetail::brief;
    if (const std::string gap = log.lack_of_bindings(); !gap.empty()) base::add_once(gaps, gap);
  });
  if (!has_bindings) throw BadInput(gaps[0] + "; run it again without that, or try --takeovers");
  for (const std::string& gap : gaps) tell("note: " + gap);

  EdgeList list;
  for (const auto& [ends, edge] : edges) {
    const uint64_t count = std::max<uint64_t>(edge.count, edge.symbols.size());
    if (options.format == "json")
      list.bindings.push_back({ends.first, ends.second, count, {edge.symbols.begin(), edge.symbols.end()}});
    if (options.format == "text")
      print(line("{} -> {}: {}", ends.first, ends.second, base::count_of(count, "symbol")));
    const std::string from = base::printable(ends.first) + "\t";
    const std::string to = "\t" + base::printable(ends.second) + "\n";
    for (const std::string& symbol : edge.symbols) {
      if (options.format == "text") print(line("  {}", demangle(symbol)));
      if (options.format == "tsv") print(from + base::printable(symbol).append(to));
    }
  }
  if (options.format == "json") print(trace::to_json(list));
}

}  // namespace torchguard::tool
