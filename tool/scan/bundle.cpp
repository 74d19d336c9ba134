#include "tool/scan/bundle.hpp"

#include <rapidjson/document.h>
#include <rapidjson/error/en.h>

#include <cerrno>

#include "base/files.hpp"
#include "base/paths.hpp"

namespace torchguard::tool {
namespace {

// A null value if there is no such member.
const rapidjson::Value& config_member(const rapidjson::Value& object, const char* name) {
  static const rapidjson::Value none;
  if (!object.IsObject()) return none;
  const auto found = object.FindMember(name);
  return found == object.MemberEnd() ? none : found->value;
}

Strings config_texts(const rapidjson::Value& list, const std::string& what) {
  Strings texts;
  const auto is_text = [](const rapidjson::Value& item) { return item.IsString(); };
  if (list.IsNull()) return texts;
  if (!list.IsArray() || !std::all_of(list.Begin(), list.End(), is_text))
    throw BadInput(what + " is not a list of strings");
  for (const rapidjson::Value& item : list.GetArray()) texts.emplace_back(item.GetString());
  return texts;
}

}  // namespace

std::optional<Bundle> read_bundle(const std::string& directory) {
  const std::string file = base::join_path(directory, "config.json");
  Bundle bundle{base::join_path(directory, "rootfs")};
  if (!base::exists(file) || !base::is_directory(bundle.root)) return std::nullopt;
  const std::optional<std::string> text = base::read_file(file);
  if (!text) throw BadInput(file + " cannot be read: " + base::error_text(errno));
  rapidjson::Document config;
  if (config.Parse<rapidjson::kParseIterativeFlag>(text->c_str()).HasParseError())
    throw BadInput(file + " is not JSON: " + rapidjson::GetParseError_En(config.GetParseError()));
  const rapidjson::Value& process = config_member(config, "process");
  for (const std::string& entry : config_texts(config_member(process, "env"), file + ": process.env")) {
    if (const size_t equals = entry.find('='); equals != std::string::npos)
      bundle.variables[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  const rapidjson::Value& start = config_member(process, "cwd");
  bundle.directory = base::join_path("/", start.IsString() ? start.GetString() : "");
  const Strings words = config_texts(config_member(process, "args"), file + ": process.args");
  if (!words.empty()) bundle.command = words[0];
  return bundle;
}

}  // namespace torchguard::tool
