"""Undoing a period takes back what was done in it, and not the first logging of older files."""

import os

from support import agree, place, save, swap


def test_files_from_before_the_period_stay_and_lose_only_its_edits(a, b):
    for cortex, name in ((a, "old.md"), (a, "edited.md"), (a, "old.png"), (b, "theirs.md")):
        save(cortex, name, "The kiln is cold.\n")
        os.utime(place(cortex, name), (1e9, 1e9))
    before = agree(a, b)
    swap(a, "edited.md", "cold", "hot")
    save(a, "new.md", "Written just now.\n")
    result = a.undo(since="1h")
    assert len(result["changes"]) == 2 and not result["left"]
    assert agree(a, b) == before | {"trash/traces/new.md": "Written just now.\n"}
    assert place(b, "old.png").exists()
