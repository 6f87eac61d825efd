"""Make the README's picture: the overview, at the point where `noema demo` has a divergence."""

import io
import os
import sys
import tempfile
from pathlib import Path

from PIL import Image

from noema_node.frontends.cli import demo

sys.path.append(str(Path(__file__).parent / "measure"))
import browser

PICTURE = Path(__file__).parent.parent / "docs/web.png"
# The demo's folder is a temporary one.
WITHOUT_FOLDER = "#machines li:first-child small { display: none }"


def photograph(cortex):
    with browser.ui(cortex.path) as address, browser.chromium() as chromium:
        page = chromium.new_page(viewport={"width": 1180, "height": 650}, bypass_csp=True)
        page.goto(address)
        page.get_by_text("in step", exact=True).wait_for()
        picture = Image.open(io.BytesIO(page.screenshot(style=WITHOUT_FOLDER))).convert("RGB")
    picture.quantize(256).save(PICTURE, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"HOME": home, "XDG_CONFIG_HOME": home}
        demo.run(when_diverged=photograph)
