"""Each page in Chromium, on two members of a team.

It is one test, so that one browser and one pair of nodes serve every journey.
"""

import base64
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import axe_playwright_python
import browser
import pytest
from playwright.sync_api import Page, expect
from support import free_port, read, save, swap, until

from noema_node import Cortex, Principal

AXE = (Path(axe_playwright_python.__file__).parent / "axe.min.js").read_text(encoding="utf-8")
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
KILN = """---
tags: [pottery]
owner: "[[Glaze]]"
---
Fire on Monday.

Use cone 6 with the [[Glaze|usual glaze]], and [[Nowhere]].

> [!warning] Hot
> Wear ==gloves==.

- [x] Clean
- [ ] Load

| Cone | Degrees |
|---|--:|
| 6 | 1222 |

![[pixel.png]]

Cool overnight.
"""
GLAZE = "Bowls are blue.\n\nStir well.\n\nCups are red.\n\nSieve twice.\n\nJugs are grey.\n"
RUN = "window.ran=1"
TITLE = f"<img src=x onerror={RUN}>"
HOSTILE = """---
title: "{title}"
tags: ["<b>"]
"<script>{run}</script>": "{title}"
---
<script>{run}</script><img src="{outside}/a" onerror="{run}"><svg onload="{run}"></svg>
<iframe src="{outside}/b"></iframe><link rel="prefetch" href="{outside}/c"><base href="{outside}">
<style>@import "{outside}/d";</style><meta http-equiv="refresh" content="0;url={outside}">
<p style="background:url({outside}/e)" class="toast" id="offline" hx-get="/" hx-trigger="load">x</p>
<video poster="{outside}/f" src="{outside}/g"></video><form><input name="base"></form>

[one](javascript:{run}) <a href="javascript:{run}">two</a> ![three]({outside}/h) [[Glaze|{title}]]

![[drawing.svg]] [[page.html]]
"""


@dataclass
class Rig:
    """`ours` has the page, and `theirs` is the other node."""

    page: Page
    ours: Cortex
    theirs: Cortex
    theirs_url: str
    base: str = ""
    faults: list[str] = field(default_factory=list)

    def go(self, path):
        self.page.goto(self.base + path)

    def click(self, name, role="link"):
        expect(found := self.page.get_by_role(role, name=name).first).to_be_visible()
        found.click()

    def shows(self, text, where="main"):
        expect(self.page.locator(where)).to_contain_text(text)

    def check(self):
        """Accessible, and no wider than the window. Each call changes to the other look."""
        self.page.wait_for_load_state()
        self.page.evaluate(AXE)
        found = self.page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        serious = [v for v in found["violations"] if v["impact"] in ("serious", "critical")]
        assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == [], self.page.url
        self.page.set_viewport_size({"width": 360, "height": 700})
        assert self.page.evaluate("document.documentElement.scrollWidth") <= 360, self.page.url
        self.page.set_viewport_size({"width": 1100, "height": 700})
        self.page.locator("#theme").dispatch_event("click")


def overview(rig):
    assert "token" not in rig.page.url
    rig.shows("Everything is in step")
    rig.shows("theirs", "#machines")
    save(rig.ours, "Broken.md", b"\xff\xfe")
    rig.shows("Broken.md", "#attention")
    rig.check()
    (rig.ours.folder / "Broken.md").unlink()
    rig.theirs.add("Fresh from the peer")
    rig.shows("Fresh from the peer", "#latest")


def finding_and_reading(rig):
    page = rig.page
    page.keyboard.press("/")
    expect(page.locator("#search")).to_be_focused()
    page.keyboard.type("overnig")
    expect(page.locator("#results a.name")).to_have_text(["Kiln"])
    rig.check()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    rig.shows("Hot", ".callout.warn")
    rig.shows("Nowhere", ".missing")
    expect(page.get_by_role("cell", name="1222")).to_be_visible()
    expect(page.get_by_role("img", name="Done")).to_have_count(1)
    page.locator("article img").scroll_into_view_if_needed()
    expect(page.locator("article img")).to_have_js_property("naturalWidth", 1)
    rig.check()
    rig.click("usual glaze")
    rig.shows("Kiln", "#backlinks")
    page.go_back()
    page.go_back()
    expect(page.locator("#search")).to_have_value("overnig")
    page.locator("#search").fill("")
    expect(page).to_have_url(rig.base + "notes")
    rig.click("Studio")
    expect(page.locator("#results a.name")).to_have_count(2)
    page.get_by_text("Filters").click()
    page.get_by_label("Tag").fill("pottery")
    expect(page.locator("#results a.name")).to_have_text(["Kiln"])


def live_updates_leave_the_reader_alone(rig):
    page, text = rig.page, "".join(f"Paragraph {n}.\n\n" for n in range(80))
    save(rig.theirs, "Long.md", text)
    until(lambda: read(rig.ours, "Long.md"))
    rig.go("note/Long")
    page.get_by_text("Paragraph 40.").click(click_count=3)
    where = page.get_by_text("Paragraph 40.").bounding_box()
    save(rig.theirs, "Long.md", f"A new start.\n\n{text}A new end.\n")
    rig.shows("A new end.")
    assert page.evaluate("getSelection().toString()").strip() == "Paragraph 40."
    assert page.get_by_text("Paragraph 40.").bounding_box() == pytest.approx(where, abs=1)


def editing(rig):
    page, editor = rig.page, rig.page.get_by_label("Text")
    rig.go("edit/Kiln")
    editor.fill(typed := KILN.replace("Monday", "Friday"))
    swap(rig.theirs, "Studio/Kiln.md", "overnight", "slowly")
    expect(page.locator("#arrived")).to_be_visible()
    expect(editor).to_be_focused()
    # A draft outlives the page, and still merges with what came after it began.
    page.reload()
    expect(editor).to_have_value(typed)
    editor.fill(secret := typed + "ghp_" + "a1B2c3D4e5F6g7H8i9" * 2)
    rig.click("Save", "button")
    expect(page.get_by_label("This is no secret")).to_be_visible()
    expect(editor).to_have_value(secret)
    rig.check()
    editor.fill(typed)
    page.keyboard.press("Control+Enter")
    rig.shows("merged with changes")
    merged = typed.replace("overnight", "slowly").replace("\n", "\r\n")
    until(lambda: read(rig.theirs, "Studio/Kiln.md") == merged)


def history(rig):
    page = rig.page
    rig.go("history")
    page.get_by_label("Person, machine or agent").fill("web")
    expect(page.locator("#results a.name")).to_have_count(1)
    rig.check()
    rig.click("Edited Kiln")
    rig.shows("Monday", ".hunk del")
    rig.check()
    rig.click("Undo…")
    rig.shows("Monday", ".hunk ins")
    assert "Friday" in read(rig.ours, "Studio/Kiln.md")
    rig.check()
    rig.click("Undo in 1 file", "button")
    rig.shows("Changed 1 file")
    until(lambda: re.search("(?s)Monday.*slowly", read(rig.theirs, "Studio/Kiln.md")))
    rig.go("history?path=Studio")
    page.get_by_label("Time").fill(rig.ours.log("Long")[0]["time"])
    rig.click("Preview the restore", "button")
    rig.click("Restore in 1 file", "button")
    until(lambda: "overnight" in read(rig.theirs, "Studio/Kiln.md"))


def decisions(rig):
    page, ours, theirs = rig.page, rig.ours, rig.theirs
    rig.go("decisions")
    rig.shows("No edits clash")
    before = ours.get("Glaze")
    save(theirs, "Studio/Glaze.md", re.sub("blue|red|grey", "white", GLAZE))
    until(lambda: "white" in read(ours, "Studio/Glaze.md"))
    ours.write(before.id, re.sub("blue|red|grey", "green", GLAZE), base=before.version)
    proposal = theirs.add("Use metric units", "Always.", type="preference", pending=True)
    rig.shows("2", "#pages .count")
    rig.check()
    rig.click("Glaze")
    first, second, third = (page.get_by_role("group").nth(n) for n in range(3))
    first.get_by_label("Keep theirs's").check()
    second.get_by_label("Keep both").check()
    third.get_by_label("Write my own").check()
    third.get_by_role("textbox").fill("Jugs are plain.")
    rig.check()
    rig.click("Resolve", "button")
    until(lambda: "plain" in read(theirs, "Studio/Glaze.md"))
    assert read(theirs, "Studio/Glaze.md") == (
        "Bowls are white.\n\nStir well.\n\nCups are green.\nCups are white.\n\nSieve twice.\n\n"
        "Jugs are plain.\n"
    )
    rig.go(f"review/{proposal.id}")
    ours.update(proposal.id, body="Always, for the kiln too.")
    rig.click("Accept", "button")
    rig.shows("it has changed since")
    rig.check()
    page.reload()
    rig.click("Accept", "button")
    rig.shows("Nothing to review")
    until(lambda: not theirs.get(proposal.id).status)


def agents(rig):
    with Cortex(rig.ours.path, principal=Principal.agent("bot")) as bot:
        bot.add("Thermocouple drift", "It reads low.", project="studio")
    rig.ours.add("Thermocouple price", "Dear.", project="studio", sensitivity="confidential")
    rig.go("agents?project=studio")
    rig.shows("Use metric units", "#briefing")
    rig.page.get_by_label("Prompt").fill("is the thermocouple wrong")
    rig.shows(re.compile(r"drift.*words of the prompt: thermocouple", re.S), "#offer")
    rig.shows("Title", "#recall")
    expect(rig.page.locator("main")).not_to_contain_text("price")
    rig.check()


def graph(rig):
    page = rig.page
    rig.go("graph")
    page.get_by_label("Folder").fill("Studio")
    rig.shows("2 notes and 1 link")
    rig.check()
    rig.go("graph?note=Long")
    # One note alone is drawn in the middle. The library notices a pointer only between frames.
    until(lambda: page.locator("canvas").hover() or page.locator("canvas.clickable").count())
    page.locator("canvas").click()
    rig.shows("A new end.")


def hostile_notes(rig):
    page, asked = rig.page, []
    page.on("request", lambda request: asked.append(request.url))
    script = f"<script>{RUN}</script>"
    save(rig.theirs, "drawing.svg", f'<svg xmlns="http://www.w3.org/2000/svg">{script}</svg>')
    save(rig.theirs, "page.html", script)
    text = HOSTILE.format(title=TITLE, run=RUN, outside=rig.theirs_url)
    save(rig.theirs, "Hostile.md", text)
    until(lambda: all(read(rig.ours, f) for f in ("Hostile.md", "drawing.svg", "page.html")))
    for path in ("", "notes", "history", "graph", "edit/Hostile", "note/Hostile"):
        rig.go(path)
        rig.shows(TITLE)
        assert page.evaluate("window.ran") is None
    forbidden = "script, iframe, link, style, meta, base, form, input, svg, [style], [hx-get]"
    expect(page.locator("article").locator(f"{forbidden}, .toast, #offline")).to_have_count(0)
    expect(page.locator("article [href^=javascript]")).to_have_count(0)
    for address in (
        page.get_by_alt_text("drawing.svg").get_attribute("src"),
        page.get_by_role("link", name="page.html").get_attribute("href"),
    ):
        with page.expect_download():
            page.evaluate("address => { location = address }", address)
    assert page.evaluate("window.ran") is None
    origin = rig.base.rsplit("/", 2)[0]
    assert asked and [url for url in asked if not url.startswith(origin + "/")] == []
    # The other node stands for any local server, to which a browser sends this host's cookies.
    assert page.context.cookies(rig.base) and not page.context.cookies(rig.theirs_url)
    rig.go("note/nothing-of-this-name")
    rig.shows("Not found")
    rig.check()


def inviting(rig, up, join):
    rig.go("invite")
    rig.page.get_by_label("This machine's address").fill("127.0.0.1")
    rig.page.get_by_label("Port").fill(str(free_port()))
    rig.click("Make an invitation", "button")
    rig.shows("Nothing listens at that address yet")
    rig.check()
    rig.ours.sync()
    node = up(rig.ours)
    rig.shows("This machine takes connections")
    token = rig.page.locator("#command").text_content().split()[-1]
    with ThreadPoolExecutor() as thread:  # Playwright has this thread's event loop.
        third = thread.submit(join, token, "third").result()
    assert read(third, "Long.md") == read(rig.ours, "Long.md")
    node.kill()


@pytest.mark.skipif(
    not (browser.IS_THERE or os.environ.get("BROWSER_REQUIRED")), reason="Chromium is not installed"
)
def test_every_page(make, up, join, stack, tmp_path):
    theirs, port = make("theirs"), free_port()
    save(theirs, "Studio/Kiln.md", KILN.replace("\n", "\r\n"))
    save(theirs, "Studio/Glaze.md", GLAZE)
    save(theirs, "pixel.png", PIXEL)
    token = theirs.invite(host="127.0.0.1", port=free_port())["token"]
    node = up(theirs)
    ours, errors = join(token, "ours"), stack.enter_context((tmp_path / "errors").open("w+"))
    expect.set_options(timeout=30_000)
    with browser.chromium() as chromium:
        page = chromium.new_context(viewport={"width": 1100, "height": 700}).new_page()
        rig = Rig(page, ours, theirs, node.url)
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", lambda error: rig.faults.append(str(error)))
        page.on("console", lambda said: "Policy" in said.text and rig.faults.append(said.text))
        with browser.ui(ours.path, port, stderr=errors) as address:
            page.goto(address)
            rig.base = page.url
            overview(rig)
            finding_and_reading(rig)
            live_updates_leave_the_reader_alone(rig)
            editing(rig)
            history(rig)
            decisions(rig)
            agents(rig)
            graph(rig)
            hostile_notes(rig)
            inviting(rig, up, join)
            rig.go("edit/Long")
            page.get_by_label("Text").fill("Typed while it was down.\n")
        rig.click("Save", "button")
        rig.shows("What you typed is still here")
        with browser.ui(ours.path, port, stderr=errors) as address:
            rig.click("Save", "button")
            rig.shows("Open the address that noema ui printed")
            page.context.new_page().goto(address)
            rig.click("Save", "button")
            rig.shows("Typed while it was down.", "article")
    assert rig.faults == [] and "Traceback" not in (tmp_path / "errors").read_text()
