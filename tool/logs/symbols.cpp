#include "tool/common/demangle.hpp"
#include "tool/common/terminal.hpp"
#include "tool/logs/commands.hpp"
#include "tool/process/failed_load.hpp"
#include "tool/process/select.hpp"
#include "tool/process/takeovers.hpp"

namespace torchguard::tool {
namespace {

// The bindings from one library to another.
struct Edge {
  std::set<std::string> symbols;
  uint64_t count = 0;  // of the bindings that were logged without names

  uint64_t total() const { return std::max<uint64_t>(count, symbols.size()); }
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
    if (!names.empty()) return;
    // Bindings without names are summed within a log. Of several logs, the largest sum counts.
    counts[&edge] += count;
    edge.count = std::max(edge.count, counts[&edge]);
  };
  for (const trace::Bindings& bindings : log.bindings)
    add(bindings.from, bindings.to, bindings.symbols, bindings.count);
  // Like LD_DEBUG, count a dlsym as a binding of the object that was searched.
  for (const trace::Lookup& lookup : log.lookups) {
    if (lookup.provider == 0) continue;
    const trace::ObjectId searched = lookup.handle != 0 ? lookup.handle : lookup.caller;
    add(searched, lookup.provider, {lookup.symbol}, 1);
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
  print_entries(line("{} answers for {} of {}", entry.provider,
                     base::count_of(entry.symbols.size(), "symbol"), entry.displaced));
  print_entries(line("  used by: {}", base::list_some(users)) +
                line("  such as: {}", base::list_some(examples)));
}

void print_takeover_tsv(const TakeoverEntry& entry) {
  for (const std::string& symbol : entry.symbols) {
    print(base::printable(entry.displaced) + "\t" + base::printable(symbol) + "\t" +
          base::printable(entry.provider) + "\n");
  }
}

void print_takeovers(const LogOptions& options) {
  const TakeoverList list = takeovers_of(main_log(select_logs(options.log), trace::Depth::events));
  if (options.format == "json") {
    print(trace::to_json(list));
  } else if (options.format == "tsv") {
    for (const TakeoverEntry& entry : list.takeovers) print_takeover_tsv(entry);
  } else if (options.format == "text") {
    if (list.takeovers.empty()) print("no takeovers\n");
    for (const TakeoverEntry& entry : list.takeovers) print_takeover(entry);
  }
}

Edges read_edges(const LogOptions& options) {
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
  return edges;
}

void print_edges_json(const Edges& edges) {
  EdgeList list;
  for (const auto& [ends, edge] : edges)
    list.bindings.push_back(
        {ends.first, ends.second, edge.total(), {edge.symbols.begin(), edge.symbols.end()}});
  print(trace::to_json(list));
}

void print_edges_tsv(const Edges& edges) {
  for (const auto& [ends, edge] : edges) {
    const std::string from = base::printable(ends.first) + "\t";
    const std::string to = "\t" + base::printable(ends.second) + "\n";
    for (const std::string& symbol : edge.symbols) print(from + base::printable(symbol).append(to));
  }
}

void print_edges_text(const Edges& edges) {
  for (const auto& [ends, edge] : edges) {
    print(line("{} -> {}: {}", ends.first, ends.second, base::count_of(edge.total(), "symbol")));
    for (const std::string& symbol : edge.symbols) print(line("  {}", demangle(symbol)));
  }
}

}  // namespace

void list_symbols(const LogOptions& options) {
  if (options.takeovers) {
    print_takeovers(options);
    return;
  }
  const Edges edges = read_edges(options);
  if (options.format == "json") {
    print_edges_json(edges);
  } else if (options.format == "tsv") {
    print_edges_tsv(edges);
  } else if (options.format == "text") {
    print_edges_text(edges);
  }
}

}  // namespace torchguard::tool
