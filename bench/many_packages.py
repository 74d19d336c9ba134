"""How long a live finding keeps a failing program waiting, in an environment of many packages."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from measure import Variant, added_ms, arguments, compile_c, guarded_env, interleave, plain_env

FILES_A_PACKAGE = 300


def write_package(site: Path, name: str, files: list[Path], requires: str = "") -> None:
    info = site / f"{name}-1.0.dist-info"
    info.mkdir()
    (info / "INSTALLER").write_text("pip\n")
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n{requires}\n" + "Description.\n" * 1000)
    lines = [f"{name}/module{n}.py,sha256={'A' * 43},1000\n" for n in range(FILES_A_PACKAGE)]
    lines += [f"{file.relative_to(site)},,{file.stat().st_size}\n" for file in files]
    (info / "RECORD").write_text("".join(lines))


def write_environment(site: Path, packages: int) -> dict[str, Path]:
    """Returns a library for each fault."""
    shared = ("-shared", "-fPIC", "-Wl,--no-as-needed")
    seed = compile_c(site.parent / "seed.so", "int old_part_open;", *shared, "-Wl,-soname,libpart.so")
    gone = compile_c(site.parent / "far/away/libgone.so", "", *shared, "-Wl,-soname,libgone.so.1")
    for n in range(packages):
        library = site / f"package{n}/lib/libpart.so"
        library.parent.mkdir(parents=True)
        os.link(seed, library)
        write_package(site, f"package{n}", [library], f"Requires-Dist: package{n // 2}>=1\n")
    source = "int old_part_shut(void); int run(void) { return old_part_shut(); }"
    faults = {
        "a missing library": compile_c(site / "broken/lacks.so", "", *shared, gone),
        "a missing symbol": compile_c(
            site / "broken/odd.so", source, *shared, seed, f"-Wl,-rpath,{site}/package0/lib"
        ),
    }
    write_package(site, "broken", list(faults.values()))
    return faults


def main() -> None:
    parser = arguments(__doc__, rounds=10)
    parser.add_argument("--packages", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        subprocess.run([options.python, "-m", "venv", "--without-pip", root / "env"], check=True)
        (site,) = root.glob("env/lib/*/site-packages")
        print(f"{options.packages} packages of {FILES_A_PACKAGE} files")
        for fault, library in write_environment(site, options.packages).items():
            program = shlex.join([f"{root}/env/bin/python", "-c", f"import ctypes; ctypes.CDLL('{library}')"])
            argv = ["/bin/sh", "-c", f"! {program} 2>{root}/stderr"]
            plain = Variant("unguarded", argv, plain_env())
            guarded = Variant("guarded", argv, guarded_env(options.build, root / "logs"))
            interleave([plain, guarded], options.rounds)
            guarded.run()
            if "broken 1.0" not in (root / "stderr").read_text():
                raise SystemExit(f"{fault} got no finding with its package")
            print("  {}: {:+.0f} ms ({:+.0f} to {:+.0f})".format(fault, *added_ms(guarded, plain)))


if __name__ == "__main__":
    main()
