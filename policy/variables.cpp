#include "policy/variables.hpp"

#include "base/paths.hpp"

namespace torchguard::policy {
namespace {

struct Piece {
  enum class Kind { text, built_in, environment } kind = Kind::text;
  std::string text;  // or the variable's name
  std::optional<std::string> fallback;
};

struct Pieces {
  std::vector<Piece> list;
  std::string fault;
};

bool is_variable_name(std::string_view name) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  return !name.empty() && name.find_first_not_of(kAllowed) == std::string_view::npos;
}

std::string built_in_fault(const std::string& name) {
  const base::Strings known = {"TORCH", "SITE", "PREFIX", "POLICY_DIR", "ARCH"};
  if (base::includes(known, name)) return "";
  const base::Strings near = base::nearest(name, known);
  return "unknown variable ${" + name + "}; " + (near.empty() ? "" : "did you mean ${" + near[0] + "}? ") +
         "for an environment variable write ${env:" + name + "}";
}

size_t closing_brace(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size() && depth <= 4; ++i) {
    depth += static_cast<int>(text[i] == '{') - static_cast<int>(text[i] == '}');
    if (text[i] == '}' && depth == 0) return i;
  }
  return std::string_view::npos;
}

Pieces take_apart(std::string_view path) {
  Pieces pieces;
  if (path.starts_with('~')) {
    if (path != "~" && !path.starts_with("~/")) return {{}, "~user is not supported; write the full path"};
    pieces.list.push_back({Piece::Kind::environment, "HOME", {}});
    path.remove_prefix(1);
  }
  while (!path.empty()) {
    const size_t dollar = std::min(path.find('$'), path.size());
    pieces.list.push_back({Piece::Kind::text, std::string(path.substr(0, dollar)), {}});
    path.remove_prefix(dollar);
    if (path.empty()) break;
    if (!path.starts_with("${")) return {{}, "a variable needs braces, as in ${TORCH} or ${env:NAME}"};
    const size_t end = closing_brace(path);
    if (end == std::string_view::npos) return {{}, "`${` has no closing `}`, or nests too deeply"};
    const std::string inside(path.substr(2, end - 2));
    path.remove_prefix(end + 1);
    if (!inside.starts_with("env:")) {
      if (std::string fault = built_in_fault(inside); !fault.empty()) return {{}, fault};
      pieces.list.push_back({Piece::Kind::built_in, inside, {}});
      continue;
    }
    const size_t mark = std::min(inside.find(":-"), inside.size());
    Piece& piece = pieces.list.emplace_back(Piece{Piece::Kind::environment, inside.substr(4, mark - 4), {}});
    if (!is_variable_name(piece.text)) return {{}, "write ${env:NAME} or ${env:NAME:-default}"};
    if (mark < inside.size()) piece.fallback = inside.substr(mark + 2);
  }
  return pieces;
}

std::string built_in_value(const std::string& name, const Variables& variables, Expansion& result) {
  if (name == "PREFIX") return variables.prefix;
  if (name == "POLICY_DIR") return variables.policy_directory;
  if (name == "ARCH") return variables.arch;
  result.uses_torch = true;
  result.needs_torch = result.needs_torch || variables.torch.empty();
  return name == "TORCH" ? variables.torch : base::directory_name(variables.torch);
}

void append_expanded(std::string_view path, const Variables& variables, Expansion& result) {
  for (const Piece& piece : take_apart(path).list) {
    if (piece.kind == Piece::Kind::text) {
      result.pattern += piece.text;
    } else if (piece.kind == Piece::Kind::built_in) {
      result.pattern += base::escape_glob(built_in_value(piece.text, variables, result));
    } else if (const std::string value = base::value_of(*variables.environment, piece.text); !value.empty()) {
      result.pattern += base::escape_glob(value);
    } else if (piece.fallback) {
      append_expanded(*piece.fallback, variables, result);
    } else {
      result.unset = piece.text;
    }
  }
}

}  // namespace

Expansion expand_path(std::string_view path, const Variables& variables) {
  Expansion result;
  append_expanded(path, variables, result);
  result.pattern = base::join_path(base::escape_glob(variables.policy_directory), result.pattern);
  while (result.pattern.size() > 1 && result.pattern.ends_with('/')) result.pattern.pop_back();
  return result;
}

std::string path_fault(std::string_view path) {
  if (base::contains(path, "**")) return "`**` is not supported; `*` matches within one directory name";
  const Pieces pieces = take_apart(path);
  for (const Piece& piece : pieces.list) {
    const bool is_list = piece.text.find(":/") != std::string::npos || piece.text.ends_with(':') ||
                         piece.text.find(",/") != std::string::npos ||
                         piece.text.find(", /") != std::string::npos;
    if (piece.kind == Piece::Kind::text && is_list) return R"(give one path per entry, as in ["/a", "/b"])";
    if (std::string fault = piece.fallback ? path_fault(*piece.fallback) : ""; !fault.empty()) return fault;
  }
  return pieces.fault;
}

base::Strings referenced_variables(std::string_view path) {
  base::Strings names;
  for (const Piece& piece : take_apart(path).list) {
    if (piece.kind == Piece::Kind::environment) base::add_once(names, piece.text);
    for (const std::string& name : referenced_variables(piece.fallback.value_or("")))
      base::add_once(names, name);
  }
  return names;
}

}  // namespace torchguard::policy
