#include "tool/manual/pasted_text.hpp"

#include <cctype>
#include <set>

#include "base/paths.hpp"
#include "tool/common/demangle.hpp"

namespace torchguard::tool {
namespace {

using loader::ErrorKind;

// Without colours and cursor movements. A log viewer may show their escape character as ^[.
std::string without_escapes(const std::string& text) {
  const Strings pieces = base::split(base::replace_all(text, "^[[", "\x1b["), "\x1b");
  std::string plain = pieces.empty() ? "" : pieces[0];
  for (size_t i = 1; i < pieces.size(); ++i) {
    const std::string& piece = pieces[i];
    const size_t last = piece.starts_with('[') ? piece.find_first_not_of("0123456789;?", 1) : 0;
    if (last < piece.size()) plain += piece.substr(last + 1);
  }
  return plain;
}

Strings lines_in(std::string text) {
  std::erase(text, '\0');
  // A log in JSON, or the repr of an exception, has a traceback in one line.
  for (const auto& [escape, plain] : {std::pair{"\\u001b", "\x1b"},
                                      {"\\x1b", "\x1b"},
                                      {"\\n", "\n"},
                                      {"\\'", "'"},
                                      {"\\\"", "\""},
                                      {"\r\n", "\n"}}) {
    text = base::replace_all(std::move(text), escape, plain);
  }
  for (const auto& [from, to] : known_errors().spellings) text = base::replace_all(std::move(text), from, to);
  return base::split(without_escapes(text), "\r\n");
}

size_t longest_of(const Strings& lines) {
  size_t width = 0;
  for (const std::string& line : lines) width = std::max(width, line.size());
  return width;
}

// A terminal folds a line at its last column, even within a word.
Strings unfolded(const Strings& lines) {
  const size_t width = longest_of(lines);
  Strings whole;
  bool goes_on = false;
  for (const std::string& line : lines) {
    if (!goes_on) whole.emplace_back();
    whole.back() += line;
    // A space in the last column is lost when the text is copied.
    if (line.size() + 1 == width) whole.back() += ' ';
    goes_on = line.size() + 1 >= width;
  }
  return whole;
}

// Mail and some loggers break a line between words, so each is joined with the two that follow it.
Strings rejoined(const Strings& lines) {
  Strings joined;
  for (size_t i = 0; i < lines.size(); ++i) {
    Strings parts;
    for (size_t next = i; next < std::min(i + 3, lines.size()); ++next)
      parts.push_back(base::trim(lines[next]));
    joined.push_back(base::join(parts, " "));
  }
  return joined;
}

// The symbol, version or module that starts `text`, without the quote or the sentence that follows it.
std::string leading_name(const std::string& text) {
  const auto end = std::ranges::find_if_not(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.' || letter == '$';
  });
  std::string name(text.begin(), end);
  while (name.ends_with('.')) name.pop_back();
  return name;
}

// The file that ends `text`, without the exception's name, the rank or the quote that comes before it.
std::string trailing_file(std::string text) {
  if (const size_t colon = text.rfind(": "); colon != std::string::npos) text.erase(0, colon + 2);
  text.erase(0, text.find_last_of("'\"(") + 1);
  const size_t path = (" " + text).find(" /");
  text = base::trim(text);
  if (path != std::string::npos) return text.substr(text.find('/'));
  return text.substr(text.rfind(' ') + 1);
}

// Many programs say "out of memory" or "internal error", so such words count only after a library's name.
bool is_from_the_loader(const loader::LoadError& error) {
  constexpr std::array kUnmistakable = {
      ErrorKind::not_found, ErrorKind::undefined_symbol, ErrorKind::missing_version, ErrorKind::static_tls,
      ErrorKind::dtv_limit, ErrorKind::exec_stack,       ErrorKind::map_failed,      ErrorKind::wrong_class};
  if (error.kind == ErrorKind::unknown) return false;
  return base::includes(kUnmistakable, error.kind) || base::contains(error.object, ".so") ||
         base::contains(error.text, "ELF");
}

loader::LoadError load_error_in(std::string line) {
  line = base::replace_all(std::move(line), "symbol lookup error: ", ": ");
  line = base::replace_all(std::move(line), ": version '", ": version `");
  loader::LoadError error = loader::parse_load_error(line);
  error.object = trailing_file(error.object);
  if (!is_from_the_loader(error)) return {};
  if (error.object.find_first_of("./") == std::string::npos)
    error.object.clear();  // "ImportError", or "dlopen"
  error.symbol = leading_name(error.symbol);
  error.version = leading_name(error.version);
  return error;
}

std::string missing_module_in(const std::string& line) {
  constexpr std::string_view kLead = "No module named ";
  const size_t lead = line.find(kLead);
  if (lead == std::string::npos) return "";
  const size_t start = line.find_first_not_of("'\"", lead + kLead.size());
  return start == std::string::npos ? "" : leading_name(line.substr(start));
}

// "c10::TensorImpl" for "typeinfo for c10::TensorImpl", and a template's name without its return type.
std::string without_lead(const std::string& demangled) {
  const size_t name_end = std::min(demangled.find_first_of("(<"), demangled.size());
  return demangled.substr(demangled.substr(0, name_end).rfind(' ') + 1);
}

bool fits(const KnownError& known, const PastedError& error) {
  const auto allows = [](const Strings& patterns, const std::string& text) {
    return patterns.empty() || base::matches_any(patterns, text);
  };
  if (!known.loader.empty() && !base::includes(known.loader, error.load.kind)) return false;
  if (!known.family.empty() && !base::includes(known.family, installs::family_of(error.load.object).kind))
    return false;
  return allows(known.symptoms, error.line) && allows(known.texts, error.line) &&
         allows(known.files, base::base_name(error.load.object)) &&
         allows(known.symbols, without_lead(error.symbol));
}

std::optional<PastedError> error_in_line(const std::string& line) {
  PastedError error{.line = line, .load = load_error_in(line), .module = missing_module_in(line)};
  error.symbol = demangle(error.load.symbol);
  const auto& errors = known_errors().errors;
  const auto known = std::ranges::find_if(errors, [&](const KnownError& one) { return fits(one, error); });
  if (known == errors.end() || known->causes.empty()) return std::nullopt;
  error.known = &*known;
  // Python's, a logger's, and TensorFlow's.
  error.is_warning = base::matches_any({"*Warning: *", "*WARNING*", "*warn(*", "*: W *.cc:*"}, line);
  for (const SymbolHome& home : known_errors().homes) {
    if (error.home.empty() && base::matches_any(home.symbols, without_lead(error.symbol)))
      error.home = home.library;
  }
  return error;
}

// For each known error, the first line that has it as an error, or else the first warning.
std::vector<PastedError> errors_in_lines(const Strings& lines) {
  std::map<const KnownError*, PastedError> found;
  std::set<std::string_view> seen;
  for (const std::string& line : lines) {
    const auto error = seen.insert(line).second ? error_in_line(base::trim(line)) : std::nullopt;
    if (!error) continue;
    PastedError& first = found.try_emplace(error->known, *error).first->second;
    if (first.is_warning && !error->is_warning) first = *error;
  }
  std::vector<PastedError> errors;
  errors.reserve(found.size());
  for (auto& [known, error] : found) errors.push_back(std::move(error));
  std::ranges::stable_sort(errors, {}, &PastedError::is_warning);
  const auto is_telling = [](const PastedError& error) { return !error.known->signal && !error.is_warning; };
  if (std::ranges::any_of(errors, is_telling))
    std::erase_if(errors, [](const PastedError& error) { return error.known->signal; });
  return errors;
}

// Whether a line may be only part of the loader's error. "cannot allocate" also starts the error about static
// TLS, a mangled name that cannot be demangled has lost its end, and an error with no file has lost its
// start.
bool is_cut(const PastedError& error) {
  if (error.load.kind == ErrorKind::unknown) return false;
  if (error.load.kind == ErrorKind::resources) return true;
  if (error.load.kind == ErrorKind::undefined_symbol &&
      (error.symbol.empty() || error.symbol.starts_with("_Z")))
    return true;
  return error.load.object.empty();
}

}  // namespace

std::vector<PastedError> errors_in(const std::string& text) {
  constexpr std::array<size_t, 5> kUsualWidths = {80, 100, 120, 132, 160};
  const Strings lines = lines_in(text);
  std::vector<Strings> readings = {lines, unfolded(lines), rejoined(lines)};
  if (base::includes(kUsualWidths, longest_of(lines))) std::swap(readings[0], readings[1]);
  std::vector<PastedError> fallback;
  for (const Strings& reading : readings) {
    std::vector<PastedError> errors = errors_in_lines(reading);
    if (!errors.empty() && !is_cut(errors[0])) return errors;
    if (fallback.empty()) fallback = std::move(errors);
  }
  return fallback;
}

}  // namespace torchguard::tool
