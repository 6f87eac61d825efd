# Sourced by the scripts beside it. `install EXTRA` puts the product and that extra into .venv,
# unless they are there and pyproject.toml and constraints.txt have not changed since.
root=$(cd "$(dirname "$0")/.." && pwd)
venv="$root/.venv"

find_python() {
    for candidate in "${PYTHON:-python3}" python3.11 python3.12 python3.13 python3.14 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "Noema needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 1
}

install() {
    if [ ! -f "$venv/made" ]; then
        python=$(find_python)
        "$python" -m venv "$venv" >&2
        : >"$venv/made"
    fi
    bin="$venv/bin"
    [ -d "$bin" ] || bin="$venv/Scripts"
    wanted=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
    [ "$(cat "$venv/has-$1" 2>/dev/null)" != "$wanted" ] || return 0
    echo "Installing Noema into $venv. This happens once." >&2
    if [ "$1" = base ]; then target="$root"; else target="$root[$1]"; fi
    if ! "$bin/python" -m pip install -c "$root/constraints.txt" -e "$target" >"$venv/pip.log" 2>&1; then
        tail -n 20 "$venv/pip.log" >&2
        echo "The install failed. Check the network, then run this again." >&2
        return 1
    fi
    echo "$wanted" >"$venv/has-$1"
    echo "$wanted" >"$venv/has-base"
}
