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

// The first word of the command, after `env` and what that does to the variables.
std::string run_env(const Strings& words, base::Environment& variables) {
  if (words.empty()) return "";
  if (base::base_name(words[0]) != "env") return words[0];
  for (auto word = words.begin() + 1; word != words.end(); ++word) {
    const size_t equals = word->find('=');
    if (*word == "-i" || *word == "-" || *word == "--ignore-environment") {
      variables.clear();
    } else if (*word == "-u" && word + 1 != words.end()) {
      variables.erase(*++word);
    } else if (word->starts_with("--unset=")) {
      variables.erase(word->substr(equals + 1));
    } else if (word->starts_with('-') && *word != "--") {
      throw BadInput("the bundle starts `env " + *word +
                     "`, which is not followed; name the program to scan, in its rootfs");
    } else if (equals != std::string::npos) {
      variables[word->substr(0, equals)] = word->substr(equals + 1);
    } else if (*word != "--") {
      return run_env({word, words.end()}, variables);
    }
  }
  return "";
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
  bundle.command = run_env(words, bundle.variables);
  return bundle;
}

}  // namespace torchguard::tool
