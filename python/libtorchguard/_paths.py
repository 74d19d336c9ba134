from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def library_path() -> Path:
    """The file to put in LD_PRELOAD."""
    return _PACKAGE / "lib" / "libtorchguard.so"


def tool_path() -> Path:
    """The native torchguard program."""
    return _PACKAGE / "bin" / "torchguard"
