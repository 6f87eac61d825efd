"""Notes that two machines begin under one name."""

import pytest
from support import Forger, agree, files, place, read, save, sync

from noema_node.model import names

TODAY = "traces/Daily/2026-03-29.md"
TEMPLATE = "---\ntags: [daily]\n---\n# Today\n\n## Log\n\n## Plans\n"
WRITTEN = TEMPLATE.replace("## Log\n", "## Log\n- fired the kiln\n")


def write(node, path, *texts):
    for text in texts:
        save(node, path, text)
        node.sync()


@pytest.mark.parametrize("path", [TODAY, "traces/Glazes.md"])
@pytest.mark.parametrize("blank", [[""], [TEMPLATE], ["", TEMPLATE], ["\n"]])
def test_a_blank_note_never_displaces_a_written_one(a, b, path, blank):
    write(a, path, WRITTEN)
    write(b, path, *blank)
    assert agree(a, b) == {path: WRITTEN}


@pytest.mark.parametrize("start", [[], [""], [TEMPLATE], ["", TEMPLATE]])
def test_a_daily_note_from_one_template_has_both_sides_lines(a, b, start):
    write(a, TODAY, *start, WRITTEN)
    write(b, TODAY, *start, TEMPLATE.replace("## Log\n", "## Log\n- ran\n") + "- rest\n")
    assert agree(a, b) == {TODAY: WRITTEN.replace("kiln\n", "kiln\n- ran\n") + "- rest\n"}


@pytest.mark.parametrize("name", ["2026-03-04 Mittwoch.md", "2026-W10.md", "2026/03/04.md"])
def test_a_daily_note_needs_no_template(a, b, name):
    write(a, name, "Fired.\n"), write(b, name, "Swept.\n")
    assert [*agree(a, b).values()] == ["Fired.\nSwept.\n"]


@pytest.mark.parametrize("receiver", [0, 1])
def test_an_empty_file_gives_way_to_a_note_that_was_renamed_to_its_name(a, b, receiver):
    write(a, "Untitled.md", WRITTEN)
    place(a, "Untitled.md").rename(place(a, "Glazes.md"))
    write(b, "Glazes.md", "")
    sync((a, b)[receiver], (b, a)[receiver], pull_only=True)
    assert files((a, b)[receiver]) == agree(a, b) == {"traces/Glazes.md": WRITTEN}
    # The editor that made the empty file still has it open.
    save(b, "Glazes.md", "Try celadon.\n")
    everything = "".join(agree(a, b).values())
    assert "fired the kiln" in everything and "celadon" in everything


def test_an_empty_file_gives_way_to_a_note_from_the_first_release(a):
    forger = Forger()
    event = forger.event(names.path_id("Glazes.md", 1), "Glazes.md", WRITTEN)
    write(a, "Glazes.md", "")
    forger.send(a, event)
    assert files(a) == {"traces/Glazes.md": WRITTEN}


@pytest.mark.parametrize("first_name", ["Untitled.md", "Без названия 2.md", "scratch.md"])
@pytest.mark.parametrize("template", ["", TEMPLATE])
def test_two_notes_that_began_alike_stay_two(a, b, c, first_name, template):
    expected = {
        f"traces/{name}.md": f"{template}All about the {name}.\n" for name in ("Trip", "Tax")
    }
    for node, (path, text) in zip((a, b), expected.items(), strict=True):
        write(node, first_name, template, text)
        place(node, first_name).rename(place(node, path))
    sync(a, b)
    assert agree(a, b, c) == expected
    save(a, "Tax.md", read(a, "Tax.md") + "Due in May.\n")
    assert agree(a, b, c) == expected | {"traces/Tax.md": read(a, "Tax.md")}


def test_two_untitled_notes_stay_two_before_either_has_a_name(a, b):
    write(a, "Untitled.md", TEMPLATE, WRITTEN)
    write(b, "Untitled.md", TEMPLATE, TEMPLATE + "Taxes.\n")
    assert sorted(agree(a, b).values()) == sorted([WRITTEN, TEMPLATE + "Taxes.\n"])


def test_two_copies_of_a_folder_share_their_untitled_note(a, b):
    for node in (a, b):
        for name in ("Untitled", "One", "Two", "Three"):
            save(node, f"{name}.md", f"{name}\n")
    assert len(agree(a, b)) == 4
