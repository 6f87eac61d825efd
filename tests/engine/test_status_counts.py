"""`status` counts notes by area, and leaves out what is no note."""

from support import agree, save, swap


def test_each_area_is_counted_without_divergences_and_attachments(a, b):
    for name in ("kept", "old", "gone", "Zebra/clash"):
        save(a, f"{name}.md", f"The {name} note is blue.\n")
    for name in ("kept.png", "gone.png"):
        save(a, name, name)
    agree(a, b)
    swap(a, "traces/Zebra/clash.md", "blue", "red")
    swap(b, "traces/Zebra/clash.md", "blue", "green")
    a.archive("old.md")
    a.remove("gone.md")
    a.remove("gone.png")
    agree(a, b)
    status = a.status()
    keys = ("traces", "archived", "trashed", "files", "divergences")
    assert [status[key] for key in keys] == [2, 1, 2, 1, 1]
