"""An editor saves a text that it read before something arrived in the file."""

import os
import re
import shutil
import subprocess

import pytest
from support import actions, agree, clock_off, place, read, reasons, run, save, sync, until

from noema_node.engine.files.stale_buffers import REPEAT_MS
from noema_node.model.merge import stale_save

NOTE = "traces/note.md"
START = "# Kiln\n\nLoad it on Monday.\n\nCool it overnight.\n"
PEER, OWN = "Bring the long gloves.\n", "Order more clay.\n"


@pytest.fixture(autouse=True)
def shared(a, b):
    save(a, NOTE, START)
    agree(a, b)


def arrive(a, b, text):
    save(b, NOTE, text)
    assert agree(a, b) == {NOTE: text}


@pytest.mark.parametrize(
    "arrived",
    [
        START + PEER,
        START.replace("Monday", "Friday"),
        START.replace("Load it on Monday.\n\n", ""),
        "---\ntags: [hot]\n---\n" + START,
    ],
    ids=["a line", "a word", "a deletion", "a tag"],
)
def test_a_stale_save_with_a_change_of_its_own_is_merged(a, b, arrived):
    arrive(a, b, arrived)
    save(a, NOTE, START + OWN)
    assert agree(a, b) == {NOTE: arrived + OWN}
    assert "had not reloaded, so both are kept" in reasons(a) and not reasons(b)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("- 2026-03-04 10:15 fired it\n\nIt went well.\n", "- 2026-03-04 10:20 lunch\n"),
        ("Buy more milk\n", "Buy more eggs\n"),
        ("line from the peer\n", "line from the editor\n"),
        ("## Tuesday\nGlazed.\n", "## Tuesday\nSwept.\n"),
        ("我们明天去北京。\n", "我们明天去吃饭。\n"),
    ],
)
def test_a_line_that_is_merely_like_the_arrival_does_not_replace_it(a, b, theirs, ours):
    arrive(a, b, START + theirs)
    save(a, NOTE, START + ours)
    assert agree(a, b) == {NOTE: START + theirs + ours.removeprefix("## Tuesday\n")}


@pytest.mark.parametrize(
    ("earlier", "arrived"),
    [
        (
            "Load the kiln with all the bowls on Monday.",
            "Load the kiln with all the red bowls on Monday.",
        ),
        (
            "Load the kiln with very thin bowls now.",
            "Load the kiln with not very very thin bowls now.",
        ),
        ("Load the kiln with all of the the bowls.", "Load the kiln with all of the bowls."),
    ],
    ids=["a word", "a repeated word", "a removed word"],
)
def test_a_save_that_has_the_words_that_arrived_in_its_line_is_not_stale(earlier, arrived):
    kept = arrived.split(" ")
    for place_of_own in range(1, len(kept)):
        saved = " ".join([*kept[:place_of_own], "mine", *kept[place_of_own:]])
        found = stale_save.compare(
            *(stale_save.essence(f"{t}\n") for t in (earlier, arrived, saved))
        )
        assert not (found and found.lacks and not found.kept), saved


def test_an_edit_of_a_line_in_which_a_word_arrived_builds_on_it(a, b):
    arrive(a, b, arrived := START.replace("on Monday", "on wet Monday"))
    save(a, NOTE, text := arrived.replace("Load it", "Load all it"))
    assert agree(a, b) == {NOTE: text} and not reasons(a)


def test_replacing_the_very_word_that_arrived_stands_and_is_told(a, b):
    arrive(a, b, START.replace("Monday", "Friday"))
    save(a, NOTE, text := START.replace("Monday", "Sunday"))
    assert agree(a, b) == {NOTE: text} and "noema restore" in reasons(a)


@pytest.mark.parametrize("own", ["", "## Log\n", "## Log\n- swept\n"])
def test_a_new_buffer_does_not_replace_the_daily_note_that_arrived(a, b, own):
    save(b, "2026-03-04.md", "## Log\n- fired\n")
    agree(a, b)
    save(a, "2026-03-04.md", own)
    assert agree(a, b)["traces/2026-03-04.md"] == "## Log\n- fired\n" + own.removeprefix("## Log\n")


def test_an_editor_goes_on_with_its_own_note_when_another_has_taken_the_path(a, b):
    texts = {a: "Trip to Rome\n", b: "Tax return\n"}
    for line in ("", "", "Ask first.\n", "Then book.\n"):
        for node in (a, b):
            texts[node] += line and f"{node.name}: {line}"
            save(node, "Untitled.md", texts[node])
        assert sorted(agree(a, b).values()) == sorted([START, *texts.values()])


def test_the_result_of_ones_own_resolution_can_be_tidied(a, b):
    (
        save(a, NOTE, START.replace("Monday", "Friday")),
        save(b, NOTE, START.replace("Monday", "Sunday")),
    )
    agree(a, b)
    a.resolve(NOTE, union=True)
    save(a, NOTE, text := START.replace("Monday", "Saturday"))
    assert agree(a, b) == {NOTE: text} and not reasons(a)


def test_an_agents_write_under_an_open_editor_is_kept(a):
    a.append(NOTE, PEER)
    save(a, NOTE, START + OWN)
    a.sync()
    assert read(a, NOTE) == START + PEER + OWN


def test_all_that_arrived_in_several_steps_is_kept(a, b):
    arrive(a, b, START + "First.\n")
    arrive(a, b, START + "First.\n" + PEER)
    save(a, NOTE, START + OWN)
    assert agree(a, b) == {NOTE: START + "First.\n" + PEER + OWN}


def test_an_editor_that_reloaded_once_loses_only_what_came_later(a, b):
    arrive(a, b, START + "First.\n")
    arrive(a, b, START + "First.\n" + PEER)
    save(a, NOTE, START + "First.\n" + OWN)
    assert agree(a, b) == {NOTE: START + "First.\n" + PEER + OWN}


def test_taking_the_arrival_back_is_an_undo_and_the_user_is_told_the_way_back(a, b):
    arrive(a, b, START + PEER)
    save(a, NOTE, START)
    assert agree(a, b) == {NOTE: START}
    run(a, *re.search("`noema (restore .*?)`", reasons(a))[1].split())
    assert agree(a, b) == {NOTE: START + PEER}


@pytest.mark.parametrize(
    "saved",
    [START + PEER.replace("gloves", "glove") + OWN, START + PEER + OWN],
    ids=["corrected", "kept"],
)
def test_a_save_that_shows_the_arrival_was_seen_stands(a, b, saved):
    arrive(a, b, START + PEER)
    save(a, NOTE, saved)
    assert agree(a, b) == {NOTE: saved} and not reasons(a)


@pytest.mark.parametrize("between", [START + PEER, START + PEER + "More.\n"])
def test_after_a_save_that_has_the_arrival_it_can_be_deleted(a, b, between):
    arrive(a, b, START + PEER)
    os.utime(save(a, NOTE, between), (1e9, 1e9))
    a.sync()
    save(a, NOTE, START + OWN)
    assert agree(a, b) == {NOTE: START + OWN}


def test_a_writer_that_autosaves_its_stale_text_settles(a, b):
    arrive(a, b, START + PEER)
    text = START
    for typed in ("Order", "", "", " more", " clay.\n", "", ""):
        save(a, NOTE, text := text + typed)
        assert PEER in agree(a, b)[NOTE]
    assert agree(a, b) == {NOTE: START + PEER + OWN}
    assert len(actions(a)) == 5


def test_what_was_kept_can_be_deleted_on_purpose(a, b):
    arrive(a, b, START + PEER)
    save(a, NOTE, START + OWN)
    a.sync()
    with clock_off(2 * REPEAT_MS):
        save(a, NOTE, START + OWN)
        assert agree(a, b) == {NOTE: START + OWN}


def test_a_stale_save_that_clashes_with_part_of_the_arrival_loses_nothing(a, b):
    arrive(a, b, START.replace("Monday", "Friday") + PEER)
    save(a, NOTE, START.replace("Monday", "Sunday"))
    found = agree(a, b)
    assert found.pop(NOTE) == START.replace("Monday", "Sunday") + PEER
    assert "Friday" in found.popitem()[1]


def test_forgetting_a_note_leaves_no_word_of_its_saves(a, b):
    arrive(a, b, START + PEER)
    save(a, NOTE, START + OWN)
    a.forget(NOTE)
    assert not reasons(a)
    for table in ("overwritten", "stale_saves"):
        assert not a._engine.db.execute(f"SELECT * FROM {table}").fetchall()


@pytest.mark.skipif(not shutil.which("vim"), reason="vim is not installed")
@pytest.mark.parametrize("backupcopy", ["yes", "no"])
def test_vim_writes_over_a_line_that_arrived(a, b, up, backupcopy, tmp_path):
    node, screen = up(a), tmp_path / "vim.log"
    command = ["vim", "-u", "NONE", "-i", "NONE", "-N", "-e", "-s", "-V1", place(a, NOTE)]
    with (
        screen.open("w") as out,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=out, stderr=out, text=True) as vim,
    ):

        def type_in(*commands, then):
            before = screen.read_text().count(then)
            print(*commands, sep="\n", file=vim.stdin, flush=True)
            until(lambda: screen.read_text().count(then) > before)

        type_in(f"set backupcopy={backupcopy}", "echo 'rea' . 'dy'", then="ready")
        save(b, NOTE, START + PEER)
        sync(b, a)
        assert read(a, NOTE) == START + PEER
        for count, line in enumerate((OWN, "And sand.\n"), 1):
            type_in(f"call append('$', '{line.strip()}')", "w!", then="really want to write")
            type_in("y", then="written")
            until(lambda line=line: line in read(a, NOTE) and PEER in read(a, NOTE))
            assert len(actions(a)) == 2 + count
        print("q!", file=vim.stdin)
    assert agree(a, b) == {NOTE: START + PEER + OWN + "And sand.\n"}
    until(lambda: "so both are kept" in node.log)


@pytest.mark.parametrize("with_the_change", [True, False])
def test_a_change_that_was_taken_back_does_not_pass_for_a_reload(a, b, with_the_change):
    arrive(a, b, START.replace("Monday", "Friday") + PEER * with_the_change)
    arrive(a, b, START + PEER)
    save(a, NOTE, START + OWN)
    assert agree(a, b) == {NOTE: START + PEER + OWN}
