"""An environment into which a test installs packages of its own making."""

import json

from support import TOOL, Environment, library, run

# A PyModuleDef, without Python's headers.
MODULE = """
static struct { long references; void* base[4]; const char *name, *doc; long size; void* rest[5]; }
    definition = {1, {0}, "NAME", 0, -1};
void* PyModule_Create2(void*, int);
void* PyInit_NAME(void) { return PyModule_Create2(&definition, 3); }
"""


class Installs(Environment):
    def __init__(self, directory):
        super().__init__(directory / "env")
        self.directory = directory
        self.variables = {"HOME": directory}
        (self.site / "pip").mkdir()

    def module(self, relative, source="", *flags):
        path = self.site / relative
        return library(path, source + MODULE.replace("NAME", path.name.split(".")[0]), *flags)

    def install(self, name, version, files, requires=(), site=None, tag="py3-none-any", origin=None):
        """A file whose text is None is there already."""
        site = site or self.site
        for relative, text in files.items():
            (site / relative).parent.mkdir(parents=True, exist_ok=True)
            if text is not None:
                (site / relative).write_text(text)
        info = site / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
        (info / "METADATA").write_text("\n".join(headers) + "\n")
        (info / "WHEEL").write_text(f"Tag: {tag}\n")
        (info / "INSTALLER").write_text("pip\n")
        (info / "RECORD").write_text("".join(f"{path},,{(site / path).stat().st_size}\n" for path in files))
        if origin:
            (info / "direct_url.json").write_text(json.dumps(origin))
        return info

    def native(self, name, version, before="", requires=(), source="", **more):
        self.module(f"{name}/_C.so", source)
        files = {f"{name}/_C.so": None, f"{name}/__init__.py": f"{before}\nfrom . import _C\n"}
        return self.install(name, version, files, requires, **more)

    def torch(self):
        core = library(
            self.site / "torch/lib/libc10.so", 'int f(void) asm("_ZN3c103newEv"); int f(void) { return 1; }'
        )
        library(core.with_name("libtorch_global_deps.so"), "", core, "-Wl,-rpath,$ORIGIN")
        load = "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libtorch_global_deps.so')"
        files = {"torch/lib/libc10.so": None, "torch/version.py": "cuda = None\n", "torch/__init__.py": load}
        self.install("torch", "2.8.0", files)

    def for_old_torch(self, path, source=""):
        old = library(
            self.directory / "old/libc10.so", 'int f(void) asm("_ZN3c103oldEv"); int f(void) { return 1; }'
        )
        uses = 'int f(void) asm("_ZN3c103oldEv"); int run(void) { return f(); }'
        return self.module(path, uses + source, old, "-Wl,-z,now")

    def runs(self, source):
        return run(self.python, "-B", "-c", source, cwd=self.directory, **self.variables)

    def tool(self, *words):
        done = run(TOOL, words[0], "--format", "json", *words[1:], cwd=self.directory, **self.variables)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)["findings"]

    def doctor(self, source, error):
        assert error in self.runs(source).stderr
        (self.directory / "train.py").write_text(source)
        return alarms(self.tool("doctor", "--", self.python, "-B", "train.py"))

    def scan(self, *words):
        return self.tool("scan", "--python", self.python, *words)


def alarms(findings):
    return [finding for finding in findings if finding["severity"] != "note"]


def headlines(findings):
    return [f"{finding['severity']} {finding['code']}" for finding in findings]


def command(finding, index=0):
    """Without the interpreter and its `-m pip`."""
    return " ".join(finding["fixes"][index]["command"]).split(" -m pip ", 1)[-1]
