"""The guard's cost at the extremes: no dlopen at all, thousands of libraries, a million repeats."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

from measure import (
    Variant,
    added_ms,
    arguments,
    compile_c,
    guarded_env,
    interleave,
    log_bytes,
    plain_env,
    ratio_text,
)

HOST = """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
int main(int argc, char** argv) {
  long count = atol(argv[2]);
  void* handle = argv[1][0] == 'e' ? NULL : dlopen(argv[3], RTLD_NOW);
  int (*function)(void) = argv[1][0] == 'c' ? dlsym(handle, "f") : NULL;
  char name[64];
  for (long i = 0; argc > 4 && i < atol(argv[4]); ++i) {
    if (sprintf(name, "libn%05ld.so", i), !dlopen(name, RTLD_NOW)) return 1;
  }
  const clock_t start = clock();
  for (long i = 0; i < count; ++i) {
    if (argv[1][0] == 's' && !dlsym(handle, "f")) return 1;
    if (argv[1][0] == 'o' && dlclose(dlopen(argv[3], RTLD_NOW))) return 1;
    if (argv[1][0] == 'c' && function() != 1) return 1;
    if (argv[1][0] == 'e' && (sprintf(name, "libn%05ld.so", i), !dlopen(name, RTLD_NOW))) return 1;
  }
  if (argc > 4) printf("%f", 1e9 * (clock() - start) / CLOCKS_PER_SEC / count);
  return argv[1][0] != 'e' && !handle;
}
"""


def compare(title: str, argv: list[object], options: argparse.Namespace, rounds: int, **env: str) -> None:
    with tempfile.TemporaryDirectory() as logs:
        words = [str(word) for word in argv]
        plain = Variant("unguarded", words, {**plain_env(), **env})
        guarded = Variant("guarded", words, guarded_env(options.build, Path(logs), **env))
        interleave([plain, guarded], rounds)
        size = f", log {log_bytes(Path(logs)) / 1e3:,.0f} KB" if any(Path(logs).iterdir()) else ""
        print(
            f"{title}: {added_ms(guarded, plain)[0]:+.2f} ms on {1000 * statistics.median(plain.seconds):.2f} ms, "
            f"ratio {ratio_text(guarded, plain)}{size}"
        )


def spread_libraries(root: Path, count: int, directories: int) -> tuple[Path, str]:
    """A library that needs `count` others, which are spread over a search path."""
    template = compile_c(
        root / "template.so", "int f(void) { return 1; }", "-shared", "-fPIC", "-Wl,-soname,libnXXXXX.so"
    )
    paths = [root / f"d{index % directories}/libn{index:05}.so" for index in range(count)]
    for index, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(template.read_bytes().replace(b"XXXXX", b"%05d" % index))
    top = compile_c(root / "top.so", "", "-shared", "-Wl,--no-as-needed", *paths)
    return top, ":".join(str(root / f"d{index}") for index in range(directories))


def repeated_calls(host: Path, library: Path, root: Path, options: argparse.Namespace) -> None:
    """Nanoseconds a call, as the host itself times its loop. The library is opened before the others."""
    _, path = spread_libraries(root / "many", 6000, 1)
    for others in (400, 6000):
        for mode, title in (("sym", "dlsym"), ("open", "dlopen and dlclose")):
            argv = [str(word) for word in (host, mode, 1_000_000, library, others)]
            plain, guarded = [], []
            for _ in range(options.rounds):
                with tempfile.TemporaryDirectory() as logs:
                    plain.append(float(subprocess.check_output(argv, env={"LD_LIBRARY_PATH": path})))
                    env = guarded_env(options.build, Path(logs), LD_LIBRARY_PATH=path)
                    guarded.append(float(subprocess.check_output(argv, env=env)))
            before, after = statistics.median(plain), statistics.median(guarded)
            print(
                f"{title}, {others} libraries: {after - before:+.0f} ns on {before:.0f} ns, ratio {after / before:.2f}"
            )


def main() -> None:
    options = arguments(__doc__, rounds=5).parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        host = compile_c(root / "host", HOST, "-ldl")
        library = compile_c(root / "libf.so", "int f(void) { return 1; }", "-shared", "-fPIC")
        compare("no dlopen (/bin/true)", ["/bin/true"], options, 200 * options.rounds)
        compare(
            "200 million calls into a library", [host, "call", 200_000_000, library], options, options.rounds
        )
        repeated_calls(host, library, root, options)
        for count, directories in ((300, 20), (3000, 200)):
            top, path = spread_libraries(root / str(count), count, directories)
            shape = f"{count} libraries on a path of {directories}"
            compare(
                f"{shape}, one load", [host, "sym", 0, top], options, options.rounds, LD_LIBRARY_PATH=path
            )
            compare(
                f"{shape}, a load each", [host, "each", count], options, options.rounds, LD_LIBRARY_PATH=path
            )


if __name__ == "__main__":
    main()
