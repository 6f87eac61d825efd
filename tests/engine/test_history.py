"""See what changed, and take it back."""

import shutil
import subprocess
import sys
import time

import pytest
from support import agree, clock_off, data, files, read, run, same_tree, save, swap, sync, tree

from noema_node import Cortex, NotFoundError, Principal
from noema_node.model import clock

HOUR = 3_600_000
NOTE = "# Kiln\n\nLoad it on Monday.\n\nCool it overnight.\n"


def now():
    """A time that is after every event so far, and before the next."""
    start = clock.now_ms() + 2
    while clock.now_ms() <= start + 1:
        time.sleep(0.001)
    return clock.to_iso(start, "milliseconds")


@pytest.fixture
def bot(a, stack):
    return stack.enter_context(Cortex(a.path, principal=Principal.agent("bot")))


def rows(cortex, *arguments, **only):
    found = cortex.log(*arguments, **only)
    return [
        (c["actor"], c["origin"], c["action"], c["path"].rpartition("traces/")[2]) for c in found
    ]


def move(cortex, old, new):
    (cortex.folder / new).parent.mkdir(exist_ok=True)
    (cortex.folder / old).rename(cortex.folder / new)
    cortex.sync()


def test_the_log_says_who_did_what(a, b, bot):
    save(a, "Work/kiln.md", NOTE)
    agree(a, b)
    bot.append("Work/kiln.md", "Bring gloves.")
    agree(a, b)
    start = now()
    move(b, "Work/kiln.md", "Home/oven.md")
    agree(a, b)
    run(a, "remove", "Home/oven.md")
    every = [
        ("cli", "a", "trash", "Home/oven.md"),
        ("editor", "b", "rename", "Home/oven.md"),
        ("bot", "a", "update", "Work/kiln.md"),
        ("editor", "a", "create", "Work/kiln.md"),
    ]
    agree(a, b)
    assert rows(a) == rows(b) == rows(a, a.log()[0]["id"]) == every
    assert (rows(a, by="B"), rows(a, by="bot")) == ([every[1]], [every[2]])
    assert (rows(a, since=start), rows(a, until=start)) == (every[:2], every[2:])
    assert rows(a, "Work") == rows(a, limit=1, offset=1) == [every[1]]
    renamed = data(a, "log")[1]
    assert (renamed["old_path"], renamed["title"]) == ("traces/Work/kiln.md", "Kiln")
    assert (
        "renamed traces/Work/kiln.md → traces/Home/oven.md"
        in run(a, "diff", renamed["version"]).stdout
    )
    with pytest.raises(NotFoundError, match="no note or folder"):
        a.log("Elsewhere")


def test_an_agent_cannot_pass_for_the_user_and_sees_only_its_scope(a):
    save(a, "Private/plan.md", "The price.\n")
    a.sync()
    move(a, "Private/plan.md", "Work/plan.md")
    save(a, "Work/secret.md", "---\nsensitivity: restricted\n---\n")
    save(a, "other.md", "Other.\n")
    with Cortex(a.path, principal=Principal.agent("editor", folders=["Work"])) as agent:
        agent.append("Work/plan.md", "More.")
        assert [row[::2] for row in rows(agent)] == [
            ("agent editor", "update"),
            ("editor", "rename"),
        ]
        assert "Private" not in str(agent.log())
        with pytest.raises(NotFoundError, match="no version"):
            agent.diff(a.log("other.md")[0]["version"])


def test_a_diff_is_by_word(a):
    save(a, "k.md", NOTE)
    a.update("k.md", body=NOTE.replace("Monday", "a dry Friday"))
    assert (
        "Load it on [-Monday-]{+a dry Friday+}." in run(a, "diff", a.log()[0]["version"][:6]).stdout
    )


def test_saves_of_a_note_and_a_bulk_change_are_one_row_each(a):
    for i in range(6):
        save(a, f"Work/{i}.md", f"Note {i}")
    a.sync()
    with clock_off(60_000):
        for i in range(3):
            a.append("Work/1.md", f"Line {i}")
        a.remove("Work/2.md")
    found = a.activity()
    assert [(r["action"], r["notes"], len(r["versions"])) for r in found] == [
        ("trash", 1, 1),
        ("update", 1, 3),
        ("create", 6, 6),
    ]
    assert (found[2]["path"], found[2]["next"]) == ("traces/Work/", None)
    assert a.activity(after=a.activity(limit=1)[0]["next"]) == found[1:]


def test_undo_takes_out_an_agents_changes_and_keeps_the_users(a, b, bot):
    save(a, "k.md", NOTE)
    save(a, "gone.md", "Keep me.\n")
    agree(a, b)
    start = now()
    for i in range(3):
        bot.append("k.md", f"The agent's line {i}.")
        save(a, "k.md", read(a, "k.md") + f"My line {i}.\n")
    bot.update(
        "k.md",
        body=bot.get("k.md").body.replace("Monday", "Sunday").replace("Cool it overnight.\n", ""),
    )
    swap(a, "k.md", "Load it", "Carefully load it")
    bot.remove("gone.md")
    bot.append(bot.add("Junk").id, "More junk.")
    before = agree(a, b)
    assert len(data(b, "undo", "--since", start, "--by", "bot", "--dry-run")["changes"]) == 3
    assert files(b) == before
    result = data(b, "undo", "--since", start, "--by", "bot")
    assert result["left"] == [] and [t.title for t in b.list(area="trash")] == ["Junk"]
    after = agree(a, b)
    mine = NOTE.replace("Load", "Carefully load") + "My line 0.\nMy line 1.\nMy line 2.\n"
    assert (after["traces/k.md"], after["traces/gone.md"]) == (mine, "Keep me.\n")
    for cortex in (a, b):
        assert cortex.undo(since=start, by="bot")["changes"] == []
    b.undo(result["version"])
    assert agree(a, b) == before
    a.undo(since=start, by="bot")
    assert agree(a, b) == after


def test_what_cannot_be_undone_is_listed_and_left_alone(a, b, bot):
    for name in ("clash", "locked", "erased", "fine"):
        save(a, f"{name}.md", NOTE + name)
    a.sync()
    start = now()
    for name in ("clash", "locked", "erased", "fine"):
        bot.update(f"{name}.md", body=NOTE.replace("Monday", "Sunday") + name)
    made = bot.add("Made").id
    a.append(made, "My own line.")
    swap(a, "clash.md", "Sunday", "Friday")
    a.forget(erased := a.get("erased").id)
    agree(a, b)
    b.lock("locked.md")
    before = agree(a, b)
    result = a.undo(since=start, by="bot")
    why = {left["id"].split("-")[0]: left["reason"] for left in result["left"]}
    assert "same place" in why["clash"] and "locked by b" in why["locked"]
    assert "erased" in why["erased"] and "changed it since" in why[made[:8]]
    assert agree(a, b) == before | {"traces/fine.md": NOTE + "fine"}
    assert "erased" in run(a, "undo", a.events(erased)[-1]["version"], code=1).stderr


def test_one_version_is_undone_by_its_name(a):
    save(a, "k.md", NOTE)
    a.sync()
    move(a, "k.md", "Work/oven.md")
    a.append("Work/oven.md", "Later.")
    run(a, "undo", a.log()[1]["version"])
    assert files(a) == {"traces/k.md": NOTE + "Later.\n"}


def test_undoing_a_side_of_a_divergence_ends_it(a, b):
    save(a, "k.md", NOTE)
    agree(a, b)
    start = now()
    for cortex, day in ((a, "Friday"), (b, "Sunday")):
        swap(cortex, "k.md", "Monday", day)
        cortex.sync()
        now()
    assert len(agree(a, b)) == 2
    for by, kept in (("a", "Sunday"), ("b", "Friday")):
        with Cortex(shutil.copytree(a.path, a.path.parent / f"without-{by}")) as copy:
            copy.undo(since=start, by=by)
            assert files(copy) == {"traces/k.md": NOTE.replace("Monday", kept)}


def wreck(cortex):
    for file in cortex.folder.glob("*.md"):
        file.write_text("Rewritten: " + file.read_text())
    (cortex.folder / "img.png").write_bytes(b"other pixels")
    shutil.rmtree(cortex.folder / "Gone")
    (cortex.folder / "Old").rename(cortex.folder / "New")
    save(cortex, "Made/new.md", "New.")
    cortex.sync()


@pytest.fixture
def vault(a, b):
    for i in range(8):
        for folder in ("", "Gone/", "Old/"):
            save(a, f"{folder}{i}.md", f"Note {i} of {folder}.\n")
    for path in ("img.png", "Gone/a.png", "Old/b.png"):
        (a.folder / path).write_bytes(path.encode())
    return same_tree(a, b), now()


def test_one_command_on_another_machine_puts_everything_back(a, b, vault):
    good, then = vault
    wreck(a)
    bad, later = same_tree(a, b), now()
    assert b.get("New/1.md", as_of=then).path == "traces/Old/1.md"
    assert run(b, "get", "1.md", "--as-of", then).stdout == "Note 1 of .\n"
    assert "Changed 28 files" in run(b, "restore", "--as-of", then).stdout
    assert same_tree(a, b) == good
    assert [sorted(p.name for p in c.folder.iterdir() if p.is_dir()) for c in (a, b)] == [
        ["Gone", "Old"]
    ] * 2
    assert b.restore_as_of(then)["changes"] == []
    a.restore_as_of(later)
    assert same_tree(a, b) == bad


@pytest.mark.parametrize("path", ["Old", "New/", "Gone", "1.md", "Old/1.md", "Made"])
def test_a_folder_or_a_note_is_put_back_by_its_old_or_its_new_path(a, b, vault, path):
    good, then = vault
    wreck(a)
    bad = same_tree(a, b)
    b.restore_as_of(then, path)
    inside = tuple({path.replace(one, other) for one in ("Old", "New") for other in ("Old", "New")})
    back = {p: bytes for p, bytes in good.items() if p.startswith(inside)}
    assert (
        tree(b.folder) == {p: bytes for p, bytes in bad.items() if not p.startswith(inside)} | back
    )


def test_a_folder_comes_back_from_the_trash(a, b, vault):
    shutil.rmtree(a.folder / "Gone")
    same_tree(a, b)
    assert len(data(b, "recover", "Gone")["changes"]) == 9
    assert same_tree(a, b) == vault[0]


def test_deletes_that_are_held_are_put_back_too(a):
    for i in range(30):
        save(a, f"Work/{i}.md", f"Note {i}")
    a.sync()
    good, then = files(a), now()
    for undo in (
        lambda: a.restore_as_of(then),
        lambda: a.recover_folder("Work"),
        lambda: a.undo(since=then),
    ):
        shutil.rmtree(a.folder / "Work")
        assert len(a.status()["held"]) == 30
        assert (len(undo()["changes"]), files(a), a.status()["held"]) == (30, good, [])


def test_an_attachment_that_nobody_keeps_is_left_alone(a):
    (a.folder / "img.png").write_bytes(b"first")
    a.sync()
    then = now()
    (a.folder / "img.png").write_bytes(b"second")
    assert "no longer kept" in a.restore_as_of(then)["left"][0]["reason"]
    assert tree(a.folder) == {"img.png": b"second"}


def test_as_it_was_is_the_merge_of_all_edits_until_then_on_any_machine(a, b):
    save(a, "k.md", NOTE)
    agree(a, b)
    for cortex, old, new in ((a, "Monday", "Friday"), (b, "overnight", "slowly")):
        swap(cortex, "k.md", old, new)
        cortex.sync()
    then = now()
    b.append("k.md", "Later.")
    agree(a, b)
    a.restore_as_of(then)
    assert agree(a, b) == {
        "traces/k.md": NOTE.replace("Monday", "Friday").replace("overnight", "slowly")
    }


def test_what_changed_after_the_preview_is_left_alone(a):
    one, two = a.add("One").id, a.add("Two").id
    then = now()
    for trace_id in (one, two):
        a.append(trace_id, "Bad.")
    preview = a.restore_as_of(then, dry_run=True)
    a.append(two, "Good.")
    result = a.restore_as_of(preview["time"], revision=preview["revision"])
    assert ([c["id"] for c in result["changes"]], result["left"][0]["id"]) == ([one], two)


@pytest.mark.parametrize("command", ["restore_as_of(sys.argv[2])", "undo(since=sys.argv[2])"])
def test_a_second_run_finishes_one_that_was_killed(a, b, vault, command):
    good, then = vault
    wreck(a)
    same_tree(a, b)
    script = f"""if True:
        import os, sys
        from noema_node import Cortex
        from noema_node.store.fs.disk import Disk
        from noema_node.store.index import batches
        batches.TRACES, put, left = 4, Disk.put, iter(range(9))
        Disk.put = lambda *a, **k: put(*a, **k) if next(left, None) is not None else os._exit(9)
        Cortex(sys.argv[1]).{command}"""
    assert subprocess.run([sys.executable, "-c", script, b.path, then]).returncode == 9
    assert tree(b.folder) != good
    run(b, *(["restore", "--as-of"] if "as_of" in command else ["undo", "--since"]), then)
    assert same_tree(a, b) == good


def test_changes_from_a_fast_clock_count_from_their_arrival(a, b):
    save(a, "k.md", NOTE)
    agree(a, b)
    with clock_off(5 * HOUR):
        b.append("k.md", "Good.")
    sync(a, b)
    then = now()
    a.append("k.md", "Bad.")
    a.restore_as_of(then)
    assert read(a, "k.md") == NOTE + "Good.\n"
    assert "clock" in " ".join(a.warnings())


def test_changes_from_a_slow_clock_are_told_by_what_they_had_seen(a, b):
    with clock_off(-9 * HOUR):
        save(a, "k.md", NOTE)
        agree(a, b)
    with clock_off(-8 * HOUR):
        save(a, "j.md", "One.\n")
        a.sync()
    with clock_off(-7 * HOUR):
        agree(a, b)
    with clock_off(-10 * HOUR):
        b.append("j.md", "Unsure.")
    a.add("Later")
    agree(a, b)
    with clock_off(-5 * HOUR):
        b.append("k.md", "Bad.")
    sync(a, b)
    a.restore_as_of("1h")
    assert (read(a, "k.md"), read(a, "j.md")) == (NOTE, "One.\nUnsure.\n")
    said = " ".join(a.warnings())
    assert "clock of b was behind" in said and "from b are dated before" in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("restore --as-of 2999-01-01", "in the future"),
        ("restore --as-of today", "has not come"),
        ("restore --as-of 03/04/2026", "not a time"),
        ("restore --as-of 2020-01-01", "log began at"),
        ("restore --as-of 2025-10-26T02:30", "ambiguous"),
        ("restore Nowhere --as-of 0s", "no note or folder"),
        ("undo", "Give the versions"),
        ("undo --since 1h --by=", "name is empty"),
        ("undo abcdef", "no version"),
        ("undo --since 1h --by nobody", "ever changed by"),
        ("undo --since 2999-01-01", "in the future"),
        ("log --since 2999-01-01", "in the future"),
        ("get k.md --as-of 1d", "first logged after"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(a, time_zone, arguments, cause):
    time_zone("CET-1CEST,M3.5.0,M10.5.0/3")
    save(a, "k.md", NOTE)
    a.sync()
    assert cause in run(a, *arguments.split(), code=1).stderr
    assert len(a.log()) == 1


def test_restoring_the_current_version_says_that_nothing_changed(a):
    made = a.add("Kiln")
    assert "Nothing changed" in run(a, "restore", made.id, "--version", made.version).stdout


def test_a_row_of_several_saves_is_shown_and_undone_as_one(a, b):
    save(a, "k.md", NOTE)
    agree(a, b)
    for line in ("One.", "Two.", "Three."):
        a.append("k.md", line)
    (*_, first), last = (row := a.activity()[0])["versions"], row["version"]
    assert "{+One.+}\n{+Two.+}\n{+Three.+}" in run(a, "diff", f"{first}..{last}").stdout
    b.add("Theirs")
    agree(a, b)
    assert len(a.log(by="python@a")) == 3 and len(a.log(by="python")) == 4
    a.undo(f"{first}..{last}")
    assert read(a, "k.md") == NOTE and len(a.list()) == 2


def test_one_clash_does_not_keep_the_changes_beside_it(a):
    save(a, "k.md", NOTE)
    a.sync()
    start = now()
    for old, new in (("Monday", "Sunday"), ("overnight", "slowly")):
        a.update("k.md", body=a.get("k.md").body.replace(old, new))
    clashing = a.log()[1]["version"]
    swap(a, "k.md", "Sunday", "Friday")
    assert clashing in a.undo(since=start, by="python")["left"][0]["reason"]
    assert read(a, "k.md") == NOTE.replace("Monday", "Friday")


def test_undoing_the_end_of_a_divergence_brings_back_both_sides(a, b):
    save(a, "k.md", NOTE)
    agree(a, b)
    then = now()
    for cortex, day in ((a, "Friday"), (b, "Sunday")):
        swap(cortex, "k.md", "Monday", day)
    agree(a, b)
    back = a.restore_as_of(then)
    assert agree(a, b) == {"traces/k.md": NOTE}
    a.undo(back["version"])
    assert "Friday" in read(a, "k.md") and "Sunday" in read(a, "k.md")


def test_a_name_that_was_used_again_goes_back_to_its_note_and_displaces_none(a):
    save(a, "W/a.md", NOTE)
    a.sync()
    then = now()
    move(a, "W/a.md", "W/b.md")
    save(a, "W/a.md", "Another note.")
    a.restore_as_of(then, "W/a.md")
    assert "has its name now" in a.recover_folder("W")["left"][0]["reason"]
    assert [t.path for t in a.list()] == ["traces/W/a.md"] and read(a, "W/a.md") == NOTE


def test_a_held_file_is_listed(a):
    save(a, "k.md", NOTE)
    a.sync()
    then = now()
    save(a, "k.md", NOTE + "ghp_" + "a1B2" * 9)
    assert "is held" in run(a, "restore", "--as-of", then, code=1).stderr


def test_an_edit_from_when_this_clock_was_ahead_is_not_taken_for_a_later_one(a):
    save(a, "k.md", NOTE)
    a.sync()
    with clock_off(24 * HOUR):
        a.append("k.md", "Good.")
    a.append("k.md", "Also good.")
    assert a.restore_as_of(now())["changes"] == []
    assert "clock was ahead" in " ".join(a.warnings())
