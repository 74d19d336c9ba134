"""Lists the imports of a command that has failed, and runs none of its code.

Run as `python -c SOURCE TRACEBACK FILE KIND WORD...`. TRACEBACK holds how the command ended, and FILE is the library
whose load failed, or "". With KIND "python" the words are the interpreter's own arguments; otherwise they are the
whole command.

It prints fields that a NUL ends, after a first NUL: the directory that comes first on the import path, the
interpreter's options, and the modules as probe.py takes them. A module beside the script is the user's own, and
may do its work as it is imported. So its own imports are listed in its place. This has to run on Python 3.5.
"""

import sys

sys.path[:] = [entry for entry in sys.path if entry]  # or the user's own ast.py would be run

import ast  # noqa: E402
import importlib.machinery  # noqa: E402
import importlib.util  # noqa: E402
import os  # noqa: E402
import re  # noqa: E402


def parse(file: str, text: "str | None" = None) -> "ast.Module":
    try:
        if text is not None:
            return ast.parse(text)
        with open(file, "rb") as source:
            return ast.parse(source.read(1 << 24))
    except (OSError, SyntaxError, ValueError):
        return ast.parse("")


def find(name: str, path: "list[str] | None" = None) -> "importlib.machinery.ModuleSpec | None":
    """Unlike importlib's own, it imports no parent."""
    parts = name.split(".")
    try:
        spec = (
            importlib.machinery.PathFinder.find_spec(parts[0], path)
            if path
            else importlib.util.find_spec(parts[0])
        )
    except (ImportError, ValueError):
        return None
    for part in parts[1:]:
        places = list(spec.submodule_search_locations or []) if spec else []
        spec = importlib.machinery.PathFinder.find_spec(part, places) if places else None
    return spec


class Imports:
    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.modules = []  # type: list[str]
        self.expanded = set()  # type: set[str]

    def is_own(self, name: str) -> bool:
        """One that hides an installed package is that package's checkout, and no part of the program."""
        top = name.partition(".")[0]
        return find(top, [self.directory]) is not None and find(top) is None

    def note(self, module: str) -> None:
        if module not in self.modules and module.partition(":")[0] not in ("__future__", "__main__", ""):
            self.modules.append(module)

    def add(self, name: str, members: "list[str]", must: bool = False) -> None:
        """Unless it `must`, one that cannot be found is left out: the program may extend its path first."""
        if not self.is_own(name):
            if must or find(name.partition(".")[0]):
                self.note(name + (":" + ",".join(members) if members else ""))
            return
        parts = name.split(".")
        for module in [".".join(parts[: i + 1]) for i in range(len(parts))] + [
            name + "." + m for m in members
        ]:
            spec = find(module, [self.directory])
            if spec is None or not spec.origin or module in self.expanded:
                continue
            self.expanded.add(module)
            if spec.origin.endswith(".py"):
                self.add_top_level(parse(spec.origin), self.package_of(spec.origin))
            elif os.path.isfile(spec.origin):
                self.note(module)

    def add_statement(self, node: ast.AST, package: str, must: bool = False) -> bool:
        if isinstance(node, ast.Import):
            for alias in node.names:
                self.add(alias.name, [], must)
        elif isinstance(node, ast.ImportFrom):
            parts = package.split(".") if package and node.level else []
            parts = parts[: len(parts) - node.level + 1] + ([node.module] if node.module else [])
            if parts:
                self.add(".".join(parts), [alias.name for alias in node.names if alias.name != "*"], must)
        return isinstance(node, (ast.Import, ast.ImportFrom))  # noqa: UP038

    def add_top_level(self, tree: "ast.Module", package: str) -> None:
        for node in tree.body:
            self.add_statement(node, package)

    def module_at(self, file: str) -> str:
        """By the nearest entry of the import path that holds it; "" if none does."""
        if not os.path.isfile(file):
            return ""
        entries = [os.path.realpath(entry) + "/" for entry in [self.directory, *sys.path]]
        real = os.path.join(os.path.realpath(os.path.dirname(file)), os.path.basename(file))
        below = min((real[len(entry) :] for entry in entries if real.startswith(entry)), key=len, default="")
        parts = [part for part in below.partition(".")[0].split("/") if part != "__init__"]
        return ".".join(parts) if all(part.isidentifier() for part in parts) else ""

    def package_of(self, file: str) -> str:
        module = self.module_at(file)
        return module if file.endswith("/__init__.py") else module.rpartition(".")[0]

    def add_failed(self, frames: "list[tuple[str, str, str]]", text: "str | None") -> bool:
        """The imports that the frames of a traceback were in. The first <module> is the program's own."""
        found = is_in_main = False
        for file, line, function in frames:
            module = self.module_at(file)
            if function == "<module>" and is_in_main and module and not self.is_own(module):
                self.note(module)
                return True
            tree = parse(file, text if file == "<string>" else None)
            nodes = [node for node in ast.walk(tree) if getattr(node, "lineno", 0) == int(line)]
            is_import = [self.add_statement(node, self.package_of(file), True) for node in nodes]
            found = found or any(is_import)
            if function == "<module>" and is_in_main and file.endswith("/__init__.py") and not any(is_import):
                self.note(module)
            is_in_main = is_in_main or function == "<module>"
        return found


def split_options(words: "list[str]") -> "tuple[list[str], str, list[str]]":
    """The interpreter's options, which of -c and -m follows them if either does, and the words after that."""
    options = []  # type: list[str]
    while words and words[0].startswith("-") and words[0] != "-":
        word, words = words[0], words[1:]
        match = re.match(r"-([A-VYZabd-ln-z]*)([cmWX]?)(.*)", word)
        letters, last, value = match.groups() if match else ("", "", "")
        options += ["-" + letter for letter in letters if letter in "BEIOPSs"]
        words = [value, *words] if last and value else words
        if last in ("c", "m"):
            return options, last, words
        if last:
            options, words = [*options, "-" + last, *words[:1]], words[1:]
    return options, "", words


def scripts_of(
    mode: str, words: "list[str]", may_launch: bool, frames: "list[tuple[str, str, str]]"
) -> "list[str]":
    """The file that the command runs; and if that may be a launcher, such as torchrun, the one that it starts."""
    scripts = [] if mode else words[:1]
    if mode == "m" and words:
        specs = [find(words[0] + end, path) for end in (".__main__", "") for path in ([os.getcwd()], None)]
        scripts = [spec.origin for spec in specs if spec and spec.origin][:1]
    if may_launch:
        scripts += [word for word in words[1:] if word.endswith(".py") and os.path.isfile(word)][:1]
        scripts += [file for file, _, function in frames if function == "<module>" and os.path.isfile(file)][
            :1
        ]
    return scripts


def main() -> None:
    with open(sys.argv[1], errors="surrogateescape") as ending:
        frames = re.findall(r'^  File "(.*)", line (\d+), in (.*)$', ending.read(), re.M)
    library, is_python, words = sys.argv[2], sys.argv[3] == "python", sys.argv[4:]
    options, mode, words = split_options(words) if is_python else ([], "", words)
    text = words[0] if mode == "c" and words else None
    scripts = scripts_of(mode, words, not is_python or mode == "m", frames)
    own = [script for script in scripts if script.endswith(".py") and "-packages/" not in script]
    is_here = not scripts or (mode != "" and not (own and own[0] in words))
    directory = os.getcwd() if is_here else os.path.dirname(os.path.realpath((own or scripts)[0]))

    imports = Imports(directory)
    if mode == "m" and words and "." in words[0]:
        imports.add(words[0].rpartition(".")[0], [])
    imports.add_top_level(parse("", text or ""), "")
    for script in scripts:
        imports.add_top_level(parse(script), imports.package_of(script) if mode == "m" else "")
    if not imports.add_failed(frames, text) and imports.module_at(library):
        module = imports.module_at(library)
        imports.add(module.partition(".")[0] if os.path.basename(library).startswith("lib") else module, [])
    fields = ["", "" if is_here else directory, " ".join(options), *imports.modules]
    os.write(1, b"".join(os.fsencode(field) + b"\0" for field in fields))


main()
