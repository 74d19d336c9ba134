#include "loader/object.hpp"

#include <unordered_set>

#include "base/paths.hpp"

namespace torchguard::loader {
namespace {

// The length of `name` or `{name}` at the start of `text`, or 0.
size_t token_length(std::string_view text, std::string_view name) {
  if (text.starts_with('{')) {
    return text.substr(1).starts_with(name) && text.substr(name.size() + 1).starts_with('}') ? name.size() + 2
                                                                                             : 0;
  }
  if (!text.starts_with(name)) return 0;
  const char next = text.size() > name.size() ? text[name.size()] : '/';
  const bool goes_on =
      next == '_' || (next >= '0' && next <= '9') || ((next | 0x20) >= 'a' && (next | 0x20) <= 'z');
  return goes_on ? 0 : name.size();
}

}  // namespace

std::string expand_tokens(std::string_view text, const std::string& origin, const Platform& platform) {
  const std::initializer_list<std::pair<std::string_view, const std::string*>> tokens = {
      {"ORIGIN", &origin}, {"LIB", &platform.lib_token}, {"PLATFORM", &platform.platform_token}};
  std::string result;
  for (size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
    result += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    const auto* token = std::find_if(tokens.begin(), tokens.end(),
                                     [&](const auto& entry) { return token_length(text, entry.first) > 0; });
    result += token == tokens.end() ? "$" : *token->second;
    if (token != tokens.end()) text.remove_prefix(token_length(text, token->first));
  }
  return result.append(text);
}

std::vector<Directory> parse_search_list(std::string_view list, std::string_view separators,
                                         const std::string& origin, const Platform& platform) {
  std::vector<Directory> directories;
  std::unordered_set<std::string> seen;
  for (const std::string& entry : base::split(list, separators)) {
    std::string path = expand_tokens(entry, origin, platform);
    while (path.size() > 1 && path.ends_with('/')) path.pop_back();
    if (!path.empty() && !path.ends_with('/')) path += '/';
    const bool uses_origin = base::contains(entry, "$ORIGIN") || base::contains(entry, "${ORIGIN}");
    if (seen.insert(path).second) directories.push_back({std::move(path), uses_origin});
  }
  return directories;
}

ObjectPtr make_object(const std::string& path, base::FileId file, ElfInfo elf, const Platform& platform,
                      const std::string& cwd) {
  auto object = std::make_shared<Object>();
  object->path = path;
  object->origin = base::directory_name(base::join_path(cwd, path));
  object->file = file;
  for (std::string& name : elf.needed) {
    if (base::contains(name, "$")) name = expand_tokens(name, object->origin, platform);
  }
  if (elf.rpath) object->rpath = parse_search_list(*elf.rpath, ":", object->origin, platform);
  if (elf.runpath) object->runpath = parse_search_list(*elf.runpath, ":", object->origin, platform);
  object->elf = std::move(elf);
  return object;
}

}  // namespace torchguard::loader
