"""File names that systems treat differently: case, Unicode forms and reserved names."""

import unicodedata

from support import actions, agree, files, place, reasons, save, sync

from noema_node.store.fs import system


def test_names_that_some_systems_refuse_or_confuse_all_sync(a, b):
    for name in ("Kiln.md", "kiln.md", "x" * 248 + ".md", "aux.md", "why: now?.md"):
        save(a, name, name)
    texts = sorted(files(a).values())
    assert sorted(agree(a, b).values()) == texts
    assert len({path.casefold() for path in files(b)}) == len(texts)


def test_both_unicode_forms_of_a_name_are_one_trace(a, b):
    forms = {a: unicodedata.normalize("NFC", "café.md"), b: unicodedata.normalize("NFD", "café.md")}
    for node, name in forms.items():
        save(node, name, "one\n")
    sync(a, b)
    a.append(forms[a], "two")
    sync(a, b)
    assert len(b.list()) == 1 and files(b) == {f"traces/{forms[b]}": "one\ntwo\n"}


def test_a_name_that_this_system_refuses_is_reported_and_not_deleted(a, b, monkeypatch):
    for name in ("aux.md", "why: now?.md"):
        save(a, name, name)
    before = files(a)
    monkeypatch.setattr(system, "can_name", lambda path: not system._WINDOWS_REFUSES.search(path))
    sync(b, a)
    sync(b, a)
    assert files(a) == before and files(b) == {}
    assert reasons(b).count("does not allow that name") == 2 and b.get("aux-").body == "aux.md"
    place(a, "aux.md").rename(place(a, "fine.md"))
    sync(b, a)
    assert files(b) == {"traces/fine.md": "aux.md"}


def test_a_new_file_goes_into_the_folder_in_the_unicode_form_that_this_disk_has(a, b):
    save(a, "cafe\u0301/x.md", "x")
    sync(a, b)
    save(b, "caf\xe9/y.md", "y")
    sync(a, b)
    assert files(a).keys() == {"traces/cafe\u0301/x.md", "traces/cafe\u0301/y.md"}
    assert actions(a) == ["create"] * 2
