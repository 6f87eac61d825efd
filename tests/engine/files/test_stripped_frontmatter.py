"""Files that were saved without their frontmatter, or with a part of it."""

from support import read, reasons, save, until


def test_stripped_frontmatter_is_restored(a, logged):
    trace = a.add("Kiln", "old\n", tags=["clay"])
    save(a, trace.path, "new\n")
    logged("create", "update")
    until(lambda: read(a, trace.path) == trace.text.replace("old\n", "new\n"))


def test_frontmatter_that_a_person_wrote_and_removed_stays_removed(a):
    save(a, "mine.md", "---\ntags: [x]\n---\nbody")
    a.sync()
    save(a, "mine.md", "body")
    a.sync()
    assert read(a, "mine.md") == "body"


def test_a_lost_closing_fence_is_reported_and_the_file_is_left_alone(a):
    trace = a.add("Kiln", "text\n")
    broken = trace.text.replace("\n---\n", "\n")
    save(a, trace.path, broken)
    assert "no closing ---" in reasons(a) and read(a, trace.path) == broken
