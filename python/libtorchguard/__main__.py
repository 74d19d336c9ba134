"""`python -m libtorchguard`: the library's path, and the Jupyter kernel."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from ._launch import kernel
from ._paths import library_path


def install_kernel(name: str, prefix: str | None) -> None:
    try:
        from ipykernel.kernelspec import install
    except ImportError:
        sys.exit("torchguard: the kernel needs ipykernel: pip install ipykernel")
    title = f"Python {sys.version_info[0]}.{sys.version_info[1]} (torchguard)"
    spec = (
        Path(install(kernel_name=name, display_name=title, user=prefix is None, prefix=prefix))
        / "kernel.json"
    )
    argv = [sys.executable, "-m", "libtorchguard", "kernel", "-f", "{connection_file}"]
    spec.write_text(json.dumps({**json.loads(spec.read_text()), "argv": argv}, indent=1))
    print(f'Installed {spec.parent}. In Jupyter, choose the kernel "{title}".')


def main() -> None:
    if sys.argv[1:2] == ["kernel"]:
        kernel(sys.argv[2:])
    parser = argparse.ArgumentParser(prog="python -m libtorchguard", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("path", help="print the path of libtorchguard.so")
    installer = commands.add_parser(
        "install-kernel", help="install a Jupyter kernel that runs under the guard"
    )
    installer.add_argument("--name", default="torchguard")
    installer.add_argument("--prefix", help="install under this prefix instead of for the user")
    options = parser.parse_args()
    if options.command == "path":
        print(library_path())
    else:
        install_kernel(options.name, options.prefix)


if __name__ == "__main__":
    main()
