"""The TUI, driven by keys and read from its screen."""

import asyncio
import html
import re
import shlex
import sys
import threading
from contextlib import asynccontextmanager

from support import agree, files, is_caught_up, save, swap
from textual.events import Key
from watchdog.observers.api import BaseObserver

from noema_node.frontends.tui import queries
from noema_node.frontends.tui.app import NoemaApp
from noema_node.store.fs import process_lock
from noema_node.store.fs.write_lock import WriteLock
from noema_node.store.index import search


class Person:
    def __init__(self, pilot):
        self.press, self._app = pilot.press, pilot.app

    def types_at_once(self, text):
        """All keys at once, as a slow link delivers them."""
        for letter in text:
            self._app.post_message(Key("slash" if letter == "/" else letter, letter))

    def screen(self):
        texts = re.findall(r"<text[^>]*>([^<]*)", self._app.export_screenshot())
        return " ".join(html.unescape("".join(texts)).split())

    async def waits(self, condition):
        for _ in range(1000):
            if condition():
                return
            await asyncio.sleep(0.03)
        raise AssertionError(self.screen())

    async def sees(self, *words, without="\0"):
        await self.waits(
            lambda: all(w in (now := self.screen()) and without not in now for w in words)
        )


@asynccontextmanager
async def opened(cortex):
    async with NoemaApp(cortex.path).run_test(size=(80, 24), notifications=True) as pilot:
        await (person := Person(pilot)).sees("1 Traces", "q Quit")
        yield person


async def test_typing_searches_and_filters_and_markdown_is_rendered(a):
    a.add("Kiln [red]x[/red]\x1b[2J", "It **fires** at dawn.", type="fact")
    a.add("Wheel", "It turns.", tags=["clay"])
    async with opened(a) as person:
        await person.sees("Wheel", "It turns.", "2 traces")
        await person.press("/", *"daw")
        await person.sees("It fires at dawn.", "[red]x[/red]", without="Wheel")
        await person.press("ctrl+u", *"tag:clay")
        await person.sees("Wheel", without="Kiln")
        await person.press("ctrl+u", *"type:wrong")
        await person.sees("is not a type")
        await person.press("escape", "?")
        await person.sees("history and restore")


async def test_keys_create_edit_tag_archive_trash_and_restore_a_trace(a, monkeypatch):
    script = "import sys; open(sys.argv[1], 'a').write('typed\\n')"
    monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-c", script]))
    async with opened(a) as person:
        await person.press("n")
        await person.sees("title of the new")
        await person.press(*"Kiln", "enter")
        await person.sees("typed")
        await person.press("t")
        await person.sees("Tags, with")
        await person.press(*"x,z", "enter")
        await person.sees("#x · #z")
        await person.press("h")
        await person.sees("+tags: [x, z]", "Restore")
        await person.press("down")
        await person.sees("+typed")
        await person.press("r")
        await person.sees("typed", "q Quit", without="#x")
        await person.press("/", *"in:all", "enter")
        for key, mark, gone in (
            ("a", "[archive]", "\0"),
            ("d", "[trash]", "\0"),
            ("u", "Kiln", "[trash]"),
        ):
            await person.press(key)
            await person.sees(mark, without=gone)
    assert [(t.area, t.tags) for t in a.list()] == [("active", [])]


async def test_letters_that_arrive_together_with_their_command_are_no_commands(a):
    a.add("Kiln", "See dad/quad.")
    async with opened(a) as person:
        await person.sees("See dad")
        person.types_at_once("ndad")
        await person.sees("title of the new")
        await person.press("escape")
        await person.sees("q Quit")
        person.types_at_once("/dad/q")
        await person.sees("dad/q Kiln")
    assert [event["action"] for event in a.events()] == ["create"]


async def test_the_review_tab_shows_lineage_and_accepts_or_rejects(a):
    source = a.add("Source", "where it began")
    a.add("Doubtful", pending=True)
    a.add("Sound", pending=True, derived_from=[source.id])
    async with opened(a) as person:
        await person.press("2")
        await person.sees("2 to review", "y Accept", "q Quit", without="Source")
        await person.press("l")
        await person.sees("derived from: Source", "where it began")
        await person.press("escape", "y")
        await person.sees("1 to review", without="Sound")
        await person.press("x")
        await person.sees("Nothing here")
    assert {t.title: t.status for t in a.list()} == {
        "Source": "",
        "Sound": "",
        "Doubtful": "rejected",
    }


async def test_a_divergence_is_resolved_with_one_key_and_peers_edits_arrive(a, b, serve):
    trace = a.add("Glaze", "blue")
    await asyncio.to_thread(agree, a, b)
    swap(a, trace.path, "blue", "green")
    a.sync()
    swap(b, trace.path, "blue", "white")
    a.add_peer("b", serve(b).url)
    async with opened(a) as person:
        await person.press("3")
        await person.sees("Divergence: Glaze", "s Resolve")
        await person.press("s")
        await person.sees("1 from b", "2 from a", "green", "white")
        await person.press("2")
        await person.waits(lambda: len(files(b)) == 1 and b.get(trace.id).body == "green")
        await person.press("1")
        save(b, "News.md", "from afar")
        await person.sees("News")
        await person.press("4")
        await person.sees("Behind", "b ok 0 0")


async def test_a_long_list_loads_as_it_is_scrolled(a):
    for number in range(150):
        save(a, f"n{number:03}.md", "text")
    last = a.list()[-1].title
    async with opened(a) as person:
        await person.sees("150 traces", "text")
        await person.press("end")
        await person.waits(lambda: len(person._app.browser.traces) == 150)
        await person.press("end")
        await person.sees(last)


def test_typing_a_common_word_ranks_the_newest_matches_unless_those_are_too_few(a, monkeypatch):
    monkeypatch.setattr(search, "WHILE_TYPING", 4)
    a.add("Kiln", "Kiln, kiln and glaze.", tags=["old"])
    for number in range(8):
        a.add(f"Day {number}", "The kiln was one of many things on that day.")

    def titles(typed):
        return [trace.title for trace in queries.traces(a, "traces", typed, 2).traces]

    assert len(titles("kil")) == 2 and "Kiln" not in titles("kil")
    assert titles("kiln gla") == titles("tag:old kil") == ["Kiln"]
    assert a.search("kiln")[0].title == "Kiln"


async def test_the_app_ends_only_when_its_node_has_stopped(a):
    a.add("Kiln")
    async with opened(a) as person:
        await person.waits(lambda: is_caught_up(a))
    assert not process_lock.is_locked(a.path, "node")
    assert not [thread for thread in threading.enumerate() if isinstance(thread, BaseObserver)]


async def test_a_list_that_may_be_incomplete_says_so(a):
    async with opened(a) as person:
        await person.waits(lambda: is_caught_up(a))
        with WriteLock(a.path).held():
            save(a, "kiln.md", "celadon")
            await person.waits(lambda: not is_caught_up(a))
            await person.press("/", *"cel")
            await person.sees("may be incomplete")
        await person.sees("celadon", without="may be incomplete")


async def test_the_activity_view_shows_a_change_and_undoes_it_after_asking(a):
    save(a, "kiln.md", "Load it on Monday.\n")
    a.update("kiln.md", body="Load it on Friday.\n")
    async with opened(a) as person:
        await person.sees("Friday")
        await person.press("A")
        await person.sees("python@a", "create kiln", "Monday", "Friday")
        await person.press("u")
        await person.sees("update kiln.md", "Go ahead")
        assert files(a) == {"traces/kiln.md": "Load it on Friday.\n"}
        await person.press("y")
        await person.waits(lambda: files(a) == {"traces/kiln.md": "Load it on Monday.\n"})
