"""Imports of agents' transcripts."""

import json
import tracemalloc

import pytest
import zstandard
from sessions import FAILURE, FIX, FORMS, STEPS, TEST, TOKEN, claude, write
from support import agree, data, files, run, traces_of

from noema_node.importers import records
from noema_node.recall.pack import PREAMBLE


def imported(cortex, path, *options):
    return data(cortex, "import", "transcript", path, "--apply", *options)["traces"]


@pytest.mark.parametrize("form", FORMS)
def test_a_fix_is_recalled_on_a_peer_and_its_evidence_resolves_here(a, b, home, form):
    path = write(home / "session.jsonl", FORMS[form])
    assert len(data(a, "import", "transcript", path)["traces"]) == 2 and files(a) == {}
    observation, gotcha = (item["id"] for item in imported(a, path))
    assert a.recall("offset-naive").withheld == {"pending": 2}
    run(a, "review", "accept", gotcha)
    agree(a, b)
    text = data(b, "recall", "TypeError comparing datetimes", "--mode", "debugging")["text"]
    assert f"[edit] api/auth.py: {FIX}" in text and "[test passed, exit 0]" in text
    body = a.get(observation).body
    assert "Почему падает 温室 test? My token is [redacted]" in body
    assert body.count("\n- F") == 3 and "grep" not in a.get(observation).text
    assert "injected" not in body and "not mine" not in body and traces_of(a, "q7zx") == []
    found = data(a, "evidence", gotcha)
    assert {item["state"] for item in found} == {"verified"} and "offset-naive" in str(
        [i["text"] for i in found]
    )


def test_a_rerun_changes_nothing_anywhere_and_growth_supersedes(a, b, home, tmp_path):
    path = write(home / "session.jsonl", claude())
    first, gotcha = (item["id"] for item in imported(a, path, "--accept"))
    imported(b, write(tmp_path / "copy.jsonl", claude()), "--accept")
    assert len(agree(a, b)) == 2
    assert {item["action"] for item in imported(b, path)} == {"unchanged"}

    write(path, claude([*STEPS, ("make docs", 0, "")]))
    grown, same = imported(a, path, "--accept")
    assert (a.get(grown["id"]).supersedes, same["action"]) == ([first], "unchanged")
    assert {item["state"] for item in a.evidence(gotcha)} == {"verified"}

    a.forget(grown["id"])
    write(path, claude([("make all", 2, "no rule")]))
    assert [item["action"] for item in imported(a, path)] == ["forgotten"]
    (tmp_path / "copy.jsonl").unlink()
    assert {item["state"] for item in a.evidence(gotcha)} == {"changed"}
    path.unlink()
    assert "is gone" in (said := run(a, "evidence", gotcha).stdout) and "offset-naive" in said


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("s.jsonl", lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n\r\n")),
        ("s.jsonl", lambda content: content + b'{"type": "user", "torn'),
        ("s.jsonl.zst", zstandard.compress),
    ],
)
@pytest.mark.parametrize("form", ["claude", "codex shell", "sessions"])
def test_a_bom_a_torn_line_or_compression_gives_the_same_traces(a, home, form, name, change):
    clean = write(home / "clean.jsonl", FORMS[form])
    (home / "other").mkdir()
    (home / "other" / name).write_bytes(change(clean.read_bytes()))
    assert (
        a.import_from("transcript", home / "other")["traces"]
        == a.import_from("transcript", clean)["traces"]
    )


def test_a_missing_or_undecodable_transcript_is_a_clear_error(a, home):
    (path := home / "s.jsonl").write_bytes(json.dumps(claude()[2]).encode("utf-16"))
    assert "UTF-8" in run(a, "import", "transcript", path, code=1).stderr
    assert "no file" in run(a, "import", "transcript", "missing", code=1).stderr


def test_a_long_transcript_takes_constant_memory_and_skips_what_it_cannot_read(
    a, home, monkeypatch
):
    monkeypatch.setattr(records, "RECORD_BYTES", 100_000)
    path = write(
        home / "s.jsonl",
        claude([*[("make", 0, "x" * 10_000)] * 1000, ("cat", 0, "x" * 300_000), *STEPS]),
    )
    with path.open("a") as file:
        file.write(
            '[1]\n{"sessionId": "s1", "message": {"content": [7, {"type": "tool_use", "input": 3}]}}\n'
        )
    a.import_from("transcript", write(home / "warm.jsonl", claude()))
    tracemalloc.start()
    result = a.import_from("transcript", path, apply=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4
    assert result["skipped"] == {"unknown records": 1, "records over 8 MiB": 1, "broken records": 1}
    assert [item["action"] for item in result["traces"]] == ["new", "new"]


def test_facts_survive_results_out_of_order_and_omit_refusals_and_noemas_output(a, home):
    found = claude(
        [(TEST, 0, FAILURE), (TEST, 0, "3 passed"), ("rm -r x", 1, ""), ("noema recall x", 0, "")]
    )
    found[3:5] = found[4:2:-1]
    found[8]["message"]["content"][0]["content"] = "The user doesn't want to proceed."
    found[2]["message"]["content"] = f"Mine.\n{PREAMBLE}\n## Old (id, 2026-01-01, a)\n> recalled\n"
    (only,) = imported(a, write(home / "s.jsonl", found))
    facts = [
        *{
            item["fact"]: item["excerpt"].partition(" `")[0] for item in a.evidence(only["id"])
        }.values()
    ]
    assert facts == ["[request] Mine.", "[test failed, exit 0]", "[test passed, exit 0]"]


def test_named_secrets_stay_out_and_a_shorter_copy_replaces_nothing(a, home):
    secret = "Zq8vZq8vZq8v"
    steps = [
        (f"mysql -u root -p{secret}", 1, f'A=1\n{TOKEN}\nerror: {{"password": "{secret}"}}'),
        *STEPS,
    ]
    first = imported(a, write(home / "s.jsonl", claude(steps)))[0]["id"]
    assert not [
        word for word in (secret, TOKEN) if word in a.get(first).text + str(a.evidence(first))
    ]
    assert [
        item["action"] for item in imported(a, write(home / "old.jsonl", claude(steps[:3])))
    ] == ["unchanged"]
