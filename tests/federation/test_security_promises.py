"""Each promise in docs/security.md has tests in which a member or a stranger tries to break it."""

import asyncio
import re
import socket
import ssl
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support import (
    Forger,
    agree,
    enrol,
    files,
    free_port,
    roles,
    run,
    save,
    traces_of,
    tree,
    until,
)
from teams import FEED, ask, connect, invite

from noema_node import Cortex, NoemaError
from noema_node.node import authentication, connection_limits
from noema_node.node.http_server import serving
from noema_node.store.config import keys
from noema_node.sync import local_node, one_time
from noema_node.sync.local_node import LocalNode
from noema_node.sync.team import member_peers
from noema_node.sync.team.invitations import Token

TESTS = Path(__file__).parents[1]
ROUTES = "cortex_identity sync_events offer_events file_status addresses get_blocks put_blocks"

# A promise's opening words, and its tests.
PROMISES = {
    "Only members connect": [
        "test_strangers_are_refused_and_members_cannot_use_mcp",
        "test_no_route_answers_another_teams_member_or_a_stranger",
    ],
    "A token admits once": [
        "test_each_way_that_a_join_fails_has_its_own_message",
        "test_a_malformed_token_makes_nothing",
    ],
    "Events cannot be forged": [
        "test_a_tampered_event_stops_only_its_own_stream",
        "test_another_key_cannot_speak_for_a_known_cortex",
    ],
    "An id belongs to one key": [
        "test_nobody_can_begin_a_stream_under_an_id_that_another_key_gives",
        "test_a_key_cannot_claim_to_have_come_before_or_after_another",
        "test_a_changed_key_is_refused_until_the_peer_is_reset",
    ],
    "A stranger's events are void": [
        "test_a_reader_that_takes_a_new_identity_erases_nothing",
        "test_an_unknown_authors_events_wait_for_its_admission",
        "test_a_configured_plain_peer_keeps_working_and_one_behind_it_does_not",
        "test_only_a_writer_can_vouch",
    ],
    "Readers and locks are enforced": [
        "test_a_node_takes_nothing_from_a_disobedient_reader_whoever_dials",
        "test_a_disobedient_readers_events_are_void_when_relayed",
        "test_a_disobedient_readers_events_are_void_in_a_bucket",
        "test_a_team_joins_relays_locks_revokes_and_forgets_over_tls",
    ],
    "A revoked member is cut off": [
        "test_a_revoked_members_forget_is_undone_and_its_accomplice_shut_out",
        "test_a_member_whose_admission_became_void_gets_nothing",
        "test_only_members_get_blocks_and_a_revoked_one_no_longer",
        "test_a_revoked_member_gets_no_new_key",
    ],
    "A name cannot be borrowed": [
        "test_a_member_goes_by_its_admitted_name_whatever_it_claims",
        "test_a_newcomer_through_a_bucket_cannot_take_a_members_name",
    ],
    "A rotation ends the old key": [
        "test_a_rotation_ends_the_old_key_and_keeps_what_it_signed",
        "test_a_thief_cannot_undo_a_rotation_with_its_own",
    ],
    "Only admins control admins": [
        "test_a_writer_cannot_craft_what_only_an_admin_may_write",
        "test_a_writer_cannot_revoke_an_admin_that_it_admitted",
        "test_a_revoked_admin_cannot_win_by_backdating",
        "test_a_thiefs_own_newcomers_are_no_witnesses",
    ],
    "A recovery code works once": [
        "test_a_recovery_code_works_once_and_is_stored_nowhere",
        "test_a_used_code_cannot_be_used_again_behind_the_teams_back",
        "test_a_revoked_admins_code_ends_with_it",
        "test_a_readers_proof_and_a_copied_proof_make_no_admin",
    ],
    "An address proves nothing": [
        "test_only_a_writers_own_newer_card_counts",
        "test_an_announcement_means_something_only_to_the_team",
        "test_whoever_answers_at_an_announced_address_must_be_that_member",
    ],
    "A guest gets one folder": [
        "test_a_guest_is_a_stranger_to_the_owners_own_node",
        "test_a_guest_through_a_bucket_can_read_no_other_part_of_it",
        "test_a_guest_cannot_draw_a_note_into_the_folder_by_its_id",
    ],
    "Attachments cannot be altered": [
        "test_a_block_with_a_wrong_hash_is_named_and_holds_up_nothing_else",
        "test_a_damaged_block_in_a_bucket_is_named_and_uploaded_again",
    ],
    "A peer writes only among the notes": [
        "test_a_peer_cannot_write_outside_the_notes_or_into_dot_folders",
        "test_nothing_is_written_through_a_link",
        "test_no_received_file_is_executable_and_a_private_one_stays_private",
    ],
    "A peer cannot uncover a private file": [
        "test_no_peer_can_uncover_a_file_that_never_left_this_machine",
        "test_a_peer_cannot_fetch_a_file_that_is_left_out_by_knowing_its_hash",
    ],
    "A cloned repository cannot choose your cortex": [
        "test_the_working_directory_does_not_open_someone_elses_cortex",
    ],
    "Keys stay private": [
        "test_a_member_finds_no_secret_in_a_vault_or_in_what_a_node_says",
        "test_a_backup_is_not_unpacked_into_a_vault",
        "test_wrong_credentials_are_named_and_never_shown",
    ],
    "Guesses and connections are limited": [
        "test_strangers_are_refused_and_members_cannot_use_mcp",
        "test_guessing_the_shared_key_is_cut_short",
        "test_idle_strangers_cannot_shut_a_member_out",
        "test_a_connection_past_the_limit_is_closed",
        "test_a_poll_past_the_limit_does_not_wait",
    ],
}


def test_every_promise_has_tests_that_exist():
    page = (TESTS.parent / "docs/security.md").read_text(encoding="utf-8")
    section = page.partition("\n## What is promised\n")[2].partition("\n## ")[0]
    bullets = re.findall(r"(?m)^- (.*)", section)
    assert [bullet.removeprefix("**").partition(".**")[0] for bullet in bullets] == [*PROMISES]
    source = "".join(file.read_text(encoding="utf-8") for file in TESTS.rglob("test_*.py"))
    defined = set(re.findall(r"(?m)^(?:async )?def (test_\w+)", source))
    for promise, tests in PROMISES.items():
        assert tests and set(tests) - defined == set(), promise


def is_turned_away(port, route, caller):
    """An unknown certificate already fails in the handshake."""
    with suppress(ssl.SSLError, ConnectionError):
        return ask(port, FEED + route, {"have": {}}, caller)[0] in (401, 403)
    return True


def test_no_route_answers_another_teams_member_or_a_stranger(a, b, up):
    invite(a), invite(b)
    port = up(a).port
    for route in ROUTES.split():
        assert is_turned_away(port, route, b) and is_turned_away(port, route, None)
    assert not is_turned_away(port, "sync_events", a)


def test_only_a_writer_can_vouch(a, b, c):
    enrol(a, b), enrol(a, c, "reader")
    stranger = Forger()
    stranger.send(a, stranger.event("planted"))
    for author in (stranger, Forger.as_member(c), writer := Forger.as_member(b)):
        author.send(a, author.event("", action="vouch", member="FORGER"))
        assert bool(files(a)) == (author is writer)


def test_a_writer_cannot_craft_what_only_an_admin_may_write(a, b, c):
    enrol(a, b), enrol(a, c)
    agree(a, b, c)
    before, writer = a.members(), Forger.as_member(b)
    receipt = writer.send(
        a,
        writer.event("", action="promote", member=b.id),
        writer.event("", action="revoke", member=a.id, tips=[]),
        writer.event("", action="revoke", member=c.id, tips=[]),
    )
    assert receipt.stored == 3 and a.members() == before


def test_whoever_answers_at_an_announced_address_must_be_that_member(a, b, c, make, up):
    enrol(a, b), enrol(a, c)
    agree(a, b, c)
    invite(stranger := make("stranger"))
    a.add("Unsent")
    c.pause_peer("a")
    for impostor in (stranger, c):
        hinted = member_peers.dialable(a._engine, {b.id: [up(impostor).url]}).members[b.id]
        (result,) = one_time.sync_with(a._engine, [hinted])
        assert "is not trusted" in result["error"] and files(impostor) == {}


def test_a_guest_is_a_stranger_to_the_owners_own_node(a, up, join, tmp_path):
    save(a, "Acme/plan.md", "plan"), a.add("Zebra", "zebra")
    own = Token.read(invite(a))
    node = up(a)
    token = a.share("Acme", host="127.0.0.1", port=free_port())["token"]
    until(lambda: "is shared at" in node.log)
    aimed = Token.read(token)._replace(address=own.address, fingerprint=own.fingerprint)
    with pytest.raises(NoemaError, match="does not know this token"):
        Cortex.join(aimed.encode(), tmp_path / "aimed")
    guest = join(token, "guest")
    assert all(is_turned_away(node.port, route, guest) for route in ROUTES.split())
    assert traces_of(guest, "zebra") == [] and a.id not in str(guest.sync_events(limit=99))
    assert [*roles(a)] == ["a"]


def test_a_member_finds_no_secret_in_a_vault_or_in_what_a_node_says(up, join, stack, tmp_path):
    (vault := tmp_path / "vault/Acme").mkdir(parents=True)
    (vault / "plan.md").write_text("plan")
    owner = stack.enter_context(Cortex.adopt(vault.parent, "owner"))
    token = invite(owner)
    owner.add_bucket("store", (tmp_path / "bucket").as_uri())
    shared = owner.share("Acme", host="127.0.0.1", port=free_port())["token"]
    code = owner.recovery_code()
    owner.keygen(rotate=True)
    owner.sync_peers()
    node = up(owner)
    member = join(token, "member")
    assert tree(owner.folder) == tree(member.folder) == {"Acme/plan.md": b"plan"}
    assert {file.stat().st_mode & 0o777 for file in owner.path.rglob("*.key")} == {0o600}
    said = [
        node.log,
        run(owner, "status").output,
        ask(node.port, "/metrics", member=member)[1],
        ask(node.port, FEED + "sync_events", {"have": {}}, member)[1],
        *(file.read_text() for file in owner.path.rglob("cortex.md")),
    ]
    seeds = [file.read_text().strip() for file in owner.path.rglob(keys.FILE)]
    secrets = [
        *seeds,
        code,
        code.replace("-", ""),
        *(Token.read(t).secret for t in (token, shared)),
    ]
    assert len(seeds) == 2 and not [secret for secret in secrets if secret in "".join(said)]


def test_guessing_the_shared_key_is_cut_short(a, up):
    invite(a)
    port = up(a, env={"NOEMA_MCP_KEY": "shared"}).port
    assert ask(port, "/healthz", Authorization="Bearer shared")[0] == 200
    # Twice the limit, since the count begins again each minute.
    guesses = range(2 * authentication.FAILURES_A_MINUTE + 1)
    answers = {ask(port, "/healthz", Authorization=f"Bearer {n}")[0] for n in guesses}
    assert answers == {401, 429}


async def test_a_connection_past_the_limit_is_closed(a, monkeypatch, stack):
    monkeypatch.setattr(connection_limits, "MOST", 2)
    invite(a)

    def crowd(port):
        for _ in range(2):
            connection = stack.enter_context(closing(connect(port, a)))
            connection.request("GET", "/healthz")
            assert b"events" in connection.getresponse().read()
        with socket.create_connection(("127.0.0.1", port), 5) as extra:
            assert extra.recv(1) == b""
        stack.close()

    with closing(LocalNode(a.path)) as local:
        async with serving(local, "127.0.0.1", 0, watch=False) as url:
            await asyncio.to_thread(crowd, int(url.rpartition(":")[2]))


async def test_a_poll_past_the_limit_does_not_wait(a, monkeypatch):
    monkeypatch.setattr(local_node, "MOST_POLLS", 2)
    with closing(LocalNode(a.path)) as local:
        polls = [asyncio.create_task(local.sync_events({"have": {}, "wait": 60})) for _ in range(3)]
        done, waiting = await asyncio.wait(polls, timeout=30, return_when=asyncio.FIRST_COMPLETED)
        for poll in waiting:
            poll.cancel()
        await asyncio.wait(polls)
        assert done == {polls[2]} and polls[2].result()["events"] == []
