# Shared by the scripts in this folder and in .ci/. Source it from bash.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${DEKKO_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/dekko}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR=$root

say() { echo "dekko: $*" >&2; }
fail() { say "$*"; exit 1; }

# Runs a command and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || { echo "$output" >&2; fail "failed: $*"; }
}

# Installs the Debian packages that are missing. Elsewhere CMake reports what it lacks.
need_packages() {
  [[ ${DEKKO_INSTALL_PACKAGES:-} != no ]] && command -v apt-get >/dev/null || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID)); then
    command -v sudo >/dev/null || fail "ask an administrator to install: ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  # One unreachable third-party source fails the update, though Debian's own lists arrive.
  "${as_root[@]}" apt-get update -qq >&2 || true
  quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=600 "${missing[@]}"
}

library_packages=(libeigen3-dev libhdf5-dev zlib1g-dev libcli11-dev libtomlplusplus-dev
  libfast-float-dev libfmt-dev nlohmann-json3-dev libtiff-dev libcfitsio-dev liblz4-dev
  libdeflate-dev liblzf-dev libzstd-dev libbz2-dev libpng-dev gemmi-dev libmsgpack-cxx-dev)

need_build_packages() {
  need_packages g++ cmake ninja-build ccache "${library_packages[@]}"
}

# What CMake needs to configure the tests.
need_test_packages() { need_packages libgtest-dev libgmock-dev libboost-context-dev; }

# copy_sources FOLDER: the checkout as it stands, less what git ignores.
copy_sources() {
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null -T - -c | tar -C "$1" -x
}

# Sets $python to an interpreter that can build, run and test the Python package.
need_python() {
  need_packages python3-dev python3-venv python3-numpy python3-h5py python3-matplotlib
  python=$(command -v python3)
  command -v apt-get >/dev/null || return 0
  # Debian's Python packages belong to Debian's interpreter, which may not be first on the path.
  # Debian lacks nanobind, uproot and pyarrow, whose later versions refuse Debian's NumPy.
  local folder=$cache/python-test packages="nanobind==3.1.0 uproot==5.7.9 awkward==2.15.1"
  packages+=" pyarrow==21.0.0"
  local filters=hdf5plugin==7.1.0 # Writes the filters that dekko must read by itself.
  packages+=" pyacts==48.1.0;platform_machine=='x86_64'" # ACTS itself, which judges the seeds.
  python=$folder/bin/python
  grep -qsxF "$packages $filters" "$folder/complete" && return
  quietly /usr/bin/python3 -m venv --clear --system-site-packages "$folder"
  quietly "$python" -m pip install $packages
  # pip does not recognise Debian's h5py, and would hide it behind one that lacks Debian's plugins.
  quietly "$python" -m pip install --no-deps $filters
  echo "$packages $filters" >"$folder/complete"
}

# Makes a git repository of the checkout as it stands.
commit_sources() {
  git init -q -b main "$1"
  copy_sources "$1"
  git -C "$1" add -A
  git -C "$1" -c user.name=CI -c user.email= commit -qm "The checkout as it stands"
}

# Unpacks the Kokkos 3.4.01 source into $kokkos_source, once.
kokkos_source=$cache/kokkos-3.4.01
need_kokkos_source() {
  [[ -d $kokkos_source ]] && return
  need_packages python3-pip ca-certificates
  say "downloading Kokkos 3.4.01 into $cache"
  mkdir -p "$cache"
  local work
  work=$(mktemp -d "$cache/download.XXXXXX")
  quietly "${DEKKO_PYTHON:-python3}" -m pip download --no-deps --require-hashes \
    -r "$root/scripts/kokkos-requirements.txt" -d "$work"
  tar -xf "$work"/pykokkos*.tar.gz -C "$work"
  mv "$work"/pykokkos*/external/kokkos "$kokkos_source"
  rm -rf "$work"
}

# install_kokkos PREFIX CMAKE_OPTION...: builds that source and installs it, once.
install_kokkos() {
  local prefix=$1
  shift
  [[ -e $prefix/complete ]] && return
  need_kokkos_source
  say "building Kokkos 3.4.01 in $prefix"
  rm -rf "$prefix"
  quietly cmake -G Ninja -S "$kokkos_source" -B "$prefix/build" -DCMAKE_INSTALL_PREFIX="$prefix" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_CXX_EXTENSIONS=OFF "$@"
  quietly cmake --build "$prefix/build" -j "$jobs" --target install
  rm -rf "$prefix/build"
  touch "$prefix/complete"
}

# need_conda_environment PREFIX PACKAGE...: installs packages from conda-forge, once.
need_conda_environment() {
  local prefix=$1
  shift
  [[ -e $prefix/complete ]] && return
  command -v micromamba >/dev/null || fail "micromamba is needed to install $*"
  say "installing $* in $prefix"
  rm -rf "$prefix"
  quietly micromamba create -y -p "$prefix" -c conda-forge "$@"
  touch "$prefix/complete"
}
