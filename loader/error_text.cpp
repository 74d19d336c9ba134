#include "loader/error_text.hpp"

#include <cerrno>

#include "base/text.hpp"

namespace torchguard::loader {
namespace {

struct Wording {
  const char* text;
  ErrorKind kind;
};

// From glibc 2.17 to 2.42. Where one text starts with another, the longer comes first.
constexpr Wording kWordings[] = {
    {"cannot open shared object file", ErrorKind::not_found},
    {"undefined symbol: ", ErrorKind::undefined_symbol},
    {"version `", ErrorKind::missing_version},
    {"cannot allocate memory in static TLS block", ErrorKind::static_tls},
    {"cannot load any more object with static TLS", ErrorKind::dtv_limit},
    {"cannot enable executable stack as shared object requires", ErrorKind::exec_stack},
    {"wrong ELF class: ELFCLASS32", ErrorKind::wrong_class},
    {"file too short", ErrorKind::bad_file},
    {"invalid ELF header", ErrorKind::bad_file},
    {"cannot read file data", ErrorKind::bad_file},
    {"ELF file data encoding not little-endian", ErrorKind::bad_file},
    {"ELF file version ident does not match current one", ErrorKind::bad_file},
    {"ELF file version does not match current one", ErrorKind::bad_file},
    {"ELF file OS ABI invalid", ErrorKind::bad_file},
    {"ELF file ABI version invalid", ErrorKind::bad_file},
    {"ELF file's phentsize not the expected size", ErrorKind::bad_file},
    {"nonzero padding in e_ident", ErrorKind::bad_file},
    {"only ET_DYN and ET_EXEC can be loaded", ErrorKind::bad_file},
    {"internal error", ErrorKind::bad_file},
    {"ELF load command alignment not page-aligned", ErrorKind::bad_file},
    {"ELF load command address/offset not properly aligned", ErrorKind::bad_file},
    {"ELF load command address/offset not page-aligned", ErrorKind::bad_file},
    {"ELF load command past end of file", ErrorKind::bad_file},
    {"object file has no loadable segments", ErrorKind::bad_file},
    {"object file has no dynamic section", ErrorKind::bad_file},
    {"cannot dynamically load executable", ErrorKind::bad_file},
    {"cannot dynamically load position-independent executable", ErrorKind::bad_file},
    {"shared object cannot be dlopen()ed", ErrorKind::bad_file},
    {"unsupported version ", ErrorKind::bad_file},
    {"empty dynamic string token substitution", ErrorKind::bad_file},
    {"DST not allowed in SUID/SGID programs", ErrorKind::bad_file},
    {"failed to map segment from shared object", ErrorKind::map_failed},
    {"cannot map zero-fill pages", ErrorKind::map_failed},
    {"cannot change memory protections", ErrorKind::map_failed},
    {"cannot make segment writable for relocation", ErrorKind::map_failed},
    {"cannot restore segment prot after reloc", ErrorKind::map_failed},
    {"cannot apply additional memory protection after relocation", ErrorKind::map_failed},
    {"DT_RELR without GLIBC_ABI_DT_RELR dependency", ErrorKind::unsupported},
    {"unexpected reloc type", ErrorKind::unsupported},
    {"unexpected PLT reloc type", ErrorKind::unsupported},
    {"CPU ISA level is lower than required", ErrorKind::unsupported},
    {"shadow stack isn't enabled", ErrorKind::unsupported},
    {"rebuild shared object with IBT support enabled", ErrorKind::unsupported},
    {"rebuild shared object with SHSTK support enabled", ErrorKind::unsupported},
    {"failed to turn on BTI protection", ErrorKind::unsupported},
    {"not GCS compatible", ErrorKind::unsupported},
    {"invalid mode for dlopen()", ErrorKind::bad_call},
    {"invalid mode parameter", ErrorKind::bad_call},
    {"invalid caller", ErrorKind::bad_call},
    {"invalid target namespace in dlmopen()", ErrorKind::bad_call},
    {"no more namespaces available for dlmopen()", ErrorKind::resources},
    {"cannot stat shared object", ErrorKind::resources},
    {"cannot close file descriptor", ErrorKind::resources},
    {"cannot extend global scope", ErrorKind::resources},
    {"out of memory", ErrorKind::resources},
    {"cannot allocate ", ErrorKind::resources},
    {"cannot create ", ErrorKind::resources},
    {"symbol ", ErrorKind::undefined_symbol},  // "symbol S version V not defined in file F ..."
};

constexpr int kUsualErrors[] = {ENOENT, EACCES, EPERM,   EINVAL, ENOMEM, EMFILE,
                                ENFILE, EISDIR, ENOTDIR, ELOOP,  EIO};

std::string between(const std::string& text, std::string_view open, std::string_view close) {
  size_t start = text.find(open);
  if (start == std::string::npos) return "";
  start += open.size();
  return text.substr(start, close.empty() ? std::string::npos : text.find(close, start) - start);
}

void take_apart(LoadError& error) {
  error.misaligned = error.kind == ErrorKind::bad_file && base::contains(error.text, "aligned");
  for (const int code : kUsualErrors) {
    if (error.text.ends_with(": " + base::error_text(code))) error.code = code;
  }
  if (error.kind == ErrorKind::missing_version) {
    error.version = between(error.text, "`", "'");
    error.required_by = between(error.text, "(required by ", "");
    if (error.required_by.ends_with(')')) error.required_by.pop_back();
  } else if (error.text.starts_with("undefined symbol: ")) {
    error.symbol = between(error.text, ": ", ", version ");
    error.version = between(error.text, ", version ", "");
  } else if (error.kind == ErrorKind::undefined_symbol) {
    error.symbol = between(error.text, "symbol ", " version ");
    if (error.symbol.ends_with(',')) error.symbol.pop_back();
    error.version = between(error.text, " version ", " not defined");
    if (error.version.empty()) error.kind = ErrorKind::unknown;
  }
}

}  // namespace

std::string LoadError::message() const {
  if (!text.empty()) return object.empty() ? text : object + ": " + text;
  switch (kind) {
    case ErrorKind::not_found: return object + " is not found";
    case ErrorKind::undefined_symbol: return object + " needs " + symbol + ", which nothing defines";
    case ErrorKind::missing_version:
      return object + " lacks " + version + ", which " + required_by + " needs";
    case ErrorKind::static_tls: return object + " finds no room in static TLS";
    case ErrorKind::exec_stack: return object + " asks for an executable stack";
    default: return object + " cannot be loaded";
  }
}

LoadError parse_load_error(const std::string& message) {
  // The object's name may itself hold ": ", so try each such place.
  for (size_t start = 0;;) {
    for (const Wording& wording : kWordings) {
      if (!std::string_view(message).substr(start).starts_with(wording.text)) continue;
      LoadError error;
      error.kind = wording.kind;
      error.object = message.substr(0, start == 0 ? 0 : start - 2);
      error.text = message.substr(start);
      take_apart(error);
      return error;
    }
    start = message.find(": ", start);
    if (start == std::string::npos) break;
    start += 2;
  }
  LoadError error;
  const size_t colon = message.find(": ");
  error.object = colon == std::string::npos ? "" : message.substr(0, colon);
  error.text = colon == std::string::npos ? message : message.substr(colon + 2);
  return error;
}

std::string untranslate(std::string message,
                        const std::function<std::string(const std::string&)>& translate) {
  std::vector<std::pair<std::string, std::string>> texts;
  for (const Wording& wording : kWordings) texts.emplace_back(translate(wording.text), wording.text);
  for (const int error : kUsualErrors) {
    texts.emplace_back(translate(base::error_text(error)), base::error_text(error));
  }
  std::sort(texts.begin(), texts.end(),
            [](const auto& a, const auto& b) { return a.first.size() > b.first.size(); });
  for (const auto& [local, english] : texts) {
    if (local != english) message = base::replace_all(message, local, english);
  }
  return message;
}

}  // namespace torchguard::loader
