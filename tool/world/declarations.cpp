// Finds where a project's manifests ask for a package. All four tools keep that under keys which speak of
// dependencies: as lists of requirements, or as tables of names and ranges.
#include "base/files.hpp"
#include "base/toml.hpp"
#include "installs/versions.hpp"
#include "tool/world/project.hpp"

namespace torchguard::tool {
namespace {

// The options of `add` for the list or table at these keys.
Strings place_of(ProjectTool tool, const Strings& keys) {
  const auto after = [&](const char* key) {
    const auto found = std::ranges::find(keys, key);
    return found == keys.end() || found + 1 == keys.end() ? std::string() : *(found + 1);
  };
  const std::string extra = after("optional-dependencies");
  std::string group = after("dependency-groups") + after("group") + after("feature");
  if (base::includes(keys, "dev-dependencies"))
    group = tool == ProjectTool::pdm ? after("dev-dependencies") : "dev";
  if (extra.empty() && group.empty()) return {};
  if (tool == ProjectTool::pixi) return {"--feature", extra + group};
  if (group.empty()) return {tool == ProjectTool::pdm ? "--group" : "--optional", extra};
  if (tool == ProjectTool::pdm) return {"--dev", "--group", group};
  return {"--group", group};
}

class DeclarationFinder {
 public:
  DeclarationFinder(const Project& project, const std::string& file, const std::string& name,
                    const installs::MarkerFacts& facts)
      : project_(project),
        file_(file),
        name_(name),
        facts_(facts),
        text_(base::read_file(file).value_or("")) {}

  std::vector<Declaration> find() {
    const toml::parse_result root = toml::parse(text_);
    if (!root) return {};
    if (file_ != project_.manifest())
      member_ = {"--package", root["project"]["name"].value_or(std::string())};
    walk(root.table(), {});
    return found_;
  }

 private:
  // Whether the table at these keys maps the names of wheels to their ranges.
  bool is_table_of_ranges(const Strings& keys) const {
    if (keys.empty() || keys.back() == "optional-dependencies" || base::includes(keys, "pdm")) return false;
    // In pixi's own tables, plain `dependencies` are conda's.
    return keys.back().ends_with(project_.tool == ProjectTool::pixi ? "pypi-dependencies" : "dependencies");
  }

  void walk(const toml::table& table, const Strings& keys) {
    const bool has_names = is_table_of_ranges(keys);
    for (const auto& [key, value] : table) {
      const Strings inner = keys + Strings{std::string(key.str())};
      if (has_names) {
        if (installs::normal_name(key.str()) == name_) add_range(value, keys);
      } else if (value.is_table()) {
        walk(*value.as_table(), inner);
      } else if (value.is_array() && base::contains(base::join(inner, "."), "dependenc") &&
                 !base::contains(inner.back(), "build")) {
        for (const toml::node& item : *value.as_array()) add_requirement(item, inner);
      }
    }
  }

  void add_range(const toml::node& value, const Strings& keys) {
    const toml::node* range = value.is_table() ? value.as_table()->get("version") : &value;
    if (range == nullptr || !range->is_string()) return;
    Declaration& declaration = add(*range, keys);
    declaration.range = range->value_or(std::string());
    if (const std::string source = toml::node_view(value)["source"].value_or(std::string()); !source.empty())
      declaration.place = declaration.place + Strings{"--source", source};
  }

  void add_requirement(const toml::node& item, const Strings& keys) {
    const std::optional<installs::Requirement> requirement =
        installs::Requirement::parse(item.value_or(std::string()));
    if (!requirement || requirement->name != name_ || !requirement->url.empty() ||
        !requirement->applies(facts_))
      return;
    Declaration& declaration = add(item, keys);
    declaration.range = requirement->specifier;
    declaration.requirement = requirement;
  }

  Declaration& add(const toml::node& value, const Strings& keys) {
    return found_.emplace_back(
        Declaration{.file = file_,
                    .begin = offset_in_toml(text_, value.source().begin.line, value.source().begin.column),
                    .end = offset_in_toml(text_, value.source().end.line, value.source().end.column),
                    .place = member_ + place_of(project_.tool, keys)});
  }

  const Project& project_;
  const std::string& file_;
  const std::string& name_;
  const installs::MarkerFacts& facts_;
  std::string text_;
  Strings member_;  // the options of `add` that choose this member of a workspace
  std::vector<Declaration> found_;
};

}  // namespace

size_t offset_in_toml(std::string_view text, size_t line, size_t column) {
  size_t at = text.starts_with("\xef\xbb\xbf") ? 3 : 0;
  for (; line > 1; --line) at = text.find('\n', at) + 1;
  for (; column > 1; --column) at += base::utf8_length(text.substr(at));
  return at;
}

bool Declaration::is_known_to_allow(const std::string& version) const {
  return range == "*" || installs::satisfies(version, base::replace_all(range, " ", "")) == true;
}

std::string Declaration::pinned_to(const std::string& version) const {
  if (!requirement) return "\"==" + version + "\"";
  installs::Requirement pinned = *requirement;
  pinned.specifier = "==" + version;
  const std::string marker = pinned.marker.empty() ? "" : "; " + base::replace_all(pinned.marker, "\"", "'");
  return "\"" + pinned.argument() + marker + "\"";
}

std::vector<Declaration> declarations_of(const Project& project, const std::string& name,
                                         const installs::MarkerFacts& facts) {
  std::vector<Declaration> declarations;
  for (const std::string& file : project.manifests())
    std::ranges::move(DeclarationFinder(project, file, name, facts).find(), std::back_inserter(declarations));
  return declarations;
}

}  // namespace torchguard::tool
