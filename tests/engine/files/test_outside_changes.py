"""What is done to the files by other programs, seen by a command and by the watcher."""

import os
import shutil

from support import agree, files, place, read, save, until


def as_vim(file, text):
    file.rename(f"{file}~")
    file.write_text(text)
    os.unlink(f"{file}~")


def as_jetbrains(file, text):
    new = file.with_name(file.name + "___jb_tmp___")
    new.write_text(text)
    old = file.rename(file.with_name(file.name + "___jb_old___"))
    new.rename(file)
    old.unlink()


def by_rename(file, text):
    (new := file.with_name("tmp123")).write_text(text)
    new.replace(file)


def in_place(file, text):
    file.write_text(text)


def test_each_way_of_saving_is_one_update(a, logged):
    file = save(a, "a.md", "start\n")
    logged("create")
    trace_id = a.get("a.md").id
    for count, how in enumerate((as_vim, as_jetbrains, by_rename, in_place), 1):
        how(file, f"{how.__name__}\n")
        before = file.stat()
        logged("create", *["update"] * count)
        assert a.get(trace_id).body == how.__name__ + os.linesep
        assert (file.stat().st_ino, file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_reads_touches_and_own_writes_make_no_event(a, logged):
    trace = a.append(a.add("Kiln").id, "more")
    read(a, trace.path)
    place(a, trace.path).touch()
    save(a, trace.path, trace.text)
    a.archive(trace.id)
    save(a, "last.md", "marks the end")
    logged("create", "update", "archive", "create")


def test_a_folder_that_is_moved_in_renamed_or_moved_out_takes_its_traces_along(a, logged, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    for name in ("x", "y"):
        (outside / f"{name}.md").write_text(name)
    save(a, "stays.md", "stays")
    logged("create")
    outside.rename(place(a, "in"))
    logged(*["create"] * 3)
    ids = [a.get(f"in/{name}.md").id for name in "xy"]
    place(a, "in").rename(place(a, "renamed"))
    logged(*["create"] * 3, "update", "update")
    assert [a.get(f"renamed/{name}.md").id for name in "xy"] == ids
    place(a, "renamed").rename(outside)
    logged(*["create"] * 3, "update", "update", "trash", "trash")
    assert sorted(trace.id for trace in a.list(area="trash")) == sorted(ids)


def test_moving_a_file_between_areas_archives_and_trashes(a, logged):
    file = save(a, "a.md", "text")
    expected = ["create"]
    for area, action in [
        ("archive/traces", "archive"),
        ("traces", "unarchive"),
        ("trash/traces", "trash"),
        ("traces", "recover"),
    ]:
        logged(*expected)
        file = file.rename(a.path / area / "a.md")
        expected.append(action)
    logged(*expected)
    assert files(a) == {"traces/a.md": "text"}


def test_a_deleted_file_is_in_every_trash_and_can_be_recovered(a, b, logged):
    trace = a.add("Kiln", "text")
    place(a, trace.path).unlink()
    logged("create", "trash")
    assert agree(a, b) == {"trash/" + trace.path: trace.text}
    b.recover(trace.id)
    assert agree(a, b) == {trace.path: trace.text}


def test_a_copy_with_the_same_id_is_a_new_trace(a, logged):
    trace = a.add("Kiln", "text")
    shutil.copy(place(a, trace.path), place(a, "0 copy.md"))
    logged("create", "create")
    assert a.get(trace.id).path == trace.path
    assert a.get("0 copy.md").id != trace.id and read(a, "0 copy.md") == trace.text


def test_a_renamed_file_keeps_its_history_when_its_name_is_used_again(a, logged):
    file = save(a, "todo.md", "old")
    logged("create")
    original = a.get("todo.md").id
    file.rename(place(a, "done.md"))
    save(a, "todo.md", "new")
    until(lambda: len(a.events()) == 3)
    assert a.get("done.md").id == original != a.get("todo.md").id


def test_other_files_dot_files_and_links_are_left_alone(a, b, tmp_path):
    for path in ("photo.png", ".hidden.md", ".obsidian/notes.md", ".noema-notes.md"):
        save(a, path, "text")
    (secret := tmp_path / "secret.md").write_text("private")
    place(a, "link.md").symlink_to(secret)
    save(a, "real.md", "text")
    a.sync()
    assert [trace.path for trace in a.list()] == ["traces/real.md"]
    assert read(a, ".noema-notes.md") == "text"


def test_a_file_that_is_renamed_and_edited_at_once_keeps_its_id(a, logged):
    file = save(a, "old.md", "one\ntwo\nthree\n")
    logged("create")
    trace_id = a.get("old.md").id
    (new := place(a, ".new")).write_bytes(b"ONE\r\ntwo\r\nthree\r\n")
    file.unlink()
    new.rename(place(a, "new.md"))
    logged("create", "update")
    assert a.get("new.md").id == trace_id
