# shellcheck shell=bash
# Shared by the examples: finds the tool and a Python with torch, and makes a scratch directory.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TORCHGUARD=${TORCHGUARD:-$root/build/bin/torchguard}
PYTHON=${PYTHON:-python3}
"$PYTHON" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' || PYTHON=/usr/bin/python3

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export TORCHGUARD_LOG_DIR=$scratch/logs
guard=$(eval "$(LD_PRELOAD='' "$TORCHGUARD" env)" && echo "${LD_PRELOAD%%:*}")
export guard

step() { printf '\n\033[1m%s\033[0m\n' "$*" | if [[ -t 1 && -z ${NO_COLOR:-} ]]; then cat; else sed 's/\x1b\[[01]m//g'; fi; }

# Makes a virtual environment that sees the same torch, so that a saved fix changes nothing of yours.
# Sets $python, and $site for more packages.
make_environment() {
  "$PYTHON" -m venv --without-pip --system-site-packages "$scratch/env"
  python=$scratch/env/bin/python
  site=$(echo "$scratch"/env/lib/python*/site-packages)
  "$PYTHON" -c 'import importlib.util as u; print(u.find_spec("torch").origin[: -len("/torch/__init__.py")])' >"$site/torch.pth"
  export python site
}

# Runs a command that must fail, and shows the guard's lines and the error without the traceback.
expect_failure() {
  if "$@" >"$scratch/output" 2>&1; then
    echo "This was expected to fail, and did not." >&2
    return 1
  fi
  sed '/^Traceback/,/^[A-Za-z]*Error/{/^[A-Za-z]*Error/!d}' "$scratch/output"
}
