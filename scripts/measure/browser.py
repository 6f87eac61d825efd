"""Start `noema ui` and Chromium, for the tests, the benchmark and the README's picture."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

# Where `scripts/install_browser.sh` puts Playwright's own build.
os.environ.setdefault("PLAYWRIGHT_BROWSERS_PATH", str(Path(sys.prefix, "browsers")))
_INSTALLED = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
IS_THERE = bool(_INSTALLED or [*Path(os.environ["PLAYWRIGHT_BROWSERS_PATH"]).glob("chromium*")])


@contextmanager
def chromium():
    """It can look up no name, so nothing that it tries leaves loopback."""
    flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_INSTALLED, args=flags)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def ui(path, port=0, **options):
    """Yields the address that the command prints."""
    noema = [sys.executable, "-m", "noema_node", "--cortex", str(path)]
    command = [*noema, "ui", "--no-open", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
