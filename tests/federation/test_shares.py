"""A guest gets one folder, and nothing else."""

import pytest
from support import (
    agree,
    data,
    files,
    free_port,
    place,
    read,
    reasons,
    run,
    save,
    sync,
    traces_of,
    tree,
    until,
)
from teams import FEED, ask

from noema_node import Cortex, NoemaError

PLAN = "Clients/Acme/plan.md"
TEXT = "Fire on Monday.\n\nUse cone 6.\n"


@pytest.fixture
def secret(a, b):
    """`b` is the owner's other machine."""
    (
        save(a, PLAN, TEXT),
        save(a, "Clients/Acme/logo.png", "png"),
        save(a, "Clients/Zebra/n.md", "zebra"),
    )
    made = a.add("Zebra salary", "zebra")
    agree(a, b)
    return made


@pytest.fixture
def guest(a, secret, join, tmp_path):
    a.add_bucket("store", (tmp_path / "bucket").as_uri())
    return join(data(a, "share", "Clients/Acme/", "--bucket", "store")["token"], "guest")


def everywhere(a, b, guest):
    for _ in range(2):
        sync(a, b)
        for node in (guest, a, guest):
            assert not any(result["error"] for result in node.sync_peers())
    sync(a, b)
    assert tree(a.folder / "Clients/Acme") == tree(guest.folder)
    return tree(guest.folder)


def test_one_node_serves_the_folder_and_edits_flow_to_all_the_owners_machines(
    a, b, secret, up, join
):
    node, port = up(a), free_port()
    token = data(a, "share", "Clients/Acme", "--host", "127.0.0.1", "--port", port)["token"]
    until(lambda: f"is shared at https://127.0.0.1:{port}" in node.log)
    guest = join(token, "guest")
    assert tree(guest.folder) == {"plan.md": TEXT.encode(), "logo.png": b"png"}
    up(guest), b.add_peer("a", node.url), up(b)
    save(guest, "plan.md", TEXT.replace("Monday", "Friday"))
    save(b, PLAN, TEXT.replace("6", "8"))
    both = TEXT.replace("Monday", "Friday").replace("6", "8")
    until(lambda: read(b, PLAN) == read(a, PLAN) == read(guest, "plan.md") == both)
    assert traces_of(guest, "zebra") == traces_of(guest, "clients") == [] and not reasons(a)
    assert [g["name"] for g in data(a, "share")[0]["guests"]] == ["guest"]

    run(a, "share", "Clients/Acme", "--revoke", "guest")
    assert ask(port, FEED + "cortex_identity", member=guest)[0] == 403
    assert data(a, "share", "Clients/Acme", "--end") == []
    until(lambda: "nothing answers" in guest.sync_peers()[0]["error"])
    assert read(a, PLAN) == both and not [*(a.path / "shares").iterdir()] and a.verify()["ok"]


def test_a_guest_through_a_bucket_can_read_no_other_part_of_it(a, b, guest):
    save(guest, "new.md", "From the guest.\n")
    assert len(everywhere(a, b, guest)) == 3 and read(b, "Clients/Acme/new.md")
    guest.add_bucket("outer", a.peers()[0]["endpoint"])
    assert "key was not given" in guest.sync_peers("outer")[0]["error"]
    assert traces_of(guest, "zebra") == []


def test_what_the_owner_ignores_or_moves_out_is_not_shared(a, b, guest):
    (
        save(a, ".noemaignore", "Clients/Acme/private/\n"),
        save(a, "Clients/Acme/private/n.md", "zebra"),
    )
    place(a, PLAN).rename(place(a, "plan.md"))
    save(a, "plan.md", TEXT + "zebra\n")
    for node in (a, guest):
        node.sync_peers()
    assert [*tree(guest.folder)] == ["logo.png"] and traces_of(guest, "zebra") == []
    assert read(guest, "trash/traces/plan.md") == TEXT


@pytest.mark.parametrize("state", ["active", "trashed", "still to come"])
def test_a_guest_cannot_draw_a_note_into_the_folder_by_its_id(a, b, guest, secret, state):
    wanted = secret.id.replace("salary", "bonus") if state == "still to come" else secret.id
    if state == "trashed":
        a.remove(secret.id)
    save(guest, "bait.md", f"---\nid: {wanted}\n---\n")
    guest.sync_peers(), a.sync_peers()
    b.append(secret.id, "more zebra"), b.add("Zebra bonus", "zebra")
    assert everywhere(a, b, guest)["bait.md"] == f"---\nid: {wanted}\n---\n".encode()
    assert a.get("Clients/Acme/bait.md").id != wanted


def test_a_clash_with_a_guest_is_shown_to_the_owner_and_resolved_there(a, b, guest):
    save(guest, "plan.md", TEXT.replace("6", "8")), guest.sync()
    save(a, PLAN, TEXT.replace("6", "10"))
    assert len(everywhere(a, b, guest)) == 3
    assert not [path for path in files(b) if "divergence" in path] and not a.status()["held"]
    (trace_id,) = guest.status()["diverged"]
    assert f"noema resolve {trace_id}" in reasons(a)
    assert "noema resolve" in run(a, "share", "Clients/Acme", "--end", code=1).stderr
    run(a, "resolve", trace_id, "--accept", "guest")
    assert len(everywhere(a, b, guest)) == 2 and "cone 8" in read(b, PLAN)


def test_a_guests_deliberate_delete_is_not_taken_for_a_stale_save(a, b, guest):
    save(b, PLAN, TEXT + "Bring the gloves.\n")
    everywhere(a, b, guest)
    save(guest, "plan.md", TEXT + "Bring the gloves.\nA note.\n"), guest.sync()
    save(guest, "plan.md", TEXT + "A note.\n")
    assert everywhere(a, b, guest)["plan.md"].decode() == read(b, PLAN) == TEXT + "A note.\n"


@pytest.mark.parametrize("first", ["nothing", "delete", "move out"])
def test_forgetting_on_any_of_the_owners_machines_reaches_the_guest(a, b, guest, first):
    trace_id = b.get(PLAN).id
    if first == "delete":
        place(b, PLAN).unlink()
    elif first == "move out":
        place(b, PLAN).rename(place(b, "plan.md"))
    everywhere(a, b, guest)
    b.forget(trace_id)
    assert [*everywhere(a, b, guest)] == ["logo.png"]
    assert traces_of(guest, "monday") == traces_of(a, "monday") == []


@pytest.mark.parametrize(
    "folder",
    [
        "",
        ".",
        "..",
        "Clients/../..",
        "/",
        "Nowhere",
        PLAN,
        "Clients",
        "Clients/Acme/sub",
        ".obsidian",
        "link",
    ],
)
def test_only_a_plain_folder_that_overlaps_no_share_can_be_shared(a, guest, folder):
    for name in ("Clients/Acme/sub", ".obsidian"):
        place(a, name).mkdir()
    place(a, "link").symlink_to(a.path)
    with pytest.raises(NoemaError):
        a.share(folder, host="127.0.0.1")
    assert [share["folder"] for share in a.shares()] == ["Clients/Acme"]


def test_a_backup_has_no_share_and_says_so(a, guest, tmp_path):
    a.backup(tmp_path / "b.tar.gz")
    with Cortex.restore_backup(tmp_path / "b.tar.gz", tmp_path / "back") as restored:
        assert "its share is gone" in reasons(restored)
        restored.end_share("Clients/Acme")
        assert not reasons(restored) and read(restored, PLAN) == TEXT


@pytest.mark.parametrize("name", ["plan.md", "logo.png"])
def test_a_guests_rename_does_not_bring_back_what_was_moved_out(a, b, guest, name):
    place(b, f"Clients/Acme/{name}").rename(place(b, name))
    b.sync()
    save(b, name, read(b, name) + "zebra\n"), b.sync()
    place(guest, name).rename(place(guest, f"new {name}"))
    guest.sync_peers(), a.sync_peers()
    everywhere(a, b, guest)
    assert "zebra" in read(a, name) and traces_of(guest, "zebra") == []
    assert "stays outside" in reasons(a)


def test_a_guests_ignore_rules_hold_only_for_the_guest(a, b, guest):
    save(guest, ".noemaignore", "*.md\n")
    guest.sync_peers(), a.sync_peers()
    save(a, "Clients/Acme/new.md", "new"), save(a, "Clients/Acme/new.png", "new")
    a.sync_peers(), guest.sync_peers()
    assert {"new", "new.png"} <= {found.title for found in guest.search("new")}
    assert not place(a, "Clients/Acme/.noemaignore").exists()


def test_ending_a_share_takes_what_a_guest_had_sent_and_empties_its_bucket(a, guest, tmp_path):
    save(guest, "invoice.md", "Forty hours.\n")
    guest.sync_peers()
    a.end_share("Clients/Acme")
    assert a.get("Clients/Acme/invoice.md").text == "Forty hours.\n"
    assert not [file for file in tmp_path.glob("bucket/share-*/**/*") if file.is_file()]
    assert guest.sync_peers()[0]["error"]


def test_the_team_sees_and_undoes_what_a_guest_did(a, b, guest):
    everywhere(a, b, guest)
    before = files(a)
    save(guest, "new.md", "New.\n")
    guest.append("plan.md", "Mine.")
    everywhere(a, b, guest)
    guest.remove("plan.md")
    everywhere(a, b, guest)
    assert sorted(change["action"] for change in b.log(by="guest")) == ["create", "trash", "update"]
    b.undo(since="1h", by="guest")
    everywhere(a, b, guest)
    assert {path: text for path, text in files(a).items() if "trash/" not in path} == before
    assert {change["actor"] for change in guest.log(by="a")} <= {"editor", "noema"}
