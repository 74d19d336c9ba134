# shellcheck shell=bash
# Shared by the scripts, which all work from the project's root.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# build_in DIRECTORY "TARGETS" [CMAKE OPTION...]
build_in() {
  local directory=$1 targets generator=(-G Ninja)
  read -ra targets <<<"$2"
  shift 2
  [[ -e $directory/CMakeCache.txt ]] && generator=()
  cmake -S . -B "$directory" "${generator[@]}" --log-level=WARNING "$@" >/dev/null
  cmake --build "$directory" --parallel "$(nproc)" --target "${targets[@]}"
}

# Puts the Python tools on PATH. The environment also sees Debian's torch.
use_python_tools() {
  if ! cmp -s scripts/requirements.txt build/venv/requirements.txt; then
    /usr/bin/python3 -m venv --system-site-packages build/venv
    build/venv/bin/pip install --quiet --disable-pip-version-check -r scripts/requirements.txt
    cp scripts/requirements.txt build/venv/
  fi
  PATH=$PWD/build/venv/bin:$PATH
}

# conda_environment DIRECTORY PACKAGE...
conda_environment() {
  [[ -e $1/.complete ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "This needs micromamba on PATH, to get packages from conda-forge: ${*:2}" >&2
    exit 1
  fi
  rm -rf "$1"
  micromamba create --yes --quiet --prefix "$(realpath -m "$1")" --override-channels -c conda-forge "${@:2}"
  touch "$1/.complete"
}

# debian_root DIRECTORY SUITE ARCH PACKAGE...
# Unpacks packages of any suite and architecture from this machine's Debian mirror, without installing them.
debian_root() {
  [[ -e $1/.complete ]] && return
  local root state mirror arch=amd64
  root=$(realpath -m "$1")
  state=$root/.apt
  [[ $3 == aarch64 ]] && arch=arm64
  # shellcheck disable=SC2016  # apt's own variable
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p)
  mkdir -p "$state"/{lists/partial,empty}
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >"$state/sources.list"
  local apt=(apt-get -qq -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o "Dir::State::Lists=$state/lists"
    -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/empty" -o "Dir::Cache=$state"
    -o Dir::State::status=/dev/null -o APT::Sandbox::User=root)
  "${apt[@]}" update
  (cd "$state" && "${apt[@]}" download "${@:4}")
  for package in "$state"/*.deb; do dpkg-deb -x "$package" "$root"; done
  rm -rf "$state"
  touch "$root/.complete"
}

# conda_platform ARCH
conda_platform() { [[ $1 == x86_64 ]] && echo linux-64 || echo linux-aarch64; }
