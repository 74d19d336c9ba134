"""An environment with real pip, and a directory of tiny wheels as its only index."""

import base64
import hashlib
import json
import subprocess
import sys
import zipfile
from pathlib import Path

from support import PYTHON, TOOL, Environment, library, run

UV = Path(sys.prefix) / "bin/uv"


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def reasons(report):
    return {entry["candidate"]: entry["reason"] for entry in report["rejected"]}


class Wheelhouse:
    """Each torch has one function that no other has, and an extension uses that of the torch it is for."""

    def __init__(self, directory):
        self.directory = directory
        self.wheels = directory / "wheels"
        self.wheels.mkdir(parents=True)
        for version in ("2.7", "2.8", "2.9"):
            source = f'int f(void) asm("{self.symbol(version)}"); int f(void) {{ return 1; }}'
            core = library(directory / version / "libc10.so", source)
            files = {
                "torch/lib/libc10.so": core.read_bytes(),
                "torch/lib/libtorch_global_deps.so": library(
                    directory / version / "libtorch_global_deps.so", "", core, "-Wl,-rpath,$ORIGIN"
                ).read_bytes(),
                "torch/version.py": f"__version__ = '{version}'\ncuda = None\n",
                "torch/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libtorch_global_deps.so')",
            }
            self.wheel("torch", version, files)

    @staticmethod
    def symbol(torch):
        return f"_ZN3c104Impl3v{torch.replace('.', '')}Ev"

    def wheel(self, name, version, files, requires=()):
        info = f"{name}-{version}.dist-info"
        headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
        files = {
            **files,
            f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        }
        path = self.wheels / f"{name}-{version}-py3-none-any.whl"
        record = f"{info}/RECORD,,\n"
        with zipfile.ZipFile(path, "w") as archive:
            for file, content in files.items():
                data = content.encode() if isinstance(content, str) else content
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
                record += f"{file},sha256={digest},{len(data)}\n"
                archive.writestr(file, data)
            archive.writestr(f"{info}/RECORD", record)
        return path

    def extension(self, name, version, torch, *, source="", files=None, requires=()):
        source += f'int f(void) asm("{self.symbol(torch)}"); int run(void) {{ return f(); }}'
        native = library(self.directory / "libops.so", source, self.directory / torch / "libc10.so")
        own = {
            f"{name}/libops.so": native.read_bytes(),
            f"{name}/__init__.py": "import ctypes, torch; ctypes.CDLL(__path__[0] + '/libops.so').run()\n",
        }
        return self.wheel(name, version, {**own, **(files or {})}, requires)


class Repairable(Environment):
    """It has torch 2.8. pip is that of the Python which runs the tests, so it is compiled already."""

    def __init__(self, directory):
        super().__init__(directory / "env")
        self.house = Wheelhouse(directory / "house")
        (directory / "tmp").mkdir()
        self.variables = {
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": self.house.wheels,
            "HOME": directory,
            "TMPDIR": directory / "tmp",
        }
        (self.site / "pip").symlink_to(next(Path(sys.prefix).glob("lib/*/site-packages/pip")))
        self.add(self.house.wheels / "torch-2.8-py3-none-any.whl")

    def use_uv(self, directory):
        """From here on it is uv that installs, from the wheelhouse alone."""
        (directory / "uv.toml").write_text(f"no-index = true\nfind-links = ['{self.house.wheels}']\n")
        self.variables.update(
            PATH=f"{UV.parent}:/usr/bin:/bin", UV_CONFIG_FILE=directory / "uv.toml", UV_PYTHON=PYTHON
        )

    def add(self, wheel):
        """As pip would, in a tenth of the time."""
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.site)

    def works(self, module, **variables):
        return run(self.python, "-c", f"import {module}", **variables).returncode == 0

    def releases(self):
        return sorted(path.stem for path in self.site.glob("*.dist-info"))

    def repair(self, *arguments, launcher=(), **variables):
        return run(
            *launcher, TOOL, "repair", "--python", self.prefix, *arguments, **{**self.variables, **variables}
        )

    def report(self, status, *arguments, **variables):
        done = self.repair("--format", "json", *arguments, **variables)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    def start_repair(self, *arguments, **options):
        variables = {"PATH": "/usr/bin:/bin", **{name: str(value) for name, value in self.variables.items()}}
        return subprocess.Popen(
            [TOOL, "repair", "--python", self.prefix, *arguments], env=variables, **options
        )
