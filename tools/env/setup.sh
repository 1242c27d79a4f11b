# shellcheck shell=bash
# Installs the pinned conda-forge environments under the user's cache folder. Sourced by ./dev, which defines
# $root, $cache, say and fail.
# shellcheck disable=SC2154

# Prints the pins of the environment NAME. A build needs only the headers of the libraries that are loaded at run time.
pins_of() {
  case $1 in
    cuda-headers) grep -E '^[^=]*(-dev|cccl)' "$root/tools/env/cuda.pins" ;;
    mpi-headers) grep '^openmpi=' "$root/tools/env/mpi.pins" ;;
    *) cat "$root/tools/env/$1.pins" ;;
  esac
}

# Prints where the environment NAME lives. The folder is keyed by the pins, so that clones share it.
environment_prefix() {
  echo "$cache/env/$1-$(pins_of "$1" | sha256sum | cut -c1-12)"
}

find_conda() {
  command -v micromamba || command -v mamba || command -v conda
}

check_machine() {
  [[ $(uname -s) == Linux && $(uname -m) == x86_64 ]] ||
    fail "Eddy builds on x86-64 Linux, and this is $(uname -sm). Use an x86-64 Linux machine, container or WSL."
  local glibc
  glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || glibc="glibc 0"
  printf '%s\n' 2.34 "${glibc#glibc }" | sort --version-sort --check=quiet ||
    fail "Eddy needs glibc 2.34 or later. Use Debian 12, Ubuntu 22.04, RHEL 9 or something newer."
}

# Installs exactly the packages of a file of pins.
install_pins() {
  local pins=$1 prefix=$2 conda
  if conda=$(find_conda); then
    "$conda" create --yes --quiet --no-deps --prefix "$prefix" --override-channels --channel conda-forge --file "$pins"
    return
  fi
  say "found no micromamba, mamba or conda; fetching py-rattler from PyPI to stand in"
  local installer=$cache/rattler
  { python3 -m venv "$installer" && "$installer/bin/pip" install --quiet 'py-rattler>=0.20,<1'; } ||
    fail "could not install py-rattler. Put micromamba, mamba or conda on PATH, or install python3 with venv and pip."
  "$installer/bin/python" -B "$root/tools/env/install_with_rattler.py" "$pins" "$prefix"
}

# Whether releases hold files of the environment NAME, and so need its licences.
is_shipped() { [[ $1 == toolchain || $1 == cuda ]]; }

is_installed() {
  local name=$1 prefix=$2
  [[ -e $prefix/.installed ]] && { ! is_shipped "$name" || [[ -d $prefix/licences ]]; }
}

# Installs the environment NAME unless it is there. DESCRIPTION tells the user what the wait is for.
ensure_environment() {
  local name=$1 description=$2 prefix
  prefix=$(environment_prefix "$name")
  is_installed "$name" "$prefix" && return
  check_machine
  mkdir -p "$cache/env"
  (
    flock 9
    is_installed "$name" "$prefix" && exit
    say "installing $description from conda-forge into $prefix; this happens once and takes a few minutes"
    rm -rf "$prefix"
    pins_of "$name" >"$prefix.txt"
    install_pins "$prefix.txt" "$prefix" >&2 </dev/null ||
      fail "could not install the $name environment. Check that conda-forge can be reached and that $cache has" \
        "10 GB free (EDDY_CACHE names another folder), then run this again."
    if is_shipped "$name"; then
      "$(environment_prefix toolchain)/bin/python" -B "$root/tools/env/keep_licences.py" "$prefix" ||
        fail "could not copy the licences of the $name environment."
    fi
    touch "$prefix/.installed"
  ) 9>"$prefix.lock"
}

# Adds a package that only PyPI has to the environment NAME, whose pins hold its dependencies.
ensure_wheel() {
  local name=$1 requirement=$2 prefix
  prefix=$(environment_prefix "$name")
  (
    flock 9
    [[ -e $prefix/.installed-$requirement ]] && exit
    say "installing $requirement from PyPI into $prefix"
    "$prefix/bin/python" -m pip install --quiet --root-user-action ignore --no-deps --only-binary :all: \
      "$requirement" >&2 </dev/null && touch "$prefix/.installed-$requirement"
  ) 9>"$prefix.lock"
}

# Unpacks a wheel from PyPI into PREFIX, for the headers in it, with the toolchain's pip.
ensure_headers() {
  local requirement=$1 prefix=$2
  [[ -e $prefix/.installed ]] && return
  (
    flock 9
    [[ -e $prefix/.installed ]] && exit
    say "installing $requirement from PyPI into $prefix"
    rm -rf "$prefix"
    "$(environment_prefix toolchain)/bin/python" -m pip install --quiet --root-user-action ignore --no-deps \
      --no-compile --only-binary :all: --target "$prefix" "$requirement" >&2 </dev/null ||
      fail "could not install $requirement. Check that PyPI can be reached, then run this again."
    touch "$prefix/.installed"
  ) 9>"$prefix.lock"
}
