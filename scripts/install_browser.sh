#!/bin/sh
# Chromium for the browser tests, unless there is one. The argument is the Python to use.
set -eu
export PLAYWRIGHT_BROWSERS_PATH="${PLAYWRIGHT_BROWSERS_PATH:-$(dirname "$1")/../browsers}"
if command -v chromium >/dev/null || command -v google-chrome >/dev/null; then
    exit 0
fi
# Root is for containers and CI. For anyone else, nothing outside .venv changes.
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    echo "Installing Chromium. This happens once." >&2
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq >/dev/null &&
        apt-get install -qq -y --no-install-recommends chromium fonts-dejavu-core >/dev/null &&
        exit 0
fi
exec "$1" -m playwright install --only-shell chromium
