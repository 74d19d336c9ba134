// The shim reads no JSON, so each text is its length, a colon and its bytes. The stubs come first, then an
// empty text, then the redirects.
#include "trace/handover.hpp"

#include <array>

namespace torchguard::trace {
namespace {

void append_text(std::string& out, const std::string& text) {
  out += std::to_string(text.size()) + ":" + text;
}

// Takes all that is left if it is malformed.
std::string take_text(std::string_view& rest) {
  const size_t colon = rest.find(':');
  const int64_t size =
      colon == std::string_view::npos ? -1 : base::parse_integer(rest.substr(0, colon)).value_or(-1);
  const bool fits = size >= 0 && static_cast<size_t>(size) < rest.size() - colon;
  std::string text(fits ? rest.substr(colon + 1, size) : "");
  rest.remove_prefix(fits ? colon + 1 + size : rest.size());
  return text;
}

auto texts_in(auto& decision) {
  return std::array{&decision.name, &decision.requester, &decision.found,  &decision.chosen,
                    &decision.why,  &decision.rule,      &decision.preset, &decision.reason};
}

}  // namespace

loader::Pins Handover::pins() const {
  loader::Pins pins;
  for (const Decision& decision : redirects) pins[decision.name] = decision.chosen;
  return pins;
}

std::string Handover::encoded() const {
  std::string out;
  for (const std::string& stub : stubs) append_text(out, stub);
  append_text(out, "");
  for (const Decision& decision : redirects) {
    append_text(out, base::name_of(decision.found_by));
    for (const std::string* text : texts_in(decision)) append_text(out, *text);
  }
  return out;
}

Handover Handover::in(const base::Environment& variables) {
  const std::string value = base::value_of(variables, kHandoverVariable);
  std::string_view rest = value;
  Handover handover;
  for (std::string stub; !(stub = take_text(rest)).empty();) handover.stubs.push_back(stub);
  while (!rest.empty()) {
    Decision& decision = handover.redirects.emplace_back();
    decision.action = Action::redirected;
    decision.found_by = base::named<Step>(take_text(rest)).value_or(Step::none);
    for (std::string* text : texts_in(decision)) *text = take_text(rest);
  }
  return handover;
}

base::Environment with_preloads_restored(base::Environment variables) {
  constexpr std::string_view kStart = "LD_PRELOAD=";
  if (const std::string entry = base::value_of(variables, kRestoreVariable); entry.starts_with(kStart))
    variables["LD_PRELOAD"] = entry.substr(kStart.size());
  return variables;
}

}  // namespace torchguard::trace
