"""The manual, the man page, completion and the schema against what the tool says of itself."""

import json
import re

import pytest
from support import ROOT, TOOL, run

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
SHARED = {"--help", "--verbose", "--format", "--profile"}  # described once, and not with each command
SCHEMA = json.loads((ROOT / "policy/torchguard.schema.json").read_text())


def help_of(name):
    return run(TOOL, "help", *name.split(), check=True).stdout


NAMES = re.findall(r"^  ((?:policy )?[a-z]+)  ", help_of("").partition("Examples:")[0], re.M)
COMMANDS = {name: set(re.findall(r"^  (--[a-z-]+)", help_of(name), re.M)) for name in NAMES}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def expect_synopses(synopses):
    listed = {}
    for synopsis in synopses:
        name = re.match(r"policy \w+|\w+", synopsis)[0]
        listed[name] = listed.get(name, set()) | options_in(synopsis) - SHARED
    assert listed == {name: options - SHARED for name, options in COMMANDS.items()}


@pytest.mark.parametrize("name", NAMES)
def test_a_page_of_help_fits_and_its_examples_are_right(name):
    page = help_of(name)
    assert run(TOOL, *name.split(), "--help", check=True).stdout == page
    assert max(map(len, page.splitlines())) <= 80
    examples = re.findall(rf"torchguard {name}\b(.*)", page.partition("Examples:")[2].partition("\n\n")[0])
    assert examples and all(options_in(rest.partition(" -- ")[0]) <= COMMANDS[name] for rest in examples)
    assert "Exit status:" in page


def test_the_version_is_stated_once():
    version = re.search(r"VERSION ([0-9.]+) LANG", (ROOT / "CMakeLists.txt").read_text())[1]
    assert run(TOOL, "--version").stdout == f"torchguard {version}\n"
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == version
    assert [page.name for page in PAGES if f"guard-{version}" in page.read_text()] == []


def test_the_reference_has_each_command_and_option():
    text = (ROOT / "docs/cli.md").read_text().partition("\n## ")[2].partition("\n## Variables")[0]
    expect_synopses(re.findall(r"^(?:\| )?`([a-z][^`]*)`", text, re.M))


def test_the_man_page_has_each_command_and_option():
    text = re.sub(r"\\f[BIP]|\\", "", (ROOT / "packaging/torchguard.1").read_text())
    commands, _, rest = text.partition(".SH COMMANDS")[2].partition(".SH")
    expect_synopses(re.findall(r"^\.TP\n(.*)", commands, re.M))
    assert options_in(rest) >= SHARED
    assert all(key in rest for key in SCHEMA["properties"])


def test_completion_has_each_command_and_option():
    def choices(*words):
        script = 'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _torchguard; echo "${COMPREPLY[*]}"'
        return set(
            run("bash", "-c", script, "bash", ROOT / "packaging/torchguard.bash", TOOL, *words).stdout.split()
        )

    assert choices("") - {"policy", "help"} | {f"policy {word}" for word in choices("policy", "")} == set(
        COMMANDS
    )
    assert {name: choices(*name.split(), "-") for name in COMMANDS} == COMMANDS
    assert choices("symbols", "--format", "") == {"text", "tsv", "json"}
    assert choices("run", "--", "python3", "-") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_and_links_exist(page):
    text = page.read_text()
    for name, rest in re.findall(r"(?:^|\$ |`)torchguard (policy \w+|[a-z]+)([^`#\n]*)", text, re.M):
        if name not in ("is", "help"):
            assert options_in(rest.partition(" -- ")[0]) <= COMMANDS[name], name + rest
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_quick_starts_show_the_same_commands():
    english, chinese = (
        set(
            re.findall(
                r"torchguard ([a-z]+) ",
                "".join(re.findall(r"```sh\n(.*?)```", (ROOT / name).read_text(), re.S)),
            )
        )
        for name in ("README.md", "README.zh-CN.md")
    )
    assert {"doctor", "scan", "enable"} <= english <= chinese | {"policy"}


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        ("qqqq = 1", SCHEMA["properties"]),
        ("[profile.a]\nqqqq = 1", SCHEMA["properties"]["profile"]["additionalProperties"]["properties"]),
        ("[[rule]]\nqqqq = 1", SCHEMA["definitions"]["rules"]["items"]["properties"]),
        ("[[ignore]]\nqqqq = 1", SCHEMA["definitions"]["ignores"]["items"]["properties"]),
        (
            "[[ignore]]\ncode = 'qqqq'\nreason = 'x'",
            SCHEMA["definitions"]["ignores"]["items"]["properties"]["code"]["enum"],
        ),
    ],
    ids=["top", "profile", "rule", "ignore", "code"],
)
def test_the_schema_and_the_manual_have_each_key(text, schema, tmp_path):
    (tmp_path / "torchguard.toml").write_text("version = 1\n" + text)
    known = re.search("expected one of (.*)", run(TOOL, "policy", "check", cwd=tmp_path).stdout)[1].split(
        ", "
    )
    assert set(known) == set(schema)
    manual = (ROOT / "docs/policy.md").read_text() + (ROOT / "docs/findings.md").read_text()
    assert [key for key in known if not re.search(rf"[`\[\n]{key}[`\]. ]|# {key}", manual)] == []
