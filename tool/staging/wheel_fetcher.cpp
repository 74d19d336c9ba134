#include "tool/staging/wheel_fetcher.hpp"

#include <cctype>

#include "base/files.hpp"
#include "installs/interpreter.hpp"
#include "tool/staging/installer_run.hpp"
#include "tool/world/python.hpp"

namespace torchguard::tool {
namespace {

using installs::Manager;

Strings words_in(const std::string& text, const char* separators) {
  Strings words = base::split(text, separators);
  std::erase(words, "");
  return words;
}

std::string taken_out(base::Environment& variables, const std::string& name) {
  std::string value = base::value_of(variables, name);
  variables.erase(name);
  return value;
}

bool is_true(const std::string& value) {
  return base::includes(Strings{"1", "true", "yes", "on", "y", "t"}, base::lower_case(value));
}

Strings addresses_of(const PackageSources& sources, PackageSource::Kind kind) {
  Strings addresses;
  for (const PackageSource& source : sources) {
    if (source.kind == kind) addresses.push_back(source.address);
  }
  return addresses;
}

// Of lines such as: global.index-url='https://example.org/simple'
base::Environment as_variables_of_pip(const std::string& listed) {
  base::Environment variables;
  for (const std::string section : {"global.", "install."}) {
    for (const std::string& text : base::split(listed, "\n")) {
      const size_t equals = text.find('=');
      if (!text.starts_with(section) || equals == std::string::npos || text.size() < equals + 3) continue;
      std::string name =
          "PIP_" + base::replace_all(text.substr(section.size(), equals - section.size()), "-", "_");
      std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
      variables[name] =
          base::trim(base::replace_all(text.substr(equals + 2, text.size() - equals - 3), "\\n", " "));
    }
  }
  return variables;
}

// The installers to fetch with, the best first. Only a project's environment falls back on others.
std::vector<Installer> installers_to_try(const Installer& own, const std::string& python) {
  std::vector<Installer> choices = {own};
  if (!own.project) return choices;
  choices.push_back(
      {.manager = Manager::uv, .program = {"uv", "pip"}, .home = python, .project = own.project});
  // Python brings a wheel of pip along, which runs as it is.
  for (const std::string& wheel : base::expand_glob(base::escape_glob(interpreter_at(python).base_prefix) +
                                                    "/lib/python3*/ensurepip/_bundled/pip-*.whl"))
    choices.push_back(
        {.manager = Manager::pip, .program = {python, "-B", wheel + "/pip"}, .project = own.project});
  choices.push_back({.manager = Manager::pip,
                     .program = {"python3", "-m", "pip", "--python", python},
                     .project = own.project});
  return choices;
}

// uv finds the credentials of an index by its name.
std::string index_argument_of_uv(const PackageSource& source) {
  if (source.name.empty()) return source.address;
  return source.name + "=" + source.address;
}

}  // namespace

WheelFetcher::WheelFetcher(Installer installer, const std::string& python)
    : installer_(std::move(installer)), variables_(variables_for_installer()) {
  const std::vector<Installer> choices = installers_to_try(installer_, python);
  for (const Installer& choice : choices) {
    installer_ = choice;
    if (installs::find_program(choice.program.at(0), variables_).empty()) continue;
    if (choice.manager == Manager::uv) read_settings_of_uv();
    if (choice.manager == Manager::uv || read_settings_of_pip()) return;
  }
  throw InstallerFailed("there is no installer to fetch wheels with: " +
                        base::shell_words(choices[0].program) + " does not run");
}

// pip has no option that leaves out a source which its files name. So their settings become variables.
bool WheelFetcher::read_settings_of_pip() {
  const Captured listed =
      capture({installer_.program[0], installer_.program + Strings{"config", "list"}, variables_});
  if (!listed.ending.succeeded()) return false;
  for (const auto& [name, value] : as_variables_of_pip(listed.output)) {
    if (base::value_of(variables_, name).empty()) variables_[name] = value;
  }
  variables_["PIP_CONFIG_FILE"] = "/dev/null";
  variables_["PIP_USER"] = "0";
  for (const char* name : {"PIP_TARGET", "PIP_ROOT"}) {
    if (!base::value_of(variables_, name).empty())
      throw InstallerFailed(std::string("pip is set to install somewhere else than the environment, by ") +
                            name + " or the same in pip.conf");
  }
  if (is_true(base::value_of(variables_, "PIP_REQUIRE_HASHES")))
    throw InstallerFailed(
        "pip is set to require hashes (PIP_REQUIRE_HASHES, or the same in pip.conf), and none is known for a "
        "new release");

  const std::string index = taken_out(variables_, "PIP_INDEX_URL");
  const Strings indexes = Strings{index} + words_in(taken_out(variables_, "PIP_EXTRA_INDEX_URL"), " \n");
  if (!is_true(taken_out(variables_, "PIP_NO_INDEX"))) {
    for (const std::string& address : indexes) sources_.push_back({PackageSource::Kind::index, address});
  }
  for (const std::string& address : words_in(taken_out(variables_, "PIP_FIND_LINKS"), " \n"))
    sources_.push_back({PackageSource::Kind::links, address});
  return true;
}

// Of its indexes, uv takes a package only from the first that has its name.
void WheelFetcher::read_settings_of_uv() {
  for (const std::string& address : words_in(taken_out(variables_, "UV_FIND_LINKS"), ","))
    sources_.push_back({PackageSource::Kind::links, address});
  sources_.push_back({PackageSource::Kind::usual});
}

// The addresses are given as variables, which other users cannot see.
void WheelFetcher::ask_pip(const Request& request, Strings& words, base::Environment& variables) const {
  words = words + Strings{"--ignore-installed", "--no-compile", "--no-input", "--disable-pip-version-check"};
  Strings indexes = addresses_of(request.sources, PackageSource::Kind::index);
  if (indexes.empty()) {
    variables["PIP_NO_INDEX"] = "1";
  } else if (std::erase(indexes, "") == 0) {  // "" stands for pip's own default index
    variables["PIP_INDEX_URL"] = indexes.back();
    indexes.pop_back();
  }
  variables["PIP_EXTRA_INDEX_URL"] = base::join(indexes, " ");
  for (const std::string& address : addresses_of(request.sources, PackageSource::Kind::links)) {
    if (base::contains(address, " ")) {
      words = words + Strings{"--find-links", address};
    } else {
      variables["PIP_FIND_LINKS"] += " " + address;
    }
  }
  if (request.ignores_constraints) variables.erase("PIP_CONSTRAINT");
}

void WheelFetcher::ask_uv(const Request& request, Strings& words, base::Environment& variables) const {
  words = words + Strings{"--python", installer_.home, "--index-strategy", "first-index"};
  if (request.is_fresh) words.emplace_back("--no-cache");
  bool has_index = false;
  for (const PackageSource& source : request.sources) {
    has_index =
        has_index || source.kind == PackageSource::Kind::index || source.kind == PackageSource::Kind::usual;
    if (source.kind == PackageSource::Kind::links) words = words + Strings{"--find-links", source.address};
    if (source.kind == PackageSource::Kind::index)
      words = words + Strings{"--index", index_argument_of_uv(source)};
  }
  if (!has_index) words.emplace_back("--no-index");
  if (request.ignores_constraints) variables.erase("UV_CONSTRAINT");
  if (request.is_fresh)
    variables["UV_LINK_MODE"] = "copy";  // a link into a cache that is then deleted would dangle
}

StagedWheel WheelFetcher::fetch(const Request& request, const std::string& prefix) const {
  const std::string& url = request.wanted.url;
  if (!url.empty() && !url.substr(0, url.find_first_of("#?")).ends_with(".whl"))
    throw Rejected(request.wanted.name + " would have to be built from " + without_addresses(url));
  const bool is_pip = installer_.manager == Manager::pip;
  const std::string log = prefix + "/log";
  Strings words =
      installer_.program + Strings{"install", "--no-deps", "--only-binary", ":all:", "--prefix", prefix};
  base::Environment variables = variables_;
  if (is_pip) {
    ask_pip(request, words, variables);
    words = words + Strings{"--log", log};
  } else {
    ask_uv(request, words, variables);
  }
  words.push_back(url.empty() ? request.wanted.text() : url);
  ChildSpec spec{words[0], words, variables};
  if (!is_pip && installer_.project) spec.directory = installer_.project->directory;
  run_installer(is_pip ? "pip" : "uv", spec, log);
  try {
    StagedWheel wheel(prefix);
    if (wheel.package().name == request.wanted.name) return wheel;
    throw Rejected("the wheel for " + request.wanted.name + " is of " + wheel.package().name);
  } catch (const BadInput& error) {
    throw Rejected(error.what());
  }
}

}  // namespace torchguard::tool
