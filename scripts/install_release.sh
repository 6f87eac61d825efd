#!/bin/sh
# Install the first release from git history into a venv of its own, for the tests that run it
# beside today's code. It gets the dependencies that it was released with.
set -eu
. "$(dirname "$0")/venv.sh"
commit=18ed750
release="$venv/releases/$commit"

[ ! -f "$release/installed" ] || exit 0
if ! git -C "$root" cat-file -e "$commit^{commit}" 2>/dev/null; then
    # The tests decide what this means: they skip, or fail when CI is set.
    echo "The release $commit is not in this clone's history. Run: git fetch --unshallow" >&2
    exit 0
fi

echo "Installing the release $commit into $release. This happens once." >&2
python=$(find_python)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git -C "$root" archive -o "$work/source.tar" "$commit"
# With today's code on its path, pip could take the release for installed.
unset PYTHONPATH
cd "$work"
tar -xf source.tar
"$python" -m venv --clear "$release" >&2
bin="$release/bin"
[ -d "$bin" ] || bin="$release/Scripts"
log="$release/pip.log"
# With numpy, search by meaning works against a scripted endpoint, and needs no model.
if ! "$bin/python" -m pip install -c constraints.txt ".[bucket]" numpy >"$log" 2>&1; then
    tail -n 20 "$log" >&2
    echo "The install failed. Check the network, then run this again." >&2
    exit 1
fi
# Written last, so that an install that was cut off starts again.
: >"$release/installed"
