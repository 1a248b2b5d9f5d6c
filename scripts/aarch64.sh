#!/usr/bin/env bash
# Set up an emulated aarch64 Python in DIR, with nothing installed system-wide.
#
#   scripts/aarch64.sh DIR [PACKAGE...]
#   DIR/python-a53 -m pytest        # Cortex-A53: Raspberry Pi 3 and Zero 2
#   DIR/python-a72 -m voxsieve      # Cortex-A72: Raspberry Pi 4
#
# The wrappers import this checkout's sources; $QEMU names another emulator binary. The host is
# Debian with qemu-user-static, and its python3 has pip and is a version that apt offers.
# Emulated times mean nothing: benchmarks/instructions.py counts instructions instead.
set -euo pipefail

if [[ $# -eq 0 || $1 == -* ]]; then
    echo "usage: $0 DIR [PACKAGE...]" >&2
    exit 2
fi
mkdir -p "$1"
dir=$(realpath "$1")
shift
checkout=$(realpath "$(dirname "$0")/..")
version=$(python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')

# Print the list that a Python expression makes of `toml`, the parsed pyproject.toml.
from_pyproject() {
    python3 -c "import sys, tomllib; toml = tomllib.load(sys.stdin.buffer); print(*($1), sep='\n')" \
        <"$checkout/pyproject.toml"
}

unpack_debian() {
    local apt=$dir/apt deb
    local options=(
        -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
        -o "Dir::State=$apt" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt" -o Debug::NoLocking=1
    )
    mkdir -p "$apt"/{lists,archives}/partial "$dir/root/usr/lib"
    touch "$apt/status"
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install --download-only --no-install-recommends "python$version" libstdc++6
    ln -sfn usr/lib "$dir/root/lib"
    for deb in "$apt"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$dir/root"
    done
    rm -r "$apt"
}

# Does nothing if each of the requirements was asked for at the last install.
install_wheels() {
    local wanted=$dir/wanted.txt installed=$dir/site/installed.txt
    { from_pyproject 'toml["project"]["dependencies"]'; printf '%s\n' "$@"; } >"$wanted"
    if [[ -f $installed ]] && ! grep -qvxFf "$installed" "$wanted"; then
        return
    fi
    rm -rf "$dir/site"
    python3 -m pip install --quiet --target "$dir/site" --only-binary=:all: --python-version "$version" \
        --platform=manylinux{_2_28,_2_27,2014}_aarch64 --requirement "$wanted"
    cp "$wanted" "$installed"
}

# Each core gets a root of its own for the sake of /proc/cpuinfo: LiteRT crashes on the host's.
write_wrapper() {
    local core=$1 part=$2 root=$dir/$1 wrapper=$dir/python-$1 path=$dir/site source i
    mkdir -p "$root/proc"
    ln -sfn -t "$root" ../root/usr ../root/lib
    for ((i = 0; i < $(nproc --all); i++)); do
        printf '%s\t: %s\n' processor "$i" Features "fp asimd" "CPU implementer" 0x41 "CPU architecture" 8 \
            "CPU variant" 0x0 "CPU part" "$part" "CPU revision" 4
        echo
    done >"$root/proc/cpuinfo"
    while read -r source; do
        path=$checkout/$(dirname "$source"):$path
    done < <(from_pyproject 'toml["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]')
    # -0 makes the wrapper sys.executable, so that subprocesses are emulated too.
    cat >"$wrapper" <<END
#!/bin/sh
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
export PYTHONHOME="$root/usr" PYTHONPATH="\${PYTHONPATH:+\$PYTHONPATH:}$path" PYTHONNOUSERSITE=1
export NUMBA_CACHE_DIR="\${NUMBA_CACHE_DIR-$root/numba}"
exec "\${QEMU:-qemu-aarch64-static}" -L "$root" -cpu cortex-$core -0 "$wrapper" "$root/usr/bin/python$version" "\$@"
END
    chmod +x "$wrapper"
    "$wrapper" -c 'import platform, sys; print(sys.executable, platform.machine(), platform.python_version())'
}

unpacked=$dir/root/unpacked-$version
if [[ ! -f $unpacked ]]; then
    unpack_debian
    touch "$unpacked"
fi
install_wheels pytest hypothesis kaldi-native-fbank "$@"
write_wrapper a53 0xd03
write_wrapper a72 0xd08
