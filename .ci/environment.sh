# shellcheck shell=bash
# What the development scripts need from the machine, and how they install it. Source this file.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=$HOME/.cache/thunkrt
VENV=$CACHE/venv
JAX_VENV=$CACHE/jax-venv
RELEASE_VENV=$CACHE/release-venv
CORPUS=${ROOT%/*}/shared/corpus
CUDA_ROOT=${CUDA_HOME:-/usr/local/cuda}

# Installs those of the named Debian packages that are missing.
need_packages() {
  local package status missing=() as_root=()
  local -A state
  while read -r package status; do
    state[$package]=$status
  done < <(dpkg-query --show --showformat='${Package} ${db:Status-Status}\n' "$@" 2>/dev/null)
  for package; do
    [[ ${state[$package]:-} == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  {
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --yes --no-install-recommends "${missing[@]}"
  } </dev/null >&2
}

# Bazel's package brings a JDK, Python and the C++ standard library.
need_build_packages() {
  need_packages bazel-bootstrap zip clang-22 lld-22 llvm-22-dev libmlir-22-dev libabsl-dev \
    libzip-dev libcli11-dev nlohmann-json3-dev libgtest-dev libgmock-dev zlib1g-dev \
    libgloo-dev protobuf-compiler libprotobuf-dev python3-numpy
}

# For mpirun, and for network namespaces.
need_cluster_test_packages() {
  need_packages openmpi-bin iproute2 util-linux
}

# need_venv [FOLDER LIST [PYTHON]]
# Fills $VENV with the pinned Python packages. The copy of the list marks a finished install.
need_venv() {
  local folder=${1:-$VENV} list=${2:-$ROOT/.ci/requirements.txt}
  cmp --silent "$list" "$folder/requirements.txt" && return
  need_packages python3-venv
  "${3:-/usr/bin/python3}" -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --requirement "$list" >&2
  cp "$list" "$folder/requirements.txt"
}

# The test that third_party/cuda.bzl makes.
have_cuda() {
  [[ -f $CUDA_ROOT/include/cuda.h && -f $CUDA_ROOT/include/cublasLt.h &&
    -f $CUDA_ROOT/nvvm/libdevice/libdevice.10.bc ]]
}
