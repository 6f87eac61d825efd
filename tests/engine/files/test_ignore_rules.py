"""What is left out, and that leaving a file out never deletes or changes it."""

import pytest
from support import configure, data, free_port, place, reasons, run, same_tree, save, sync, tree

from noema_node import Cortex


def test_litter_is_ignored_but_gitignore_is_not_obeyed(a, b):
    litter = (
        "site/node_modules/pad/README.md", "x/__pycache__/m.pyc", "logseq/bak/p.md", ".DS_Store",
        "img/Thumbs.db", ".n.md.swp", "n.md~", "~$report.docx", ".~lock.a.odt#", "._p.png",
        ".stfolder/x", ".syncthing.p.png.tmp", "movie.mp4.part", ".git/config", ".trash/old.md",
    )  # fmt: skip
    for name in (*litter, "img/p.png", "bak/p.md"):
        save(a, name, "text")
    save(a, ".gitignore", "*.png\n")
    sync(a, b)
    assert {*tree(b.folder)} == {"img/p.png", "bak/p.md"} and a.status()["skipped"] == []
    assert "traces/site/node_modules" in [found["path"] for found in a.files()["ignored"]]


@pytest.mark.parametrize(
    "encode", [str.encode, lambda t: t.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_rules_have_gitignore_syntax_and_sync(a, b, encode):
    rules = "Private/\n# A comment\n*.mov\n!keep.mov\n/top.md\n!node_modules\nCafé/\n"
    save(a, ".noemaignore", encode(rules))
    kept = {"keep.mov", "sub/top.md", "node_modules/n.md"}
    for name in (*kept, "Private/n.md", "x/Private/p.png", "a.mov", "top.md", "Cafe\u0301/n.md"):
        save(a, name, "text")
    sync(a, b)
    assert {*tree(b.folder)} == {".noemaignore", *kept}


def test_ignoring_a_synced_file_deletes_nothing_and_both_edits_outlive_the_rule(a, b):
    save(a, "sub/n.md", "one\n\n\ntwo\n"), save(a, "sub/p.png", "p"), save(a, "sub/q.png", "q")
    before = same_tree(a, b)
    save(a, ".noemaignore", "sub/\n")
    assert same_tree(a, b).items() > before.items()
    save(a, "sub/n.md", "ONE\n\n\ntwo\n"), save(b, "sub/n.md", "one\n\n\nTWO\n")
    save(b, "sub/p.png", "P"), place(a, "sub/q.png").unlink()
    sync(a, b)
    assert (tree(a.folder)["sub/p.png"], tree(b.folder)["sub/q.png"]) == (b"p", b"q")
    place(a, ".noemaignore").unlink()
    sync(a, b)
    assert same_tree(a, b) == before | {"sub/n.md": b"ONE\n\n\nTWO\n", "sub/p.png": b"P"}


@pytest.mark.parametrize("rules", ["Private/".encode("utf-16"), "Privé/".encode("cp1252")])
def test_nothing_syncs_while_the_rules_cannot_be_read(a, b, rules):
    save(a, ".noemaignore", rules), save(a, "Private/n.md", "secret")
    sync(a, b)
    assert tree(b.folder) == {} and "save it as UTF-8" in reasons(a)


def test_rules_in_a_subfolder_are_said_to_have_no_effect(a):
    save(a, "sub/.noemaignore", "*")
    assert "traces/sub/.noemaignore: it has no effect" in reasons(a)


def test_both_sides_rules_hold_while_they_conflict(a, b):
    save(a, ".noemaignore", "A/\n"), save(b, ".noemaignore", "B/\n")
    save(a, "A/n.md", "a"), save(b, "B/n.md", "b")
    sync(a, b), sync(a, b)
    assert "B/n.md" not in tree(a.folder) and "A/n.md" not in tree(b.folder)


def test_a_dot_folder_is_read_and_written_only_where_it_is_listed(a, b):
    for name in ("app.json", "plugins/x/main.js", "workspace.json", "workspace-mobile.json"):
        save(a, f".obsidian/{name}", "{}")
    configure(a, "files", dot_folders=[".obsidian"])
    sync(a, b)
    assert tree(b.folder) == {} and "files.dot_folders" in reasons(b, "skipped")
    configure(b, "files", dot_folders=[".obsidian"])
    sync(a, b)
    assert {*tree(b.folder)} == {".obsidian/app.json", ".obsidian/plugins/x/main.js"}


@pytest.mark.parametrize("limit", [{"max_size": "1kB"}, {"exclude": ["*.mov"]}])
def test_a_node_leaves_out_files_by_size_or_pattern_and_that_is_no_delete(a, b, limit):
    configure(b, "files", **limit)
    save(a, "a.mov", "a" * 2000), save(b, "b.mov", "b" * 2000), save(a, "p.png", "p")
    sync(a, b), sync(a, b)
    assert ({*tree(a.folder)}, {*tree(b.folder)}) == ({"a.mov", "p.png"}, {"b.mov", "p.png"})
    skipped = data(b, "status")["skipped"]
    assert [found["path"] for found in skipped] == ["traces/a.mov", "traces/b.mov"]
    assert f"files.{next(iter(limit))}" in run(b, "files").output
    configure(b, "files", max_size=None, exclude=[])
    assert len(same_tree(a, b)) == 3 and b.status()["skipped"] == []


def test_a_note_that_was_synced_is_not_dropped_by_a_default(a, b):
    save(a, ".noemaignore", "!node_modules\n"), save(a, "node_modules/n.md", "one")
    same_tree(a, b)
    place(a, ".noemaignore").unlink()
    same_tree(a, b)
    save(a, "node_modules/n.md", "two")
    assert same_tree(a, b) == {"node_modules/n.md": b"two"}


def test_attachments_stay_off_until_their_owner_turns_them_on(a, b):
    configure(b, "files", enabled=False)
    save(a, "a.png", "a"), save(b, "b.png", "b"), save(a, "n.md", "note")
    sync(a, b), sync(b, a)
    assert {*tree(b.folder)} == {"b.png", "n.md"} and "b.png" not in tree(a.folder)
    said = run(b, "status").output
    assert "Skipped: 2" in said and "noema files --enable" in said
    assert "Attachments are on" in run(b, "files", "--enable").output
    assert len(same_tree(a, b)) == 3


@pytest.mark.parametrize("change", ["", "Other/\n", "!node_modules\n", None])
def test_no_peer_can_uncover_a_file_that_never_left_this_machine(a, b, change):
    save(a, ".noemaignore", "Private/\n")
    same_tree(a, b)
    private = {"Private/n.md", "Private/p.png", "node_modules/n.md"}
    for name in private:
        save(b, name, "secret")
    save(a, ".noemaignore", change) if change is not None else place(a, ".noemaignore").unlink()
    sync(a, b), sync(a, b), sync(b, a)
    save(a, ".noemaignore", "# And another change\n" + (change or ""))
    save(b, "open.md", "for all")
    sync(a, b), sync(a, b), sync(b, a)
    assert {*tree(a.folder)} == {".noemaignore", "open.md"}
    assert "Private/n.md: it was ignored until" in reasons(b, "skipped")
    run(b, "sync", "--confirm-unignored")
    sync(a, b)
    assert {"Private/n.md", "Private/p.png"} < {*tree(a.folder)} and not b.status()["skipped"]


def test_a_lifted_rule_that_hid_nothing_here_is_simply_gone(a, b):
    save(a, ".noemaignore", "Drafts/\n")
    same_tree(a, b)
    place(a, ".noemaignore").unlink()
    same_tree(a, b)
    save(b, "Drafts/n.md", "text")
    assert same_tree(a, b) == {"Drafts/n.md": b"text"}


@pytest.mark.parametrize("remover", [0, 1])
def test_deleting_one_of_two_versions_of_the_rules_uncovers_nothing(a, b, remover):
    save(a, ".noemaignore", "A/\n"), save(b, ".noemaignore", "B/\n")
    save(a, "A/n.md", "a"), save(b, "B/n.md", "b")
    sync(a, b), sync(a, b)
    next((a, b)[remover].folder.glob(".noemaignore?*")).unlink()
    sync(a, b), sync(a, b), sync(a, b)
    assert "B/n.md" not in tree(a.folder) and "A/n.md" not in tree(b.folder)


@pytest.mark.parametrize("through_bucket", [False, True])
def test_a_newcomers_folder_is_read_by_the_teams_rules(a, home, tmp_path, up, through_bucket):
    save(a, ".noemaignore", "Private/\n")
    (home / "Vault/Private").mkdir(parents=True)
    for name in ("Private/diary.md", "Private/scan.png", "open.md"):
        (home / "Vault" / name).write_text(name)
    if through_bucket:
        a.add_bucket("shared", (tmp_path / "bucket").as_uri())
        a.sync()
        a.sync_peers()
        token = a.invite(bucket="shared")["token"]
    else:
        token = a.invite(host="127.0.0.1", port=free_port())["token"]
        up(a)
    with Cortex.join(token, name="laptop", adopt=home / "Vault") as laptop:
        assert laptop.status()["skipped"] == [] and len(laptop.list()) == 1
    if through_bucket:
        a.sync_peers()
    assert {*tree(a.folder)} == {".noemaignore", "open.md"}


def test_turning_attachments_on_waits_for_the_teams_rules(a, b):
    configure(b, "files", enabled=False)
    save(a, ".noemaignore", "Scans/\n"), save(b, "Scans/passport.png", "p"), save(b, "p.png", "p")
    sync(a, b)
    b.files(enable=True)
    assert "has not arrived yet" in reasons(b, "skipped")
    sync(b, a), sync(b, a)
    assert {*tree(a.folder)} == {".noemaignore", "p.png"}


def test_a_part_of_a_dot_folder_can_be_listed(a, b):
    for node in (a, b):
        configure(node, "files", dot_folders=[".obsidian/snippets"])
    for name in ("snippets/wide.css", "snippets/.cache/x", "plugins/x/main.js", "app.json"):
        save(a, f".obsidian/{name}", "{}")
    save(a, "game.swf", "flash")
    sync(a, b)
    assert {*tree(b.folder)} == {".obsidian/snippets/wide.css", "game.swf"}
