#include <mutex>
#include <set>

#include "cli/commands/commands.hpp"
#include "cli/logs/select.hpp"
#include "cli/output.hpp"
#include "diagnose/evidence/demangle.hpp"

namespace torchguard::cli {
namespace {

struct SymbolsOptions {
  std::string log;
  std::string format;
};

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
  base::Strings symbols;
  TORCHGUARD_FIELDS(from, to, count, symbols)
};

struct EdgeList {
  std::vector<EdgeEntry> bindings;
  TORCHGUARD_FIELDS(bindings)
};

void add_edges(const trace::Log& log, Edges& edges) {
  std::map<Edge*, uint64_t> counts;
  const auto add = [&](trace::ObjectId from, trace::ObjectId to, const base::Strings& names, uint64_t count) {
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

int symbols(const SymbolsOptions& options) {
  Edges edges;
  std::mutex mutex;
  bool only_counts = false;
  for_each_log(select_logs(options.log), trace::Depth::bindings, [&](size_t, const trace::Log& log) {
    const std::lock_guard lock(mutex);
    add_edges(log, edges);
    only_counts = only_counts || log.process.detail == trace::BindingDetail::libraries;
  });
  if (only_counts)
    tell("note: this run had TORCHGUARD_DETAIL=libraries, so its bindings are counted and not named");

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
      if (options.format == "text") print(line("  {}", diagnose::demangle(symbol)));
      if (options.format == "tsv") print(from + base::printable(symbol).append(to));
    }
  }
  if (options.format == "json") print(trace::to_json(list));
  return kFine;
}

}  // namespace

Command symbols_command() {
  return make_command("symbols", "List symbol bindings", symbols, [](SymbolsOptions& o) {
    return OptionList{format_option(o.format, {"text", "tsv", "json"}), log_option(o.log)};
  });
}

}  // namespace torchguard::cli
